package hotspot

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"

	"github.com/hotrow/hotrow/internal/sqltext"
)

// YAML writes suggestions as the rules section of a rules file. Whatever is not a new rule is a comment.
func YAML(suggestions []Suggestion) string {
	var notes, rules strings.Builder
	for _, s := range suggestions {
		heat := fmt.Sprintf("up to %.0f updates/s on %s", s.PeakRate, s.HottestKey)
		if s.HotRows > 1 {
			heat += fmt.Sprintf(" (%d hot rows)", s.HotRows)
		}
		name := Printable(s.Schema + "." + s.Table)
		switch {
		case s.Obstacle != "":
			fmt.Fprintf(&notes, "# %s: %s. A rule would not merge them: %s.\n", name, heat, s.Obstacle)
		case s.Ruled:
			fmt.Fprintf(&notes, "# %s: %s. It has a rule already.\n", name, heat)
			if len(s.MissingColumns) > 0 {
				fmt.Fprintf(&notes, "#   Add to its columns: %s\n", yamlList(s.MissingColumns))
			}
			notes.WriteString(yamlOptions("#   ", s.Options))
		default:
			fmt.Fprintf(&rules, "  # %s\n", heat)
			if s.Unverified != "" {
				rules.WriteString("  # hotrow's account cannot inspect this table yet; `hotrow check` lists the grants.\n")
			}
			columns := "# No columns: nothing can be summed, so writes of a row share commits as they are."
			if len(s.Columns) > 0 {
				columns = "columns: " + yamlList(s.Columns)
			}
			fmt.Fprintf(&rules, "  - table: %s\n    %s\n%s", yamlText(ruleName(s.Schema)+"."+ruleName(s.Table)), columns, yamlOptions("    # ", s.Options))
		}
	}
	if rules.Len() == 0 {
		return notes.String()
	}
	return notes.String() + "rules:\n" + rules.String()
}

func yamlOptions(prefix string, options []Option) (text string) {
	for _, option := range options {
		gain := "help"
		if option.Gain > 0 {
			gain = fmt.Sprintf("gain about %.1fx", option.Gain)
		}
		text += fmt.Sprintf("%[1]s%[2]s, where they are forwarded.\n%[1]sThis would %[3]s, at a price that docs/modes.md states:\n%[1]s%[4]s\n",
			prefix, option.Why, gain, option.Setting)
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

func yamlList(columns []string) string {
	items := make([]string, len(columns))
	for i, column := range columns {
		items[i] = yamlText(ruleName(column))
	}
	return "[" + strings.Join(items, ", ") + "]"
}
