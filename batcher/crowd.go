package batcher

import (
	"slices"
	"time"

	"github.com/hotrow/hotrow/rewrite"
)

const (
	// crowdSize updates of a table in flight make it pay to batch them whatever their rows.
	crowdSize = 6
	// apartFor is how long idle rows are left out of batches, once that has not paid.
	apartFor = time.Second
	// After lingering in vain, so many batches leave at once.
	impatientBatches = 8
	// longestCommit keeps a stall from passing for the usual time of a commit.
	longestCommit = 10 * time.Millisecond
	// A batch reads its rows one after another. If they are not in memory, their own connections do better.
	slowRead, slowReadBatches = 300 * time.Microsecond, 4
)

// crowd is what a lane knows of its clients as a whole. It is guarded by Lane.mu.
type crowd struct {
	passes       int // in flight, on rows that were idle
	crowdedUntil time.Time
	apartUntil   time.Time
	slowReads    int              // batches in a row
	commitTimes  [4]time.Duration // the latest first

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
	maxRows := l.entry.Rule.Flush.MaxRows
	return (l.passes >= crowdSize || now.Before(l.crowdedUntil)) && now.After(l.apartUntil) &&
		maxRows >= crowdSize && len(l.due) < sharedFlushes*maxRows &&
		!u.MayWait() && (l.detour == nil || !l.detour.Takes(string(u.Where)))
}

// usualCommit takes the time of one more, and returns the least of the latest.
func (c *crowd) usualCommit(took time.Duration) time.Duration {
	copy(c.commitTimes[1:], c.commitTimes[:])
	c.commitTimes[0] = min(took, longestCommit)
	return slices.Min(c.commitTimes[:])
}

// noteRows keeps idle rows out of batches that hand most of them back, as with upserts that insert, or that read them slowly.
func (c *crowd) noteRows(rows, served int, lockTime, commitTime time.Duration) {
	if rows < crowdSize {
		return
	}
	if c.slowReads++; lockTime < max(commitTime, time.Duration(rows)*slowRead) {
		c.slowReads = 0
	}
	if served < rows/2 || c.slowReads == slowReadBatches {
		c.slowReads, c.apartUntil = 0, time.Now().Add(apartFor)
	}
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
