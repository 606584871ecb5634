package behind

import (
	"cmp"
	"crypto/sha256"
	"slices"
	"time"
)

// rowID names a row in the position table.
type rowID [16]byte

func (t *table) rowID(identity string) rowID {
	sum := sha256.Sum256([]byte(t.name + "\x00" + identity))
	return rowID(sum[:])
}

// layer is consecutive changes of one row that nobody needs to tell apart.
type layer struct {
	first, last uint64 // positions
	effects     []effect
	statements  int
	flushedAt   uint64 // when the server was known to have it; zero until then
}

// pendingRow is what has been acknowledged for one row. A hot row has one layer as a rule. Another begins
// where a flush has taken the changes so far, or where a view must go on seeing them without later ones.
type pendingRow struct {
	identity string
	id       rowID

	layers   []layer
	flushed  int    // leading layers that are kept only for views
	sealed   uint64 // the last position that a flush has taken, with or without success
	dropped  uint64 // the last position of a layer that is gone
	position uint64 // the last that the server was known to have stored

	since     time.Time // when the oldest unflushed change was acknowledged
	magnitude int64     // of the changes that no flush has taken
	seenUntil time.Time
	spans     []span

	wanted uint64 // a flush is wanted through this position
	queued [priorities]bool
	busy   bool // a flush has it, or it rests between attempts
	solo   bool // writing it can wait for a lock, so it shares no flush
}

func (t *table) row(identity string) *pendingRow {
	r := t.rows[identity]
	if r == nil {
		r = &pendingRow{identity: identity, id: t.rowID(identity)}
		t.rows[identity] = r
	}
	return r
}

// rowsNamed leaves out those of which nothing is known.
func (t *table) rowsNamed(identities []string) (rows []*pendingRow) {
	for _, identity := range identities {
		if r := t.rows[identity]; r != nil {
			rows = append(rows, r)
		}
	}
	return rows
}

func (r *pendingRow) unflushed() []layer { return r.layers[r.flushed:] }

// lacks reports whether any change up to a position is still to be flushed.
func (r *pendingRow) lacks(through uint64) bool {
	return r.flushed < len(r.layers) && r.layers[r.flushed].first <= through
}

func (r *pendingRow) add(position uint64, effects []effect, views []uint64) {
	if len(r.layers) == r.flushed || r.isCut(r.layers[len(r.layers)-1].last, position, views) {
		r.compact(views)
		r.layers = append(r.layers, layer{first: position})
	}
	top := &r.layers[len(r.layers)-1]
	top.last, top.effects = position, mergeEffects(top.effects, effects)
	top.statements++
}

// isCut reports whether a flush or a view may include the earlier position without the later.
func (r *pendingRow) isCut(earlier, later uint64, views []uint64) bool {
	return earlier == r.sealed || hasViewBetween(views, earlier, later)
}

func hasViewBetween(views []uint64, earlier, later uint64) bool {
	i, _ := slices.BinarySearch(views, earlier)
	return i < len(views) && views[i] < later
}

// compact joins layers whose views have closed, so a row never has more than there are views, and two.
func (r *pendingRow) compact(views []uint64) {
	kept := r.layers[:r.flushed]
	for _, l := range r.unflushed() {
		if last := len(kept) - 1; last >= r.flushed && !r.isCut(kept[last].last, l.last, views) {
			kept[last].absorb(&l)
		} else {
			kept = append(kept, l)
		}
	}
	r.layers = kept
}

func (l *layer) absorb(later *layer) {
	l.first, l.last = cmp.Or(l.first, later.first), later.last
	l.statements += later.statements
	l.effects = mergeEffects(l.effects, later.effects)
}

// confirm notes that the changes up to a position need no flush any more.
func (t *table) confirm(r *pendingRow, through uint64) {
	now := t.store.tick()
	for ; r.flushed < len(r.layers) && r.layers[r.flushed].last <= through; r.flushed++ {
		r.layers[r.flushed].flushedAt = now
	}
	t.release(r)
	if len(r.unflushed()) == 0 {
		delete(t.pending, r)
		t.adoptRule()
	}
}

// release drops the flushed layers that every view either sees in the server or must not see.
func (t *table) release(r *pendingRow) {
	before := len(r.layers)
	r.layers = slices.DeleteFunc(r.layers, func(l layer) bool {
		if l.flushedAt == 0 || hasViewBetween(t.store.views, l.last, l.flushedAt) {
			return false
		}
		r.dropped = max(r.dropped, l.last)
		return true
	})
	r.flushed -= before - len(r.layers)
	if r.flushed > 0 {
		t.retaining[r] = true
	} else {
		delete(t.retaining, r)
	}
}
