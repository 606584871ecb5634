// Package bench generates load, measures it, and checks that every acknowledged change was stored.
package bench

import (
	"context"
	"errors"
	"math"
	"sync"
	"sync/atomic"
	"time"
)

const progressEvery = 250 * time.Millisecond

// ErrRetry means that an operation was rolled back and changed nothing.
var ErrRetry = errors.New("rolled back")

// Client runs one operation at a time.
type Client interface {
	// Operate returns how many units of change the operation was told it made.
	Operate() (units int64, err error)
	// Sent counts the statements so far.
	Sent() int64
	// Close interrupts Operate. It may be called twice.
	Close()
}

// Plan says how hard and how long to run.
type Plan struct {
	Clients  int
	Warmup   time.Duration
	Duration time.Duration
	Primed   func() error                                   // optional; called when each client has made its first operation
	Progress func(elapsed time.Duration, perSecond float64) // optional
	// Pace, if set, opens the loop. It sends the time at which each operation is due, when that has come, and returns after the last.
	Pace func(ctx context.Context, until time.Time, due chan<- time.Time)
}

// Result is one measured run.
type Result struct {
	PerSecond float64 `json:"per_second"`
	P50Millis float64 `json:"p50_ms"`
	P99Millis float64 `json:"p99_ms"`

	// These cover the whole run, warm-up included.
	Operations   int64 `json:"operations"`
	Retries      int64 `json:"retries"`
	Acknowledged int64 `json:"acknowledged"`
	Stored       int64 `json:"stored"` // read from the server by the caller

	Statements int64 `json:"-"` // sent since Plan.Primed
}

// Exact reports whether what was acknowledged is what was stored.
func (r Result) Exact() bool { return r.Stored == r.Acknowledged }

type run struct {
	from, until time.Time      // the measured window
	due         chan time.Time // nil in a closed loop

	inWindow, operations, retries, acknowledged atomic.Int64
	latency                                     histogram
}

// Measure has each client start an operation when its last is answered and, with Plan.Pace, another is due.
// At the end it waits for those in flight, so that none is left unanswered.
func Measure(ctx context.Context, plan Plan, connect func() (Client, error)) (Result, error) {
	ctx, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	clients := make([]Client, plan.Clients)
	for i := range clients {
		client, err := connect()
		if err != nil {
			return Result{}, err
		}
		defer client.Close()
		context.AfterFunc(ctx, client.Close)
		clients[i] = client
	}
	r := &run{}
	var group sync.WaitGroup
	startAll := func(work func(Client) error) {
		for _, client := range clients {
			group.Go(func() {
				if err := work(client); err != nil {
					fail(err)
				}
			})
		}
	}
	// Whatever a connection's first operation costs is paid before the clock starts.
	startAll(func(client Client) error {
		_, err := r.operate(client)
		return err
	})
	group.Wait()
	if plan.Primed != nil {
		if err := plan.Primed(); err != nil {
			return Result{}, err
		}
	}
	primed := sentBy(clients)
	r.from = time.Now().Add(plan.Warmup)
	r.until = r.from.Add(plan.Duration)
	if plan.Pace != nil {
		r.due = make(chan time.Time)
		group.Go(func() {
			defer close(r.due)
			plan.Pace(ctx, r.until, r.due)
		})
	}
	startAll(r.loop)
	if plan.Progress != nil {
		r.report(ctx, plan.Progress)
	}
	group.Wait()
	return Result{
		PerSecond: float64(r.inWindow.Load()) / plan.Duration.Seconds(),
		P50Millis: r.latency.quantile(0.5).Seconds() * 1000, P99Millis: r.latency.quantile(0.99).Seconds() * 1000,
		Operations: r.operations.Load(), Statements: sentBy(clients) - primed, Retries: r.retries.Load(), Acknowledged: r.acknowledged.Load(),
	}, context.Cause(ctx)
}

func sentBy(clients []Client) (statements int64) {
	for _, client := range clients {
		statements += client.Sent()
	}
	return statements
}

func (r *run) operate(client Client) (done bool, err error) {
	units, err := client.Operate()
	if errors.Is(err, ErrRetry) {
		r.retries.Add(1)
		return false, nil
	}
	if err == nil {
		r.operations.Add(1)
		r.acknowledged.Add(units)
	}
	return err == nil, err
}

// next returns the time from which a client's next operation counts, if it has one.
func (r *run) next(now time.Time) (start time.Time, ok bool) {
	if r.due == nil {
		return now, now.Before(r.until)
	}
	start, ok = <-r.due
	return start, ok
}

func (r *run) loop(client Client) error {
	for start, ok := r.next(time.Now()); ok; {
		done, err := r.operate(client)
		if err != nil {
			return err
		}
		end := time.Now()
		if done && !end.Before(r.from) {
			// An answer after the window still counts for latency, or the slowest would be left out.
			r.latency.add(end.Sub(start))
			if end.Before(r.until) {
				r.inWindow.Add(1)
			}
		}
		start, ok = r.next(end)
	}
	return nil
}

func (r *run) report(ctx context.Context, progress func(time.Duration, float64)) {
	for time.Now().Before(r.until) {
		select {
		case <-ctx.Done():
			return
		case <-time.After(progressEvery):
		}
		if elapsed := min(time.Since(r.from), r.until.Sub(r.from)); elapsed > 0 {
			progress(elapsed, float64(r.inWindow.Load())/elapsed.Seconds())
		}
	}
}

// Each bucket is 1% wider than the last, from a nanosecond to over an hour.
const (
	bucketsPerE = 100
	bucketCount = 3000
)

type histogram [bucketCount]atomic.Int64

func (h *histogram) add(d time.Duration) {
	h[min(int(math.Log(float64(max(d, 1)))*bucketsPerE), bucketCount-1)].Add(1)
}

// quantile is 0 for an empty histogram.
func (h *histogram) quantile(q float64) time.Duration {
	var total, seen int64
	for i := range h {
		total += h[i].Load()
	}
	for i := range h {
		seen += h[i].Load()
		if seen > 0 && float64(seen) >= q*float64(total) {
			return time.Duration(math.Exp((float64(i) + 0.5) / bucketsPerE))
		}
	}
	return 0
}
