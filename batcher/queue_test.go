package batcher

import (
	"log/slog"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/hotrow/hotrow/internal/base/metrics"
	"github.com/hotrow/hotrow/internal/base/timing"
	"github.com/hotrow/hotrow/internal/config/rules"
	"github.com/hotrow/hotrow/internal/server/backend"
	"github.com/hotrow/hotrow/internal/server/catalog"
	"github.com/hotrow/hotrow/rewrite"
	"github.com/hotrow/hotrow/test/harness"
)

// bench is a queue with no server. Its tickets are for one row, and its flushes go on when the test says so.
type bench struct {
	*Queue
	t       *testing.T
	proceed chan struct{}
	tickets []*named
}

type named struct {
	*Ticket
	name string
}

const patience = 3 * timing.Stall

func onBench(t *testing.T, test func(*bench)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		entry := catalog.Fixed(&rules.Rule{Ack: rules.AckCommit, Flush: rules.Flush{MaxDelta: 1000, MaxRows: 32}}, nil)
		entry.Metrics = metrics.New().Rule("bench")
		batcher := New(backend.NewPool(rules.Backend{Address: "unused"}, nil, 4), rules.Limits{RowQueue: 8, RowConcurrency: 2}, slog.New(slog.DiscardHandler))
		b := &bench{Queue: batcher.Queue(entry), t: t, proceed: make(chan struct{})}
		b.run = b.lockAndCommit
		defer close(b.proceed)
		test(b)
	})
}

func (b *bench) lockAndCommit(f *flush) error {
	f.enlist()
	var unwanted <-chan struct{}
	if f.wanted != nil {
		unwanted = f.wanted.Done()
	}
	select {
	case <-unwanted:
		return f.wanted.Err()
	case <-b.proceed:
	}
	f.parts[0].locked = true
	f.claim()
	<-b.proceed
	return nil
}

func (b *bench) step() {
	b.t.Helper()
	synctest.Wait()
	select {
	case b.proceed <- struct{}{}:
		synctest.Wait()
	default:
		b.t.Fatal("no flush is under way")
	}
}

func (b *bench) finishFlush() {
	b.t.Helper()
	b.step()
	b.step()
}

func (b *bench) ticket(name string, kind Kind) *named {
	n := &named{NewTicket(0, new(atomic.Bool)), name}
	n.Kind, n.Row, n.Member, n.Patience = kind, []byte("row"), n, patience
	n.Update = &rewrite.Update{Where: n.Row}
	b.tickets = append(b.tickets, n)
	return n
}

func (b *bench) submit(n *named) *named {
	b.t.Helper()
	harness.Equal(b.t, n.name+" is queued", b.Submit(n.Ticket, time.Now()), true)
	synctest.Wait()
	return n
}

func (b *bench) add(name string, kind Kind) *named {
	b.t.Helper()
	return b.submit(b.ticket(name, kind))
}

func (b *bench) occupy() *named {
	b.t.Helper()
	n := b.ticket("first", Alone)
	harness.Equal(b.t, "a pass on a quiet row", b.TryPass(n.Ticket, 1, time.Now()), true)
	return n
}

// expect takes the outcomes that have come since it was last called.
func (b *bench) expect(want string) {
	b.t.Helper()
	synctest.Wait()
	var got []string
	for _, n := range b.tickets {
		for len(n.outcome) > 0 {
			outcome := <-n.outcome
			verb := map[Turn]string{Decided: "commits", Unknown: "is unknown", Pass: "passes", Host: "hosts"}[outcome.Turn]
			got = append(got, strings.TrimSpace(n.name+" "+verb+" "+string(outcome.Verdict.Reason)))
		}
	}
	harness.Equal(b.t, "outcomes", strings.Join(got, ", "), want)
}

func (b *bench) expectAfter(wait time.Duration, want string) {
	b.t.Helper()
	time.Sleep(wait - time.Nanosecond)
	b.expect("")
	time.Sleep(time.Nanosecond)
	b.expect(want)
}

func (b *bench) rowCount() int {
	synctest.Wait()
	b.mu.Lock()
	defer b.mu.Unlock()
	return len(b.rows)
}

