// Package explain says what the proxy would do with a statement, without running it or taking a row lock.
package explain

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/hotrow/hotrow/internal/config/rules"
	"github.com/hotrow/hotrow/internal/mode/group"
	"github.com/hotrow/hotrow/internal/server/backend"
	"github.com/hotrow/hotrow/internal/server/schema"
	"github.com/hotrow/hotrow/internal/sql/access"
	"github.com/hotrow/hotrow/internal/sql/sqltext"
	"github.com/hotrow/hotrow/internal/sql/value"
	"github.com/hotrow/hotrow/rewrite"
)

// The outcomes, named as in hotrow_statements_total.
const (
	Merged           = "merged"
	outcomeGrouped   = "grouped"
	outcomeCached    = "cached"
	outcomeQueued    = "queued"
	outcomeForwarded = "forwarded"
)

var settings = &rewrite.Settings{Repertoire: schema.Unicode}

// Request is a statement as a client would send it in autocommit mode.
type Request struct {
	SQL      string
	Params   []string // for its ?, bound as strings
	Database string   // the connection's default schema; empty: that of the rule with the table's name
}

// Explanation is what becomes of a statement on a contended row.
type Explanation struct {
	Outcome string   `json:"outcome"`
	Rule    string   `json:"rule,omitempty"`
	Reason  string   `json:"reason,omitempty"`
	Why     string   `json:"why,omitempty"`
	Row     string   `json:"row,omitempty"`
	SQL     []string `json:"sql,omitempty"` // of a batch of this statement alone, against the row as it is now
	Notes   []string `json:"notes,omitempty"`
}

type explainer struct {
	Explanation
	rule     *rules.Rule
	table    *schema.Table
	template rewrite.Template
	filled   *rewrite.Statement // nil unless each ? has a value
	update   *rewrite.Update    // nil unless its values let it merge
}

