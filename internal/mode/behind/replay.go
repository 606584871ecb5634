package behind

import (
	"context"
	"fmt"
	"math"
	"os"
	"time"

	"github.com/hotrow/hotrow/internal/client/session"
	"github.com/hotrow/hotrow/internal/config/rules"
	"github.com/hotrow/hotrow/internal/mode/behind/journal"
	"github.com/hotrow/hotrow/internal/server/catalog"
)

const (
	replayRecords = 200_000 // held in memory at a time
	replayRows    = 32      // in one flush
)

// Replay applies what the journal of an earlier run holds and the server lacks, and removes the
// journal. It waits for the server until ctx ends, and is safe to run again if it is cut short.
// It applies nothing of a damaged journal unless skipDamage is set, and then keeps it under another name.
// The caller has locked state_dir. Of env it needs Config, Pool, Metrics and Log.
func Replay(ctx context.Context, env session.Env, skipDamage bool) (journal.Contents, error) {
	return newStore(env, newCounters(env)).replay(ctx, skipDamage)
}

func (s *store) replay(ctx context.Context, skipDamage bool) (journal.Contents, error) {
	dir := s.journalDir()
	contents, err := s.readRecords(func(record) error { return nil })
	if err != nil {
		return contents, fmt.Errorf("reading the journal: %w", err)
	}
	if len(contents.Damage) > 0 && !skipDamage {
		return contents, fmt.Errorf("the journal is damaged in %d places, first %s, and acknowledged changes may be missing from it; "+
			"to apply the rest without them, run hotrow settle --skip-damaged", len(contents.Damage), contents.Damage[0])
	}
	if contents.Torn != nil {
		s.Log.Warn("the journal ends in an unfinished write, as after a crash; it is left out", "where", contents.Torn.String())
	}
	s.run = contents.Run
	if err := s.applyRecords(ctx); err != nil {
		return contents, fmt.Errorf("replaying the journal: %w", err)
	}
	switch {
	case len(contents.Damage) > 0: // its positions stay too, so that a repaired copy can still be applied
		return contents, os.Rename(dir, dir+".damaged-"+time.Now().UTC().Format("20060102T150405"))
	case s.run != journal.Run{}:
		s.Log.Info("journal replayed", "records", contents.Records)
		for _, rule := range s.Config.Rules { // ack: memory leaves positions but no records
			if wants(&rule) {
				s.positionsIn(rule.Schema)
			}
		}
	}
	return contents, s.removeRun()
}

// removeRun is for a run of which the server has everything.
func (s *store) removeRun() error {
	if err := journal.Remove(s.journalDir()); err != nil {
		return err
	}
	for _, p := range s.positions {
		p.sweep(math.MaxUint64)
	}
	return nil
}

func (s *store) applyRecords(ctx context.Context) error {
	defer s.workers.Wait()
	defer s.stop()
	count := 0
	_, err := s.readRecords(func(change record) error {
		s.restore(change)
		count++
		if count%replayRecords == 0 {
			return drain(ctx, s.allTables())
		}
		return nil
	})
	if err != nil {
		return err
	}
	return drain(ctx, s.allTables())
}

// restore makes each record a layer of its own, since a stored position may lie between any two.
func (s *store) restore(change record) {
	s.mu.Lock()
	defer s.mu.Unlock()
	t := s.ensureTable(&catalog.Entry{Rule: &rules.Rule{Schema: change.schema, Table: change.table, Flush: rules.Flush{MaxRows: replayRows}}})
	r := t.row(change.row)
	r.layers = append(r.layers, layer{first: change.position, last: change.position, effects: change.effects, statements: 1})
	t.pending[r], s.clock = true, max(s.clock, change.position)
}
