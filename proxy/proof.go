package proxy

import (
	"bytes"
	"maps"
	"time"

	"github.com/hotrow/hotrow/internal/session"
	"github.com/hotrow/hotrow/internal/sqltext"
	"github.com/hotrow/hotrow/rewrite"
)

const maxProofs = 256 // of each kind, for one connection

// proofs are the server's word, on the client's own connection, that hotrow's account would do
// nothing that the client could not.
type proofs struct {
	tables  map[*session.Rule]rewrite.Reason
	shapes  map[provedShape]rewrite.Reason
	expires time.Time
	// doubtful means that other statements have run. A function or trigger may have changed any setting.
	doubtful bool
}

type provedShape struct {
	rule     *session.Rule
	template *rewrite.Template
}

func (p *proofs) forget() {
	clear(p.tables)
	clear(p.shapes)
}

func (c *connection) expireProofs(now time.Time) {
	p := &c.proofs
	// A client that tracks its transaction would see the question in it.
	if now.Before(p.expires) || c.Settings.Obstacle != "" && c.Transaction.OnServer() {
		return
	}
	if p.doubtful || c.Settings.Obstacle != "" || len(p.tables) >= maxProofs {
		c.forgetSettings()
	}
	// A refusal can end without the session's doing, as when the server stops being read-only.
	maps.DeleteFunc(p.tables, func(_ *session.Rule, reason rewrite.Reason) bool { return reason != "" })
	clear(p.shapes)
	p.expires, p.doubtful = now.Add(session.ProofLifetime), false
}

// Obstacle is part of session.Conn. For an update that cannot merge anyway, privileges are not proved.
func (c *connection) Obstacle() (rewrite.Reason, error) {
	st := c.inHand
	switch {
	case c.Settings.Obstacle != "":
		return c.Settings.Obstacle, nil
	case c.Transaction.OneShot, c.ending.Load(), c.diagnostics.countsUpserts && st.Update.IsUpsert(), c.diagnostics.showsGTID:
		return reasonSession, nil
	}
	p := &c.proofs
	if p.tables == nil {
		p.tables, p.shapes = map[*session.Rule]rewrite.Reason{}, map[provedShape]rewrite.Reason{}
	}
	reason, proved := p.tables[st.Rule]
	var err error
	if !proved {
		if reason, err = c.proveTable(st.Rule); err != nil {
			return "", err
		}
		p.tables[st.Rule] = reason
	}
	if reason != "" || st.Reason != "" {
		return reason, nil
	}
	shape := provedShape{st.Rule, st.template}
	if reason, proved = p.shapes[shape]; !proved {
		if reason, err = c.proveShape(st); err != nil {
			return "", err
		}
		if len(p.shapes) >= maxProofs {
			clear(p.shapes)
		}
		p.shapes[shape] = reason
	}
	return reason, nil
}

// proveTable checks that the name means the real table, and that the session is free to lock its rows.
func (c *connection) proveTable(r *session.Rule) (rewrite.Reason, error) {
	table, wasOpen := sqltext.TableName(r.Rule.Schema, r.Rule.Table), c.Transaction.OnServer()
	// LOCK TABLES never covers this alias. Read-only mode and the session's own global read lock refuse too.
	_, err := c.Query("SELECT 1 FROM " + table + " AS hotrow_probe LIMIT 0 FOR UPDATE")
	reason := reasonLocks
	if session.IsDenied(err) {
		reason = reasonPrivilege
	}
	if err == nil {
		var temporary bool
		if temporary, err = c.IsTemporary(table); temporary || err != nil {
			reason = reasonTemporary
		} else {
			reason = ""
		}
	}
	if err = session.UnlessRefused(err); err == nil && !wasOpen && c.Transaction.OnServer() {
		_, err = c.Query(session.RollbackSQL) // autocommit is off, and the probe began a transaction
	}
	return reason, err
}

// IsTemporary is part of session.Conn.
func (c *connection) IsTemporary(table string) (bool, error) {
	shown, err := c.Query("SHOW CREATE TABLE " + table)
	if session.IsDenied(err) { // column grants do not allow the question, but a temporary table needs none
		return false, nil
	}
	return err == nil && (len(shown.Rows) != 1 || !bytes.HasPrefix(shown.Rows[0][1], []byte("CREATE TABLE"))), err
}

// proveShape has the server check the statement, and the client's privileges on each of its columns.
func (c *connection) proveShape(st *statement) (rewrite.Reason, error) {
	expected := st.Update.Deprecations()
	if c.MariaDB {
		expected = 0
	}
	transcript, err := c.describe(st.template.Shape)
	c.spokeAt = st.started
	switch {
	case session.IsDenied(err):
		return reasonPrivilege, nil
	case err != nil:
		return reasonRefused, session.UnlessRefused(err)
	case transcript.PrepareWarnings() != expected:
		return reasonWarning, nil
	default:
		return "", nil
	}
}
