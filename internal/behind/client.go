package behind

import (
	"slices"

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
	Reach  *rewrite.Reach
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

// ForgetDefinitions is for when tables, views or triggers may have changed.
func (s *Store) ForgetDefinitions() { s.neighbours.forget() }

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
	names := tableNames(st)
	if len(names) == 0 && !st.Reach.Calls {
		if len(st.Reach.Tables) > 0 && st.Transactional { // MySQL keeps its dictionary in InnoDB
			return nil, c.BeforePossibleSnapshot()
		}
		return nil, nil
	}
	locks, isolation := st.Reach.Writes || st.Reach.Locks, RepeatableRead
	if !locks && st.Transactional {
		if isolation, err = c.session.Isolation(); err != nil {
			return nil, err
		}
		locks = isolation == Serializable
	}
	if st.Reach.LocksPartly() && st.Transactional {
		if err := c.CheckSnapshot(st); err != nil {
			return nil, err
		}
		if err := c.BeforePossibleSnapshot(); err != nil {
			return nil, err
		}
	}
	if st.Reach.Calls {
		// No flush reaches a snapshot that is already open, so a read under one needs its overlay too.
		if err := c.BeforeAnything(); err != nil || locks || c.snapshot.at == 0 {
			return nil, err
		}
	}
	if !locks {
		return c.beforeRead(st, names, st.Transactional && isolation == RepeatableRead)
	}
	for _, t := range c.store.allTables() {
		if err := c.beforeLocking(t, st, names); err != nil {
			return nil, err
		}
	}
	return nil, nil
}

func tableNames(st *Statement) []tableName {
	var names []tableName
	for _, found := range st.Reach.Tables {
		name := tableName{st.Schema, string(found.Table)}
		if found.Schema != nil {
			name.schema = string(found.Schema)
		}
		if !isSystemSchema(name.schema) {
			names = append(names, name)
		}
	}
	return names
}

func (c *Client) beforeLocking(t *table, st *Statement, names []tableName) error {
	named := 0
	for _, name := range names {
		if name.is(t) {
			named++
		}
		if c.leadsTo(t, name, st) {
			return c.holdTable(t)
		}
	}
	switch {
	case named == 0, st.Reach.Inserts && !st.Transactional: // a new row has nothing pending
		return nil
	case named > 1:
		return c.holdTable(t)
	case st.Update != nil && st.Update.Table().Quoted == t.quoted && (st.Merges || !st.Update.IsUpsert()):
		return c.holdUpdated(t, st)
	}
	if definition := t.currentDefinition(); !st.Reach.Writes && definition != nil {
		if refs := rewrite.FindReferences(st.SQL, st.Syntax, st.Schema, definition); refs.Found && refs.Unsure == "" {
			return c.holdKeys(t, definition, c.session.Keys(&refs), st)
		}
	}
	return c.holdTable(t)
}

// leadsTo reports whether a statement that locks rows may get at t by way of a name: through a view, a trigger or a foreign key.
func (c *Client) leadsTo(t *table, name tableName, st *Statement) bool {
	neighbours := &c.store.neighbours
	other := neighbours.get(name)
	if !other.isTable || !st.Reach.Writes {
		return !other.isTable
	}
	locksParent := st.Transactional && slices.ContainsFunc(other.parents, func(parent tableName) bool { return parent.is(t) })
	return !other.noTriggers || locksParent || !st.Reach.Inserts && neighbours.cascadesTo(t, name)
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
		return t.flushRows(c.session.Await, identities...)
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