func takeAll(host *named) []*named { return Take(host.Ticket, func(*named) bool { return true }) }

func noReason(*named) rewrite.Reason { return "" }

func TestKindsAreServedInTheOrderOfTheirArrival(t *testing.T) {
	onBench(t, func(b *bench) {
		first := b.occupy()
		b.add("sum", Sum)
		statement, transaction, alone := b.add("statement", Statement), b.add("transaction", Transaction), b.add("alone", Alone)
		b.add("later sum", Sum)
		harness.Equal(t, "a pass ahead of those who wait", b.TryPass(b.ticket("hasty", Alone).Ticket, 9, time.Now()), false)
		b.expect("")
		first.Finish(Unshared)
		b.finishFlush()
		b.expect("sum commits, statement hosts, later sum commits")
		b.add("last sum", Sum)
		statement.Finish(Unshared)
		b.expect("transaction hosts")
		transaction.Finish(Unshared)
		b.expect("alone passes")
		alone.Finish(Unshared)
		b.finishFlush()
		b.expect("last sum commits")
	})
}

func TestAHostTakesOnlyItsPeersAndStopsAtTheFirstRefused(t *testing.T) {
	onBench(t, func(b *bench) {
		host, stranger := b.add("host", Statement), b.ticket("stranger", Statement)
		stranger.ShareKey = "other"
		b.submit(stranger)
		b.add("transaction", Transaction)
		peer, refused := b.add("peer", Statement), b.add("refused", Statement)
		b.add("behind it", Statement)
		taken := Take(host.Ticket, func(n *named) bool { return n != refused })
		harness.Equal(t, "took the peer alone", slices.Equal(taken, []*named{peer}), true)
		harness.Equal(t, "statements left", b.Waiting(Statement), 3)
	})
}

func TestAFullRowRefusesAndOtherRowsDoNot(t *testing.T) {
	onBench(t, func(b *bench) {
		b.occupy()
		var last *named
		for range b.batcher.limits.RowQueue {
			last = b.add("sum", Sum)
		}
		harness.Equal(t, "queued beyond the bound", b.Submit(b.ticket("extra", Statement).Ticket, time.Now()), false)
		elsewhere := b.ticket("elsewhere", Alone)
		elsewhere.Row = []byte("other row")
		b.submit(elsewhere)
		last.Withdraw()
		b.add("successor", Statement)
		b.expect("elsewhere passes")
	})
}

func TestAStalledPassStopsKeepingSumsBack(t *testing.T) {
	onBench(t, func(b *bench) {
		first := b.occupy()
		b.add("sum", Sum)
		time.Sleep(timing.Stall)
		b.finishFlush()
		b.expect("sum commits")
		harness.Equal(t, "rows while it is still out", b.rowCount(), 0)
		next := b.occupy()
		b.add("behind the next", Sum)
		first.Finish(Unshared)
		harness.Equal(t, "its late end frees another's turn", next.row.stage != idle, false)
	})
}

func TestAStalledHostKeepsItsPeersBackUntilAFlushHasHadTheLock(t *testing.T) {
	onBench(t, func(b *bench) {
		b.add("host", Statement)
		b.expect("host hosts")
		b.add("peer", Statement)
		time.Sleep(time.Minute)
		b.expect("")
		b.finishFlush()
		b.expect("peer hosts")
	})
}

func TestAStalledHostOfAGuessedRowIsForgottenAtOnce(t *testing.T) {
	onBench(t, func(b *bench) {
		for _, n := range []*named{b.ticket("host", Statement), b.ticket("peer", Statement)} {
			n.Update = nil
			b.submit(n)
		}
		b.expect("host hosts")
		b.expectAfter(timing.Stall, "peer hosts")
	})
}

func TestThoseWhoOvertakeAStalledHostDoNotStarveItsPeers(t *testing.T) {
	onBench(t, func(b *bench) {
		b.add("host", Statement)
		b.expect("host hosts")
		b.add("peer", Statement)
		other := b.add("other", Alone)
		b.expectAfter(timing.Stall, "other passes")
		b.finishFlush()
		b.expect("peer hosts")
		other.Finish(Unshared)
	})
}

