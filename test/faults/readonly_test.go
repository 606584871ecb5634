package faults

import (
	"fmt"
	"testing"
	"time"

	"github.com/hotrow/hotrow/test/harness"
)

// An instance stops trusting what it knows of buckets 4 seconds after its last heartbeat.
const beyondTrust = 5 * time.Second

// readOnlySite has a row in each mode with a change that is not stored, on a server of its own.
type readOnlySite struct {
	t      *testing.T
	env    *harness.Env
	proxy  *harness.Proxy
	totals map[string]int64
}

func newReadOnlySite(t *testing.T, serverFlags ...string) *readOnlySite {
	t.Parallel()
	s := &readOnlySite{t: t, env: newEnvOn(t, harness.StartServer(t, serverFlags...), allModes...), totals: map[string]int64{}}
	var lazy []mode
	for _, m := range allModes {
		lazy = append(lazy, m.lazy())
	}
	s.proxy = s.env.Serve(rulesFor(lazy...))
	s.addInEachMode()
	return s
}

func (s *readOnlySite) addInEachMode() {
	s.t.Helper()
	for _, m := range allModes {
		m.addInMode(s.t, s.proxy)
		s.totals[m.table]++
	}
}

// expectRefusals compares writes with the server's answers. No flush can end, so a write that waited for one would hang.
func (s *readOnlySite) expectRefusals(setting string) {
	s.t.Helper()
	direct, conn := s.env.Direct.Conn(), s.proxy.Conn("innodb_lock_wait_timeout=1000")
	defer direct.Close()
	defer conn.Close()
	for _, m := range allModes {
		if m.writesBehind() {
			harness.Eventually(s.t, "early answers to end", func() bool {
				affected, err := conn.Try(m.on(addOne))
				s.totals[m.table] += affected
				return err != nil
			})
		}
		for _, script := range [][]string{
			{m.on(addOne)},
			{m.on(addOne + " AND c0 >= 0")},
			{m.on(overwrite)},
			{m.on("DELETE FROM $t")},
			{m.on("INSERT INTO $t (id) VALUES (1) ON DUPLICATE KEY UPDATE c0 = c0 + 1")},
			{"BEGIN", m.on(overwrite), "COMMIT"},
			{"BEGIN", m.on(addOne), "COMMIT"},
		} {
			harness.Equal(s.t, fmt.Sprint(setting, ": ", script), conn.Play(script...), direct.Play(script...))
		}
		harness.Equal(s.t, setting+": total of "+m.table, conn.Play(m.on(readTotal)), fmt.Sprintf("[[%d]] <nil>", s.totals[m.table]))
	}
}

func (s *readOnlySite) expectAllStoredAtTheEnd() {
	s.t.Helper()
	s.proxy.Stop()
	for _, m := range allModes {
		harness.Equal(s.t, "stored in "+m.table, s.env.Admin.Int(m.on(readTotal)), s.totals[m.table])
	}
}

func (s *readOnlySite) awaitWritable() {
	s.t.Helper()
	conn := s.proxy.Conn()
	for _, m := range allModes {
		harness.Eventually(s.t, "an update of "+m.table, func() bool {
			affected, _ := conn.Try(m.on(addOne))
			s.totals[m.table] += affected
			return affected == 1
		})
	}
}

func TestWritesToAReadOnlyServerGetItsOwnError(t *testing.T) {
	s := newReadOnlySite(t)
	settings := []string{"read_only", "super_read_only"}
	if s.env.Server.MariaDB {
		settings = settings[:1]
	}
	began := time.Now()
	for _, setting := range settings {
		s.env.Admin.MustExec("SET GLOBAL " + setting + " = 1")
		time.Sleep(time.Second) // in which an update may still be held or answered early
		s.expectRefusals(setting)
	}
	time.Sleep(beyondTrust - time.Since(began))
	s.expectRefusals("read-only for long")
	s.env.Admin.MustExec("SET GLOBAL read_only = 0")
	s.awaitWritable()
	s.expectAllStoredAtTheEnd()

	s.env.Admin.MustExec("SET GLOBAL " + settings[len(settings)-1] + " = 1")
	s.proxy.Start()
	s.expectRefusals("read-only from the start")
}

func TestWritesToAReadOnlyInnoDBGetItsOwnError(t *testing.T) {
	flags := []string{"--innodb-read-only=0"} // the server reads this slice at each start
	s := newReadOnlySite(t, flags...)
	flags[0] = "--innodb-read-only=1"
	harness.Must(t, s.env.Server.Restart(t.Context()))
	s.expectRefusals("innodb_read_only")
	flags[0] = "--innodb-read-only=0"
	harness.Must(t, s.env.Server.Restart(t.Context()))
	s.awaitWritable()
	s.expectAllStoredAtTheEnd()
}
