package backend

import (
	"maps"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hotrow/hotrow/internal/base/safely"
	"github.com/hotrow/hotrow/internal/base/timing"
)

// overdueAfter is longer than any lock wait that is not asked for.
const overdueAfter = 2 * timing.Stall

// watchdog tells a dead path from a held lock. While any reply is overdue, it asks the server
// once a second, on a connection of its own, what each of its threads is doing.
type watchdog struct {
	site     *site
	replaced atomic.Pointer[func(lastSeen time.Time)]

	mu      sync.Mutex
	overdue map[*wait]bool
	running bool

	// These belong to run.
	conn        *Conn
	silentSince time.Time
}

// wait is that of one connection for its replies.
type wait struct {
	conn *Conn // nil for the wait of a hotrow that must stop
	over bool  // guarded by watchdog.mu

	// These belong to watchdog.run.
	serverSeen time.Time
	wasIdle    bool
}

// cover watches an exchange until done is called.
func (w *watchdog) cover(c *Conn) (done func()) {
	return w.watchAfter(overdueAfter, &wait{conn: c, serverSeen: c.heardAt})
}

// GiveUpOnSilence is for a hotrow that must stop. From when patience is over until cancel
// is called, a server that has been silent for a while fails all work on it, for good.
func (p *Pool) GiveUpOnSilence(patience time.Duration) (cancel func()) {
	return p.site.watchdog.watchAfter(patience-timing.Silence, &wait{})
}

func (w *watchdog) watchAfter(delay time.Duration, x *wait) (done func()) {
	timer := time.AfterFunc(delay, func() {
		w.mu.Lock()
		defer w.mu.Unlock()
		if x.over {
			return
		}
		w.overdue[x] = true
		if !w.running {
			w.running = true
			go w.run()
		}
	})
	return func() {
		if timer.Stop() {
			return
		}
		w.mu.Lock()
		defer w.mu.Unlock()
		x.over = true
		delete(w.overdue, x)
	}
}

// run keeps its connection for a while, so that one short wait after another does not cost a login each.
func (w *watchdog) run() {
	for neededAt := time.Now(); ; time.Sleep(timing.Stall) {
		w.mu.Lock()
		waits := slices.Collect(maps.Keys(w.overdue))
		if len(waits) == 0 && time.Since(neededAt) > timing.Staleness {
			w.hangUp()
			w.running = false
			w.mu.Unlock()
			return
		}
		w.mu.Unlock()
		if len(waits) == 0 {
			w.silentSince = time.Time{}
			continue
		}
		if safely.Call(func() error { return w.look(waits) }) != nil {
			w.hangUp()
		}
		neededAt = time.Now()
	}
}

func (w *watchdog) look(waits []*wait) error {
	primary, askedAt := w.site.view.Load().primary, time.Now()
	if primary == nil {
		return nil
	}
	threads, err := w.listThreads(primary)
	stopping := slices.ContainsFunc(waits, func(x *wait) bool { return x.conn == nil })
	switch {
	case !isTimeout(err):
		w.silentSince = time.Time{}
	case w.silentSince.IsZero():
		w.silentSince = askedAt
	case stopping && time.Since(w.silentSince) >= timing.Silence:
		primary.demote()
	}
	if err != nil {
		return err
	}
	for _, x := range waits {
		if x.conn != nil && x.conn.primary == primary { // the end of its term closes any other
			w.judge(x, threads, askedAt)
		}
	}
	return nil
}

// listThreads returns whether each thread that hotrow's account can see is at work.
func (w *watchdog) listThreads(primary *Primary) (map[uint32]bool, error) {
	const id, command = 0, 4
	var shown Result
	to, err := w.site.target.Load(), errBroken
	if w.conn != nil && w.conn.account == to.account {
		w.conn.timeout = timing.Stall
		shown, err = w.conn.Query("SHOW PROCESSLIST")
	}
	if err != nil {
		w.hangUp()
		w.conn, err = attempt{target: to, address: primary.Address, timeout: probeTimeout}.connect(primary.term)
		if err != nil {
			return nil, err
		}
		shown, err = w.conn.Query("SHOW PROCESSLIST")
	}
	threads := map[uint32]bool{}
	for _, row := range shown.Rows {
		n, _ := strconv.ParseUint(string(row[id]), 10, 64)
		threads[uint32(n)] = string(row[command]) != "Sleep" // a greeting has only the low half of an id
	}
	return threads, err
}

func (w *watchdog) judge(x *wait, threads map[uint32]bool, askedAt time.Time) {
	works, exists := threads[x.conn.client.GetConnectionID()]
	// The list is no proof for another account's thread, or if something in between has ids of its own.
	telling := threads[w.conn.client.GetConnectionID()] && x.conn.account.config.User == w.conn.account.config.User
	switch {
	case x.conn.Server != w.conn.Server && x.conn.openedAt.After(w.conn.openedAt):
		w.conn.Discard() // it is the one that reaches the old server
	case x.conn.Server != w.conn.Server:
		wasCut := w.cut(x)
		if replaced := w.replaced.Load(); wasCut && replaced != nil {
			(*replaced)(x.serverSeen)
		}
	case works || !telling:
		x.serverSeen, x.wasIdle = askedAt, false
	case exists && !x.wasIdle: // its reply may be on the way
		x.wasIdle = true
	default:
		wasCut := w.cut(x)
		if wasCut && exists {
			w.conn.killThreadOf(x.conn)
		}
	}
}

// cut fails a wait that is not over, and keeps all connections that are open from being lent again.
func (w *watchdog) cut(x *wait) (done bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if !x.over {
		w.site.doubtConnections()
		_ = x.conn.socket.Close()
	}
	return !x.over
}

func (w *watchdog) hangUp() {
	if w.conn != nil {
		w.conn.close()
		w.conn = nil
	}
}
