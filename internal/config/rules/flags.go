package rules

import (
	"errors"
	"slices"

	"gopkg.in/yaml.v3"
)

// Flags stand in for a rules file. An empty one has that field's default.
type Flags struct {
	Backend, User, Password string
	Listen, Admin, StateDir string
	Tables                  []string // each is a rule with columns: auto
	Transactions            string   // for all of them
}

// Config checks the flags as it would a file.
func (f *Flags) Config() (*Config, error) {
	if f.Backend == "" {
		return nil, errors.New("--backend is missing; give the MySQL server as HOST:PORT")
	}
	tables := &yaml.Node{Kind: yaml.SequenceNode}
	for _, table := range f.Tables {
		tables.Content = append(tables.Content, mappingOf("table", table, "columns", "auto", "transactions", f.Transactions))
	}
	top := mappingOf("listen", f.Listen, "admin", f.Admin, "state_dir", f.StateDir)
	top.Content = append(top.Content, scalar("backend"), mappingOf("address", f.Backend, "user", f.User), scalar("rules"), tables)
	config, err := new(decoder).decode(top)
	if err == nil {
		config.Backend.Password = f.Password
	}
	return config, err
}

func mappingOf(namesAndValues ...string) *yaml.Node {
	node := &yaml.Node{Kind: yaml.MappingNode}
	for pair := range slices.Chunk(namesAndValues, 2) {
		if pair[1] != "" {
			node.Content = append(node.Content, scalar(pair[0]), scalar(pair[1]))
		}
	}
	return node
}

func scalar(text string) *yaml.Node {
	return &yaml.Node{Kind: yaml.ScalarNode, Tag: "!!str", Value: text}
}
