package behind

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"github.com/hotrow/hotrow/internal/base/safely"
	"github.com/hotrow/hotrow/internal/client/session"
	"github.com/hotrow/hotrow/internal/config/rules"
	"github.com/hotrow/hotrow/internal/mode/behind/journal"
)

var journalLimits = journal.Limits{SegmentBytes: 8 << 20, TotalBytes: 1 << 30}

// store holds the changes that one run of the process has acknowledged and the server may lack.
type store struct {
	session.Env
	counters
	run     journal.Run
	journal *journal.Writer          // nil until a rule needs it, and in a replay
	aside   sync.Mutex               // guards the set-aside file
	tables  atomic.Pointer[[]*table] // replaced under mu

	alive   context.Context
	stop    context.CancelFunc
	workers sync.WaitGroup

	// mu guards these fields and all that changes in tables and rows. It is never held across I/O.
	mu        sync.Mutex
	clock     uint64   // gives positions, and orders them with views, fences and flushes
	views     []uint64 // when each open view was taken, in order
	lastGroup *journal.Group
	record    []byte
	gtid      string                    // of the latest flush
	positions map[string]*positionTable // by schema
}

type counters struct{ notEarly, setAside, lostFlushes *prometheus.CounterVec }

func newCounters(env session.Env) counters {
	counter := func(name, help string, labels ...string) *prometheus.CounterVec {
		return promauto.With(env.Metrics.Registry).NewCounterVec(prometheus.CounterOpts{Name: name, Help: help}, labels)
	}
	return counters{
		counter("hotrow_not_early_total", "Mergeable updates of a write-behind rule that waited for their commit, by reason.", "rule", "reason"),
		counter("hotrow_set_aside_total", "Acknowledged statements that the server refused for good.", "rule"),
		counter("hotrow_lost_flushes_total", "Times that the server turned out to have lost a committed flush of a row.", "rule"),
	}
}

func newStore(env session.Env, c counters) *store {
	s := &store{Env: env, counters: c, positions: map[string]*positionTable{}}
	s.alive, s.stop = context.WithCancel(context.Background())
	s.tables.Store(&[]*table{})
	return s
}

func (s *store) journalDir() string { return filepath.Join(s.Config.StateDir, "journal") }

// beginRun must follow the replay of the run before.
func (s *store) beginRun() (err error) {
	_, _ = rand.Read(s.run[:]) // never fails
	s.journal, err = journal.Create(s.journalDir(), s.run, journalLimits)
	if err != nil {
		return fmt.Errorf("starting the journal: %w", err)
	}
	s.Metrics.WatchBacklog(s.backlog)
	s.workers.Go(func() { safely.Keep(s.Log, s.keepTidy) })
	return nil
}

func (s *store) tick() uint64 {
	s.clock++
	return s.clock
}

func (s *store) allTables() []*table { return *s.tables.Load() }

// eachTable stops at the first error.
func (s *store) eachTable(visit func(*table) error) error {
	for _, t := range s.allTables() {
		if err := visit(t); err != nil {
			return err
		}
	}
	return nil
}

func (s *store) table(schema, name string) *table {
	for _, t := range s.allTables() {
		if t.schema == schema && t.name == name {
			return t
		}
	}
	return nil
}

// setRules makes these the rules. It returns the tables that must drain before they can leave their old one.
func (s *store) setRules(next []*session.Rule) []*table {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, t := range s.allTables() {
		t.next = nil
	}
	for _, r := range next {
		t := s.ensureTable(r.Entry)
		t.next = r.Entry
		t.adoptRule()
	}
	return slices.DeleteFunc(slices.Clone(s.allTables()), func(t *table) bool { return t.next == t.entry })
}

// endRun drains first. If the server takes no row for as long as drainPatience, the rest
// stays in the journal, even under ack: memory. No handler may be in use.
func (s *store) endRun() error {
	if s.journal == nil {
		return nil
	}
	drainErr := s.drainWhileProgressing()
	s.stop()
	s.workers.Wait()
	if drainErr != nil {
		s.Log.Error("cannot flush before stopping; the next start or hotrow settle applies the journal", "error", drainErr)
		return errors.Join(s.spill(), s.journal.Close())
	}
	_ = s.journal.Close() // the server has all that it may lack
	return s.removeRun()
}

func (s *store) drainWhileProgressing() error {
	for {
		before, _ := s.backlog()
		err := drainWithin(drainPatience, s.allTables())
		if after, _ := s.backlog(); err == nil || after >= before {
			return err
		}
	}
}

// spill journals what was only in memory.
func (s *store) spill() error {
	var groups []*journal.Group
	for _, t := range s.allTables() {
		for r := range t.pending {
			for _, l := range r.unflushed() {
				if t.entry.Rule.Ack == rules.AckMemory {
					groups = append(groups, s.journalChange(t, r, l.last, l.effects))
				}
			}
		}
	}
	for _, g := range groups {
		if err := g.Wait(); err != nil {
			return fmt.Errorf("acknowledged changes are lost, because neither the server nor the journal took them: %w", err)
		}
	}
	return nil
}

func (s *store) backlog() (rows int, since time.Time) {
	s.mu.Lock()
	defer s.mu.Unlock()
	since = time.Now()
	for _, t := range s.allTables() {
		rows += len(t.pending)
		for r := range t.pending {
			if r.since.Before(since) {
				since = r.since
			}
		}
	}
	return rows, since
}
