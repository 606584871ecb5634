package proxy

import (
	"context"
	"errors"

	"github.com/hotrow/hotrow/batcher"
)

type (
	bucketServer  struct{}
	bucketRule    struct{}
	bucketSession struct{}
)

// startBuckets runs before any rule is loaded.
func (s *Server) startBuckets(context.Context) error { return nil }

// adoptBuckets runs before next is in use, at start-up too. next.missingFrom(previous) are the new rules.
func (s *Server) adoptBuckets(_, next *ruleSet) error {
	for _, r := range next.rules {
		if r.Rule.Buckets > 0 {
			return r.Rule.At.Errorf("%w: buckets", errors.ErrUnsupported)
		}
	}
	return nil
}

// detour is asked once for each new rule, after adoptBuckets.
func (r *rule) detour() batcher.Detour { return nil }

// retireBuckets runs once next is in use. Statements that began earlier may still be using previous.
func (s *Server) retireBuckets(_, _ *ruleSet) {}

func (s *Server) drainBuckets(context.Context) error { return nil }

// closeBuckets runs when the last session has ended.
func (s *Server) closeBuckets() error { return nil }

// useBuckets sees every statement before it is merged or forwarded, and reports whether it has dealt with it.
func (s *session) useBuckets(*statement) (bool, error) { return false, nil }

// bucketsBeforeForward is the last look at a statement, also after it has waited for its turn on a row.
func (s *session) bucketsBeforeForward(*statement) (bool, error) { return false, nil }

// These may run on the response goroutine, so they must neither block nor use the connection.
func (s *session) bucketsEnded(*statement, uint16) {}
func (s *session) bucketsTransactionEnded()        {}
func (s *session) resetBuckets()                   {}
func (s *session) closeBuckets()                   {}
