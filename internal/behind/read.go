package behind

import (
	"errors"
	"slices"
	"time"

	"github.com/hotrow/hotrow/internal/backend"
	"github.com/hotrow/hotrow/internal/catalog"
	"github.com/hotrow/hotrow/internal/schema"
	"github.com/hotrow/hotrow/rewrite"
)

// flushFirstFor is how long snapshots start with a flush, once one has turned out to need that.
const flushFirstFor = 10 * time.Minute

// ErrSnapshotTooOld means that a read needs changes which its transaction's snapshot lacks, and
// cannot be rewritten to add them. The transaction must start again, and will then flush first.
var ErrSnapshotTooOld = errors.New("the snapshot lacks acknowledged changes")

// BeforeSnapshot is Before for START TRANSACTION WITH CONSISTENT SNAPSHOT.
func (c *Client) BeforeSnapshot() error {
	if isolation, err := c.session.Isolation(); err != nil || isolation != RepeatableRead {
		return err
	}
	return c.beginSnapshot()
}

// BeforePossibleSnapshot is Before for a statement of a transaction that may or may not begin its snapshot.
// A view would be wrong in one case or the other, so it flushes what that snapshot must not lack.
func (c *Client) BeforePossibleSnapshot() error {
	if c.snapshot.at != 0 {
		return nil
	}
	if isolation, err := c.session.Isolation(); err != nil || isolation != RepeatableRead {
		return err
	}
	for _, t := range c.store.allTables() {
		if t.readState(everything).owes {
			if err := t.flushAll(c.awaiter(t)); err != nil {
				return err
			}
		}
	}
	return nil
}

func (c *Client) openView() {
	c.store.mu.Lock()
	defer c.store.mu.Unlock()
	c.opened = c.store.openView()
}

// beginSnapshot flushes now what the transaction may later read in a way that no overlay serves.
func (c *Client) beginSnapshot() error {
	c.openView()
	for _, t := range c.store.allTables() {
		state := t.readState(c.opened)
		if !state.owes {
			continue
		}
		mayOverlay := false
		if !state.flushesFirst && state.definition != nil && state.definition.SeenFromAll && !c.store.Graph.IsViewed(t.schema, t.name) {
			var err error
			if mayOverlay, err = c.session.MayOverlay(state.definition); err != nil {
				return err
			}
		}
		if !mayOverlay {
			if err := c.flushBeforeView(t); err != nil {
				return err
			}
		}
	}
	c.lasts = true
	return nil
}

func (c *Client) flushBeforeView(t *table) error {
	err := t.flushAll(c.awaiter(t))
	c.store.mu.Lock()
	defer c.store.mu.Unlock()
	c.opened.began = c.store.tick()
	return err
}

// beforeRead is Before for a statement that locks nothing. lasting means that its snapshot is its transaction's.
func (c *Client) beforeRead(st *Statement, lasting bool) (rewritten []byte, err error) {
	v := &c.opened
	switch {
	case c.snapshot.at != 0:
		v = &c.snapshot
	case lasting:
		err = c.beginSnapshot()
	default:
		c.openView()
	}
	current := *st
	for _, t := range c.store.allTables() {
		if err != nil {
			break
		}
		var sql []byte
		if sql, err = c.read(t, &current, v); sql != nil {
			current.SQL, rewritten = sql, sql
		}
	}
	c.lasts = c.lasts && err == nil
	return rewritten, err
}

// readState is what a read needs to know of a table.
type readState struct {
	owes, flushesFirst bool
	readOnly           bool          // the server is, so flushes do not get through
	definition         *schema.Table // nil if the table has changed since its pending rows were named
	written            rewrite.ColumnSet
}

func (t *table) readState(v view) readState {
	t.store.mu.Lock()
	state := readState{
		owes: !t.entry.Rule.StaleReads && len(t.owing(v, 1)) > 0, definition: t.definition, written: t.adds | t.sets,
		readOnly: errors.Is(t.obstacle, backend.ErrReadOnly),
	}
	flushesFirstUntil, entry := t.flushesFirstUntil, t.entry
	t.store.mu.Unlock()
	if state.owes {
		state.flushesFirst = time.Now().Before(flushesFirstUntil)
		if now := entry.Table(); now == nil || now.Fingerprint != state.definition.Fingerprint {
			state.definition = nil
		} else {
			state.definition = now // with the grants as they are
		}
	}
	return state
}

// isReadBy reports whether a view, trigger or routine on a route may read what is pending.
func (s readState) isReadBy(route catalog.Route) bool {
	return route.Reads && (s.definition == nil ||
		slices.ContainsFunc(s.written.Columns(s.definition), func(c *schema.Column) bool { return route.ReadsColumn(c.Name) }))
}

