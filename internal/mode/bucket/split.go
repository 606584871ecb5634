package bucket

import (
	"cmp"
	"context"
	"errors"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/shopspring/decimal"

	"github.com/hotrow/hotrow/internal/base/safely"
	"github.com/hotrow/hotrow/internal/base/timing"
	"github.com/hotrow/hotrow/internal/server/backend"
	"github.com/hotrow/hotrow/internal/server/schema"
	"github.com/hotrow/hotrow/rewrite"
)

const (
	maxClaimsPerRow = 16
	// minFoldGap keeps folds, each of which stops the row, from following one another at once.
	minFoldGap = timing.Moment
)

var (
	errLow      = errors.New("too little is left to share out, or a counter is NULL or near the end of its range")
	errGathered = errors.New("a statement needed the whole row")
)

// split is one of this instance's claims, with the goroutine that opens, refills and retires it.
type split struct {
	claim     // where is set under bucketTable.mu, before the claim is stored
	table     *bucketTable
	layout    *tableLayout
	row       *trackedRow
	wake      chan struct{}
	ctx       context.Context // ends when it is dismissed
	cancel    context.CancelCauseFunc
	approved  atomic.Bool
	gatherers atomic.Int64 // in clients' transactions, whose snapshots are best served if they come before the retirement

	// bucketTable.mu guards the rest.
	listed   bool  // the registry has shown the claim
	leased   bool  // the slots are as the last fold left them, but for this instance's writes
	inFlight int   // bucket writes
	users    []int // open transactions, by slot
	turn     int   // where the search for a slot starts
	accounts []account
	timesSet []decimal.NullDecimal // as in lockedRow
	stored   map[string]string     // what the base row has in columns of numbers, as far as is known
	storing  int                   // transactions that are changing those
}

// newSplit needs t.mu.
func (t *bucketTable) newSplit(r *trackedRow, c *rowChange) *split {
	slots := t.rule.Load().Buckets
	s := &split{
		claim: claim{id: claimID(rand.Int64()), owner: t.manager.id}, table: t, layout: c.layout, row: r,
		wake: make(chan struct{}, 1), users: make([]int, slots), stored: map[string]string{},
	}
	s.ctx, s.cancel = context.WithCancelCause(t.manager.ctx)
	for _, counter := range c.layout.counters {
		s.accounts = append(s.accounts, account{capacity: share(baseCeiling(counter), maxClaimsPerRow*slots, counter), rooms: make([]room, slots)})
	}
	s.noteDemand(c)
	r.split, t.splits = s, append(t.splits, s)
	return s
}

func (s *split) dismiss(why string) { s.cancel(errors.New(why)) }

func (s *split) isOpen() bool { return s.leased && s.ctx.Err() == nil }

// follow acts on one reading of the registry. It needs bucketTable.mu.
func (s *split) follow(claims []claim, peers []peer, ownerIsLive bool) {
	i := slices.IndexFunc(claims, func(c claim) bool { return c.id == s.id })
	isUnaware := func(p peer) bool { return !slices.Contains(strings.Split(p.acknowledged, ","), s.id.String()) }
	s.listed = s.listed || i >= 0
	switch {
	case i < 0 && s.listed, i >= 0 && claims[i].revoked:
		s.gathered()
	case s.listed && !s.approved.Load() && ownerIsLive && !slices.ContainsFunc(peers, isUnaware):
		s.approved.Store(true)
		nudge(s.wake)
	}
}

// gathered needs bucketTable.mu.
func (s *split) gathered() {
	if s.ctx.Err() == nil {
		s.row.paused.Double(reasonGathered, timing.Stall)
		s.cancel(errGathered)
	}
}