func TestAStalledFlushStopsKeepingOtherKindsBack(t *testing.T) {
	onBench(t, func(b *bench) {
		b.add("sum", Sum)
		b.add("later sum", Sum)
		b.add("statement", Statement)
		b.expectAfter(timing.Stall, "statement hosts")
		b.finishFlush()
		b.expect("sum commits")
	})
}

func TestAStalledTransactionKeepsItsKindBackForItsPatience(t *testing.T) {
	onBench(t, func(b *bench) {
		b.add("first", Transaction)
		b.expect("first hosts")
		b.add("second", Transaction)
		alone := b.add("alone", Alone)
		b.expectAfter(timing.Stall, "alone passes")
		alone.Finish(Unshared)
		b.expectAfter(patience-timing.Stall, "second hosts")
	})
}

func TestAStalledHostLosesTheMembersThatItHasTaken(t *testing.T) {
	onBench(t, func(b *bench) {
		host, member := b.add("host", Statement), b.add("member", Statement)
		b.expect("host hosts")
		members := takeAll(host)
		b.expectAfter(timing.Silence+patience, "member passes stalled")
		harness.Equal(t, "claimed afterwards", Claim(host.Ticket, host, member), false)
		Requeue(host.Ticket, members, noReason)
		b.expect("")
	})
}

func TestMembersAreDroppedWhenTheirCommitIsNeverAnswered(t *testing.T) {
	onBench(t, func(b *bench) {
		host, member := b.add("host", Statement), b.add("member", Statement)
		b.expect("host hosts")
		takeAll(host)
		harness.Equal(t, "claimed", Claim(host.Ticket, host, member), true)
		b.expectAfter(CommitTimeout, "member is unknown")
		member.Resolve(Outcome{Turn: Decided})
		b.expect("")
	})
}

func TestAfterATimeoutOthersWaitHereUntilTheLockIsFree(t *testing.T) {
	onBench(t, func(b *bench) {
		one, two := b.add("one", Alone), b.add("two", Alone)
		b.add("three", Alone)
		b.expect("one passes, two passes")
		one.Finish(TimedOut)
		two.Finish(TimedOut)
		time.Sleep(time.Minute)
		b.expect("")
		b.finishFlush()
		b.expect("three passes")
	})
}

func TestAWaitForTheLockEndsWhenTheLastHasLeft(t *testing.T) {
	onBench(t, func(b *bench) {
		first := b.occupy()
		first.row.waitsAlone = true
		one, two := b.add("one", Sum), b.add("two", Sum)
		first.Finish(TimedOut)
		one.Withdraw()
		harness.Equal(t, "rows while one waits", b.rowCount(), 1)
		two.Withdraw()
		harness.Equal(t, "rows", b.rowCount(), 0)
		b.expect("")
	})
}

func TestASumCanBeWithdrawnUntilItIsClaimed(t *testing.T) {
	onBench(t, func(b *bench) {
		first := b.occupy()
		queued, enlisted, claimed := b.add("queued", Sum), b.add("enlisted", Sum), b.add("claimed", Sum)
		harness.Equal(t, "withdrawn while passing", first.Withdraw(), false)
		harness.Equal(t, "withdrawn from the queue", queued.Withdraw(), true)
		first.Finish(Unshared)
		synctest.Wait()
		harness.Equal(t, "withdrawn while the row is being locked", enlisted.Withdraw(), true)
		b.step()
		harness.Equal(t, "withdrawn during the commit", claimed.Withdraw(), false)
		b.step()
		harness.Equal(t, "withdrawn after it", claimed.Withdraw(), false)
		b.expect("claimed commits")
	})
}

func TestAMemberCanBeWithdrawnUntilItIsClaimed(t *testing.T) {
	onBench(t, func(b *bench) {
		host, leaves, stays, abandoned := b.add("host", Statement), b.add("leaves", Statement), b.add("stays", Statement), b.add("abandoned", Statement)
		takeAll(host)
		abandoned.abandoned.Store(true)
		harness.Equal(t, "withdrawn while hosting", host.Withdraw(), false)
		harness.Equal(t, "withdrawn when taken", leaves.Withdraw(), true)
		harness.Equal(t, "claimed with one that has left", Claim(host.Ticket, stays, leaves), false)
		harness.Equal(t, "claimed with one that is abandoned", Claim(host.Ticket, stays, abandoned), false)
		harness.Equal(t, "claimed", Claim(host.Ticket, stays), true)
		harness.Equal(t, "withdrawn when claimed", stays.Withdraw(), false)
		leaves.Resolve(Outcome{})
		stays.Resolve(Outcome{})
		b.expect("host hosts, stays commits")
	})
}