func (c *Client) read(t *table, st *Statement, v *view) ([]byte, error) {
	state, isNew := t.readState(*v), v == &c.opened
	if !state.owes {
		return nil, nil
	}
	route := st.Reach.To(t.schema, t.name)
	switch indirect := state.isReadBy(route); {
	case isNew && (indirect || st.Reach.Unseen):
		return nil, c.flushBeforeView(t)
	case indirect:
		c.noteBlindRead(t)
		return nil, ErrSnapshotTooOld
	case st.Reach.Unseen:
		c.noteBlindRead(t)
	}
	if route.Named == 0 {
		return nil, nil
	}
	if state.definition != nil {
		refs := rewrite.FindReferences(st.SQL, st.Syntax, st.Schema, state.definition)
		if refs.Found && !refs.Uses(state.written.Columns(state.definition)...) {
			return nil, nil
		}
		if sql, served, err := c.overlay(t, state.definition, &refs, *v, isNew, state.readOnly); served || err != nil {
			return sql, err
		}
	}
	if isNew {
		return nil, c.flushBeforeView(t)
	}
	c.noteBlindRead(t)
	return nil, ErrSnapshotTooOld
}

// CheckSnapshot is for a statement that may read from the transaction's snapshot and is never rewritten.
// It returns ErrSnapshotTooOld if the statement names what that snapshot lacks.
func (c *Client) CheckSnapshot(st *Statement) error {
	if c.snapshot.at == 0 {
		return nil
	}
	for _, t := range c.store.allTables() {
		state := t.readState(c.snapshot)
		if !state.owes {
			continue
		}
		route := st.Reach.To(t.schema, t.name)
		named := route.Named > 0 && st.Reach.Queries() > 0
		if named && state.definition != nil {
			refs := rewrite.FindReferences(st.SQL, st.Syntax, st.Schema, state.definition)
			named = refs.Uses(state.written.Columns(state.definition)...)
		}
		if !named && !state.isReadBy(route) {
			continue
		}
		c.noteBlindRead(t)
		return ErrSnapshotTooOld
	}
	return nil
}

// noteBlindRead is for a statement that may read t, in a way that hotrow cannot rewrite, under the transaction's snapshot.
func (c *Client) noteBlindRead(t *table) {
	if c.snapshot.at == 0 {
		return
	}
	c.store.mu.Lock()
	defer c.store.mu.Unlock()
	if now := time.Now(); !t.entry.Rule.StaleReads && len(t.owing(c.snapshot, 1)) > 0 {
		if now.After(t.flushesFirstUntil) {
			t.log.Warn("a transaction's snapshot may have missed pending changes; for a while, snapshots begin with a flush")
		}
		t.flushesFirstUntil = now.Add(flushFirstFor)
	}
}

// overlay serves a read by key, or any read under an older snapshot, which no flush could help.
// A read that is served but misses nothing needs no other SQL.
func (c *Client) overlay(t *table, definition *schema.Table, refs *rewrite.References, v view, isNew, cannotFlush bool) (sql []byte, served bool, err error) {
	if !refs.Found || refs.Unsure != "" {
		return nil, false, nil
	}
	keys := c.session.Keys(refs)
	if !isNew && !keys.Identities { // they may have meant other rows when the snapshot began
		keys = rewrite.Keys{}
	}
	debts, known := t.debtsOf(definition, keys, v, !isNew || cannotFlush)
	if !known || len(debts) == 0 {
		return nil, known, nil
	}
	if isolation, err := c.session.Isolation(); err != nil || isolation == ReadUncommitted {
		return nil, false, err // it could see half of a flush
	}
	if may, err := c.session.MayOverlay(definition); err != nil || !may {
		return nil, false, err
	}
	owed := make([]rewrite.Owed, len(debts))
	for i := range debts {
		if d := &debts[i]; !isNew && d.flushed && c.holds(t, d.id) && t.exemptOwnWrite(d) != nil {
			return nil, false, nil
		}
		owed[i] = debts[i].Owed
	}
	sql, err = c.session.Overlay(refs, definition, rewrite.OverlaySQL(definition, refs.Columns(), owed))
	c.store.awaitJournal()
	return sql, sql != nil, err
}

// debtsOf returns what a view is owed of the rows with these keys, or without keys and with orAll, of every row.
func (t *table) debtsOf(definition *schema.Table, keys rewrite.Keys, v view, orAll bool) (debts []debt, known bool) {
	identities, known := t.resolve(definition, keys)
	t.store.mu.Lock()
	defer t.store.mu.Unlock()
	var rows []*row
	for _, identity := range identities {
		rows = append(rows, t.rows[identity])
	}
	if !known && orAll {
		rows = t.owing(v, rewrite.MaxReadKeys+1)
		known = len(rows) <= rewrite.MaxReadKeys
	}
	if !known {
		return nil, false
	}
	return t.debts(v, rows), true
}

// awaitJournal keeps a reader from seeing a change that a crash could still take back.
func (s *Store) awaitJournal() {
	s.mu.Lock()
	group := s.lastGroup
	s.mu.Unlock()
	if group != nil {
		_ = group.Wait() // after an error the change goes to the server instead
	}
}
