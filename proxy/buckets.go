package proxy

import (
	"context"
	"errors"
	"time"

	"github.com/hotrow/hotrow/internal/bucket"
	"github.com/hotrow/hotrow/internal/rules"
)

// foldLimit is how long hotrow waits at its end for the locks of its split rows.
const foldLimit = 20 * time.Second

// prepareBuckets folds the tables that are to be written behind, which knows nothing of buckets.
// No row of theirs is split until release is called, by when their rule keeps that from happening.
func (s *Server) prepareBuckets(previous, next *ruleSet) (release func(), err error) {
	var views []*bucket.Held[*bucket.View]
	release = func() {
		for _, held := range views {
			held.Release()
		}
	}
	s.buckets.Discover(next.plain())
	for _, r := range next.missingFrom(previous) {
		if t := s.buckets.Table(r.Rule.Schema, r.Rule.Table); t != nil && r.Rule.Ack != rules.AckCommit {
			held, err := t.Hold(true)
			if views = append(views, held); err == nil {
				err = t.Unsplit(held.Value, "")
			}
			if err != nil {
				return release, r.Rule.At.Errorf("ack: %s needs the table's buckets folded first: %w", r.Rule.Ack, err)
			}
		}
	}
	return release, nil
}

// adoptBuckets runs before next is in use, at start-up too. A split row outlives its rule until it is folded.
func (s *Server) adoptBuckets(next *ruleSet) { s.buckets.Configure(next.plain()) }

func (set *ruleSet) plain() []*rules.Rule {
	all := make([]*rules.Rule, len(set.rules))
	for i, r := range set.rules {
		all[i] = r.Rule
	}
	return all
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