func TestRequeuedMembersComeFirstAndInTheirOrder(t *testing.T) {
	onBench(t, func(b *bench) {
		host, left, faulty, member := b.add("host", Statement), b.add("left", Statement), b.add("faulty", Statement), b.add("member", Statement)
		b.expect("host hosts")
		members := takeAll(host)
		b.add("latecomer", Statement)
		left.Withdraw()
		Requeue(host.Ticket, append([]*named{host}, members...), func(n *named) rewrite.Reason {
			return map[*named]rewrite.Reason{faulty: "error"}[n]
		})
		b.expect("host hosts")
		host.Finish(Unshared)
		b.expect("faulty passes error, member hosts")
		member.Finish(Unshared)
		b.expect("latecomer hosts")
		time.Sleep(2 * CommitTimeout)
		b.expect("")
	})
}

func TestMembersAreRequeuedOnARowThatWasForgottenDuringTheirCommit(t *testing.T) {
	onBench(t, func(b *bench) {
		host := b.add("host", Statement)
		b.add("member", Statement)
		members := takeAll(host)
		host.Finish(Unshared)
		next := b.add("next", Statement)
		b.expect("host hosts, next hosts")
		Requeue(host.Ticket, members, noReason)
		b.expect("")
		harness.Equal(t, "the next host takes it", len(takeAll(next)), 1)
	})
}

func TestARowIsForgottenOnceItHasCooled(t *testing.T) {
	onBench(t, func(b *bench) {
		b.occupy().Finish(Unshared)
		harness.Equal(t, "rows after a lone pass", b.rowCount(), 0)
		b.add("host", Statement).Finish(Shared)
		harness.Equal(t, "a pass on a hot row", b.TryPass(b.ticket("hasty", Alone).Ticket, 1, time.Now()), false)
		time.Sleep(timing.Moment)
		harness.Equal(t, "rows after a moment", b.rowCount(), 0)
	})
}

func TestCloseWaitsForAFlush(t *testing.T) {
	onBench(t, func(b *bench) {
		b.add("sum", Sum).Withdraw()
		var closed atomic.Bool
		go func() {
			b.batcher.Close()
			closed.Store(true)
		}()
		b.step()
		harness.Equal(t, "closed during the flush", closed.Load(), false)
		b.step()
		harness.Equal(t, "closed after it", closed.Load(), true)
	})
}

func TestManyRowsFlushInHalvesAndStragglersFollow(t *testing.T) {
	onBench(t, func(b *bench) {
		b.entry.Rule.Flush.MaxRows = 256
		sizes := make(chan int, 8)
		b.run = func(f *flush) error {
			sizes <- len(f.parts)
			f.enlist()
			<-b.proceed
			for _, p := range f.parts {
				p.locked = true
			}
			f.claim()
			return nil
		}
		arrive := func(from, to int) {
			for i := from; i < to; i++ {
				n := b.ticket("sum", Sum)
				n.Row = []byte{byte(i)}
				b.submit(n)
			}
		}
		b.noteBatch(2, 2*manyRows, true, time.Hour)
		b.away, b.answered = 2*manyRows, 1 // so that it lingers for every one
		arrive(0, 2*manyRows)
		harness.Equal(t, "flushes", len(sizes), 2)
		harness.Equal(t, "the first half", <-sizes, manyRows)
		harness.Equal(t, "the second half", <-sizes, manyRows)

		arrive(2*manyRows, 2*manyRows+3)
		b.step()
		time.Sleep(timing.Moment)
		harness.Equal(t, "flushes of stragglers beside a large one", len(sizes), 0)
		b.step()
		time.Sleep(timing.Moment)
		harness.Equal(t, "stragglers, once that has ended", <-sizes, 3)
	})
}
