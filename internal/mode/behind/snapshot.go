package behind

import (
	"github.com/hotrow/hotrow/internal/base/timing"
	"github.com/hotrow/hotrow/internal/client/session"
)

var errSnapshotTooOld = session.Retryable("This transaction's snapshot lacks changes that hotrow has acknowledged")

func (h *handler) hasSnapshot() bool { return h.snapshot.at != 0 }

// beforeChecked keeps a flush of earlier changes from passing, under innodb_snapshot_isolation, for a change since the snapshot.
// Under REPEATABLE READ a plain read begins that, and under SERIALIZABLE any use of a table may.
func (h *handler) beforeChecked(level session.Isolation) error {
	if !h.MariaDB || h.flushedFirst || h.Statement.ReadsLastStatement() && !h.Settings.Current {
		return nil
	}
	if err := h.ReadSettings(); err != nil || !h.Settings.ChecksSnapshot {
		return err
	}
	if isolation, err := h.Isolation(); err != nil || isolation != level {
		return err
	}
	err := h.store.eachTable(func(t *table) error { return t.flushAll(t.waitAs(h.Client)) })
	h.flushedFirst = err == nil && level == session.Serializable
	return err
}

// beforeSnapshot is for START TRANSACTION WITH CONSISTENT SNAPSHOT.
func (h *handler) beforeSnapshot() error {
	if err := h.beforeChecked(session.Serializable); err != nil {
		return err
	}
	if isolation, err := h.Isolation(); err != nil || isolation != session.RepeatableRead {
		return err
	}
	return h.beginSnapshot()
}

// beforePossibleSnapshot is for a statement of a transaction that may or may not begin its snapshot.
// A view would be wrong in one case or the other, so it flushes what that snapshot must not lack.
func (h *handler) beforePossibleSnapshot() error {
	if h.hasSnapshot() && !h.mayRenew {
		return nil
	}
	if isolation, err := h.Isolation(); err != nil || isolation != session.RepeatableRead {
		return err
	}
	if err := h.beforeChecked(session.RepeatableRead); err != nil {
		return err
	}
	return h.eachAheadOf(&everything, func(t *table, _ readState) error { return t.flushAll(t.waitAs(h.Client)) })
}

// beginSnapshot flushes now what the transaction may later read in a way that no overlay serves.
func (h *handler) beginSnapshot() error {
	if err := h.beforeChecked(session.RepeatableRead); err != nil {
		return err
	}
	h.opened = h.store.openView()
	err := h.eachAheadOf(&h.opened, func(t *table, state readState) error {
		if !state.flushesFirst && state.definition != nil && state.definition.AllMetadataVisible && !h.store.Graph.IsViewed(t.schema, t.name) {
			if may, err := h.mayOverlay(t); may || err != nil {
				return err
			}
		}
		return h.flushBeforeView(t)
	})
	h.lasts = err == nil
	return err
}

// checkSnapshot is for a statement that may read from the transaction's snapshot and is never rewritten.
// It returns errSnapshotTooOld if the statement names what that snapshot lacks.
func (h *handler) checkSnapshot() error {
	if !h.hasSnapshot() {
		return nil
	}
	return h.eachAheadOf(&h.snapshot, func(t *table, state readState) error {
		route := h.reach.To(t.schema, t.name)
		named := route.Named > 0 && h.reach.Queries() > 0
		if named && state.definition != nil {
			named = h.references(state.definition).Uses(state.pendingColumns()...)
		}
		if !named && !state.isReadBy(route) {
			return nil
		}
		h.noteBlindRead(t)
		return errSnapshotTooOld
	})
}

// noteBlindRead is for a statement that may read t, in a way that hotrow cannot rewrite, under the transaction's snapshot.
func (h *handler) noteBlindRead(t *table) {
	h.store.mu.Lock()
	defer h.store.mu.Unlock()
	if h.hasSnapshot() && t.isAheadOf(h.snapshot) {
		isNew := t.snapshotOverlays.Pause(struct{}{}, timing.Unsuited)
		if isNew {
			t.log.Warn("a transaction's snapshot may have missed pending changes; for a while, snapshots begin with a flush")
		}
	}
}
