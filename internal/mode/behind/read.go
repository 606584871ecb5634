package behind

import (
	"errors"
	"slices"

	"github.com/hotrow/hotrow/internal/config/rules"
	"github.com/hotrow/hotrow/internal/server/backend"
	"github.com/hotrow/hotrow/internal/server/catalog"
	"github.com/hotrow/hotrow/internal/server/schema"
	"github.com/hotrow/hotrow/rewrite"
)

// beforeRead is for a statement that locks nothing. lasting means that its snapshot is its transaction's.
func (h *handler) beforeRead(lasting bool) (err error) {
	switch {
	case h.hasSnapshot():
		err = h.beforePossibleSnapshot() // in a newer snapshot, the view finds nothing to add
	case lasting:
		err = h.beginSnapshot()
	default:
		h.opened = h.store.openView()
	}
	if err == nil {
		err = h.eachAheadOf(h.readView(), h.read)
	}
	h.lasts = h.lasts && err == nil
	return err
}

func (h *handler) readView() *view {
	if h.hasSnapshot() {
		return &h.snapshot
	}
	return &h.opened
}

// eachAheadOf visits the tables whose changes a view's snapshot may lack.
func (h *handler) eachAheadOf(v *view, visit func(*table, readState) error) error {
	return h.store.eachTable(func(t *table) error {
		if state := t.readState(*v); state.hasPending {
			return visit(t, state)
		}
		return nil
	})
}

func (h *handler) read(t *table, state readState) error {
	route := h.reach.To(t.schema, t.name)
	if h.reach.Unseen {
		h.noteBlindRead(t)
	}
	switch {
	case state.isReadBy(route), h.reach.Unseen && !h.hasSnapshot(): // beyond any overlay
	case route.Named == 0:
		return nil
	case state.definition != nil:
		if served, err := h.overlay(t, state); served || err != nil {
			return err
		}
	}
	if !h.hasSnapshot() {
		return h.flushBeforeView(t)
	}
	h.noteBlindRead(t)
	return errSnapshotTooOld
}

func (h *handler) flushBeforeView(t *table) error {
	err := t.flushAll(t.waitAs(h.Client))
	h.store.mu.Lock()
	defer h.store.mu.Unlock()
	h.opened.began = h.store.tick()
	return err
}

// readState is what a read needs to know of a table.
type readState struct {
	hasPending, flushesFirst bool
	readOnly                 bool          // the server is, so flushes do not get through
	definition               *schema.Table // nil if the table has changed since its pending rows were named
	written                  rewrite.ColumnSet
	rule                     *rules.Rule
}

func (t *table) readState(v view) readState {
	t.store.mu.Lock()
	entry := t.entry
	state := readState{
		hasPending: t.isAheadOf(v), flushesFirst: t.snapshotOverlays.IsPaused(), readOnly: errors.Is(t.obstacle, backend.ErrReadOnly),
		definition: t.definition, written: t.adds | t.sets, rule: entry.Rule,
	}
	t.store.mu.Unlock()
	if state.hasPending {
		if now := entry.Table(); now == nil || now.Fingerprint != state.definition.Fingerprint {
			state.definition = nil
		} else {
			state.definition = now // with the grants as they are
		}
	}
	return state
}

func (s readState) pendingColumns() []*schema.Column { return s.written.Columns(s.definition) }

// isReadBy reports whether a view, trigger or routine on a route may read what is pending.
func (s readState) isReadBy(route catalog.Route) bool {
	return route.Reads && (s.definition == nil ||
		slices.ContainsFunc(s.pendingColumns(), func(c *schema.Column) bool { return route.ReadsColumn(c.Name) }))
}
