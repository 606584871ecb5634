package behind

import (
	"cmp"
	"errors"
	"fmt"
	"time"

	"github.com/hotrow/hotrow/internal/journal"
	"github.com/hotrow/hotrow/internal/rules"
	"github.com/hotrow/hotrow/rewrite"
)

// ErrUnknown means that an update is neither safe nor surely undone. Its client must lose its connection.
var ErrUnknown = errors.New("neither the journal nor the server has confirmed the update")

// Why an update of a write-behind rule waits for the server after all.
const (
	whyShape      = "statement"
	whyUnseen     = "row_not_seen"
	whyRange      = "range"
	whyHeld       = "row_held"
	whyFull       = "pending_rows"
	whyLagging    = "lagging"
	whyGrants     = "grants"
	whyJournal    = "journal"
	whyPositions  = "no_position_table"
	whyRuleChange = "rule_change"
)

// admission is what became of an update that may be acknowledged early.
type admission struct {
	whyNot   string
	row      *row
	insertID uint64
	group    *journal.Group // to wait for, if any
}

// Acknowledge takes an autocommit update that could be merged and that its client may run, if its
// answer is known: it changes one row. Otherwise the caller goes on to Before. server is the
// backend.Conn.Server of the client's connection.
func (c *Client) Acknowledge(u *rewrite.Update, server string) (insertID uint64, taken bool, err error) {
	t := c.store.table(u.Table().Schema, u.Table().Name)
	if t == nil {
		return 0, false, nil
	}
	a := admission{whyNot: whyShape}
	if c.early.Bind(u) == "" {
		if a = t.admit(&c.early, u, server); a.whyNot == whyUnseen {
			a = t.admitAfterLooking(&c.early, u, server)
		}
	}
	if a.whyNot != "" {
		t.metrics.notEarly.WithLabelValues(a.whyNot).Inc()
		c.commutes = a.whyNot != whyShape && a.whyNot != whyUnseen && a.whyNot != whyRange
		return 0, false, nil
	}
	if a.group != nil && a.group.Wait() != nil {
		// It cannot be taken back, since a flush may have it. So only the server can make it safe.
		if t.flushRows(c.session.Await, a.row.identity) != nil {
			return 0, false, fmt.Errorf("%w: %w", ErrUnknown, a.group.Wait())
		}
	}
	return a.insertID, true, nil
}

// admit is the whole of an early update's work.
func (t *table) admit(e *rewrite.Early, u *rewrite.Update, server string) admission {
	s, now := t.store, time.Now()
	s.mu.Lock()
	defer s.mu.Unlock()
	if whyNot := t.refusal(e, u); whyNot != "" {
		return admission{whyNot: whyNot}
	}
	seen := t.sightings[signature{e.Plan(), string(e.Signature)}]
	if whyNot := t.doubt(seen, u, server, now); whyNot != "" {
		return admission{whyNot: whyNot}
	}
	r, isFirst := seen.row, len(seen.row.unflushed()) == 0
	if isFirst && len(t.pending) >= t.maxPending {
		return admission{whyNot: whyFull}
	}
	if !t.reserve(e, seen) {
		return admission{whyNot: whyRange}
	}
	e.Complete(seen.Sighting, now)
	position, rule := s.tick(), t.entry.Rule
	r.add(position, e.Effects, s.views)
	if isFirst {
		r.since, t.pending[r] = now, struct{}{}
	}
	if t.unrequested.IsZero() || isFirst && len(t.pending)%rule.Flush.MaxRows == 0 {
		t.unrequested = cmp.Or(t.unrequested, now)
		t.wakeFlusher() // to set its timer
	}
	if r.magnitude += u.Magnitude; r.magnitude >= rule.Flush.MaxDelta || rule.Flush.Interval == 0 {
		t.request(r, false)
	}
	a := admission{row: r, insertID: seen.InsertID}
	if rule.Ack == rules.AckJournal {
		a.group = s.journalChange(t, r, position, e.Effects)
	}
	return a
}

// refusal says what keeps an update from being early on any row.
func (t *table) refusal(e *rewrite.Early, u *rewrite.Update) string {
	if !t.adoptDefinition(u.Table()) || e.Adds&t.sets != 0 || e.Sets&t.adds != 0 {
		return whyShape
	}
	t.adds, t.sets = t.adds|e.Adds, t.sets|e.Sets
	switch {
	case e.Tests&(t.adds|t.sets) != 0:
		return whyShape
	case u.Table().MissingSight != "":
		return whyGrants
	case t.next != t.entry:
		return whyRuleChange
	case !t.store.sweeps[t.schema].ready:
		return whyPositions
	case t.entry.Rule.Ack == rules.AckJournal && t.store.journal.Obstacle() != nil:
		return whyJournal
	case t.wide.count > 0:
		return whyHeld
	default:
		return ""
	}
}

// doubt says why a sighting, which may be nil, does not tell what the update would do now.
func (t *table) doubt(seen *sighting, u *rewrite.Update, server string, now time.Time) string {
	switch {
	case seen == nil && u.NamesIdentity() && t.stripe(t.rowID(string(u.Where))).count > 0:
		return whyHeld
	case seen == nil && t.lags(t.rows[string(u.Where)], now), seen != nil && t.lags(seen.row, now):
		return whyLagging
	case seen == nil:
		return whyUnseen
	case t.stripe(seen.row.id).count > 0:
		return whyHeld
	case now.After(seen.until) || seen.server != server || t.releasedSince(seen.row, seen.began):
		return whyUnseen
	default:
		return ""
	}
}

// reserve takes room for the update in each counter's range, or in none.
func (t *table) reserve(e *rewrite.Early, seen *sighting) bool {
	for i, bound := range e.Bounds {
		delta, span := e.Effects[i].Delta, seen.row.span(e.Effects[i].Column)
		low, high, unseen := span.low+delta, span.high+delta, int64(min(t.commutingBegun-span.commutingEnded, maxUnseen))
		if delta < 0 {
			low -= unseen
		} else {
			high += unseen
		}
		if delta < 0 && low < seen.Ranges[i].Min || delta > 0 && high > seen.Ranges[i].Max ||
			min(low, span.low) < bound.Min || max(high, span.high) > bound.Max {
			return false
		}
	}
	for i := range e.Bounds {
		delta, span := e.Effects[i].Delta, seen.row.span(e.Effects[i].Column)
		span.low, span.high = span.low+delta, span.high+delta
	}
	return true
}
