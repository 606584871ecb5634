package transaction

import (
	"strconv"

	"github.com/hotrow/hotrow/internal/client/borrow"
	"github.com/hotrow/hotrow/internal/client/session"
	"github.com/hotrow/hotrow/internal/net/wire"
	"github.com/hotrow/hotrow/internal/server/catalog"
	"github.com/hotrow/hotrow/internal/sql/access"
	"github.com/hotrow/hotrow/internal/sql/sqltext"
)

// idVariable carries an id into a prepared statement, whose text must not change with it.
const idVariable = "@hotrow_insert_id"

// ids is what a step has to do with generated ids.
//
// An insert that has generated some is replayed with them written out. SET insert_id would do
// that too, but one that is left unused outlives ROLLBACK and goes into the next insert of any table.
type ids struct {
	inserts bool
	// readsID means that it may read or set LAST_INSERT_ID(), which was idBefore.
	readsID  bool
	idBefore string
	idAfter  string // of a guest, if its host has asked
	// maySetID means that its reply does not say whether it has generated an id.
	maySetID bool

	origin idOrigin
	parts  []string // of its text, around the ids if they are generated
	id     uint64   // the first of those
}

func (s *step) readIDs(st *session.Statement, reach *catalog.Reach) {
	s.inserts = reach.Events&access.Insert != 0 || reach.RunsMore()
	s.readsID = st.Has(sqltext.UsesInsertID) || reach.RunsCodeWith(sqltext.UsesInsertID)
	column, isFree := reach.AutoIncrement()
	if column == "" {
		return
	}
	s.origin = likelyGenerated
	if st.Verb == sqltext.Insert && !st.Several && reach.Queries() == 0 {
		s.origin, s.parts = originOfIDs(s.sql, st.ParsedUnder.Syntax, column)
	}
	switch {
	case isFree:
	case s.origin == generated:
		s.origin = likelyGenerated
	case s.origin == given:
		s.origin = likelyGiven
	}
	s.maySetID = s.origin != generated
}

func (s *step) usesID() bool { return s.readsID || s.maySetID }

// pin takes the step's reply, and reports whether a replay would get the same ids.
func (s *step) pin() bool {
	switch {
	case !s.inserts || s.ok.InsertID == 0:
		return true
	case s.origin == generated && s.ok.AffectedRows == uint64(len(s.parts)-1):
		s.id = s.ok.InsertID
		return true
	default:
		return s.origin == given || s.row.table != nil && s.ok.AffectedRows == 2 // an upsert that has updated
	}
}

func (s *step) pinnedSQL() string {
	if s.SQL != "" {
		return withIDs(s.parts, idVariable)
	}
	return withIDs(s.parts, strconv.FormatUint(s.id, 10))
}

// insertID is a session's LAST_INSERT_ID(), which goes with its client from one connection to the next.
type insertID struct {
	value string // empty unless known
	owed  bool   // its own connection has another
}

func (h *handler) readInsertID() error {
	if h.insertID.value != "" {
		return nil
	}
	return session.Retry(func() error {
		result, err := h.Query(borrow.Select("LAST_INSERT_ID()"))
		if err == nil {
			h.insertID.value = string(result.Rows[0][0])
		}
		return err
	})
}

func (h *handler) giveInsertID() error {
	if !h.insertID.owed {
		return nil
	}
	h.insertID.owed = false
	return borrow.SetInsertID(h.Client, h.insertID.value)
}

// beforeOwnStep and afterOwnStep go around a step's first run, if that is on its own connection.
func (h *handler) beforeOwnStep(s *step) error {
	if !s.usesID() {
		return nil
	}
	if err := h.giveInsertID(); err != nil {
		return err
	}
	if s.readsID {
		if err := h.readInsertID(); err != nil {
			return err
		}
	}
	s.idBefore, h.insertID = h.insertID.value, insertID{}
	return nil
}

func (h *handler) afterOwnStep(s *step, reply *wire.Transcript) {
	sc := h.script
	sc.add(s, reply)
	sc.hasLocks = sc.hasLocks || s.savepoint == ""
	if s.id != 0 && !s.readsID {
		h.insertID = insertID{value: strconv.FormatUint(s.id, 10)}
	} else if s.inserts && s.ok.InsertID != 0 {
		h.insertID = insertID{}
	}
}

// settleInsertID comes before any other statement runs on its own connection.
func (h *handler) settleInsertID() error {
	st := h.Statement
	if h.insertID.value == "" || h.ownStep || !st.MayUseTables() && !st.Has(sqltext.UsesInsertID) {
		return nil
	}
	if (st.Verb == sqltext.Select || st.Verb == sqltext.Update) && st.WholeText && !st.Several && !st.Has(sqltext.UsesInsertID) {
		if reach, err := h.Reach(); err != nil || !reach.RunsMore() {
			return err
		}
	}
	err := h.giveInsertID()
	h.insertID = insertID{}
	return err
}
