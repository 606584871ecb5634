package proxy

import (
	"context"
	"errors"
	"time"

	"github.com/hotrow/hotrow/internal/rules"
)

// foldLimit is how long hotrow waits at its end for the locks of its split rows.
const foldLimit = 20 * time.Second

// adoptBuckets runs before next is in use, at start-up too. A split row outlives its rule until it is folded.
func (s *Server) adoptBuckets(previous, next *ruleSet) error {
	all := make([]*rules.Rule, len(next.rules))
	for i, r := range next.rules {
		all[i] = r.Rule
	}
	s.buckets.Configure(all)
	for _, r := range next.missingFrom(previous) {
		// Writing behind knows nothing of buckets, and its rule keeps any more rows from being split.
		if t := s.buckets.Table(r.Rule.Schema, r.Rule.Table); t != nil && r.Rule.Ack != rules.AckCommit {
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

func (s *Server) drainBuckets(ctx context.Context) error {
	if !s.ready.Load() {
		return errors.New("hotrow is starting or stopping")
	}
	return s.buckets.Drain(ctx)
}

// closeBuckets runs when the last session has ended.
func (s *Server) closeBuckets() error {
	ctx, cancel := context.WithTimeout(context.Background(), foldLimit)
	defer cancel()
	return s.buckets.Close(ctx)
}