func (s *split) run(where string) {
	t := s.table
	err := t.manager.folds.Do(func(conn *backend.Conn) error { return s.announce(conn, where) })
	nudge(t.wake)
	if err == nil {
		err = safely.Call(s.serve)
	}
	s.end(err)
	if s.where != "" {
		if err := t.retire(s.layout, s.claim); err != nil {
			t.log.Debug("cannot fold a row's buckets yet", "error", err) // reap tries again
		}
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	s.row.split, t.splits = nil, filter(t.splits, func(other *split) bool { return other != s })
}

// announce stores the claim, unless a look at the row shows that it could not be opened.
func (s *split) announce(conn *backend.Conn, where string) error {
	l := s.layout
	cells, err := runner(conn.Run).row("SELECT " + list(slices.Concat(l.key, l.counters), ",", baseOf) + " FROM " + l.table.Quoted + " b WHERE " + where)
	if cells == nil {
		return cmp.Or(err, errLow)
	}
	key := cells[:len(l.key)]
	available, err := l.readNumbers(cells[len(key):])
	identity, ok := rewrite.KeyWhere(l.table, key)
	s.table.mu.Lock()
	ok = ok && err == nil && s.chooseLeases(available) != nil
	if ok {
		s.where = identity
	}
	s.table.mu.Unlock()
	if !ok {
		return cmp.Or(err, errLow)
	}
	_, err = conn.Run(l.claimSQL(s.claim, key))
	return err
}

// serve folds until the split is dismissed or a fold fails.
func (s *split) serve() error {
	t := s.table
	logOpening := sync.OnceFunc(func() { t.log.Info("split a contended row into buckets", "buckets", len(s.users)) })
	for rule := t.rule.Load(); rule != nil && sleep(s.ctx, rule.FoldInterval(), s.wake); rule = t.rule.Load() {
		if !s.approved.Load() {
			continue
		}
		if err := s.foldThroughDeadlocks(); err != nil {
			return err
		}
		logOpening()
		time.Sleep(minFoldGap)
	}
	return nil
}

// foldThroughDeadlocks gets past transactions that lock the row shared, by a foreign key, and then exclusively.
// They deadlock with whoever waits in between, one another included, until the row is split.
func (s *split) foldThroughDeadlocks() error {
	var begin []string
	return retrying(func() error {
		err := s.table.withFoldConn(func(conn *backend.Conn) error { return s.fold(conn, begin) })
		if err != nil {
			begin = s.layout.winDeadlockSQL(s.id, s.layout.lockSQL(s.where))
		}
		return err
	})
}

// fold moves what the slots hold to the base row and gives them new leases. The first one makes the slots.
func (s *split) fold(conn *backend.Conn, begin []string) error {
	l := s.layout
	others := filter(l.table.Columns, (*schema.Column).IsExactNumber)
	results, err := conn.Begin(append(begin, l.lockSQL(s.where, others...), l.standsSQL(s.id))...)
	if err != nil {
		return err
	}
	results = results[len(begin):]
	row, err := l.readLocked(results[0])
	held, hasSlots := row.balances[s.id]
	var statements []string
	switch {
	case err != nil:
		return err
	case row.base == nil, len(results[1].Rows) == 0, hasSlots && !held.open:
		return errGathered
	case !hasSlots && len(row.balances) >= maxClaimsPerRow:
		return errLow
	case !hasSlots:
		held = balance{sums: make([]decimal.NullDecimal, len(l.counters)), times: make([][]byte, len(l.times))}
		statements = append(statements, l.createSlotsSQL(s.claim, len(s.users)))
	}
	held.addTo(row.base)
	s.table.mu.Lock()
	for i := 0; i < len(others) && s.storing == 0; i++ {
		s.stored[others[i].Name] = numberSQL(row.others[i])
	}
	s.timesSet = row.timesSet
	leases := s.renew(row.base)
	s.table.mu.Unlock()
	if leases == nil {
		return errLow
	}
	return conn.Commit(append(statements, l.moveSQL(s.where, map[claimID]balance{s.id: held}, leases, len(s.users)))...)
}

// end dismisses the split, and waits for those who still use it.
func (s *split) end(err error) {
	t := s.table
	t.mu.Lock()
	defer t.mu.Unlock()
	switch {
	case s.ctx.Err() != nil:
	case errors.Is(err, errGathered):
		s.gathered()
	case errors.Is(err, errLow):
		s.row.paused.Pause(reasonLow, timing.Stall)
		s.cancel(err)
	default:
		s.row.paused.Double(reasonFailed, timing.Stall)
		s.dismiss("a fold failed")
		t.log.Warn("cannot lease to a row's buckets", "error", err)
	}
	if s.where != "" {
		t.log.Info("folding a split row back", "because", context.Cause(s.ctx))
		t.awaitQuiet(func() bool { return s.inFlight == 0 && s.gatherers.Load() == 0 })
	}
}
