package behind

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/hotrow/hotrow/internal/base/timing"
	"github.com/hotrow/hotrow/internal/config/rules"
)

// keepTidy gives back memory, journal space and position rows.
func (s *store) keepTidy() {
	ticks := time.Tick(timing.Stall)
	var reported error
	for {
		select {
		case <-s.alive.Done():
			return
		case <-ticks:
		}
		obstacle := s.journal.Obstacle()
		switch {
		case obstacle != nil && reported == nil:
			s.Log.Error("cannot use the journal, so updates wait for their commit", "error", obstacle)
		case obstacle == nil && reported != nil:
			s.Log.Info("the journal works again")
		}
		reported = obstacle

		unflushed, referred := s.forget()
		s.sweepPositions(min(referred, s.journal.Reclaim(unflushed)) - 1)
		s.preparePositions()
		for _, t := range s.allTables() {
			t.readState(everything) // keeps the definition fresh for reads while no update does
		}
	}
}

// forget drops what nothing needs. It returns the lowest position that the journal must keep, and
// the lowest that a flush or a view may yet compare with a stored one.
func (s *store) forget() (unflushed, referred uint64) {
	s.mu.Lock()
	defer s.mu.Unlock()
	now := time.Now()
	unflushed, referred = s.clock+1, s.clock+1
	for _, t := range s.allTables() {
		maps.DeleteFunc(t.recentReads, func(_ signature, seen *recentRead) bool { return now.After(seen.expires) })
		for r := range t.retaining {
			t.release(r)
		}
		for identity, r := range t.rows {
			if len(r.layers) > 0 {
				// Its stored position stays too, so that the next flush can tell if the server has lost it.
				referred = min(referred, r.layers[0].first, cmp.Or(r.position, referred))
			} else if !r.busy && now.After(r.seenUntil) {
				delete(t.rows, identity)
			}
			if len(r.unflushed()) > 0 && t.entry.Rule.Ack == rules.AckJournal {
				unflushed = min(unflushed, r.unflushed()[0].first)
			}
		}
	}
	tables := slices.DeleteFunc(slices.Clone(s.allTables()), func(t *table) bool {
		gone := t.next == nil && len(t.rows) == 0
		if gone {
			t.stop()
		}
		return gone
	})
	s.tables.Store(&tables)
	return unflushed, referred
}

func (s *store) sweepPositions(through uint64) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, p := range maps.Clone(s.positions) {
		if min(through, p.last) <= p.swept {
			continue
		}
		p.sweeping = max(p.sweeping, through)
		s.mu.Unlock()
		done := p.sweep(through)
		s.mu.Lock()
		if done {
			p.swept = through
		}
	}
}
