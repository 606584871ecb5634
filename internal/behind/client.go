package behind

import (
	"slices"

	"github.com/hotrow/hotrow/internal/catalog"
	"github.com/hotrow/hotrow/internal/schema"
	"github.com/hotrow/hotrow/internal/sqltext"
	"github.com/hotrow/hotrow/rewrite"
)

// Isolation is a transaction isolation level.
type Isolation uint8

// The levels.
const (
	RepeatableRead Isolation = iota
	ReadCommitted
	ReadUncommitted
	Serializable
)

// Session is what a Client asks of its connection about the statement in hand. It asks only
// when the answer matters, since that may take a round trip.
type Session interface {
	// Await waits for ready, for no longer than the statement may wait for a lock.
	Await(ready <-chan struct{}) error
	Isolation() (Isolation, error)
	// ChecksSnapshot reports whether the server refuses to lock a row that has changed since the transaction's snapshot.
	ChecksSnapshot() bool
	// ReadOnlyError returns the error that a read-only server has for the statement, if any.
	ReadOnlyError(table *schema.Table) error
	// MayOverlay reports whether the session's reads of a table can be rewritten at all.
	MayOverlay(table *schema.Table) (bool, error)
	// Overlay returns the statement over a derived table, or nil if that cannot stand in for it.
	Overlay(refs *rewrite.References, table *schema.Table, derived string) ([]byte, error)
	Keys(refs *rewrite.References) rewrite.Keys
}

// Statement is one that is about to go to the server, merged or not.
type Statement struct {
	SQL    []byte
	Syntax sqltext.Syntax
	Schema string // the default one
	Reach  *catalog.Reach
	// Update is set if the statement names one row of a ruled table by key.
	Update        *rewrite.Update
	Merges        bool // Update has no Reason against it
	Transactional bool // it is not a transaction of its own
}

// Client orders one connection's statements behind what is pending. It is for one goroutine at a time.
//
// A statement that may change or lock rows first takes a hold on them and waits for their flush. It keeps the
// hold until its transaction ends. A plain read gets an overlay of what is pending, or else waits for a flush.
type Client struct {
	store   *Store
	session Session
	early   rewrite.Early

	held         map[*hold]struct{}
	lockedTables bool // keeps the holds beyond the transaction
	flushedFirst bool // at the start of the transaction
	commutes     bool // the statement in hand could have been early
	commuting    commuting

	snapshot view // of the transaction
	opened   view // by the statement in hand
	lasts    bool // opened is to become the snapshot
}

// NewClient returns the Client of a connection. It must be closed.
func (s *Store) NewClient(session Session) *Client {
	return &Client{store: s, session: session, held: map[*hold]struct{}{}}
}

// Idle reports whether no table is written behind, so that no statement needs Before.
func (s *Store) Idle() bool { return len(s.allTables()) == 0 }

// IsMentioned reports whether a text may hold the name of a table that is written behind.
func (s *Store) IsMentioned(mentions func(name string) bool) bool {
	return slices.ContainsFunc(s.allTables(), func(t *table) bool { return mentions(t.name) })
}

// BeforeAnything is Before for a statement that may do anything to any table.
func (c *Client) BeforeAnything() error {
	for _, t := range c.store.allTables() {
		if err := c.holdTable(t); err != nil {
			return err
		}
		c.noteBlindRead(t)
	}
	return nil
}

// BeforeOpaque is Before for a statement that may do anything to the tables that it reaches, and leaves no transaction open.
func (c *Client) BeforeOpaque(reach *catalog.Reach) error {
	for _, t := range c.store.allTables() {
		if route := reach.To(t.schema, t.name); route.Named > 0 || route.Indirect() {
			if err := c.holdTable(t); err != nil {
				return err
			}
		}
	}
	return nil
}

// BeforeTransaction keeps a flush of earlier changes from passing for a change since the transaction's snapshot.
func (c *Client) BeforeTransaction() error {
	if c.flushedFirst || !c.session.ChecksSnapshot() {
		return nil
	}
	if isolation, err := c.session.Isolation(); err != nil || isolation == ReadCommitted || isolation == ReadUncommitted {
		return err
	}
	_, err := c.FlushAll()
	c.flushedFirst = err == nil
	return err
}

// Flush waits for what was acknowledged of an update's row.
func (c *Client) Flush(u *rewrite.Update) error {
	t := c.store.table(u.Table().Schema, u.Table().Name)
	switch {
	case t == nil:
		return nil
	case u.NamesIdentity():
		return t.flushRows(c.awaiter(t), string(u.Where))
	default:
		return t.flushAll(c.awaiter(t))
	}
}

// FlushAll waits for all that was acknowledged, and returns the GTID of the latest flush.
func (c *Client) FlushAll() (gtid string, err error) {
	for _, t := range c.store.allTables() {
		if err := t.flushAll(c.awaiter(t)); err != nil {
			return "", err
		}
	}
	c.store.mu.Lock()
	defer c.store.mu.Unlock()
	return c.store.gtid, nil
}

