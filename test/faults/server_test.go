package faults

import (
	"fmt"
	"testing"

	"github.com/hotrow/hotrow/test/harness"
)

func TestServerCrashAndRestart(t *testing.T) {
	env := newEnv(t, allModes...)
	traffic := startTraffic(t, env.Serve(rulesFor(allModes...)), allModes...)
	for _, end := range []func(){env.Server.Kill, env.Server.Stop} {
		end()
		harness.Must(t, env.Server.Restart(t.Context()))
		traffic.awaitMerging()
	}
	traffic.finish(env.Admin)
}

func TestHotrowsConnectionsKilled(t *testing.T) {
	env := newEnv(t, allModes...)
	traffic := startTraffic(t, env.Serve(rulesFor(allModes...)), allModes...)
	for _, kill := range []string{"KILL CONNECTION ", "KILL QUERY "} {
		kills := 0
		harness.Eventually(t, "enough of "+kill, func() bool {
			for _, session := range env.SessionsOf(env.Hotrow.User) {
				if _, err := env.Admin.Try(kill + session.ID); err == nil { // it may have gone meanwhile
					kills++
				}
			}
			return kills >= 50
		})
		traffic.awaitMerging()
	}
	traffic.finish(env.Admin)
}

func setReadOnly(t *testing.T, env *harness.Env) (undo func()) {
	t.Helper()
	env.Admin.MustExec("SET GLOBAL read_only = 1")
	undo = func() {
		_, err := env.Admin.Exec("SET GLOBAL read_only = 0")
		harness.Must(t, err)
	}
	t.Cleanup(undo)
	return undo
}

// awaitRefusals waits until the first writer, whose mode is commit, has had n more errors.
func (tr *traffic) awaitRefusals(n int64) {
	tr.t.Helper()
	before := tr.writers[0].refused.Load()
	harness.Eventually(tr.t, "updates to be refused", func() bool { return tr.writers[0].refused.Load() >= before+n })
}

// hotrow's account could write in spite of read_only, and must not.
func TestServerTurnedReadOnly(t *testing.T) {
	env := newEnv(t, allModes...)
	env.Hotrow = env.NewAccount("ALL ON *.*")
	traffic := startTraffic(t, env.Serve(rulesFor(allModes...)), allModes...)
	tables := func() (text string) {
		for _, m := range allModes {
			text += fmt.Sprintf("\n%s: %s", m.table, env.Admin.Text("SELECT * FROM "+m.table+" WHERE id = 1"))
		}
		return text
	}

	undo := setReadOnly(t, env)
	traffic.awaitRefusals(20) // by now what was in flight has ended
	frozen := tables()
	traffic.awaitRefusals(20)
	harness.Equal(t, "the tables of a read-only server", tables(), frozen)

	undo()
	traffic.awaitMerging()
	traffic.finish(env.Admin)
}

func binlogPosition(env *harness.Env) (file, position string) {
	logs := env.Admin.Rows("SHOW BINARY LOGS")
	return logs[len(logs)-1][0], logs[len(logs)-1][1]
}

// follow has a replica follow a server from now on. Its function waits until the replica has caught up.
func follow(t *testing.T, primary, replica *harness.Env) (catchUp func()) {
	t.Helper()
	start, wait := `CHANGE REPLICATION SOURCE TO SOURCE_HOST='127.0.0.1', SOURCE_PORT=%d, SOURCE_USER='%s',
		SOURCE_PASSWORD='%s', SOURCE_LOG_FILE='%s', SOURCE_LOG_POS=%s, SOURCE_SSL=1`, "SOURCE_POS_WAIT"
	if primary.Server.MariaDB {
		start, wait = `CHANGE MASTER TO MASTER_HOST='127.0.0.1', MASTER_PORT=%d, MASTER_USER='%s',
			MASTER_PASSWORD='%s', MASTER_LOG_FILE='%s', MASTER_LOG_POS=%s, MASTER_USE_GTID=no`, "MASTER_POS_WAIT"
	}
	file, position := binlogPosition(primary)
	replica.Admin.MustExec(fmt.Sprintf(start+"; START REPLICA", primary.Server.Port, primary.Root.User, primary.Root.Password, file, position))
	return func() {
		t.Helper()
		file, position := binlogPosition(primary)
		if replica.Admin.Int(fmt.Sprintf("SELECT COALESCE(%s('%s', %s, 60), -1)", wait, file, position)) < 0 {
			t.Fatalf("the replica did not catch up: %s", replica.Admin.Text("SHOW REPLICA STATUS"))
		}
	}
}

// The former primary stays up, so every connection that hotrow has still reaches it.
func TestFailoverToAReplica(t *testing.T) {
	replica := harness.NewOn(t, harness.StartServer(t))
	catchUp := follow(t, harness.New(t), replica)
	env := newEnv(t, allModes...)
	link := env.Link()
	traffic := startTraffic(t, env.ServeConfig(harness.Config{Rules: rulesFor(allModes...), Backend: link.Address}), allModes...)

	traffic.staleReads.Store(true)
	setReadOnly(t, env)
	traffic.awaitRefusals(1)
	catchUp()
	replica.Admin.MustExec("STOP REPLICA")
	link.Redirect(replica.Server.Address)

	traffic.awaitMerging()
	traffic.finish(replica.Admin)
}
