package transaction

import (
	"context"
	"errors"
	"maps"
	"slices"
	"sync"
	"time"
	"unicode"

	"github.com/hotrow/hotrow/internal/base/backoff"
	"github.com/hotrow/hotrow/internal/base/timing"
	"github.com/hotrow/hotrow/internal/server/schema"
	"github.com/hotrow/hotrow/internal/sql/sqltext"
	"github.com/hotrow/hotrow/rewrite"
)

const (
	maxRows = 4096 // of one table
	// A row is worth holding sums for if another transaction has begun with it this recently. Under auto, two must have overlapped.
	hotWithin = timing.Stall
	// readLifetime is how long a writer that bypasses hotrow can go unnoticed.
	readLifetime = 5 * timing.Moment
)

// ledger keeps the promises on one table's rows true. It is told of every statement that may write
// the table. One that adds to a row goes beside that row's promises while there is room for all.
// Any other waits for them, as it would have for their lock, and none is made until it has ended.
type ledger struct {
	bucketRefusal BucketRefusal

	mu         sync.Mutex
	scope             // its exclusive entries may write any row
	key        string // that the rows are found by; any other may pick any of them
	rows       map[string]*heldRow
	distrusted backoff.Backoff[bool] // others write the table too, so promises keep a margin
	promised   []*ledgerEntry        // answered, and yet to run
}

// scope is the table or one of its rows.
type scope struct {
	entries, exclusive int
	voidAt             time.Time // reads from before are out of date
}

// heldRow is all rows whose key texts are of one class. It has promises for one of those texts at a time.
type heldRow struct {
	scope
	where    string
	forecast forecast

	reading                  chan struct{} // closed when the read in flight ends; nil if there is none
	partial                  bool          // the last read may have shown less than the totals
	usedAt, readAt, failedAt time.Time
}

// BucketRefusal is empty for an update that a lower bound on each counter, such as a split row's base, is enough to accept.
type BucketRefusal func(*rewrite.Update) rewrite.Reason

// ledgerEntry is one statement, until its transaction ends.
type ledgerEntry struct {
	ledger *ledger
	row    *heldRow  // nil if it may write any
	sum    *inFlight // nil if it is exclusive
	// Of a promise.
	wantHome func()
	pending  context.Context // until it has run or ended
	leave    context.CancelFunc
}

// classOf sorts key texts so that two with the same key but not the same class never pick one row, under any collation.
func classOf(table *schema.Table, where string) (key, class string) {
	var names, values []byte
	var column *schema.Column
	l := sqltext.NewLexer([]byte(where), sqltext.Syntax{})
	for token := l.Next(); token.Kind != sqltext.End; token = l.Next() {
		switch {
		case token.Kind == sqltext.QuotedName:
			names = append(names, token.Text...)
			values = append(values, ' ')
			column = table.Column(string(token.Name()))
		case token.Is("_UTF8MB4"): // it may equal any other text
			return "?", ""
		case column.IsExactNumber() || column.Class == schema.Binary:
			values = append(values, token.Text...)
		case column.Class == schema.Text:
			for _, c := range token.Text {
				if r := unicode.ToLower(rune(c)); unicode.IsLetter(r) || unicode.IsDigit(r) {
					values = append(values, byte(r))
				}
			}
		}
	}
	return string(names), string(values)
}

// find returns nil if the row cannot be told from others now.
func (l *ledger) find(table *schema.Table, where string) *heldRow {
	key, class := classOf(table, where)
	if key != l.key && l.entries == 0 {
		l.key, l.rows = key, map[string]*heldRow{}
	}
	r := l.rows[class]
	if r == nil && len(l.rows) >= maxRows {
		maps.DeleteFunc(l.rows, func(_ string, r *heldRow) bool { return r.entries == 0 })
	}
	if key != l.key || r == nil && len(l.rows) >= maxRows {
		return nil
	}
	if r == nil || r.where != where && r.entries == 0 {
		r = &heldRow{where: where}
		l.rows[class] = r
	}
	return r
}

