package rules

import (
	"cmp"
	"strings"
)

// Any stands for every schema or every table in one of Config.Patterns.
const Any = "*"

// Covering returns the rule that names a table, or else one made from the closest pattern, or nil.
func (c *Config) Covering(schema, table string) *Rule {
	if named := Find(c.Rules, schema, table); named != nil {
		return named
	}
	pattern := PatternFor(c.Patterns, schema, table)
	if pattern == nil {
		return nil
	}
	r := *pattern
	r.Pattern, r.Table = pattern.Name(), table
	if r.Schema == Any { // otherwise it keeps its spelling, since the server may have schemas that differ only in case
		r.Schema = schema
	}
	return &r
}

// PatternFor returns the closest pattern that covers a table, or nil.
func PatternFor(patterns []Rule, schema, table string) *Rule {
	if !IsApplications(schema, table) {
		return nil
	}
	return cmp.Or(Find(patterns, schema, Any), Find(patterns, Any, Any))
}

// IsApplications reports whether a table is neither the server's own nor hotrow's.
func IsApplications(schema, table string) bool {
	return !IsSystemSchema(schema) && !strings.HasPrefix(table, "_hotrow_")
}

// IsSystemSchema reports whether a schema is one of the server's own, or none.
func IsSystemSchema(name string) bool {
	return ContainsName([]string{"", "information_schema", "performance_schema", "mysql", "sys"}, name)
}
