package hotspot

import (
	"cmp"
	"slices"
	"strings"

	"github.com/go-mysql-org/go-mysql/mysql"

	"github.com/hotrow/hotrow/internal/backend"
	"github.com/hotrow/hotrow/internal/rules"
	"github.com/hotrow/hotrow/internal/schema"
	"github.com/hotrow/hotrow/rewrite"
)

// A share of the updates below this is not worth an exception.
const notableShare = 0.1

// Suggestion is the rule that would cover one table's hot rows. It never holds an exception.
type Suggestion struct {
	Schema  string   `json:"schema"`
	Table   string   `json:"table"`
	Columns []string `json:"columns"`
	// Ruled means that the table has a rule already, which lacks MissingColumns.
	Ruled          bool     `json:"ruled"`
	MissingColumns []string `json:"missing_columns,omitempty"`
	// Obstacle says why no rule would help.
	Obstacle string `json:"obstacle,omitempty"`
	// Unverified says why the table's definition could not be consulted.
	Unverified string   `json:"unverified,omitempty"`
	Options    []Option `json:"options,omitempty"`

	HottestKey string  `json:"hottest_key"`
	PeakRate   float64 `json:"peak_updates_per_second"`
	HotRows    int     `json:"hot_rows"`
}

// Option is a setting that would help, at a price that the operator has to accept.
type Option struct {
	Setting string `json:"setting"`
	Why     string `json:"why"`
	// Gain is a rough multiple of the rate, from measured times. It is 0 if there are none.
	Gain float64 `json:"estimated_gain,omitempty"`
}

// Suggest groups by table the rows that have reached minRate, the hottest first.
// load returns a table's definition; without one, the statements' text has to do.
func Suggest(rows []Row, minRate float64, current []rules.Rule, load func(schema, table string) (*schema.Table, error)) []Suggestion {
	rows = slices.DeleteFunc(slices.Clone(rows), func(r Row) bool { return r.PeakRate < minRate || r.Schema == "" })
	slices.SortStableFunc(rows, func(a, b Row) int { return cmp.Compare(b.PeakRate, a.PeakRate) })
	suggestions := []Suggestion{}
	for len(rows) > 0 {
		var ofTable, others []Row
		for _, r := range rows {
			if r.Schema == rows[0].Schema && r.Table == rows[0].Table {
				ofTable = append(ofTable, r)
			} else {
				others = append(others, r)
			}
		}
		s := Suggestion{Schema: rows[0].Schema, Table: rows[0].Table, HottestKey: rows[0].Key, PeakRate: rows[0].PeakRate, HotRows: len(ofTable)}
		table, err := load(s.Schema, s.Table)
		if err != nil {
			s.Unverified = err.Error()
		}
		if backend.ErrorCode(err) == mysql.ER_NO_SUCH_TABLE { // a rule for it would be refused, with all the others
			s.Obstacle = "the table is temporary or does not exist"
		} else {
			s.chooseColumns(ofTable, table)
		}
		s.compare(ofTable, current, backend.ErrorCode(err) != mysql.ER_NO_SUCH_TABLE && (table == nil || table.InnoDB))
		suggestions, rows = append(suggestions, s), others
	}
	return suggestions
}

// chooseColumns leaves a table without columns if its hot statements can only be grouped.
func (s *Suggestion) chooseColumns(rows []Row, table *schema.Table) {
	s.Columns = []string{}
	var obstacle rewrite.Reason
	helps := false
	for _, r := range rows {
		unsummed, ungrouped := r.obstacles(table)
		helps, obstacle = helps || unsummed == "" || ungrouped == "", cmp.Or(obstacle, ungrouped)
		for _, column := range r.Counters {
			if unsummed == "" && !containsName(s.Columns, column) {
				s.Columns = append(s.Columns, column)
			}
		}
	}
	if !helps {
		s.Obstacle = "its statement would be forwarded: " + obstacle.Explain()
	}
}

func (r *Row) obstacles(table *schema.Table) (unsummed, ungrouped rewrite.Reason) {
	if table == nil || r.shape == "" {
		return "", ""
	}
	template := rewrite.Template{Shape: r.shape}
	plan := template.Plan(&rules.Rule{Schema: r.Schema, Table: r.Table, Columns: r.Counters}, table)
	return plan.Obstacle(), plan.Grouping().Obstacle
}

// compare notes what the current rule, if any, leaves unmerged.
func (s *Suggestion) compare(rows []Row, current []rules.Rule, transacts bool) {
	var rule rules.Rule
	if found := rules.Find(current, s.Schema, s.Table); found != nil {
		rule, s.Ruled = *found, true
		s.MissingColumns = slices.DeleteFunc(slices.Clone(s.Columns), func(c string) bool { return containsName(rule.Columns, c) })
	}
	// A group of transactions can help where no statement could be merged or grouped.
	if option, found := transactionOption(rows, len(s.Columns) > 0, &rule); found && transacts {
		s.Options, s.Obstacle = []Option{option}, ""
	}
}

func containsName(names []string, name string) bool {
	return slices.ContainsFunc(names, func(other string) bool { return strings.EqualFold(name, other) })
}
