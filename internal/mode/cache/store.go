package cache

import (
	"context"
	"sync"
	"time"

	"github.com/hotrow/hotrow/internal/base/timing"
	"github.com/hotrow/hotrow/internal/client/session"
	"github.com/hotrow/hotrow/internal/net/wire"
	"github.com/hotrow/hotrow/internal/server/schema"
)

const (
	maxBytes = 32 << 20
	// entryOverhead is a generous guess at what an entry takes beside its key and its reply.
	entryOverhead = 1024
	// Each refill looks at so many other entries, and drops those that have expired.
	sweptPerRefill = 2
	// refillPatience is how long others wait for a refill, whose client may be slow to take its reply.
	refillPatience = timing.Stall
)

type key struct {
	rule  *session.Rule
	table *schema.Table // the version
	text  string        // the settings and the statement
}

// entry is guarded by store.mu. It has one refill at a time, so its replies never go back in time.
type entry struct {
	key
	serial  uint64
	reply   *reply          // nil until its first refill ends
	filling <-chan struct{} // closed when the refill in flight ends or is overdue; nil if there is none
	release context.CancelFunc
}

func (e *entry) size() int {
	if e.reply == nil || e.reply.Transcript == nil {
		return entryOverhead + len(e.text)
	}
	return entryOverhead + len(e.text) + 2*len(e.reply.Raw) // with the slices that point into it
}

// reply shows its row as it was at some moment between began and ended.
type reply struct {
	*wire.Transcript // nil if it cannot be kept, so that nobody waits for the next
	began, ended     time.Time
}

type store struct {
	limit int

	mu      sync.Mutex
	entries map[key]*entry
	bytes   int
	serial  uint64
	expired time.Time // replies from before this are void
}

func newStore(limit int) *store { return &store{limit: limit, entries: map[key]*entry{}} }

// finding has a reply, or a refill to wait for, or an entry that the caller must fill. With none of these, the store is full.
type finding struct {
	serial  uint64
	reply   *reply
	filling <-chan struct{}
	fill    *entry
}

// find takes the earliest time that the caller accepts of an entry.
func (s *store) find(rule *session.Rule, table *schema.Table, text []byte, earliest func(serial uint64) time.Time) finding {
	s.mu.Lock()
	defer s.mu.Unlock()
	e := s.entries[key{rule, table, string(text)}]
	switch {
	case e == nil:
		s.serial++
		e = &entry{key: key{rule, table, string(text)}, serial: s.serial}
		fits := s.add(e)
		if !fits {
			return finding{}
		}
	case e.reply != nil && !e.reply.began.Before(s.expired) && !e.reply.began.Before(earliest(e.serial)):
		return finding{serial: e.serial, reply: e.reply}
	case e.filling != nil:
		return finding{filling: e.filling}
	}
	patience, release := context.WithTimeout(context.Background(), refillPatience)
	e.filling, e.release = patience.Done(), release
	return finding{serial: e.serial, fill: e}
}

func (s *store) add(e *entry) (fits bool) {
	fits = s.makeRoom(e.size())
	if fits {
		s.entries[e.key], s.bytes = e, s.bytes+e.size()
	}
	return fits
}

// makeRoom drops arbitrary entries until more bytes fit.
func (s *store) makeRoom(more int) bool {
	seen, now := 0, time.Now()
	for _, e := range s.entries {
		full := s.bytes+more > s.limit
		seen++
		if !full && seen > sweptPerRefill {
			break
		}
		if e.filling == nil && (full || now.Sub(e.reply.began) > e.rule.Rule.ReadCache) {
			s.drop(e)
		}
	}
	return s.bytes+more <= s.limit
}

func (s *store) drop(e *entry) {
	s.bytes -= e.size()
	delete(s.entries, e.key)
}

// finish ends a refill. Without a reply the entry goes, since its client may have seen later data than it has.
func (s *store) finish(e *entry, r *reply) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.drop(e)
	e.release()
	e.reply, e.filling = r, nil
	if r != nil {
		s.add(e)
	}
}

// expireAll voids every reply, those of the refills in flight included.
func (s *store) expireAll() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.expired = time.Now()
	s.makeRoom(s.limit)
}

func (s *store) size() float64 {
	s.mu.Lock()
	defer s.mu.Unlock()
	return float64(s.bytes)
}
