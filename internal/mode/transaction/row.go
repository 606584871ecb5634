package transaction

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/hotrow/hotrow/internal/client/borrow"
	"github.com/hotrow/hotrow/internal/server/catalog"
	"github.com/hotrow/hotrow/internal/server/schema"
	"github.com/hotrow/hotrow/internal/sql/access"
	"github.com/hotrow/hotrow/internal/sql/sqltext"
	"github.com/hotrow/hotrow/internal/sql/value"
	"github.com/hotrow/hotrow/rewrite"
)

// row is what transactions queue for. It is only a guess at what they would wait for: InnoDB's locks keep them right.
type row struct {
	table *table // nil for none
	key   string
}

type listedKeys struct {
	of   *schema.Table
	keys map[string]bool
}

func (t *table) lists(definition *schema.Table, key string) bool {
	listed := t.listed.Load()
	if listed == nil || listed.of != definition {
		listed = &listedKeys{definition, rewrite.ListedKeys(t.rule, definition)}
		t.listed.Store(listed)
	}
	return listed.keys == nil || listed.keys[key]
}

// lockedRow returns the ruled row that the statement in hand begins by locking for itself.
func (h *handler) lockedRow(reach *catalog.Reach) row {
	for _, t := range h.plan.tables {
		if !t.takesTurns() || !reach.BeginsWith(t.rule.Schema, t.rule.Table) || !reach.Locks && reach.Uses[0].Events&^access.Insert == 0 {
			continue
		}
		if t.rule.Observe && (h.member != nil || h.script.isBehind()) { // another table's rule is at work
			continue
		}
		definition := t.Table()
		template, values := h.values()
		if definition == nil || definition.MissingMetadataGrant != "" || definition.Cluster != "" || template == nil {
			continue
		}
		if key := h.keyOf(template, definition, values); t.lists(definition, key) {
			return row{t, key}
		}
	}
	return row{}
}

// guessed begins a key that is no SQL.
const guessed = "?"

// lockRows adds locks for rows in the order of their keys, with each table where it first comes.
func lockRows(conn *borrow.Conn, rows []row) {
	rank := func(r row) int { return slices.IndexFunc(rows, func(first row) bool { return first.table == r.table }) }
	for _, r := range slices.Compact(slices.SortedFunc(slices.Values(rows), func(a, b row) int {
		return cmp.Or(rank(a)-rank(b), len(a.key)-len(b.key), strings.Compare(a.key, b.key))
	})) {
		if rule := r.table.rule; !strings.HasPrefix(r.key, guessed) {
			conn.Query("SELECT 1 FROM " + sqltext.TableName(rule.Schema, rule.Table) + " WHERE " + r.key + " FOR UPDATE")
		}
	}
}

func (h *handler) keyOf(template *rewrite.Template, definition *schema.Table, values []value.Value) string {
	st := h.Statement
	if st.Update != nil {
		return string(st.Update.Where)
	}
	if key := template.Row(definition, values, &st.ParsedUnder.Settings); key != "" {
		return key
	}
	return fmt.Sprint(guessed, template.Shape, values)
}

// values are those of the first statement.
func (h *handler) values() (*rewrite.Template, []value.Value) {
	st := h.Statement
	if !st.Several {
		return h.Values()
	}
	var scanned rewrite.Statement
	if scanned.Scan(statementsOf(st)[0], &st.ParsedUnder.Settings) != "" {
		return nil, nil
	}
	return h.mode.shapes.Template(scanned.Shape), scanned.Values
}
