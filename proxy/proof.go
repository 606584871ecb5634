package proxy

import (
	"bytes"
	"maps"
	"time"

	"github.com/go-mysql-org/go-mysql/mysql"

	"github.com/hotrow/hotrow/internal/backend"
	"github.com/hotrow/hotrow/internal/sqltext"
	"github.com/hotrow/hotrow/rewrite"
)

const (
	// proofLifetime is how long after a REVOKE a statement may still merge.
	proofLifetime = 3 * time.Second
	maxProofs     = 256 // of each kind, for one connection
)

// proofs are the server's word, on the client's own connection, that hotrow's account would do
// nothing that the client could not.
type proofs struct {
	tables  map[*rule]rewrite.Reason
	shapes  map[provedShape]rewrite.Reason
	expires time.Time
	// doubtful means that other statements have run. A function or trigger may have changed any setting.
	doubtful bool
}

type provedShape struct {
	rule     *rule
	template *rewrite.Template
}

func (p *proofs) forget() {
	clear(p.tables)
	clear(p.shapes)
}

func (s *session) expireProofs(now time.Time) {
	p := &s.proofs
	if now.Before(p.expires) {
		return
	}
	if p.doubtful || s.settings.obstacle != "" || len(p.tables) >= maxProofs {
		s.forgetSettings()
	}
	// A refusal can end without the session's doing, as when the server stops being read-only.
	maps.DeleteFunc(p.tables, func(_ *rule, reason rewrite.Reason) bool { return reason != "" })
	clear(p.shapes)
	p.expires, p.doubtful = now.Add(proofLifetime), false
}

// obstacle returns what keeps the session from leaving a recognised update to hotrow's account.
// The settings must be current. For an update that cannot merge anyway, privileges are not proved.
func (s *session) obstacle(st *statement) (rewrite.Reason, error) {
	switch {
	case s.settings.obstacle != "":
		return s.settings.obstacle, nil
	case s.settings.oneShot, s.ending.Load(), s.diagnostics.countsUpserts && st.update.IsUpsert(), s.diagnostics.showsGTID:
		return reasonSession, nil
	}
	p := &s.proofs
	if p.tables == nil {
		p.tables, p.shapes = map[*rule]rewrite.Reason{}, map[provedShape]rewrite.Reason{}
	}
	reason, proved := p.tables[st.rule]
	var err error
	if !proved {
		if reason, err = s.proveTable(st.rule); err != nil {
			return "", err
		}
		p.tables[st.rule] = reason
	}
	if reason != "" || st.reason != "" {
		return reason, nil
	}
	shape := provedShape{st.rule, st.template}
	if reason, proved = p.shapes[shape]; !proved {
		if reason, err = s.proveShape(st); err != nil {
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
func (s *session) proveTable(r *rule) (rewrite.Reason, error) {
	table, wasOpen := sqltext.TableName(r.Rule.Schema, r.Rule.Table), s.status&mysql.SERVER_STATUS_IN_TRANS != 0
	// LOCK TABLES never covers this alias. Read-only mode and the session's own global read lock refuse too.
	_, err := s.query("SELECT 1 FROM " + table + " AS hotrow_probe LIMIT 0 FOR UPDATE")
	reason := reasonLocks
	if isDenied(err) {
		reason = reasonPrivilege
	}
	if err == nil {
		var temporary bool
		if temporary, err = s.isTemporary(table); temporary || err != nil {
			reason = reasonTemporary
		} else {
			reason = ""
		}
	}
	if err = unlessRefused(err); err == nil && !wasOpen && s.status&mysql.SERVER_STATUS_IN_TRANS != 0 {
		_, err = s.query(rollbackSQL) // autocommit is off, and the probe began a transaction
	}
	return reason, err
}

// isTemporary reports whether a quoted name means something other than the real table in this session.
func (s *session) isTemporary(table string) (bool, error) {
	rows, err := s.queryRows("SHOW CREATE TABLE " + table)
	if isDenied(err) { // column grants do not allow the question, but a temporary table needs none
		return false, nil
	}
	return err == nil && (len(rows) != 1 || !bytes.HasPrefix(rows[0][1], []byte("CREATE TABLE"))), err
}

func isDenied(err error) bool {
	code := backend.ErrorCode(err)
	return code == mysql.ER_TABLEACCESS_DENIED_ERROR || code == mysql.ER_COLUMNACCESS_DENIED_ERROR
}

// proveShape has the server check the statement, and the client's privileges on each of its columns.
func (s *session) proveShape(st *statement) (rewrite.Reason, error) {
	expected := st.update.Deprecations()
	if s.mariaDB {
		expected = 0
	}
	transcript, err := s.describe(st.template.Shape)
	s.spokeAt = st.started
	switch {
	case isDenied(err):
		return reasonPrivilege, nil
	case err != nil:
		return reasonRefused, unlessRefused(err)
	case transcript.PrepareWarnings() != expected:
		return reasonWarning, nil
	default:
		return "", nil
	}
}
