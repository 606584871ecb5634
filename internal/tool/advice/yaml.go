package advice

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"

	"github.com/hotrow/hotrow/internal/sql/sqltext"
	"github.com/hotrow/hotrow/internal/tool/hotspot"
)

// YAML writes suggestions as the rules section of a rules file. Whatever is not a new rule is a comment.
func YAML(suggestions []Suggestion) string {
	if entries := Entries(suggestions, "  "); entries != "" {
		return Remarks(suggestions) + "rules:\n" + entries
	}
	return Remarks(suggestions)
}

// Remarks writes, as comments, the suggestions that are no new rules.
func Remarks(suggestions []Suggestion) string {
	var notes strings.Builder
	for _, s := range suggestions {
		name := hotspot.Printable(s.Schema + "." + s.Table)
		switch {
		case s.Obstacle != "":
			fmt.Fprintf(&notes, "# %s: %s.\n#   hotrow will not help: %s.\n", name, s.heat(), hotspot.Printable(s.Obstacle))
		case s.Ruled:
			if cause := s.Unrelieved; cause != nil {
				fmt.Fprintf(&notes, "# %s: %s. Its rule does not relieve it.\n#   %s\n#   %s\n", name, s.heat(), hotspot.Printable(cause.Text), hotspot.Printable(cause.Cure))
			} else {
				fmt.Fprintf(&notes, "# %s: %s. It has a rule already.\n", name, s.heat())
			}
			if len(s.MissingColumns) > 0 {
				fmt.Fprintf(&notes, "#   Add to its columns: %s\n", list(s.MissingColumns, yamlText))
			}
			notes.WriteString(s.options("#   "))
		}
	}
	return notes.String()
}

// Entries writes the new rules as the items of a block list, with their comments.
func Entries(suggestions []Suggestion, indent string) string {
	var text strings.Builder
	for _, s := range suggestions {
		if !s.IsNewRule() {
			continue
		}
		fmt.Fprintf(&text, "%s# %s\n", indent, s.heat())
		if s.Gain > 0 {
			fmt.Fprintf(&text, "%s# This rule would gain about %.1fx.\n", indent, s.Gain)
		}
		if s.Unverified != "" {
			fmt.Fprintf(&text, "%s# hotrow's account cannot inspect this table yet; `hotrow check` lists the grants.\n", indent)
		}
		columns := "# No columns: nothing can be summed, so writes of a row share commits as they are."
		if len(s.Columns) > 0 {
			columns = "columns: " + list(s.Columns, yamlText)
		}
		fmt.Fprintf(&text, "%[1]s- table: %[2]s\n%[1]s  %[3]s\n%[4]s", indent, yamlText(s.ruleTable()), columns, s.options(indent+"  # "))
	}
	return text.String()
}

// InlineEntries writes rules as the items of a list in brackets. They are quoted throughout, since such a file may be JSON.
func InlineEntries(newRules []Suggestion) string {
	var entries []string
	for _, s := range newRules {
		entries = append(entries, fmt.Sprintf(`{"table": %q, "columns": %s}`, s.ruleTable(), list(s.Columns, strconv.Quote)))
	}
	return strings.Join(entries, ", ")
}

func (s *Suggestion) ruleTable() string { return ruleName(s.Schema) + "." + ruleName(s.Table) }

func (s *Suggestion) heat() string {
	switch {
	case !s.Queue.Watched:
		return "no waits now, but the server's totals show earlier ones; run this under load for a surer answer"
	case s.HottestKey == "":
		return fmt.Sprintf("%.0f clients queue for one row, which serves about %.0f a second", s.Queue.Clients, s.PeakRate)
	}
	text := fmt.Sprintf("up to %.0f updates/s on %s", s.PeakRate, hotspot.Printable(s.HottestKey))
	if s.Queue.Clients > 1 {
		text += fmt.Sprintf(", from %.0f clients at once", s.Queue.Clients)
	}
	if s.HotRows > 1 {
		text += fmt.Sprintf(" (%d hot rows)", s.HotRows)
	}
	return text
}

func (s *Suggestion) options(prefix string) (text string) {
	for _, option := range s.Options {
		gain := "may help"
		if option.Gain > 0 {
			gain = fmt.Sprintf("would gain about %.1fx", option.Gain)
		}
		text += fmt.Sprintf("%[1]s%[2]s. This %[3]s, at a price that docs/modes.md states:\n%[1]s%[4]s\n",
			prefix, hotspot.Printable(option.Why), gain, hotspot.Printable(option.Setting))
	}
	if s.Remark != "" {
		text += prefix + hotspot.Printable(s.Remark) + ".\n"
	}
	return text
}

var plainName = regexp.MustCompile(`^[\pL\d_]+(\.[\pL\d_]+)?$`)

// ruleName writes a name as a rules file reads it.
func ruleName(name string) string {
	if plainName.MatchString(name) && !strings.Contains(name, ".") {
		return name
	}
	return sqltext.Name(strings.ReplaceAll(name, "${", "$${"))
}

func yamlText(text string) string {
	if plainName.MatchString(text) && !strings.EqualFold(text, "null") {
		return text
	}
	return strconv.Quote(text) // YAML has the same escapes
}

func list(columns []string, quote func(string) string) string {
	items := make([]string, len(columns))
	for i, column := range columns {
		items[i] = quote(ruleName(column))
	}
	return "[" + strings.Join(items, ", ") + "]"
}
