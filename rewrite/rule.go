package rewrite

import (
	"strconv"
	"strings"

	"github.com/hotrow/hotrow/internal/config/rules"
	"github.com/hotrow/hotrow/internal/server/schema"
)

// CheckRule returns an error if the rule cannot mean anything for the table.
func CheckRule(rule *rules.Rule, table *schema.Table) error {
	for _, name := range rule.Columns {
		if table.Column(name) == nil && rule.Pattern == "" {
			return rule.ColumnsAt.Errorf("table %q has no column %q; use one of %s", rule.Name(), name, columnNames(table.Columns))
		}
	}
	if len(table.Keys) == 0 && (rule.Keys != nil || rule.OptsIn() && rule.Group == nil) { // transactions take turns without one
		return rule.At.Errorf("table %q has no usable key; add a primary or unique key on whole columns "+
			"of integer, DECIMAL, string or date type", rule.Name())
	}
	if ListedKeys(rule, table)[""] {
		return rule.KeysAt.Errorf("these keys fit no unique key of table %q; give each as values for %s",
			rule.Name(), columnNames(table.Keys[0]))
	}
	return nil
}

// CheckCluster returns an error for a setting that rests on locks, which a cluster's other nodes do not see.
func CheckCluster(rule *rules.Rule, table *schema.Table) error {
	const refusal = "%s is not supported on %s, whose nodes abort each other's transactions; remove it from the rule for %q"
	switch {
	case table.Cluster == "" || rule.Observe:
		return nil
	case rule.Group != nil && rule.MergeTransactions:
		return rule.At.Errorf(refusal, "transactions: auto", table.Cluster, rule.Name())
	case rule.Group != nil:
		return rule.At.Errorf(refusal, "transactions: group", table.Cluster, rule.Name())
	case rule.Buckets > 0:
		return rule.At.Errorf(refusal, "buckets", table.Cluster, rule.Name())
	default:
		return nil
	}
}

// TableObstacle returns what keeps every update of one of the rule's columns from merging.
func TableObstacle(rule *rules.Rule, table *schema.Table) Reason {
	if reason := GroupObstacle(table); reason != "" {
		return reason
	}
	if len(table.Keys) == 0 {
		return reasonNotOneRow
	}
	for _, name := range rule.Columns {
		switch column := table.Column(name); {
		case column == nil: // a pattern has it for other tables
		case !column.IsExactNumber():
			return reasonColumnType
		case column.Constrained || column.Generated:
			return reasonConstrained
		case table.ComputesBySession:
			return reasonComputed
		}
	}
	return ""
}

func columnNames(columns []*schema.Column) string {
	names := make([]string, len(columns))
	for i, column := range columns {
		names[i] = strconv.Quote(column.Name)
	}
	return "[" + strings.Join(names, ", ") + "]"
}

// GroupObstacle returns what keeps every update of a table from being grouped.
func GroupObstacle(table *schema.Table) Reason {
	switch {
	case !table.InnoDB:
		return reasonEngine
	case table.UpdateTrigger:
		return reasonTrigger
	default:
		return ""
	}
}
