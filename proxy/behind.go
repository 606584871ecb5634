package proxy

import (
	"context"
	"errors"

	"github.com/hotrow/hotrow/internal/rules"
)

type (
	behindServer  struct{}
	behindRule    struct{}
	behindSession struct{}
)

// startBehind runs before any rule is loaded.
func (s *Server) startBehind(context.Context) error { return nil }

// adoptBehind runs before next is in use, at start-up too. next.missingFrom(previous) are the new rules.
func (s *Server) adoptBehind(_, next *ruleSet) error {
	for _, r := range next.rules {
		if r.Rule.Ack != rules.AckCommit {
			return r.Rule.At.Errorf("%w: ack: %s", errors.ErrUnsupported, r.Rule.Ack)
		}
	}
	return nil
}

// retireBehind runs once next is in use. Statements that began earlier may still be using previous.
func (s *Server) retireBehind(_, _ *ruleSet) {}

func (s *Server) drainBehind(context.Context) error { return nil }

// closeBehind runs when the last session has ended.
func (s *Server) closeBehind() error { return nil }

// writeBehind sees every statement before it is merged or forwarded, and reports whether it has dealt with it.
func (s *session) writeBehind(*statement) (bool, error) { return false, nil }

// mayMergeHeld runs at the COMMIT of a held update. If false, the update is replayed through writeBehind.
func (s *session) mayMergeHeld(*statement) bool { return true }

// These may run on the response goroutine, so they must neither block nor use the connection.
func (s *session) behindEnded(*statement, uint16) {}
func (s *session) behindTransactionEnded()        {}
func (s *session) resetBehind()                   {}
func (s *session) closeBehind()                   {}
