package behind

import (
	"encoding/binary"

	"github.com/hotrow/hotrow/rewrite"
)

const stripes = 4096

// hold counts the statements and transactions that may have changed or locked some rows. None of
// those rows is acknowledged early meanwhile: the answer is not known, and a holder that came to
// wait for the flush would be in a deadlock that InnoDB cannot see.
type hold struct {
	count    int
	released uint64 // sightings from before this are void
}

// holds are a table's. Rows share a hold by their id, which bounds them and only costs speed.
type holds struct {
	wide    hold
	striped [stripes]hold

	// An update that could have been early, but for a hold or a limit, commutes with those that
	// are. It takes no hold, or a busy row would never be free of them. These sum the amounts of
	// such updates, for which the counters' ranges must leave room.
	commutingBegun, commutingEnded uint64
}

func (h *holds) stripe(id rowID) *hold {
	return &h.striped[binary.LittleEndian.Uint16(id[:])%stripes]
}

func (h *holds) releasedSince(r *row, since uint64) bool {
	return max(h.wide.released, h.stripe(r.id).released) > since
}

// holdTable stops early updates of the whole table, and waits for those that were.
func (c *Client) holdTable(t *table) error {
	c.take(&t.wide)
	return t.flushAll(c.awaiter(t))
}

// holdRows is holdTable for the rows with these identities.
func (c *Client) holdRows(t *table, identities []string) error {
	for _, identity := range identities {
		c.take(t.stripe(t.rowID(identity)))
	}
	return t.flushRows(c.awaiter(t), identities...)
}

// awaiter waits for a table's flushes. None gets through while the server is read-only, but then a write has its own answer.
func (c *Client) awaiter(t *table) awaiter {
	return func(ready <-chan struct{}) error {
		if state := t.readState(everything); state.readOnly && state.definition != nil {
			if err := c.session.ReadOnlyError(state.definition); err != nil {
				return err
			}
		}
		return c.session.Await(ready)
	}
}

func (c *Client) take(h *hold) {
	if _, held := c.held[h]; !held {
		c.held[h] = struct{}{}
		c.store.mu.Lock()
		h.count++
		c.store.mu.Unlock()
	}
}

func (c *Client) holds(t *table, id rowID) bool {
	_, wide := c.held[&t.wide]
	_, one := c.held[t.stripe(id)]
	return wide || one
}

func (c *Client) releaseHolds() {
	if len(c.held) == 0 {
		return
	}
	c.store.mu.Lock()
	defer c.store.mu.Unlock()
	for h := range c.held {
		h.count, h.released = h.count-1, c.store.tick()
	}
	clear(c.held)
}

// commuting is an update on its way to the server that holds nothing.
type commuting struct {
	table  *table
	amount uint64
}

func (t *table) beginCommuting(e *rewrite.Early) commuting {
	passing := commuting{table: t}
	for _, effect := range e.Effects {
		passing.amount = max(passing.amount, uint64(max(effect.Delta, -effect.Delta)))
	}
	t.store.mu.Lock()
	defer t.store.mu.Unlock()
	t.commutingBegun += passing.amount
	return passing
}

func (p commuting) end() {
	p.table.store.mu.Lock()
	defer p.table.store.mu.Unlock()
	p.table.commutingEnded += p.amount
}
