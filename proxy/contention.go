package proxy

import (
	"context"
	"errors"
	"strings"
	"sync/atomic"
	"time"

	"github.com/hotrow/hotrow/internal/base/timing"
	"github.com/hotrow/hotrow/internal/config/rules"
	"github.com/hotrow/hotrow/internal/server/catalog"
	"github.com/hotrow/hotrow/internal/sql/sqltext"
)

// Each write adds to its table's crowding the others that it finds under way, less a few. At some point the table is contended.
const (
	fewWrites, contended = 3, 256
	coolAfter            = 2 * timing.Staleness
	maxContended         = 256  // tables that patterns and sleeping rules cover at once
	maxLabelled          = 1000 // beyond so many, a pattern's tables are counted under its own name
)

// contention finds the tables whose rules should wake. It reads no definition and asks the server nothing.
type contention struct {
	// Tables that share a slot only wake sooner.
	slots [1 << 12]writeSlot
	found chan contendedTable

	// Guarded by Server.reloading.
	tables   map[string]*contendedTable
	labelled map[string]bool
}

type writeSlot struct{ underWay, crowding atomic.Int32 }

type contendedTable struct {
	schema, name string
	seenAt       time.Time
}

// keyOf ignores case, as the check for duplicate rules does.
func keyOf(rule *rules.Rule) string { return strings.ToLower(rule.Schema + "\x00" + rule.Table) }

// beginWrite counts a statement that may wait for a row, until endWrite.
func (c *connection) beginWrite(st *statement) {
	schema, table := st.Schema, st.Table
	switch {
	case st.rules.waits && (st.Verb == sqltext.Update || st.Verb == sqltext.Insert):
	case st.rules.waitsForLocks && st.Verb == sqltext.Select && !c.Transaction.Autocommits() && st.Has(sqltext.LocksForUpdate):
		c.text.Read(st.SQL, st.Syntax)
		if len(c.text.Uses) == 0 {
			return
		}
		schema, table = c.text.Uses[0].Schema, c.text.Uses[0].Name
	default:
		return
	}
	if schema == nil {
		schema = []byte(st.ParsedUnder.Schema)
	}
	all := &c.server.contention
	c.endWrite()
	c.writes = &all.slots[int(hashName(hashName(0, schema), table))%len(all.slots)]
	others, before := c.writes.underWay.Add(1)-1, c.writes.crowding.Load()
	after := min(max(before+others-fewWrites, 0), contended)
	if before == contended || after == before || st.Verb == sqltext.Insert && !st.Has(sqltext.Upserts) {
		return
	}
	if changed := c.writes.crowding.CompareAndSwap(before, after); changed && after == contended {
		select {
		case all.found <- contendedTable{schema: string(schema), name: string(table)}:
		default: // it is found again in the next second
		}
	}
}

func (c *connection) endWrite() {
	if c.writes != nil {
		c.writes.underWay.Add(-1)
		c.writes = nil
	}
}

// followContention wakes and retires rules until ctx ends.
func (s *Server) followContention(ctx context.Context) {
	for seconds := time.Tick(time.Second); ctx.Err() == nil; {
		select {
		case <-ctx.Done():
		case table := <-s.contention.found:
			s.changeRules(func(set *ruleSet) bool { return s.warm(set, table) })
		case <-seconds:
			for i := range s.contention.slots {
				s.contention.slots[i].crowding.CompareAndSwap(contended, 0)
			}
			s.changeRules(s.cool)
		}
	}
}

func (s *Server) changeRules(change func(*ruleSet) (changed bool)) {
	s.reloading.Lock()
	defer s.reloading.Unlock()
	set := s.rules.Load()
	if changed := change(set); !changed {
		return
	}
	if err := s.use(set.loaded); err != nil {
		s.log.Error("cannot follow a change in contention", "error", err)
	}
}

func (s *Server) warm(set *ruleSet, table contendedTable) (changed bool) {
	all, rule := &s.contention, set.config.Covering(table.schema, table.name)
	if rule == nil || rule.Pattern == "" && !set.sleeps(rule) {
		return false
	}
	key := keyOf(rule)
	switch known := all.tables[key]; {
	case known != nil:
		known.seenAt = time.Now()
		return false
	case len(all.tables) >= maxContended:
		s.log.Warn("too many tables are contended; this one's writes are forwarded", "table", rule.Name(), "limit", maxContended)
		return false
	case rule.Pattern != "" && errors.Is(catalog.Fits(rule, s.pool), catalog.ErrMisfit): // such as a temporary one
		return false
	}
	s.log.Info("a table is contended", "table", rule.Name())
	table.seenAt = time.Now()
	all.tables[key] = &table
	if len(all.labelled) < maxLabelled {
		all.labelled[key] = true
	}
	return true
}

// cool also goes by the queues, since a write that is held is over at once.
func (s *Server) cool(set *ruleSet) (changed bool) {
	if len(s.contention.tables) == 0 {
		return false
	}
	for _, r := range set.rules {
		if table := s.contention.tables[keyOf(r.Rule)]; table != nil && r.Queue.JoinedAt().After(table.seenAt) {
			table.seenAt = r.Queue.JoinedAt()
		}
	}
	for key, table := range s.contention.tables {
		if time.Since(table.seenAt) > coolAfter {
			s.log.Info("a table has cooled", "table", table.schema+"."+table.name)
			delete(s.contention.tables, key)
			changed = true
		}
	}
	return changed
}
