package bucket

import (
	"errors"
	"fmt"
	"strings"

	"github.com/hotrow/hotrow/internal/config/rules"
	"github.com/hotrow/hotrow/internal/server/backend"
	"github.com/hotrow/hotrow/internal/server/schema"
	"github.com/hotrow/hotrow/rewrite"
)

// MissingGrants returns the GRANT statements that hotrow's account needs for a rule's buckets.
func MissingGrants(grants schema.Grants, rule *rules.Rule) (missing []string) {
	for _, table := range []string{sideTable(rule.Table), peersTable, claimsTable} {
		if grant := grants.Missing(rule.Schema, table, "CREATE", "SELECT", "INSERT", "UPDATE", "DELETE"); grant != "" && rule.Buckets > 0 {
			missing = append(missing, grant)
		}
	}
	return missing
}

// createSideTables creates or extends the tables that a rule's buckets need, if it has any. The layout may be nil.
// Columns are never dropped, since another instance's rule may name them.
func createSideTables(conn *backend.Conn, rule *rules.Rule, table *schema.Table, l *tableLayout) error {
	if !wantsBuckets(rule) || conn.Cluster != "" {
		return nil
	}
	if err := rewrite.CheckRule(rule, table); err != nil {
		return err
	}
	if reason := Obstacle(rule, table); reason != "" {
		return errors.New(Explain(reason))
	}
	types, _, err := describe(conn, table.Schema, table.Name)
	if err != nil {
		return err
	}
	if l == nil {
		l = newLayout(table, nil)
	}
	var definitions, changes []string
	want := func(p prefix, c *schema.Column, dataType, attributes string) {
		definition := p.name(c) + " " + dataType + " " + attributes
		definitions = append(definitions, definition)
		if found := l.types.of(p, c); found == "" {
			changes = append(changes, "ADD "+definition)
		} else if found != dataType {
			changes = append(changes, "MODIFY "+definition)
		}
	}
	for _, c := range l.key {
		want(keyPrefix, c, types.of("", c), "NOT NULL")
	}
	for _, name := range rule.Columns {
		c := table.Column(name)
		wide := fmt.Sprintf("decimal(65,%d)", c.Scale)
		want(deltaPrefix, c, wide, "NOT NULL DEFAULT 0")
		want(roomPrefix, c, wide, "NOT NULL DEFAULT 0")
	}
	for _, c := range filter(table.Columns, keepsLatestTime) {
		want(timePrefix, c, types.of("", c), "NULL DEFAULT NULL")
	}
	if l.types == nil {
		_, err = conn.Run(append(l.createRegistrySQL(), "CREATE TABLE IF NOT EXISTS "+l.side+" ("+claimColumn+" BIGINT NOT NULL, "+
			slotColumn+" SMALLINT NOT NULL, "+openColumn+" BOOL NOT NULL DEFAULT 0, "+writesColumn+" BIGINT NOT NULL DEFAULT 0, "+
			strings.Join(definitions, ", ")+", PRIMARY KEY ("+l.slotKey()+"), KEY claim ("+claimColumn+"))"+tableOptions)...)
		return err
	}
	if changes == nil {
		return nil
	}
	if _, err := conn.Run("ALTER TABLE " + l.side + " " + strings.Join(changes, ", ")); err != nil {
		return fmt.Errorf("the columns of %s must follow the rule and its table (grant ALTER on it, or settle and drop it): %w", l.side, err)
	}
	return nil
}

// slotKey lists the columns of the side table's primary key.
func (l *tableLayout) slotKey() string {
	return list(l.key, ",", keyPrefix.name) + "," + claimColumn + "," + slotColumn
}

// createSlotsSQL makes the side rows of a claim, empty and closed.
func (l *tableLayout) createSlotsSQL(c claim, slots int) string {
	numbers := make([]string, slots+1)
	for i := range numbers {
		numbers[i] = fmt.Sprintf("SELECT %d %s", i, slotColumn)
	}
	return fmt.Sprintf("INSERT INTO %s (%s) SELECT %s,%d,%s FROM %s b, (%s) s WHERE %s",
		l.side, l.slotKey(), list(l.key, ",", baseOf), c.id, slotColumn, l.table.Quoted, strings.Join(numbers, " UNION ALL "), c.where)
}