// BeforeUpdate is Before for an UPDATE that could be merged, and so touches nothing but its row.
func (c *Client) BeforeUpdate(st *Statement) error {
	if t := c.store.table(st.Update.Table().Schema, st.Update.Table().Name); t != nil {
		return c.holdUpdated(t, st)
	}
	return nil
}

// Before waits until a statement may run. It returns other SQL if that must run in its place.
// After must follow, whatever becomes of the statement.
func (c *Client) Before(st *Statement) (rewritten []byte, err error) {
	reach := st.Reach
	if !reach.UsesTables() {
		if len(reach.Uses) > 0 && st.Transactional { // MySQL keeps its dictionary in InnoDB
			return nil, c.BeforePossibleSnapshot()
		}
		return nil, nil
	}
	locks, isolation := reach.Events != 0 || reach.Locks, RepeatableRead
	if !locks && st.Transactional {
		if isolation, err = c.session.Isolation(); err != nil {
			return nil, err
		}
		locks = isolation == Serializable
	}
	if st.Transactional && (reach.LocksPartly() || locks && reach.QueriesInside) {
		if err := c.CheckSnapshot(st); err != nil {
			return nil, err
		}
		if err := c.BeforePossibleSnapshot(); err != nil {
			return nil, err
		}
	}
	for _, t := range c.store.allTables() {
		if err := c.beforeLocking(t, st, locks); err != nil {
			return nil, err
		}
	}
	if locks {
		return nil, nil
	}
	return c.beforeRead(st, st.Transactional && isolation == RepeatableRead)
}

// beforeLocking holds what the statement may lock. A plain read can too, by way of a function.
func (c *Client) beforeLocking(t *table, st *Statement, locks bool) error {
	reach := st.Reach
	route := reach.To(t.schema, t.name)
	switch {
	case reach.UnseenCall, route.Writes, route.Locks && (st.Transactional || route.UsesColumns()), locks && (reach.Unseen || route.Reads):
		return c.holdTable(t)
	case !locks, route.Named == 0, reach.OnlyAdds() && !st.Transactional: // a new row has nothing pending
		return nil
	case route.Named > 1:
		return c.holdTable(t)
	case st.Update != nil && st.Update.Table().Quoted == t.quoted && (st.Merges || !st.Update.IsUpsert()):
		return c.holdUpdated(t, st)
	}
	if definition := t.currentDefinition(); reach.Events == 0 && definition != nil {
		if refs := rewrite.FindReferences(st.SQL, st.Syntax, st.Schema, definition); refs.Found && refs.Unsure == "" {
			return c.holdKeys(t, definition, c.session.Keys(&refs), st)
		}
	}
	return c.holdTable(t)
}

func (c *Client) holdUpdated(t *table, st *Statement) error {
	u := st.Update
	if u.KeyIsZoned() {
		return c.holdTable(t)
	}
	return c.holdKeys(t, u.Table(), rewrite.Keys{Wheres: []string{string(u.Where)}, Identities: u.NamesIdentity()}, st)
}

func (c *Client) holdKeys(t *table, definition *schema.Table, keys rewrite.Keys, st *Statement) error {
	identities, known := t.resolve(definition, keys)
	switch {
	// A transaction could find, and keep locked, a row that others create in a moment.
	case !known, st.Transactional && len(identities) < len(keys.Wheres):
		return c.holdTable(t)
	case c.commutes:
		c.commuting = t.beginCommuting(&c.early)
		return t.flushRows(c.awaiter(t), identities...)
	default:
		return c.holdRows(t, identities)
	}
}

// KeepHolds is for when the connection takes table locks, or gives them up.
func (c *Client) KeepHolds(keep bool) { c.lockedTables = keep }

// After ends a statement. open says whether a transaction may be open now, and unread whether
// the statement failed before it read a row.
func (c *Client) After(open, unread bool) {
	if c.commutes = false; c.commuting.table != nil {
		c.commuting.end()
		c.commuting = commuting{}
	}
	if c.lasts && open && !unread {
		c.snapshot, c.opened = c.opened, c.snapshot
	}
	c.close(&c.opened)
	if c.lasts = false; !open {
		c.EndTransaction()
	}
}

// EndTransaction gives up what the transaction had, even if another follows at once.
func (c *Client) EndTransaction() {
	c.flushedFirst = false
	if c.close(&c.snapshot); !c.lockedTables {
		c.releaseHolds()
	}
}

func (c *Client) close(v *view) {
	if v.at != 0 {
		c.store.mu.Lock()
		defer c.store.mu.Unlock()
		c.store.closeView(*v)
		*v = view{}
	}
}

// Close gives up everything. The Client can be used again, as after a reset of its connection.
func (c *Client) Close() {
	c.KeepHolds(false)
	c.After(false, true)
}
