package behind

import (
	"slices"
	"strings"

	"github.com/hotrow/hotrow/internal/server/schema"
	"github.com/hotrow/hotrow/rewrite"
)

// identityOf returns the one condition that stands for a row however a client finds it: its first
// key as stored, in the form of Update.Where. It is empty if that has no exact form.
func identityOf(table *schema.Table, cells [][]byte) string {
	where, _ := rewrite.KeyWhere(table, cells[:len(table.Keys[0])])
	return where
}

// hasIdentity reports whether the table's first key names every row, in any session.
func hasIdentity(table *schema.Table) bool {
	return !slices.ContainsFunc(table.Keys[0], func(c *schema.Column) bool {
		return c.Nullable || c.Class == schema.Timestamp || c.Class == schema.Enum
	})
}

// isIdentity reports whether a key's text is its row's identity, whichever row that is. Otherwise only the server knows that.
func isIdentity(key []*schema.Column, table *schema.Table) bool {
	return slices.Equal(key, table.Keys[0]) &&
		!slices.ContainsFunc(key, func(c *schema.Column) bool { return !c.IsExactNumber() && c.Class != schema.Binary })
}

func namesIdentity(u *rewrite.Update) bool { return isIdentity(u.Plan().Key(), u.Table()) }

// rowKeys are the only rows of a table that a statement can use. The zero rowKeys may be any.
type rowKeys struct {
	table         *schema.Table
	wheres        []string
	areIdentities bool
}

func keysUpdated(u *rewrite.Update) rowKeys {
	if slices.ContainsFunc(u.Plan().Key(), func(c *schema.Column) bool { return c.Class == schema.Timestamp }) {
		return rowKeys{} // it means different rows in different time zones
	}
	return rowKeys{u.Table(), []string{string(u.Where)}, namesIdentity(u)}
}

// resolve returns the identities of the rows that keys mean, less those that the server does not have.
func (t *table) resolve(keys rowKeys) (identities []string, known bool) {
	t.store.mu.Lock()
	known = len(keys.wheres) > 0 && t.adoptDefinition(keys.table)
	t.store.mu.Unlock()
	if !known || keys.areIdentities {
		return keys.wheres, known
	}
	results, err := t.pool.Run("SELECT " + schema.QuotedList(keys.table.Keys[0]) + " FROM " + keys.table.Quoted + " WHERE " + strings.Join(keys.wheres, " OR "))
	if err != nil {
		return nil, false
	}
	return each(results[0].Rows, func(cells [][]byte) string { return identityOf(keys.table, cells) }), true
}
