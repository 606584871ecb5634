package cache

import (
	"encoding/binary"
	"errors"
	"time"

	"github.com/go-mysql-org/go-mysql/mysql"

	"github.com/hotrow/hotrow/internal/client/session"
	"github.com/hotrow/hotrow/internal/net/wire"
	"github.com/hotrow/hotrow/internal/server/schema"
	"github.com/hotrow/hotrow/internal/sql/sqltext"
	"github.com/hotrow/hotrow/rewrite"
)

const outcomeCached session.Outcome = "cached"

// Why a read goes to the server.
const (
	reasonRefill    rewrite.Reason = "refill"
	reasonStatement rewrite.Reason = "statement"
	reasonSession   rewrite.Reason = "session"
	reasonReply     rewrite.Reason = "reply"
	reasonFull      rewrite.Reason = "full"
)

// maxWaits is the refills that a read waits for. The first may have begun too early, and after the second, refills bring nothing or are overdue.
const maxWaits = 2

// read answers an autocommit SELECT of a rule's table, or makes it a refill, or leaves it alone.
func (h *handler) read(r *session.Rule, table *schema.Table) (*session.Decision, error) {
	st := h.Statement
	read, row := h.PointRead(r.Rule, table)
	if read == nil || st.Cursor {
		return h.miss(r, reasonStatement)
	}
	st.Started = time.Now()
	proof, err := h.Prove(session.ToRead, r)
	switch {
	case err != nil:
		return nil, err
	case proof.Obstacle != "":
		return h.miss(r, proof.Obstacle)
	case h.Settings.Isolation == session.ReadUncommitted, st.Prepared && h.Capabilities&wire.CacheMetadata != 0, !h.Transaction.Autocommits():
		return h.miss(r, reasonSession)
	}
	h.touches.settle()
	h.key = h.appendKey(h.key[:0])
	return h.find(r, table, markOf(row))
}

func (h *handler) find(r *session.Rule, table *schema.Table, row rowMark) (*session.Decision, error) {
	oldest := h.Statement.Started.Add(-r.Rule.ReadCache)
	earliest := func(serial uint64) time.Time { return h.touches.earliest(r, row, serial, oldest) }
	for waits := 0; ; waits++ {
		switch found := h.mode.store.find(r, table, h.key, earliest); {
		case found.reply != nil && found.reply.Transcript == nil:
			return h.miss(r, reasonReply)
		case found.reply != nil:
			h.touches.add(touch{rule: r, row: row, source: found.serial, at: found.reply.ended})
			return &session.Decision{Reply: session.ByReplay, Transcript: found.reply.Transcript, Rule: r, Outcome: outcomeCached}, nil
		case found.fill != nil:
			h.touches.add(touch{rule: r, row: row, source: found.serial})
			h.mode.misses.WithLabelValues(r.Rule.Name(), string(reasonRefill)).Inc()
			return &session.Decision{OnReply: h.refill(found.fill)}, nil
		case found.filling == nil:
			return h.miss(r, reasonFull)
		case waits == maxWaits:
			return h.miss(r, session.ReasonGaveUp)
		default:
			if err := h.Wait(found.filling); errors.Is(err, session.ErrLockTimeout) { // a read has no such timeout
				return h.miss(r, session.ReasonGaveUp)
			} else if err != nil {
				return nil, err
			}
		}
	}
}

func (h *handler) miss(r *session.Rule, reason rewrite.Reason) (*session.Decision, error) {
	h.mode.misses.WithLabelValues(r.Rule.Name(), string(reason)).Inc()
	return nil, nil
}

// appendKey leaves out comments around the statement, which often name a request. One inside may be part of a column's name.
func (h *handler) appendKey(dst []byte) []byte {
	st := h.Statement
	dst = h.Settings.AppendShareKey(dst, h.Capabilities)
	l := sqltext.NewLexer(st.SQL, st.ParsedUnder.Syntax)
	first := l.Next()
	start, end := l.Offset()-len(first.Text), l.Offset()
	for l.Next().Kind != sqltext.End {
		end = l.Offset()
	}
	dst = append(binary.AppendUvarint(dst, uint64(end-start)), st.SQL[start:end]...)
	if st.Prepared {
		const afterStatementID = 5
		dst = append(binary.AppendUvarint(dst, uint64(st.Columns)), h.Command().Payload[afterStatementID:]...)
	}
	return dst
}

func (h *handler) refill(e *entry) func(packets []byte) {
	began, command := time.Now(), mysql.COM_QUERY
	h.filling = e
	if h.Statement.Prepared {
		command = mysql.COM_STMT_EXECUTE
	}
	return func(packets []byte) {
		const ofOneSession = mysql.SERVER_SESSION_STATE_CHANGED | mysql.SERVER_STATUS_METADATA_CHANGED | mysql.SERVER_STATUS_IN_TRANS
		t, err := wire.ParseTranscript(command, h.Capabilities, packets)
		switch {
		case err != nil || t.Warnings: // too large, or the next would warn too
			h.endRefill(&reply{nil, began, time.Now()})
		case t.ErrorCode != 0 || t.MultiResult || !t.HasRows || t.Status&ofOneSession != 0:
			h.endRefill(nil)
		default:
			h.endRefill(&reply{t, began, time.Now()})
		}
	}
}

func (h *handler) endRefill(r *reply) {
	if h.filling != nil {
		h.mode.store.finish(h.filling, r)
		h.filling = nil
	}
}
