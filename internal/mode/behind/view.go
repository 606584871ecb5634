package behind

import (
	"math"
	"slices"
)

// view goes with one of InnoDB's snapshots, of a statement or a transaction. It sees what was
// acknowledged before it, and keeps that in memory if it is flushed too late for the snapshot.
type view struct {
	at    uint64 // zero if there is no view
	began uint64 // the snapshot is younger than this
}

var everything = view{at: math.MaxUint64, began: math.MaxUint64}

func (s *store) openView() view {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.views = append(s.views, s.tick())
	return view{at: s.clock, began: s.clock}
}

func (s *store) closeView(v *view) {
	if v.at == 0 {
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if i, found := slices.BinarySearch(s.views, v.at); found {
		s.views = slices.Delete(s.views, i, i+1)
	}
	*v = view{}
}

// mayLack reports whether the view sees a layer that its snapshot might not.
func (v view) mayLack(l layer) bool {
	return l.last < v.at && (l.flushedAt == 0 || l.flushedAt > v.began)
}

// isAheadOf reports whether a read under the view must mind the table. It needs store.mu, as does the rest.
func (t *table) isAheadOf(v view) bool {
	return !t.entry.Rule.StaleReads && len(t.rowsAheadOf(v, 1)) > 0
}

// rowsAheadOf returns up to limit rows whose changes the view's snapshot may lack.
func (t *table) rowsAheadOf(v view, limit int) []*pendingRow {
	var rows []*pendingRow
	for r := range t.pending {
		if len(rows) == limit {
			return rows
		}
		if r.flushed == 0 && v.mayLack(r.layers[0]) {
			rows = append(rows, r)
		}
	}
	for r := range t.retaining {
		if len(rows) < limit && slices.ContainsFunc(r.layers, v.mayLack) {
			rows = append(rows, r)
		}
	}
	return rows
}

// missed copies what the view must add to a row, joining the layers that reach the server together.
func (v view) missed(r *pendingRow) (parts []layer) {
	for _, l := range r.layers {
		if !v.mayLack(l) {
			continue
		}
		// A later flush takes at least all that the view sees, so no other position can come between layers.
		if last := len(parts) - 1; last < 0 || parts[last].flushedAt != l.flushedAt || parts[last].last == r.sealed {
			parts = append(parts, layer{flushedAt: l.flushedAt})
		}
		parts[len(parts)-1].absorb(&l)
	}
	return parts
}
