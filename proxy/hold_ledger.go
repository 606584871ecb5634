package proxy

import (
	"cmp"
	"errors"
	"time"

	"github.com/go-mysql-org/go-mysql/mysql"

	"github.com/hotrow/hotrow/internal/access"
	"github.com/hotrow/hotrow/internal/backend"
	"github.com/hotrow/hotrow/internal/bucket"
	"github.com/hotrow/hotrow/internal/hold"
	"github.com/hotrow/hotrow/internal/sqltext"
)

// blindWait bounds the wait of a statement that may well have nothing to do with the table.
const blindWait = time.Second

// holdSession is a session's entries in the ledgers.
type holdSession struct{ ofStatement, ofTransaction []*hold.Entry }

// promise returns nil unless the update's answer is certain.
func (s *session) promise(st *statement) (*hold.Entry, error) {
	isSplit := func() bool {
		return bucket.Detour{Manager: s.server.buckets, Schema: st.rule.Rule.Schema, Table: st.rule.Rule.Table}.Takes(string(st.update.Where))
	}
	var waitErr error
	entry, err := st.rule.ledger.Promise(st.update, func(zone, sql string) (rows [][][]byte, partial bool, err error) {
		if b := s.behindFor(st); b != nil {
			if waitErr = b.client.Flush(st.update); waitErr != nil {
				return nil, false, waitErr
			}
		}
		partial = isSplit()
		err = st.rule.Pool.Do(func(conn *backend.Conn) error {
			if err := conn.UseZone(zone); err != nil {
				return err
			}
			results, err := conn.Run(sql, backend.ReadOnlySQL)
			if err == nil {
				rows, err = results[0].Rows, conn.CheckWritable(results[1])
			}
			return err
		})
		return rows, partial || isSplit(), err
	}, s.waitForLock)
	return entry, cmp.Or(waitErr, err)
}

// awaitPromises puts a statement behind the held updates whose answers it could change.
func (s *session) awaitPromises(st *statement) error {
	if st.replayed || !st.rules.holds || st.Verb != sqltext.Opaque && !mayUseTables(st) {
		return nil
	}
	for _, r := range st.rules.rules {
		if !r.Rule.MergeTransactions || r.Rule.Observe {
			continue
		}
		w, writes, err := s.asWriter(st, r)
		if err != nil || !writes {
			if err != nil {
				return err
			}
			continue
		}
		wait, giveUp := s.waitForLock, errors.New("gave up")
		if st.rule != r && s.reach.Anything {
			until := time.Now().Add(blindWait)
			wait = func(ready <-chan struct{}) error {
				select {
				case <-ready:
					return nil
				case <-time.After(time.Until(until)):
					return giveUp
				}
			}
		}
		entry, err := r.ledger.Enter(w, wait)
		if s.holds.ofStatement = append(s.holds.ofStatement, entry); err != nil && !errors.Is(err, giveUp) {
			return err
		}
	}
	return nil
}

func (s *session) asWriter(st *statement, r *rule) (w hold.Writer, writes bool, err error) {
	t := &s.transaction
	w = hold.Writer{Table: r.LastKnown(), Holds: !s.autocommits() && !t.fresh(), Own: s.holds.ofTransaction}
	if st.rule == r && st.update != nil && s.settings.current && (st.reason == "" || st.reason == reasonNearLimit) {
		if w.Table, w.Where = st.update.Table(), string(st.update.Where); s.autocommits() || t.fresh() && !t.didMore {
			w.Adds = st.update
		}
		return w, true, nil
	}
	if st.update != nil && st.reason == "" && !st.update.IsUpsert() && st.rule != r {
		return w, false, nil
	}
	reach, err := s.reachOf(st)
	if err != nil {
		return w, false, err
	}
	route := reach.To(r.Rule.Schema, r.Rule.Table)
	direct := route.Named > 0 && (reach.Events&^access.Insert != 0 || reach.Locks || reach.Loose && st.Verb != sqltext.Select)
	if direct && route.Named == 1 && !route.Writes && !reach.Anything && w.Table != nil {
		w.Where = s.rowOf(st, w.Table)
	}
	return w, direct || route.Writes || route.Locks && route.UsesColumns() || reach.Anything, nil
}

func (s *session) holdsEnded(st *statement, errorCode uint16) {
	h := &s.holds
	h.ofTransaction, h.ofStatement = append(h.ofTransaction, h.ofStatement...), h.ofStatement[:0]
	ends := errorCode == 0 && (st.Verb == sqltext.Commit || st.Verb == sqltext.Rollback || st.Verb == sqltext.Define)
	if s.autocommits() || !s.inTransaction() && (ends || errorCode == mysql.ER_LOCK_DEADLOCK) {
		h.endTransaction()
	}
}

func (h *holdSession) endTransaction() {
	for _, entry := range h.ofTransaction {
		entry.End()
	}
	h.ofTransaction = h.ofTransaction[:0]
}

func (h *holdSession) close() {
	h.ofTransaction, h.ofStatement = append(h.ofTransaction, h.ofStatement...), nil
	h.endTransaction()
}
