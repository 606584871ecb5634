// Package rewrite decides what a statement means for a hot row, and writes the SQL that
// hotrow sends in its place. It does no I/O.
//
// A statement goes through these steps, each of which may give a Reason to forward it:
//
//	Statement.Scan   text   -> shape and values   every statement
//	Cache.Template   shape  -> syntax tree        once per shape
//	Template.Plan    tree   -> columns and guards once per shape and table version
//	Plan.Bind        values -> Update             every statement
//	Batch.Decide     Update -> Verdict            against the locked row
//
// A mode reads a plan through Plan.Clauses, and keeps what it works out from one in a Derivation.
package rewrite

// Reason says why a statement is not merged. The empty Reason means that nothing is in the way.
type Reason string

// Those that a mode gives too are exported.
var (
	reasonSyntax          = explained("syntax", "it is not a single UPDATE or upsert in syntax that hotrow reads")
	reasonCharset         = explained("charset", "it is in a character set that hotrow does not read")
	ReasonHint            = explained("hint", "it has an executable comment, a hint or a modifier such as IGNORE")
	reasonTooLong         = explained("too_long", "it is longer than hotrow inspects")
	reasonNotOneRow       = explained("not_one_row", "it does not pick one row of one table by equality on a whole primary or unique key")
	ReasonKeyNotListed    = explained("key_not_listed", "its key is not in the rule's keys")
	reasonNoCounter       = explained("no_counter", "it adds to none of the rule's columns")
	reasonNotAdditive     = explained("not_additive", "an assignment is neither column = column ± value nor a plain value for a column outside the rule")
	reasonCompareAndSet   = explained("compare_and_set", "it sets a column that its WHERE also tests")
	reasonCondition       = explained("condition", "its WHERE has more than comparisons joined by AND")
	reasonColumnType      = explained("column_type", "a column has a type that hotrow cannot compute or check exactly")
	reasonConstrained     = explained("constrained_column", "it writes a column that is generated, is in a unique or foreign key, or feeds a generated column")
	reasonCheck           = explained("check_constraint", "a CHECK constraint may reject it")
	reasonComputed        = explained("computed_by_session", "a generated column or CHECK constraint of the table may depend on the session's settings")
	reasonTrigger         = explained("trigger", "the table has a trigger that must run for each statement")
	reasonEngine          = explained("engine", "the table is not a plain InnoDB table")
	reasonUpsert          = explained("upsert", "the row that it would insert may be invalid, lack its parent or collide with another row")
	reasonValue           = explained("value", "a value would be converted, cut or rejected by the server")
	reasonRounding        = explained("rounding", "the column would round the amount")
	reasonRange           = explained("range", "its arithmetic would overflow or lose digits")
	reasonMissingRow      = explained("missing_row", "the row does not exist, so the upsert must insert it")
	reasonMayBeUnchanged  = explained("may_be_unchanged", "only the server can tell whether it changes the row")
	reasonSchemaChanged   = explained("schema_changed", "the table was altered")
	reasonUnknownColumn   = explained("unknown_column", "it names a column that the table does not have")
	reasonImpossibleWhere = explained("impossible_where", "the server may find that its WHERE cannot hold for any row")

	ReasonOtherRows    = explained("other_rows", "it has a join or a subquery, or which rows it locks differs from one run to the next")
	reasonSessionState = explained("session_state", "it, or a column's default, uses a variable or a function that may depend on its connection")
)

var explanations = map[Reason]string{}

func explained(reason Reason, words string) Reason {
	explanations[reason] = words
	return reason
}

// Explain puts a Reason from this package into words.
func (r Reason) Explain() string { return explanations[r] }