// Explain plans a request against the live schema. It logs in only if a rule names the table.
func Explain(request Request, config *rules.Config, pool *backend.Pool) (*Explanation, error) {
	summary := sqltext.Classify([]byte(request.SQL))
	var text access.Scan
	text.Read([]byte(request.SQL), sqltext.Syntax{})
	reads := summary.Verb == sqltext.Select && len(text.Uses) > 0
	if reads {
		summary.Schema, summary.Table = text.Uses[0].Schema, text.Uses[0].Name
	}
	rule, err := findRule(config, cmp.Or(string(summary.Schema), request.Database), string(summary.Table))
	isCached := reads && rule != nil && rule.ReadCache > 0 && !rule.Observe
	switch {
	case summary.Verb != sqltext.Update && summary.Verb != sqltext.Insert && !isCached:
		return &Explanation{Outcome: outcomeForwarded, Reason: "not_update", Why: "only UPDATE and INSERT ... ON DUPLICATE KEY UPDATE can merge"}, nil
	case err != nil:
		return nil, err
	case rule == nil:
		return &Explanation{Outcome: outcomeForwarded, Reason: "no_rule", Why: fmt.Sprintf("no rule names the table %q", summary.Table)}, nil
	}
	var e *explainer
	err = pool.Do(func(conn *backend.Conn) error {
		e = &explainer{Explanation: Explanation{Outcome: Merged, Rule: rule.Name()}, rule: rule}
		unread, err := e.prepare(conn, request)
		switch {
		case err != nil:
			return err
		case reads:
			e.planRead()
		case unread != "":
			e.refuse(unread)
		default:
			return e.planWrite(conn)
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	if !reads {
		e.addSettings()
	}
	return &e.Explanation, nil
}

func findRule(config *rules.Config, database, table string) (*rules.Rule, error) {
	if database != "" {
		return config.Covering(database, table), nil
	}
	named := slices.DeleteFunc(slices.Clone(config.Rules), func(r rules.Rule) bool { return !strings.EqualFold(r.Table, table) })
	if len(named) == 0 {
		named = config.Patterns
	}
	switch {
	case len(named) == 0:
		return nil, nil
	case len(named) > 1:
		return nil, fmt.Errorf("the table could be %q or %q; choose with --database", named[0].Name(), named[1].Name())
	case named[0].Schema == rules.Any:
		return nil, errors.New("the table could be in any schema; choose with --database")
	default:
		return config.Covering(named[0].Schema, table), nil
	}
}

// prepare reads the table and the statement, and gives each ? its value if the request has any.
func (e *explainer) prepare(conn *backend.Conn, request Request) (unread rewrite.Reason, err error) {
	e.table, err = schema.Load(conn, e.rule.Schema, e.rule.Table, nil)
	if err != nil {
		return "", e.rule.At.Errorf("reading table %q: %w", e.Rule, err)
	}
	if err := rewrite.CheckRule(e.rule, e.table); err != nil {
		return "", err
	}
	var prepared rewrite.Statement
	if reason := prepared.Scan([]byte(request.SQL), settings); reason != "" {
		return reason, nil
	}
	e.template.Shape = string(prepared.Shape)
	var params []value.Value
	for _, param := range request.Params {
		params = append(params, value.Value{Kind: value.BoundText, Data: []byte(param)})
	}
	placeholders := slices.DeleteFunc(slices.Clone(prepared.Values), func(v value.Value) bool { return v.Kind != value.Placeholder })
	switch len(params) {
	case len(placeholders):
		e.filled = new(rewrite.Statement)
		e.filled.Fill(&prepared, params)
	case 0:
		e.note("This is for the statement's shape. Give a value for each ? after it to see the rest.")
	default:
		err = fmt.Errorf("the statement has %d ? but %d values follow it; put the whole statement in quotes", len(placeholders), len(params))
	}
	return "", err
}

func (e *explainer) note(format string, args ...any) {
	e.Notes = append(e.Notes, fmt.Sprintf(format, args...))
}

func (e *explainer) planRead() {
	read := e.template.PointRead(e.rule, e.table)
	cached := read != nil
	if cached && e.filled != nil {
		row, ok := read.Row(e.filled.Values, settings)
		e.Row, cached = row.Where, ok
	}
	if !cached {
		e.Outcome, e.Reason = outcomeForwarded, "statement"
		e.Why = "only a plain read of one of the rule's rows by a whole key is cached, without a lock, a variable, a subquery or the clock"
		return
	}
	e.Outcome = outcomeCached
	e.note("reads: cached. Outside a transaction its reply may be %s old, but never older than the connection's own last use of the row.", e.rule.ReadCache)
}

func (e *explainer) planWrite(conn *backend.Conn) error {
	plan, update := e.template.Plan(e.rule, e.table), new(rewrite.Update)
	whyNotSummed, whyNotGrouped := plan.Obstacle(), group.Obstacle(plan)
	if e.filled != nil {
		whyNotSummed = plan.Bind(update, e.filled.Values, settings)
		_, whyNotGrouped = group.AppendLocks(nil, update)
		e.Row = string(update.Where)
	}
	switch {
	case whyNotSummed == "" && e.filled != nil:
		e.update = update
		return e.rehearse(conn)
	case whyNotSummed == "":
	case whyNotGrouped == "" && !e.rule.HasCounters():
		e.Outcome, e.Reason, e.Why = outcomeGrouped, "no_counter", "the rule has no columns, so nothing is summed"
	case whyNotGrouped == "":
		e.refuse(whyNotSummed)
		e.Outcome = outcomeGrouped
	case whyNotGrouped == whyNotSummed || !e.rule.HasCounters():
		e.refuse(whyNotGrouped)
	default:
		e.refuse(whyNotSummed)
		e.note("It cannot be grouped either (%s): %s.", whyNotGrouped, whyNotGrouped.Explain())
	}
	return nil
}

func (e *explainer) refuse(reason rewrite.Reason) {
	e.Outcome, e.Reason, e.Why = outcomeForwarded, string(reason), reason.Explain()
	if e.Row != "" {
		e.Outcome = outcomeQueued
	}
}

// rehearse decides the update against the row as it is now, and writes nothing.
func (e *explainer) rehearse(conn *backend.Conn) error {
	batch := rewrite.NewBatch(e.table)
	lookup := batch.Lookup(e.Row)
	step, _ := batch.Add(lookup, e.update) // an empty batch has room
	results, err := conn.Run(batch.ReadSQL(lookup))
	if err != nil {
		return err
	}
	if rows := results[0].Rows; len(rows) > 0 {
		if err := batch.Load(lookup, rows[0]); err != nil {
			return err
		}
	}
	verdict := batch.Decide(step)
	if verdict.Reason != "" {
		e.refuse(verdict.Reason)
		e.note("That was decided against the row as it is now; with other values the statement can merge.")
		return nil
	}
	e.SQL = append([]string{batch.LockSQL(lookup)}, batch.WriteSQL()...)
	if !verdict.Changed {
		e.note("Right now it would change no row, so nothing would be written.")
	}
	return nil
}
