package cache

import (
	"slices"

	"github.com/hotrow/hotrow/internal/client/session"
	"github.com/hotrow/hotrow/internal/server/catalog"
	"github.com/hotrow/hotrow/internal/server/schema"
	"github.com/hotrow/hotrow/internal/sql/sqltext"
	"github.com/hotrow/hotrow/rewrite"
)

// handler answers one connection's point reads, and notes which rows its other statements may use.
type handler struct {
	session.Client
	mode    *mode
	rules   *[]*session.Rule // those that the touches cover
	touches touches

	// Of the statement in hand.
	key     []byte
	filling *entry
	defines bool
	upserts *session.Rule // which may create any row, unless a batch takes it
}

func (h *handler) Before() (*session.Decision, error) {
	st := h.Statement
	if current := h.mode.rules.Load(); current != h.rules {
		h.rules = current
		h.touches.add(touch{})
	}
	switch {
	case len(*h.rules) == 0 || st.Deferred || !st.MayUseTables():
		return nil, nil
	case h.Merges(): // it uses nothing but its row
		if slices.Contains(*h.rules, st.Rule) {
			h.touches.add(touch{rule: st.Rule, row: markOf(st.Update.Row())})
			if st.Update.IsUpsert() {
				h.upserts = st.Rule
			}
		}
		return nil, nil
	}
	reach, err := h.Reach()
	if err != nil {
		return nil, err
	}
	h.defines = (reach.Loose || reach.Anything) && st.Has(sqltext.Defines)
	if reach.Anything || reach.Unseen || reach.Broken || st.Several || st.Verb == sqltext.Opaque {
		h.touches.add(touch{})
		return nil, nil
	}
	for _, r := range *h.rules {
		table := r.Table()
		if table != nil && h.IsOnly(reach, r.Rule.Schema, r.Rule.Table) {
			if decision, err := h.useOnly(r, table, reach); decision != nil || err != nil {
				return decision, err
			}
		} else if route := reach.To(r.Rule.Schema, r.Rule.Table); route.Named > 0 || route.Reads || route.Writes {
			h.touches.add(touch{rule: r})
		}
	}
	return nil, nil
}

// useOnly is for a statement that names a rule's table and no other.
func (h *handler) useOnly(r *session.Rule, table *schema.Table, reach *catalog.Reach) (*session.Decision, error) {
	if h.Statement.Verb == sqltext.Select && h.Transaction.Autocommits() {
		if decision, err := h.read(r, table); decision != nil || err != nil {
			return decision, err
		}
	}
	var row rewrite.Row
	if route := reach.To(r.Rule.Schema, r.Rule.Table); !route.Reads && !route.Writes && !h.mayMoveRow(table, reach) {
		if template, values := h.Values(); template != nil && h.Statement.ParsedUnder.AreUnderstood() {
			row = template.OnlyRow(table, values, &h.Statement.ParsedUnder.Settings)
		}
	}
	h.touches.add(touch{rule: r, row: markOf(row)})
	return nil, nil
}

// mayMoveRow reports whether a row may end up with another key than the statement names.
func (h *handler) mayMoveRow(table *schema.Table, reach *catalog.Reach) bool {
	changes := func(c *schema.Column) bool { return reach.Assigns(c.Name) || c.Generated || c.AutoUpdate }
	return h.Statement.Verb == sqltext.Insert || h.Statement.StartsWith("REPLACE") ||
		h.Statement.Verb != sqltext.Select && (table.UpdateTrigger || slices.ContainsFunc(slices.Concat(table.Keys...), changes))
}

func (h *handler) Ended(errorCode uint16) {
	if h.defines { // TRUNCATE leaves the definition as it was
		h.mode.store.expireAll()
	}
	if h.upserts != nil && !h.Statement.Summed {
		h.touches.add(touch{rule: h.upserts})
	}
	h.defines, h.upserts = false, nil
	// After an error, the transaction may still be open whatever the flags say.
	if h.Transaction.Autocommits() && errorCode == 0 && !h.Statement.Deferred {
		h.touches.settle()
	}
}

func (*handler) BeforeForward() (*session.Decision, error) { return nil, nil }
func (*handler) TransactionEnded()                         {}

func (h *handler) Close() { h.endRefill(nil) }
