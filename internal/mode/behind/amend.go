package behind

import (
	"errors"
	"slices"

	"github.com/hotrow/hotrow/internal/client/session"
	"github.com/hotrow/hotrow/internal/mode/behind/journal"
	"github.com/hotrow/hotrow/internal/net/wire"
	"github.com/hotrow/hotrow/internal/server/schema"
	"github.com/hotrow/hotrow/internal/sql/sqltext"
)

// amendRead runs an autocommit point read as it was sent, and adds what is pending to the reply. That is far
// cheaper than an overlay, and right as long as no flush of the row overlaps the read. Otherwise it leaves the read alone.
func (h *handler) amendRead() (*wire.Transcript, error) {
	st := h.Statement
	if st.Verb != sqltext.Select || !h.Transaction.Autocommits() || h.Transaction.OneShot || h.shadowed || st.Several || st.Cursor {
		return nil, nil
	}
	reach, err := h.Reach()
	if err != nil {
		return nil, err
	}
	tables := h.store.allTables()
	i := slices.IndexFunc(tables, func(t *table) bool { return h.IsOnly(reach, t.schema, t.name) })
	if i < 0 {
		return nil, nil
	}
	state := tables[i].readState(everything)
	if !state.hasPending || state.definition == nil {
		return nil, nil
	}
	read, row := h.PointRead(state.rule, state.definition)
	if read == nil || !isIdentity(row.Key(), state.definition) || read.Computed&state.written != 0 {
		return nil, nil
	}
	return h.amend(tables[i], row.Where, read.Shown)
}

// amend is for a point read that only shows what is pending.
func (h *handler) amend(t *table, identity string, shown []*schema.Column) (*wire.Transcript, error) {
	unsent, group := t.unsent(identity)
	if unsent.first == 0 {
		return nil, nil
	}
	additions := make([]wire.Addition, len(shown))
	for i, column := range shown {
		if column == nil {
			continue
		}
		e := unsent.effectOn(column.Quoted)
		if e.value != nil { // which only the server can print
			return nil, nil
		}
		additions[i] = wire.Addition{Column: column.Name, Amount: e.amount()}
	}
	replies, err := h.Pipeline(wire.AppendPacket(nil, 0, h.Command().Payload))
	switch {
	case errors.Is(err, session.ErrReplyTooLarge):
		return nil, nil
	case err != nil:
		return nil, err
	case replies[0].ErrorCode != 0:
		return replies[0], nil
	}
	reply := replies[0].Amended(additions)
	if still, _ := t.unsent(identity); reply == nil || still.first != unsent.first {
		return nil, nil
	}
	// No reader may see what a crash could take back. After an error the change goes to the server instead.
	_ = group.Wait()
	return reply, nil
}

// unsent returns a row's pending changes, unless a flush has taken any, and a write of the journal that covers them.
func (t *table) unsent(identity string) (all layer, group *journal.Group) {
	t.store.mu.Lock()
	defer t.store.mu.Unlock()
	if r := t.rows[identity]; r != nil && !r.lacks(r.sealed) {
		for _, l := range r.unflushed() {
			all.absorb(&l)
		}
	}
	return all, t.store.lastGroup
}
