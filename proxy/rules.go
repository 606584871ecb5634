package proxy

import (
	"bytes"
	"cmp"
	"crypto/tls"
	"reflect"
	"slices"
	"time"

	"github.com/hotrow/hotrow/batcher"
	"github.com/hotrow/hotrow/internal/backend"
	"github.com/hotrow/hotrow/internal/bucket"
	"github.com/hotrow/hotrow/internal/catalog"
	"github.com/hotrow/hotrow/internal/certs"
	"github.com/hotrow/hotrow/internal/hold"
	"github.com/hotrow/hotrow/internal/rules"
)

// ruleSet is everything that a reload replaces. It never changes once in use.
type ruleSet struct {
	rules                 []*rule
	clientTLS, backendTLS *tls.Config
	optsIn, holds         bool // some rule needs sight, or has transactions: merge
}

// rule is a rule in use. One that a reload leaves as it was keeps its identity.
type rule struct {
	*catalog.Entry
	schema, table []byte
	lane          *batcher.Lane
	ledger        *hold.Ledger // of the table, whatever its rule
}

// Reload puts the rules and certificates of config in use. After an error the old ones stay.
// A rule whose table cannot be read for now is no error: it starts to work when the table can.
func (s *Server) Reload(config *rules.Config) error { return s.reload(config, false) }

// reload changes nothing until all that can fail has succeeded. At start-up there are no old rules to
// fall back on, and the application needs its database, so a rule that does not fit only forwards.
func (s *Server) reload(config *rules.Config, starting bool) error {
	s.reloading.Lock()
	defer s.reloading.Unlock()
	previous, next := s.rules.Load(), &ruleSet{}
	var err error
	if next.clientTLS, err = certs.ForClients(config.TLS, s.config.StateDir, s.log); err != nil {
		return err
	}
	if next.backendTLS, err = certs.ForBackend(config.Backend.TLS); err != nil {
		return err
	}
	trial := backend.NewPool(config.Backend, next.backendTLS, 1)
	defer trial.CloseIdle()
	for i := range config.Rules {
		r := s.ruleFor(&config.Rules[i], previous)
		if !starting && !slices.Contains(previous.rules, r) {
			if err := catalog.Fits(r.Rule, trial); err != nil {
				return err
			}
		}
		next.rules = append(next.rules, r)
		next.optsIn, next.holds = next.optsIn || r.Rule.NeedsSight(), next.holds || r.Rule.MergeTransactions
	}
	release, err := s.prepareBuckets(previous, next)
	defer release()
	if err = cmp.Or(err, s.adoptBehind(next)); err != nil {
		return err
	}

	s.pool.Use(config.Backend, next.backendTLS)
	s.adoptBuckets(next)
	for _, r := range next.missingFrom(previous) {
		_ = r.Load() // it logs what is wrong
		r.lane = s.batcher.Lane(r.Entry, bucket.Detour{Manager: s.buckets, Schema: r.Rule.Schema, Table: r.Rule.Table})
	}
	s.rules.Store(next)
	for _, r := range previous.missingFrom(next) {
		r.lane.Hurry(true)
	}
	s.retireBehind(next)
	return nil
}

func (s *Server) ruleFor(wanted *rules.Rule, previous *ruleSet) *rule {
	ledger := new(hold.Ledger)
	for _, r := range previous.rules {
		moved := *r.Rule
		moved.At, moved.ColumnsAt, moved.KeysAt = wanted.At, wanted.ColumnsAt, wanted.KeysAt
		if reflect.DeepEqual(&moved, wanted) {
			return r
		}
		if moved.Name() == wanted.Name() {
			ledger = r.ledger
		}
	}
	return &rule{Entry: catalog.NewEntry(wanted, s.pool, s.metrics, s.log), schema: []byte(wanted.Schema), table: []byte(wanted.Table), ledger: ledger}
}

// missingFrom returns the rules that other does not have.
func (set *ruleSet) missingFrom(other *ruleSet) []*rule {
	return slices.DeleteFunc(slices.Clone(set.rules), func(r *rule) bool { return slices.Contains(other.rules, r) })
}

// names reports whether some rule has a table of that name, in any schema or case, and whether
// all such rules are plain: forwarding their updates is always right and never unwanted.
func (set *ruleSet) names(table []byte) (named, plain bool) {
	plain = true
	for _, r := range set.rules {
		if len(r.table) == len(table) && bytes.EqualFold(r.table, table) {
			named = true
			plain = plain && r.Rule.Ack == rules.AckCommit && r.Rule.Buckets == 0 && !r.Rule.MergeTransactions
		}
	}
	return named, plain
}

func (set *ruleSet) find(schema, table []byte, foldCase bool) *rule {
	for _, r := range set.rules {
		if bytes.Equal(r.table, table) && bytes.Equal(r.schema, schema) ||
			foldCase && bytes.EqualFold(r.table, table) && bytes.EqualFold(r.schema, schema) {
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
		r.lane.Hurry(final)
	}
}

func (set *ruleSet) backlog() (total int, oldest time.Time) {
	for _, r := range set.rules {
		rows, since := r.lane.Backlog()
		if total += rows; rows > 0 && (oldest.IsZero() || since.Before(oldest)) {
			oldest = since
		}
	}
	return total, oldest
}
