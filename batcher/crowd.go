package batcher

import (
	"time"

	"github.com/hotrow/hotrow/rewrite"
)

const (
	// crowdSize updates of a table in flight make it pay to batch them whatever their rows.
	crowdSize = 6
	// apartFor is how long idle rows are left out of batches, once those had to hand most of them back.
	apartFor = time.Second
	// After lingering in vain, so many batches leave at once.
	impatientBatches = 8
)

// crowd is what a lane knows of its clients as a whole. It is guarded by Lane.mu.
type crowd struct {
	passes       int // in flight, on rows that were idle
	crowdedUntil time.Time
	apartUntil   time.Time

	// Clients in a closed loop come back right after their answers. Unless the next batch lingers
	// for them, they split into two that alternate, and each pays a commit.
	answered, away int
	awayUntil      time.Time
	back           chan struct{} // closed to end the lingering; nil if there is none
	spread         bool          // the last batch had several rows
	impatient      int
}

// Gathers reports whether a mergeable update should join a batch even if its row is idle.
func (l *Lane) Gathers(u *rewrite.Update, now time.Time) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return (l.passes >= crowdSize || now.Before(l.crowdedUntil)) && now.After(l.apartUntil) &&
		!u.MayWait() && (l.detour == nil || !l.detour.Takes(string(u.Where)))
}

// noteBatch follows a commit. Without company, its only client must not be delayed.
func (c *crowd) noteBatch(rows, answered int, company bool, commitTime time.Duration) {
	now := time.Now()
	if c.spread = rows > 1; answered >= crowdSize {
		c.crowdedUntil = now.Add(hotFor + commitTime)
	}
	if now.After(c.awayUntil) {
		c.answered, c.away = 0, 0
	}
	if c.impatient > 0 {
		c.impatient--
	} else if company {
		c.answered, c.away, c.awayUntil = c.away+answered, c.away+answered, now.Add(commitTime*3/4)
	}
}

func (c *crowd) noteArrival() {
	if c.away = max(c.away-1, 0); c.away == 0 {
		c.stopLingering()
	}
}

func (c *crowd) stopLingering() {
	if c.back != nil {
		close(c.back)
		c.back = nil
	}
}

// linger waits, for less than a commit takes, until the clients of the last batch are back.
// It needs l.mu, and gives it up meanwhile.
func (l *Lane) linger() {
	patience := time.Until(l.awayUntil)
	if l.away == 0 || patience <= 0 || l.interval > 0 || l.hurried {
		return
	}
	if l.back == nil {
		l.back = make(chan struct{})
	}
	back := l.back
	l.mu.Unlock()
	select {
	case <-back:
		l.mu.Lock()
	case <-time.After(patience):
		if l.mu.Lock(); l.away > l.answered/2 {
			l.impatient = impatientBatches
		}
	}
}
