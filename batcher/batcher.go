// Package batcher queues the updates of each row and commits them in batches.
// It knows nothing of the wire.
//
// Every statement on a row holds a Ticket, and the tickets of one row take turns:
//
//   - A ticket on a row with nothing in flight passes: its statement runs on its client's connection.
//   - Mergeable tickets that arrive meanwhile leave together, as one transaction on hotrow's connection.
//     So do those of any rows, while several updates of the table are in flight.
//   - Other tickets pass, a few at a time, between batches.
//
// The queues only save waiting in InnoDB. What makes a batch right is MySQL's row lock, so
// other proxies and direct writers need no coordination. A batch never waits for one row while
// it holds another: it skips locked rows, and each of those then waits alone. A batch that is
// known to have rolled back is not tried again. Its tickets pass instead, so that each client
// gets the server's own answer.
package batcher

import (
	"log/slog"

	"github.com/hotrow/hotrow/internal/backend"
	"github.com/hotrow/hotrow/internal/catalog"
	"github.com/hotrow/hotrow/internal/rules"
	"github.com/hotrow/hotrow/rewrite"
)

// Batcher holds what the lanes of all rules share.
type Batcher struct {
	limits rules.Limits
	log    *slog.Logger
	// waitSlots bounds the flushes that wait for a lock, so that they leave connections for the rest.
	waitSlots chan struct{}
	pins      *catalog.Pins
}

// New returns a Batcher for rules that share a pool.
func New(pool *backend.Pool, limits rules.Limits, log *slog.Logger) *Batcher {
	return &Batcher{limits: limits, log: log, waitSlots: make(chan struct{}, max(1, pool.Size()/2)), pins: catalog.NewPins(pool)}
}

// Pins are those that the batches use. Their owner must close them.
func (b *Batcher) Pins() *catalog.Pins { return b.pins }

// Lane returns empty queues for the rows of one rule. The detour may be nil.
func (b *Batcher) Lane(entry *catalog.Entry, detour Detour) *Lane {
	l := &Lane{batcher: b, entry: entry, detour: detour, log: b.log.With("rule", entry.Rule.Name()), rows: map[string]*row{}}
	if entry.Rule.Ack == rules.AckCommit { // otherwise the interval is that of writing behind
		l.interval = entry.Rule.Flush.Interval
	}
	return l
}

// Detour stores the updates of some rows elsewhere than in the row.
type Detour interface {
	// Takes reports whether a row's batches go to Flush. It must not block.
	Takes(where string) bool
	// Flush decides and commits the updates, and leaves no transaction open. With no verdicts and
	// no error it declines, and the batch goes to the row, in any transaction that Flush left open.
	Flush(conn *backend.Conn, where string, updates []*rewrite.Update) ([]rewrite.Verdict, error)
}
