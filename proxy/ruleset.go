package proxy

import (
	"crypto/tls"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/hotrow/hotrow/batcher"
	"github.com/hotrow/hotrow/internal/client/session"
	"github.com/hotrow/hotrow/internal/config/rules"
	"github.com/hotrow/hotrow/internal/net/wire"
)

// ruleSet is everything that a reload replaces. It never changes once in use.
type ruleSet struct {
	loaded
	withheld wire.Capabilities // from new connections

	rules   []*session.Rule // those that name a table, and one for each contended table that a pattern covers
	byTable map[nameHash][]*session.Rule
	optsIn  bool // some rule gives something up
	// Some rule waits for contention, and one of those has transactions take turns.
	waits, waitsForLocks bool
}

// loaded is what a reload has read from files.
type loaded struct {
	config                *rules.Config
	clientTLS, backendTLS *tls.Config
}

// nameHash is the same for names that differ only in case.
type nameHash uint32

func hashName[Name string | []byte](hash nameHash, name Name) nameHash {
	for i := range len(name) {
		if name[i] < utf8.RuneSelf {
			hash = (hash ^ nameHash(name[i]|0x20)) * 16777619
		}
	}
	return hash
}

func newRuleSet(set loaded, all []*session.Rule) *ruleSet {
	next := &ruleSet{loaded: set, rules: all, byTable: map[nameHash][]*session.Rule{}}
	for _, r := range all {
		hash := hashName(0, r.Rule.Table)
		next.byTable[hash] = append(next.byTable[hash], r)
		next.note(r.Rule, set.sleeps(r.Rule))
	}
	for i := range set.config.Patterns {
		next.note(&set.config.Patterns[i], true)
	}
	return next
}

func (set *ruleSet) note(rule *rules.Rule, waits bool) {
	set.waits, set.waitsForLocks = set.waits || waits, set.waitsForLocks || waits && rule.Group != nil
	set.optsIn = set.optsIn || rule.NeedsMetadata() || rule.Group != nil || rule.ReadCache > 0
	if rule.Group != nil || rule.ReadCache > 0 { // rows may come from a statement other than the one that the client prepared
		set.withheld = wire.CacheMetadata
	}
}

// maxEagerRules is how many tables are read before they are needed.
const maxEagerRules = 16

func (set loaded) isLazy() bool { return len(set.config.Rules) > maxEagerRules }

// sleeps reports whether a rule that names its table is left alone until that is contended.
func (set loaded) sleeps(rule *rules.Rule) bool {
	return set.isLazy() && rule.Pattern == "" && rule.AllowsTurns() && rule.ReadCache == 0 && rule.Flush.Interval == 0 && !rule.Observe
}

func (set *ruleSet) isEmpty() bool { return len(set.rules) == 0 && !set.waits }

// names reports whether some rule has a table of that name, in any schema or case, and whether
// all such rules are plain: forwarding their updates is always right and never unwanted.
func (set *ruleSet) names(table []byte) (named, plain bool) {
	plain = true
	for _, r := range set.byTable[hashName(0, table)] {
		if len(r.Rule.Table) == len(table) && strings.EqualFold(r.Rule.Table, string(table)) {
			named, plain = true, plain && !r.Rule.OptsIn()
		}
	}
	return named, plain
}

func (set *ruleSet) find(schema, table []byte, foldCase bool) *session.Rule {
	for _, r := range set.byTable[hashName(0, table)] {
		if r.Rule.Table == string(table) && r.Rule.Schema == string(schema) ||
			foldCase && strings.EqualFold(r.Rule.Table, string(table)) && strings.EqualFold(r.Rule.Schema, string(schema)) {
			return r
		}
	}
	return nil
}

func (set *ruleSet) invalidate() {
	for _, r := range set.rules {
		r.Invalidate()
	}
}

func (set *ruleSet) hurry(final bool) {
	for _, r := range set.rules {
		r.Queue.Hurry(final)
	}
}

func (set *ruleSet) backlog() (total int, oldest time.Time) {
	for _, r := range set.rules {
		rows, since := r.Queue.Backlog()
		total += rows
		if rows > 0 && (oldest.IsZero() || since.Before(oldest)) {
			oldest = since
		}
	}
	return total, oldest
}

func (set *ruleSet) waiting(kind batcher.Kind) (count int) {
	for _, r := range set.rules {
		count += r.Queue.Waiting(kind)
	}
	return count
}
