package rulesfile

import (
	"errors"
	"fmt"
	"reflect"
	"slices"

	"github.com/hotrow/hotrow/internal/config/rules"
	"github.com/hotrow/hotrow/internal/tool/advice"
)

// Merge is a rules file with suggestions added, not yet stored.
type Merge struct {
	// Suggestions are those that were given, marked as ruled where the file has a rule.
	Suggestions []advice.Suggestion
	Added       []advice.Suggestion

	path          string
	before, after []byte
}

// Plan adds the rules that a file lacks. It never changes an existing rule, whose settings may not suit another column.
func Plan(path string, suggestions []advice.Suggestion) (*Merge, error) {
	stored, err := rules.Read(path)
	if err != nil {
		return nil, err
	}
	existing, err := rules.ParseWithoutVariables(path, stored)
	if err != nil {
		return nil, fmt.Errorf("nothing was written, because the file has a mistake:\n%w", err)
	}
	m, wanted := &Merge{Suggestions: slices.Clone(suggestions), path: path, before: stored}, *existing
	for i := range m.Suggestions {
		s := &m.Suggestions[i]
		s.CompareWith(&wanted)
		if s.IsNewRule() {
			m.Added, wanted.Rules = append(m.Added, *s), append(wanted.Rules, rules.Rule{Schema: s.Schema, Table: s.Table, Columns: s.Columns})
		}
	}
	if len(m.Added) == 0 {
		return m, nil
	}
	m.after, err = insert(stored, m.Added)
	if err == nil {
		err = m.verify(existing)
	}
	if err != nil {
		return nil, fmt.Errorf("%s: nothing was written: %w", path, err)
	}
	return m, nil
}

// verify proves by parsing the result that it has gained the rules, and that nothing else has changed.
func (m *Merge) verify(before *rules.Config) error {
	after, err := rules.ParseWithoutVariables(m.path, m.after)
	if err != nil {
		return fmt.Errorf("with the rules that `hotrow suggest` prints, it would have a mistake:\n%w", err)
	}
	rest := *after
	rest.Rules = nil
	for _, r := range after.Rules {
		isIt := func(s advice.Suggestion) bool {
			return s.Schema == r.Schema && s.Table == r.Table && slices.Equal(s.Columns, r.Columns)
		}
		if !slices.ContainsFunc(m.Added, isIt) {
			rest.Rules = append(rest.Rules, r)
		}
	}
	if len(after.Rules) != len(before.Rules)+len(m.Added) || !reflect.DeepEqual(&rest, before) {
		return errors.New("the layout of rules is too unusual to add to; paste what `hotrow suggest` prints")
	}
	return nil
}
