package proxy

import (
	"context"
	"errors"
	"time"

	"github.com/hotrow/hotrow/batcher"
	"github.com/hotrow/hotrow/internal/bucket"
	"github.com/hotrow/hotrow/internal/rules"
)

// foldLimit is how long hotrow waits at its end for the locks of its split rows.
const foldLimit = 20 * time.Second

type bucketServer struct{ manager *bucket.Manager }

type bucketRule struct{ manager *bucket.Manager }

// startBuckets runs before any rule is loaded.
func (s *Server) startBuckets(context.Context) error {
	s.buckets.manager = bucket.NewManager(s.pool, s.log)
	return nil
}

// adoptBuckets runs before next is in use, at start-up too.
func (s *Server) adoptBuckets(previous, next *ruleSet) error {
	manager := s.buckets.manager
	all := make([]*rules.Rule, len(next.rules))
	for i, r := range next.rules {
		all[i] = r.Rule
	}
	manager.Configure(all)
	for _, r := range next.missingFrom(previous) {
		r.buckets.manager = manager
		// Writing behind knows nothing of buckets, and its rule keeps any more rows from being split.
		if t := manager.Table(r.Rule.Schema, r.Rule.Table); t != nil && r.Rule.Ack != rules.AckCommit {
			held, err := t.Hold(true)
			if err == nil {
				err = t.Unsplit(held.Value, "")
			}
			if held.Release(); err != nil {
				return r.Rule.At.Errorf("ack: %s needs the table's buckets folded first: %w", r.Rule.Ack, err)
			}
		}
	}
	return nil
}

// detour is asked once for each new rule, after adoptBuckets.
func (r *rule) detour() batcher.Detour {
	return bucket.Detour{Manager: r.buckets.manager, Schema: r.Rule.Schema, Table: r.Rule.Table}
}

// retireBuckets has nothing to do: a split row outlives its rule only until it is folded.
func (s *Server) retireBuckets(_, _ *ruleSet) {}

func (s *Server) drainBuckets(ctx context.Context) error {
	if !s.ready.Load() {
		return errors.New("hotrow is starting or stopping")
	}
	return s.buckets.manager.Drain(ctx)
}

// closeBuckets runs when the last session has ended.
func (s *Server) closeBuckets() error {
	ctx, cancel := context.WithTimeout(context.Background(), foldLimit)
	defer cancel()
	return s.buckets.manager.Close(ctx)
}