// count adds an entry, or with -1 takes it away.
func (e *ledgerEntry) count(n int) {
	within := &e.ledger.scope
	within.entries += n
	if e.row != nil {
		within = &e.row.scope
		within.entries += n
	}
	if e.sum == nil {
		within.exclusive += n
		within.voidAt = time.Now()
	}
}

// IsHot notes that a transaction has come to a row, and reports whether others have lately.
func (l *ledger) IsHot(u *rewrite.Update, mustOverlap bool) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	r, now := l.find(u.Table(), string(u.Where)), time.Now()
	if r == nil {
		return false
	}
	wasHot := now.Sub(r.usedAt) < hotWithin
	if !mustOverlap || r.entries > 0 {
		r.usedAt = now
	}
	return wasHot || r.entries > 0
}

// waiter waits for ready as for a lock, or says why it will not any longer.
type waiter func(ready <-chan struct{}) error

// rowReader runs a SELECT in a time zone, on all that has been acknowledged. partial means that counters may be higher than they read.
type rowReader func(zone, sql string) (rows [][][]byte, partial bool, err error)

// Promise returns an entry with the answer that an update will get, or nil.
func (l *ledger) Promise(u *rewrite.Update, read rowReader, wait waiter, wantHome func()) (*ledgerEntry, error) {
	since := time.Now().Add(-readLifetime)
	l.mu.Lock()
	defer l.mu.Unlock()
	r := l.find(u.Table(), string(u.Where))
	if r == nil || r.where != string(u.Where) || l.exclusive+r.exclusive > 0 {
		return nil, nil
	}
	for r.reading != nil {
		reading := r.reading
		if err := l.unlocked(r, func() error { return wait(reading) }); err != nil {
			return nil, err
		}
	}
	if !r.forecast.Covers(u) || !l.isFresh(r, since) {
		if r.failedAt.After(since) {
			return nil, nil
		}
		l.read(r, read)
	}
	if !l.isFresh(r, since) || r.partial && l.bucketRefusal(u) != "" {
		return nil, nil
	}
	sum := r.forecast.Promise(u, !l.distrusted.IsPaused())
	if sum == nil && r.reading == nil && r.forecast.HasEnded() {
		l.read(r, read) // so that nothing is counted twice
		if l.isFresh(r, since) && !r.partial {
			sum = r.forecast.Promise(u, !l.distrusted.IsPaused())
		}
	}
	if sum == nil {
		return nil, nil
	}
	e := &ledgerEntry{ledger: l, row: r, sum: sum, wantHome: wantHome}
	e.pending, e.leave = context.WithCancel(context.Background())
	e.count(1)
	l.promised = append(l.promised, e)
	return e, nil
}

// isFresh reports whether the last read is recent, and no exclusive writer has been about since.
func (l *ledger) isFresh(r *heldRow, since time.Time) bool {
	return l.exclusive+r.exclusive == 0 && r.readAt.After(since) && r.readAt.After(l.voidAt) && r.readAt.After(r.voidAt)
}

// unlocked gives up l.mu for a while, with an entry that keeps the row from being replaced.
func (l *ledger) unlocked(r *heldRow, wait func() error) error {
	r.entries++
	l.entries++
	l.mu.Unlock()
	defer func() {
		l.mu.Lock()
		r.entries--
		l.entries--
	}()
	return wait()
}

// read leaves the row not fresh if it fails.
func (l *ledger) read(r *heldRow, read rowReader) {
	zone, sql := r.forecast.BeginRead()
	began := time.Now()
	var rows [][][]byte
	r.reading, r.readAt = make(chan struct{}), time.Time{}
	err := l.unlocked(r, func() (err error) {
		rows, r.partial, err = read(zone, sql)
		return err
	})
	close(r.reading)
	r.reading = nil
	if err != nil {
		r.failedAt = time.Now()
	}
	if err != nil || r.forecast.ReadSQL() != sql { // as when the table's definition has changed
		return
	}
	surprised, err := r.forecast.Load(rows)
	if err == nil {
		r.readAt = began
	}
	if surprised {
		l.distrusted.Pause(true, timing.Staleness)
	}
}

