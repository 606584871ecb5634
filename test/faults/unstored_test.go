package faults

import (
	"strings"
	"testing"

	"github.com/hotrow/hotrow/test/harness"
)

// on puts the mode's table in place of $t.
func (m mode) on(statement string) string { return strings.ReplaceAll(statement, "$t", m.table) }

const (
	addOne    = "UPDATE $t SET c0 = c0 + 1 WHERE id = 1"
	readTotal = "SELECT c0 FROM $t WHERE id = 1"
	overwrite = "UPDATE $t SET c0 = 500 WHERE id = 1"
)

// lazy is the mode with no flush unless something needs it.
func (m mode) lazy() mode {
	if m.writesBehind() {
		setting, _, _ := strings.Cut(m.settings, ", flush")
		m.settings = setting + ", flush: {interval: 1h}"
	}
	return m
}

func (m mode) writesBehind() bool { return strings.HasPrefix(m.settings, "ack:") }

// addInMode adds 1 in the way that the mode is for. The row is then split, or has the change pending if the mode is lazy.
func (m mode) addInMode(t *testing.T, proxy *harness.Proxy) {
	t.Helper()
	conn := proxy.Conn()
	defer conn.Close()
	if m.outcome == "bucketed" {
		proxy.Split(m.on(addOne))()
	}
	before := proxy.Statements(m.outcome)
	if m.transaction {
		conn.MustExec("BEGIN")
	}
	conn.MustExec(m.on(addOne))
	conn.MustExec("COMMIT")
	harness.Equal(t, m.table+": "+m.outcome, proxy.Statements(m.outcome), before+1)
}
