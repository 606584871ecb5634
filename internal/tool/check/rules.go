package check

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/go-mysql-org/go-mysql/mysql"

	"github.com/hotrow/hotrow/internal/config/rules"
	"github.com/hotrow/hotrow/internal/mode/behind"
	"github.com/hotrow/hotrow/internal/mode/bucket"
	"github.com/hotrow/hotrow/internal/server/backend"
	"github.com/hotrow/hotrow/internal/server/schema"
	"github.com/hotrow/hotrow/internal/sql/sqltext"
	"github.com/hotrow/hotrow/rewrite"
)

// maxTableGrants is how many tables of one schema get a GRANT each.
const maxTableGrants = 3

// rules asks for a whole schema where a pattern covers it, or many of its tables lack grants.
func (r *Report) rules(conn *backend.Conn, grants schema.Grants, config *rules.Config) {
	for _, pattern := range config.Patterns {
		r.pattern(conn, grants, pattern)
	}
	onTables, lacking := make([]string, len(config.Rules)), map[string]int{}
	for i, rule := range config.Rules {
		onTables[i] = grants.Missing(rule.Schema, rule.Table, "SELECT", "UPDATE", "TRIGGER")
		if onTables[i] != "" {
			lacking[rule.Schema]++
		}
	}
	for i, rule := range config.Rules {
		onTable := onTables[i]
		if onTable != "" && (lacking[rule.Schema] > maxTableGrants || rules.Find(config.Patterns, rule.Schema, rules.Any) != nil) {
			onTable = grants.MissingOnSchema(rule.Schema)
		}
		r.grants(grants, rule, onTable)
		if onTables[i] == "" {
			r.table(conn, &rule)
		}
	}
}

// grants asks for onTable, if any, and for what the rule's modes need. It takes the rule as it will be
// without mode: observe, so that going live needs no more.
func (r *Report) grants(grants schema.Grants, rule rules.Rule, onTable string) {
	rule.Observe = false
	missing := slices.Concat([]string{onTable}, behind.MissingGrants(grants, &rule), bucket.MissingGrants(grants, &rule))
	var sight string
	if rule.NeedsMetadata() {
		sight = grants.MissingMetadataGrant()
	}
	if rule.Table != rules.Any && !grants.ShowMetadataOf(rule.Schema) {
		missing = append(missing, sight)
	}
	missing = slices.DeleteFunc(missing, func(grant string) bool { return grant == "" })
	if len(missing) > 0 {
		r.fail(rule.At.Errorf("hotrow's account lacks grants for %q", rule.Name()))
	} else if sight != "" {
		r.add(Warning, "%s: hotrow cannot see into every view, trigger and routine, and takes each that it cannot for one that "+
			"leads to the table, which costs speed; to end that, run: %s", rule.Name(), sight)
	}
	for _, grant := range missing {
		if !slices.Contains(r.MissingGrants, grant) {
			r.MissingGrants = append(r.MissingGrants, grant)
		}
	}
}

// pattern reads no table, since there may be thousands.
func (r *Report) pattern(conn *backend.Conn, grants schema.Grants, pattern rules.Rule) {
	r.fail(rewrite.CheckCluster(&pattern, &schema.Table{Cluster: conn.Cluster}))
	onSchema := grants.MissingOnSchema(pattern.Schema)
	r.grants(grants, pattern, onSchema)
	if onSchema != "" {
		return
	}
	if pattern.Schema != rules.Any {
		if _, err := conn.Run("SHOW CREATE DATABASE " + sqltext.Name(pattern.Schema)); backend.ErrorCode(err) == mysql.ER_BAD_DB_ERROR {
			r.fail(pattern.At.Errorf("schema %q does not exist; check its spelling and case", pattern.Schema))
			return
		}
	}
	r.add(OK, "%s: whichever table gets contended is relieved", pattern.Name())
}

func (r *Report) table(conn *backend.Conn, rule *rules.Rule) {
	table, err := schema.Load(conn, rule.Schema, rule.Table, nil)
	switch code := backend.ErrorCode(err); {
	case code == mysql.ER_NO_SUCH_TABLE || code == mysql.ER_BAD_DB_ERROR:
		err = rule.At.Errorf("table %q does not exist; check its spelling and case", rule.Name())
	case err != nil:
		err = rule.At.Errorf("reading table %q: %w", rule.Name(), err)
	default:
		err = cmp.Or(rewrite.CheckRule(rule, table), rewrite.CheckCluster(rule, table))
	}
	if err != nil {
		r.fail(err)
		return
	}
	unsummed, counters := rewrite.TableObstacle(rule, table), fmt.Sprintf("%q", rule.Columns)
	if rule.AutoColumns {
		counters = "any counter"
	}
	switch unsplit := bucket.Obstacle(rule, table); {
	case rule.Group != nil && rule.MergeTransactions && table.InnoDB && unsummed != "":
		r.add(Warning, "%s: transactions on a row can be grouped, but nothing is summed or held (%s): %s", rule.Name(), unsummed, unsummed.Explain())
	case rule.Group != nil && table.InnoDB && (unsummed != "" || !rule.HasCounters()):
		r.add(OK, "%s: transactions on a row can be grouped; nothing is summed", rule.Name())
	case rewrite.GroupObstacle(table) != "", unsummed != "" && rule.OptsIn():
		r.fail(rule.At.Errorf("an update of %q would be forwarded (%s): %s", rule.Name(), unsummed, unsummed.Explain()))
	case unsplit != "" && rule.Buckets > 0:
		r.fail(rule.At.Errorf("rows of %q cannot be split (%s): %s", rule.Name(), unsplit, bucket.Explain(unsplit)))
	case !rule.HasCounters():
		r.add(OK, "%s: writes of a row can be grouped; nothing is summed", rule.Name())
	case unsummed != "":
		r.add(Warning, "%s: writes of a row can be grouped, but not summed (%s): %s", rule.Name(), unsummed, unsummed.Explain())
	case rule.Group != nil:
		r.add(OK, "%s: updates of %s can merge by %s, and transactions and other writes of a row can be grouped", rule.Name(), counters, keyNames(table))
	default:
		r.add(OK, "%s: updates of %s can merge by %s, and other writes of a row can be grouped", rule.Name(), counters, keyNames(table))
	}
}

func keyNames(table *schema.Table) string {
	var keys []string
	for _, key := range table.Keys {
		var names []string
		for _, column := range key {
			names = append(names, column.Name)
		}
		keys = append(keys, fmt.Sprintf("%q", names))
	}
	return strings.Join(keys, " or ")
}
