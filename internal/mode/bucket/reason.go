package bucket

import (
	"cmp"
	"slices"

	"github.com/hotrow/hotrow/internal/config/rules"
	"github.com/hotrow/hotrow/internal/server/schema"
	"github.com/hotrow/hotrow/rewrite"
)

// maxColumnName leaves room for the prefixes of a side table's columns.
const maxColumnName = 56

// Why a table or an update does not fit buckets.
const (
	reasonBucketKey    rewrite.Reason = "bucket_key"
	reasonBucketColumn rewrite.Reason = "bucket_column"
	reasonBucketGuard  rewrite.Reason = "bucket_guard"
	reasonBucketAmount rewrite.Reason = "bucket_amount"
)

// Why an update that fits a bucket does not go to one.
const (
	reasonUncontended  rewrite.Reason = "bucket_uncontended"
	reasonBaseRow      rewrite.Reason = "bucket_base_row"
	reasonTouchedAgain rewrite.Reason = "bucket_touched_again"
	reasonGrants       rewrite.Reason = "bucket_grants"
	reasonSnapshot     rewrite.Reason = "bucket_snapshot"
	reasonGathered     rewrite.Reason = "bucket_gathered"
	reasonLow          rewrite.Reason = "bucket_low"
	reasonPeer         rewrite.Reason = "bucket_peer"
	reasonFailed       rewrite.Reason = "bucket_failed"
)

var explanations = map[rewrite.Reason]string{
	reasonBucketKey:    "buckets need a first key of NOT NULL integer, DECIMAL, string, DATE or DATETIME columns",
	reasonBucketColumn: "it is an upsert, or writes a column that is neither in the rule, nor a plain number, DATETIME or TIMESTAMP",
	reasonBucketGuard:  "a guard or CHECK constraint on a counter is more than a constant lower bound",
	reasonBucketAmount: "it adds nothing, or an amount that buckets cannot hold exactly",
}

// Explain puts a reason from Obstacle or Refusal into words.
func Explain(reason rewrite.Reason) string { return cmp.Or(explanations[reason], reason.Explain()) }

// Obstacle returns what keeps every row of a table from being split.
func Obstacle(rule *rules.Rule, table *schema.Table) rewrite.Reason {
	if reason := rewrite.TableObstacle(rule, table); reason != "" {
		return reason
	}
	for _, c := range table.Keys[0] {
		if c.Nullable || c.Class == schema.Timestamp || c.Class == schema.Enum || len(c.Name) > maxColumnName {
			return reasonBucketKey
		}
	}
	if slices.ContainsFunc(rule.Columns, func(name string) bool { return len(name) > maxColumnName }) {
		return reasonBucketColumn
	}
	return ""
}

// Refusal says why an update that merges cannot go to a bucket. Without one, a lower bound on each counter is enough to accept it.
func Refusal(u *rewrite.Update) rewrite.Reason {
	_, reason := reduce(u)
	return reason
}
