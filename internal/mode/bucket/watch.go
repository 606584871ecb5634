package bucket

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/hotrow/hotrow/internal/base/timing"
	"github.com/hotrow/hotrow/internal/sql/sqltext"
)

// A table that no statement has used for a while is dormant: the instance leaves its registry and
// stops polling, and joins again before the next statement runs. Two queries, whatever the number
// of rules, look for what needs an instance that has no statements.
const (
	watchEvery = timing.Stall / 4
	// joinGrace gives instances whose rule has no buckets time to object before a row is split.
	joinGrace = 600 * time.Millisecond
	// Side tables are looked for less often, so new ones give longer.
	discoverEvery, foundGrace = timing.Stall, timing.Stall + joinGrace - watchEvery
	// activeFor is longer than trustFor, so a watch that is never that late sees every instance that could split a row.
	activeFor = timing.Staleness
)

// registrySummary is what the registry shows of one table, apart from this instance.
type registrySummary struct{ claims, peers, willingPeers bool }

// needs reports whether an instance has work without any statement: to object, or to fold what a dead one left.
func (s registrySummary) needs(willing bool) bool {
	return s.willingPeers && !willing || s.claims && !s.peers
}

func (m *manager) watch() {
	for round := 1; sleep(m.ctx, watchEvery, nil); round++ {
		if round%int(discoverEvery/watchEvery) == 0 {
			m.mu.Lock()
			all := m.rules
			m.mu.Unlock()
			m.discover(all)
		}
		m.watchDormant()
	}
}

// discover follows the tables of these rules for which another instance, or an earlier run, has made side tables.
func (m *manager) discover(all ruleSet) {
	names := filter(slices.Collect(maps.Keys(all)), func(name tableName) bool { return m.table(name) == nil })
	if len(names) == 0 {
		return
	}
	found, err := m.shared.Run("SELECT TABLE_SCHEMA, TABLE_NAME FROM information_schema.TABLES WHERE TABLE_SCHEMA IN (" +
		list(names, ",", func(n tableName) string { return sqltext.Text(n.schema) }) + ") AND TABLE_NAME LIKE '" + sidePrefix + "%'")
	if err != nil {
		return // whoever loads the rules' tables reports a server that is away
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, row := range found[0].Rows {
		for _, n := range names {
			if n.schema == string(row[0]) && sideTable(n.name) == string(row[1]) {
				m.follow(n)
			}
		}
	}
}

func (m *manager) watchDormant() {
	dormant := filter(m.tables.peek(), func(t *bucketTable) bool { return t.dormant.Load() && t.views.peek().layout != nil })
	if len(dormant) == 0 {
		return
	}
	started := time.Now()
	seen, err := m.readSummaries(dormant)
	for _, t := range dormant {
		summary := seen[t.tableName]
		if err == nil && summary == (registrySummary{}) && started.Sub(*t.watchedAt.Load()) < trustFor {
			t.watchedAt.Store(&started)
		}
		// If the registry cannot be read, each keeper finds out for itself now and then.
		if summary.needs(t.willing.Load()) || err != nil && started.Sub(*t.trustedUntil.Load()) > 2*activeFor {
			nudge(t.wake)
		}
	}
}

func (m *manager) readSummaries(tables []*bucketTable) (map[tableName]registrySummary, error) {
	queries := map[string]string{}
	for _, t := range tables {
		queries[t.schema] = fmt.Sprintf("SELECT %[1]s, base_table, NULL FROM %[2]s UNION ALL SELECT %[1]s, base_table, willing FROM %[3]s WHERE %[4]s AND instance<>%[5]d",
			sqltext.AppendBytes(nil, []byte(t.schema)), t.registry.claims, t.registry.peers, isLiveSQL, m.id)
	}
	results, err := m.shared.Run(strings.Join(slices.Collect(maps.Values(queries)), " UNION ALL "))
	if err != nil {
		return nil, err
	}
	seen := map[tableName]registrySummary{}
	for _, row := range results[0].Rows {
		name := tableName{string(row[0]), string(row[1])}
		s := seen[name]
		seen[name] = registrySummary{s.claims || row[2] == nil, s.peers || row[2] != nil, s.willingPeers || integer(row[2]) != 0}
	}
	return seen, nil
}

// goDormant makes the table dormant if nothing needs it. It reports whether it has.
func (k *keeper) goDormant() bool {
	isIdle := func() bool {
		k.mu.Lock()
		defer k.mu.Unlock()
		return time.Since(time.Unix(0, k.usedAt.Load())) > activeFor && !k.views.inUse() && len(k.splits)+len(k.reaping) == 0
	}
	if k.summary.needs(k.self.willing) || !isIdle() {
		return false
	}
	// A statement notes its use before it looks at the trust, so one of the two sees the other.
	now, never := time.Now(), time.Time{}
	trustedUntil := k.trustedUntil.Swap(&now)
	if !isIdle() {
		k.trustedUntil.Store(trustedUntil)
		return false
	}
	k.watchedAt.Store(&now)
	if k.summary.peers || k.layout == nil {
		k.watchedAt.Store(&never)
	}
	k.leave()
	k.loadedAt, k.beatAt = never, never
	k.dormant.Store(true)
	return true
}
