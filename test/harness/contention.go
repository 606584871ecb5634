package harness

import (
	"sync"
	"sync/atomic"
)

// Contend overlaps transactions that run the statements, until the function returned is called or the test ends.
// Every one is rolled back, so the totals stay as they are.
func (p *Proxy) Contend(statements ...string) (stop func()) {
	p.t.Helper()
	var stopping atomic.Bool
	var running sync.WaitGroup
	for _, conn := range p.Conns(6) {
		running.Go(func() {
			defer conn.Close()
			for !stopping.Load() {
				_, _ = conn.Try("BEGIN")
				for _, statement := range statements {
					_, _ = conn.Try(statement)
				}
				_, _ = conn.Try("DO SLEEP(0.01)")
				_, _ = conn.Try("ROLLBACK")
			}
		})
	}
	stop = func() {
		stopping.Store(true)
		running.Wait()
	}
	p.t.Cleanup(stop)
	return stop
}

// Split is Contend, and returns once the update goes to buckets.
func (p *Proxy) Split(update string) (stop func()) {
	p.t.Helper()
	before := p.Statements("bucketed")
	stop = p.Contend(update)
	Eventually(p.t, "the row to be split", func() bool { return p.Statements("bucketed") > before+4 })
	return stop
}
