package rules

import (
	"maps"
	"net"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"gopkg.in/yaml.v3"
)

const (
	maxProblems = 20
	maxValues   = 1 << 20 // more than a file can spell out, but aliases multiply
	maxDuration = 24 * time.Hour
)

// decoder reads typed values from YAML nodes. It notes each field's first problem and goes on, so that one run shows them all.
type decoder struct {
	file         string
	excusesUnset bool // a variable that is not set only spoils its field
	spoilt       map[field]bool
	problems     []error
	values       int
}

// field is a value with the name and line that errors give for it.
type field struct {
	name string
	node *yaml.Node
	line int
}

// readers has a function for each field that a mapping may hold.
type readers map[string]func(field)

func (d *decoder) at(f field) Position { return Position{d.file, f.line} }

func (d *decoder) fail(f field, format string, args ...any) {
	if !d.spoilt[f] && len(d.problems) < maxProblems {
		d.spoilt[f] = true
		d.problems = append(d.problems, d.at(f).Errorf(format, args...))
	}
}

func isNull(node *yaml.Node) bool { return node.Kind == yaml.ScalarNode && node.Tag == "!!null" }

func resolve(node *yaml.Node) *yaml.Node {
	if node.Kind == yaml.AliasNode {
		return node.Alias
	}
	return node
}

// mapping returns the fields that were given.
func (d *decoder) mapping(f field, fields readers) map[string]*field {
	known := strings.Join(slices.Sorted(maps.Keys(fields)), ", ")
	if f.node.Kind != yaml.MappingNode && !isNull(f.node) {
		d.fail(f, "%s must hold fields (%s), each written as name: value", f.name, known)
		return nil
	}
	given := map[string]*field{}
	for pair := range slices.Chunk(f.node.Content, 2) {
		child := field{strings.TrimSpace(pair[0].Value), resolve(pair[1]), pair[0].Line}
		name, _, unspaced := strings.Cut(child.name, ":") // what follows may be a password
		switch read := fields[child.name]; {
		case unspaced:
			d.fail(child, "put a space after %q", name+":")
		case read == nil:
			d.fail(child, "unknown field %q in %s; use one of %s", name, f.name, known)
		case given[name] != nil:
			d.fail(child, "%s is already set on line %d; remove one", name, given[name].line)
		default:
			given[name] = &child
			read(child)
		}
	}
	return given
}

// list returns the items of a sequence. A lone value counts as a list of one.
func (d *decoder) list(f field, most int) (items []field) {
	d.values += len(f.node.Content)
	switch {
	case isNull(f.node):
	case f.node.Kind != yaml.SequenceNode:
		items = []field{f}
	case len(f.node.Content) > most:
		d.fail(f, "%s has %d entries; the limit is %d", f.name, len(f.node.Content), most)
	case d.values > maxValues:
		d.fail(f, "aliases expand to more than %d values; leave out keys to cover a whole table", maxValues)
	default:
		for _, node := range f.node.Content {
			items = append(items, field{f.name, resolve(node), node.Line})
		}
	}
	return items
}

var variable = regexp.MustCompile(`\$?\$\{([A-Za-z_]\w*\})?`)

// exact returns a value with its variables expanded. Its errors never repeat the value.
func (d *decoder) exact(f field) string {
	switch node := f.node; {
	case node.Kind != yaml.ScalarNode:
		d.fail(f, "%s must be a single value; put it in quotes if it holds brackets or a colon", f.name)
	case !strings.HasPrefix(node.Tag, "!!") || node.Anchor != "" && node.Value == "":
		d.fail(f, "the value of %s starts with ! or &; put it in quotes", f.name)
	case isNull(node):
		d.fail(f, "%s has no value; give one, in quotes if it is empty or starts with #, or remove it", f.name)
	}
	return variable.ReplaceAllStringFunc(f.node.Value, func(use string) string {
		name := strings.Trim(use, "${}")
		value, set := os.LookupEnv(name)
		switch {
		case strings.HasPrefix(use, "$$"):
			return use[1:]
		case name == "":
			d.fail(f, "%s has a ${ that is not ${NAME}; write $${ for the characters themselves", f.name)
		case !set && d.excusesUnset && f.name != "table" && f.name != "columns": // no rule can be compared without these
			d.spoilt[f] = true
		case !set:
			d.fail(f, "the environment variable %s is not set; export it, or write the value of %s here", name, f.name)
		}
		return value
	})
}

// text is exact without surrounding space, for values where space means nothing.
func (d *decoder) text(f field) string {
	text := strings.TrimSpace(d.exact(f))
	if text == "" {
		d.fail(f, "%s is empty; give a value or remove it", f.name)
	}
	return text
}

func (d *decoder) integer(f field, least, most int64) int64 {
	text := d.text(f)
	n, err := strconv.ParseInt(strings.ReplaceAll(text, "_", ""), 10, 64)
	if err != nil || n < least || n > most {
		d.fail(f, "%s is %q; use a whole number from %d to %d", f.name, text, least, most)
	}
	return n
}

func (d *decoder) duration(f field, least time.Duration) time.Duration {
	text := d.text(f)
	duration, err := time.ParseDuration(anySpace.ReplaceAllString(text, ""))
	if err != nil || duration < least || duration > maxDuration {
		d.fail(f, "%s is %q; use a duration with its unit, such as 500ms or 2s, from %s to 24h", f.name, text, least)
	}
	return duration
}

func (d *decoder) choice(f field, choices ...string) string {
	text := d.text(f)
	if !slices.Contains(choices, strings.ToLower(text)) {
		d.fail(f, "%s is %q; use one of %s", f.name, text, strings.Join(choices, ", "))
	}
	return strings.ToLower(text)
}

// path takes a relative path from the rules file, so that serve and settle find the same journal from any directory.
func (d *decoder) path(f field) string {
	text := d.text(f)
	if filepath.IsAbs(text) {
		return text
	}
	return filepath.Join(filepath.Dir(d.file), text)
}

func (d *decoder) hostPort(f field) string {
	text := d.text(f)
	_, port, _ := net.SplitHostPort(text)
	// The value is not repeated, since it may be a DSN with a password.
	if _, err := strconv.ParseUint(port, 10, 16); err != nil || strings.ContainsAny(text, "@/") || anySpace.MatchString(text) {
		d.fail(f, "%s must be HOST:PORT, such as 127.0.0.1:3306, with no space of any kind", f.name)
	}
	return text
}

// address is hostPort, or the path of a Unix socket.
func (d *decoder) address(f field) string {
	if text := d.text(f); strings.HasPrefix(text, "/") || strings.Contains(text, "/") && !strings.ContainsAny(text, ":@") {
		return text
	}
	return d.hostPort(f)
}
