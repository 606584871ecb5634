package bucket

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/go-mysql-org/go-mysql/mysql"

	"github.com/hotrow/hotrow/internal/base/timing"
	"github.com/hotrow/hotrow/internal/config/rules"
	"github.com/hotrow/hotrow/internal/server/backend"
	"github.com/hotrow/hotrow/internal/server/schema"
)

const (
	pollUnsettled = timing.Moment / 2 // while one of this instance's claims waits for acknowledgements
	pollEvery     = 5 * timing.Moment
	reloadEvery   = timing.Stall
	idleFactor    = 3 // slows both while no row is split
)

// keeper is the goroutine that keeps a table in step with the registry.
type keeper struct {
	*bucketTable
	definition *schema.Table
	layout     *tableLayout
	loadedAt   time.Time
	loadedFor  []claim     // that were there before the last load
	provided   *rules.Rule // for which the side table was last checked
	obstacle   error       // keeps this instance from splitting rows, but not from following others

	self     peer
	summary  registrySummary
	foundAt  time.Time // the side table
	joinedAt time.Time
	beatAt   time.Time // as the last heartbeat that succeeded began
}

func (t *bucketTable) keep() {
	k := keeper{bucketTable: t, self: peer{id: t.manager.id}}
	var reported error
	for pause := time.Duration(0); sleep(t.manager.ctx, pause, t.wake); {
		redefinitions := t.redefinitions.Load()
		if redefinitions != t.followed.Load() || *t.failure.Load() != nil {
			k.loadedAt = time.Time{}
		}
		err := t.manager.heartbeats.In(t.schema).Do(k.step)
		t.followed.Store(redefinitions)
		problem := errors.Join(err, k.obstacle)
		if problem != nil && problem.Error() != fmt.Sprint(reported) {
			t.log.Error("rows of this table cannot be split", "error", problem)
		}
		reported = problem
		t.failure.Store(&err)
		switch waiting := t.sweep(); {
		case waiting && err == nil:
			pause = pollUnsettled
		case err == nil && k.goDormant():
			pause = math.MaxInt64
		default:
			pause = k.paced(pollEvery)
		}
	}
	k.leave()
}

// leave spares the other instances a wait until this one counts as dead.
func (k *keeper) leave() {
	if k.layout != nil && !k.beatAt.IsZero() {
		_ = writeTo(k.manager.heartbeats.In(k.schema), k.registry.leaveSQL(k.self.id))
	}
}

func (k *keeper) paced(period time.Duration) time.Duration {
	if k.layout != nil && len(k.views.peek().claims) == 0 && time.Since(k.joinedAt) > 2*foundGrace {
		return idleFactor * period
	}
	return period
}

func (k *keeper) step(conn *backend.Conn) error {
	started := time.Now()
	if started.Sub(k.loadedAt) > k.paced(reloadEvery) || k.layout != nil && k.rule.Load() != k.provided {
		// A table that is locked for a while must not stop the heartbeat.
		if err := k.load(conn); err != nil && (k.layout == nil || !isLocked(err)) {
			return err
		}
	}
	if k.layout == nil {
		k.summary = registrySummary{}
		k.publish(nil, nil, started)
		return nil
	}
	err := k.beat(conn, k.self.acknowledged)
	readOnly := errors.Is(err, backend.ErrReadOnly)
	if err != nil && !readOnly {
		// Reads of totals need nothing more. The claims stay, since the view may still be trusted.
		if view := k.views.peek(); view.layout != k.layout {
			k.views.publish(view.next(k.layout, view.claims, true))
		}
		return err
	}
	claims, peers, err := k.layout.readRegistry(conn)
	switch {
	case err != nil:
		return err
	case readOnly: // so nobody can split or fold a row, and what is read stays true
		k.publish(claims, nil, started)
		return nil
	default:
		return k.acknowledge(conn, claims, peers)
	}
}

func (k *keeper) acknowledge(conn *backend.Conn, claims []claim, peers []peer) error {
	// The owner of a new claim may have seen a later definition.
	if slices.ContainsFunc(claims, func(c claim) bool { return !c.isIn(k.loadedFor) }) {
		err := k.load(conn)
		if err == nil && k.layout != nil {
			k.loadedFor = claims
		} else if !isLocked(err) {
			return err
		}
	}
	others := filter(peers, func(p peer) bool { return p.id != k.self.id })
	k.summary = registrySummary{len(claims) > 0, len(others) > 0, slices.ContainsFunc(others, func(p peer) bool { return p.willing })}
	k.publish(claims, peers, k.beatAt)
	return k.beat(conn, listIDs(filter(claims, func(c claim) bool {
		return c.isIn(k.loadedFor) && k.views.always(func(v *splitView) bool { return c.isIn(v.claims) }) && k.manager.allKnow(k.bucketTable)
	})))
}