// writer is a statement that may write or lock rows.
type writer struct {
	Table *schema.Table
	Where string          // of its only row, or ""
	Adds  *rewrite.Update // if that is all it does, and its transaction is likely to end with it
	// HasLocks means that its transaction may have locks, which a promised update could be waiting for.
	HasLocks bool
	Own      []*ledgerEntry // of its transaction
}

// Enter notes a writer, and waits until it cannot break a promise. The entry must be ended even after an error.
func (l *ledger) Enter(w writer, wait waiter) (*ledgerEntry, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	e := &ledgerEntry{ledger: l}
	if w.Where != "" {
		e.row = l.find(w.Table, w.Where)
	}
	if e.row != nil && w.Adds != nil && e.row.where == w.Where {
		e.sum = e.row.forecast.Admit(w.Adds)
	}
	e.count(1)
	if e.sum != nil {
		return e, nil
	}
	round := timing.Stall
	if w.HasLocks {
		round = 5 * timing.Moment
	}
	for rounds := 0; ; {
		ahead := slices.DeleteFunc(slices.Clone(l.promised), func(promised *ledgerEntry) bool { return !e.waitsFor(promised, w) })
		// InnoDB cannot see this wait. Those who keep it up go home, unless they wait for the writer's own locks or are silent.
		if len(ahead) == 0 || w.HasLocks && rounds == 2 || rounds == int(timing.Silence/timing.Stall) {
			return e, nil
		}
		for i := 0; rounds > 0 && i < len(ahead); i++ {
			ahead[i].wantHome()
		}
		overdue, err := l.awaitLeaving(ahead[0], round, wait)
		if err != nil {
			return e, err
		}
		if overdue {
			rounds++
		}
	}
}

// awaitLeaving gives up l.mu until a promise has run or ended, or for one round.
func (l *ledger) awaitLeaving(promised *ledgerEntry, round time.Duration, wait waiter) (overdue bool, err error) {
	limited, cancel := context.WithTimeout(promised.pending, round)
	defer cancel()
	l.mu.Unlock()
	defer l.mu.Lock()
	err = wait(limited.Done())
	return errors.Is(limited.Err(), context.DeadlineExceeded), err
}

func (e *ledgerEntry) waitsFor(promised *ledgerEntry, w writer) bool {
	hasLock := slices.ContainsFunc(w.Own, func(own *ledgerEntry) bool { return own.row == promised.row })
	return (e.row == nil || e.row == promised.row) && !hasLock
}

// Distrust follows a promise that may have been broken. The ledger may be nil.
func (l *ledger) Distrust() {
	if l != nil {
		l.mu.Lock()
		defer l.mu.Unlock()
		l.distrusted.Pause(true, timing.Staleness)
		l.voidAt = time.Now()
	}
}

// Ran says that a promised update has run, in a transaction that goes on. It reports whether that is news.
func (e *ledgerEntry) Ran() bool {
	e.ledger.mu.Lock()
	defer e.ledger.mu.Unlock()
	e.sum.needs = needs{}
	return e.ledger.removePromise(e)
}

// End says that the entry's transaction has ended.
func (e *ledgerEntry) End() {
	e.ledger.mu.Lock()
	defer e.ledger.mu.Unlock()
	e.count(-1)
	if e.sum != nil {
		e.row.forecast.End(e.sum)
		e.ledger.removePromise(e)
	}
}

func (l *ledger) removePromise(e *ledgerEntry) bool {
	i := slices.Index(l.promised, e)
	if i >= 0 {
		l.promised = slices.Delete(l.promised, i, i+1)
		e.leave()
	}
	return i >= 0
}