// load reads the definitions, and makes the side table if the rule wants one.
func (k *keeper) load(conn *backend.Conn) error {
	k.loadedAt = time.Now()
	var layout *tableLayout
	table, err := schema.Load(conn, k.schema, k.name, k.definition)
	if err == nil {
		layout, err = loadLayout(conn, table, k.layout)
	}
	if err != nil && k.hasNoBuckets(conn, err) {
		k.definition, k.layout = table, nil
		k.obstacle = err
		return nil
	}
	if rule := k.rule.Load(); err == nil && (layout == nil || layout != k.layout || k.obstacle != nil || rule != k.provided) {
		k.provided, k.obstacle = rule, createSideTables(conn, rule, table, layout)
		layout, err = loadLayout(conn, table, layout)
	}
	if err != nil {
		return err
	}
	if k.layout == nil {
		k.foundAt = time.Now()
	}
	k.definition, k.layout = table, layout
	return nil
}

func isLocked(err error) bool { return backend.ErrorCode(err) == mysql.ER_LOCK_WAIT_TIMEOUT }

// hasNoBuckets reports whether every row is whole, although a load has failed.
func (k *keeper) hasNoBuckets(conn *backend.Conn, failure error) bool {
	if code := backend.ErrorCode(failure); code == mysql.ER_NO_SUCH_TABLE || code == mysql.ER_BAD_DB_ERROR || errors.Is(failure, errOtherKey) {
		return true
	}
	types, _, err := describe(conn, k.schema, sideTable(k.name))
	return err == nil && types == nil
}

// beat writes a heartbeat if one is due, or there is something new to say.
func (k *keeper) beat(conn *backend.Conn, acknowledged string) error {
	now, next := time.Now(), peer{k.self.id, wantsBuckets(k.rule.Load()) && k.definition.MissingMetadataGrant == "" && conn.Cluster == "", acknowledged}
	k.willing.Store(next.willing)
	if now.Sub(k.beatAt) < heartbeatEvery && next == k.self {
		return nil
	}
	_, err := conn.RunIfWritable(k.registry.heartbeatSQL(next))
	if backend.ErrorCode(err) == mysql.ER_NO_SUCH_TABLE { // dropped by hand, or left out of a restore
		_, _ = conn.Run(k.registry.createRegistrySQL()...)
	}
	if err != nil {
		return err
	}
	if now.Sub(k.beatAt) > trustFor {
		k.joinedAt = now
	}
	k.self, k.beatAt = next, now
	return nil
}

// publish makes known what was true at the given time or later, and acts on it. Without peers, no row is split.
func (k *keeper) publish(claims []claim, peers []peer, asOf time.Time) {
	view := k.views.peek()
	wasAlone := k.dormant.Swap(false) && time.Since(*k.watchedAt.Load()) < trustFor && k.summary == registrySummary{}
	if blind := !k.isTrusted() && view.layout != nil && !wasAlone; blind || view.layout != k.layout || !slices.Equal(view.claims, claims) {
		k.views.publish(view.next(k.layout, claims, blind))
	}
	until := asOf.Add(trustFor)
	k.trustedUntil.Store(&until)

	k.mu.Lock()
	defer k.mu.Unlock()
	isLive := func(id instanceID) bool { return slices.ContainsFunc(peers, func(p peer) bool { return p.id == id }) }
	vetoed := wantsBuckets(k.rule.Load()) && slices.ContainsFunc(peers, func(p peer) bool { return !p.willing && p.id != k.self.id })
	if vetoed && !k.vetoed {
		k.log.Warn("rows are not split while another instance serves this table without buckets")
	}
	k.vetoed = vetoed
	k.maySplit = isLive(k.self.id) && !vetoed && k.obstacle == nil && k.self.willing && time.Since(k.joinedAt) > joinGrace && time.Since(k.foundAt) > foundGrace
	for _, s := range k.splits {
		if vetoed || !k.willing.Load() || s.layout != k.layout {
			s.dismiss("the table or its instances changed")
		} else {
			s.follow(claims, peers, isLive(k.self.id))
		}
	}
	layout := k.layout
	for _, c := range claims {
		if !k.hasSplit(c) && (c.owner == k.self.id || !isLive(c.owner)) && !k.reaping[c.id] {
			k.reaping[c.id] = true
			k.manager.running.Go(func() { k.reap(layout, c) })
		}
	}
}

// reap retires a claim that nobody looks after.
func (t *bucketTable) reap(layout *tableLayout, c claim) {
	if err := t.retire(layout, c); err != nil {
		t.log.Warn("cannot fold buckets that were left behind; will try again", "error", err)
		sleep(t.manager.ctx, timing.Stall, nil)
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	delete(t.reaping, c.id)
}
