package faults

import (
	"fmt"
	"testing"

	"github.com/go-mysql-org/go-mysql/mysql"

	"github.com/hotrow/hotrow/test/harness"
)

// block leaves row 1 in the way of other writers, with something that hotrow must first flush, gather or let commit.
func (m mode) block(t *testing.T, env *harness.Env, proxy *harness.Proxy) (blocker *harness.Conn) {
	t.Helper()
	m.addInMode(t, proxy)
	blocker = env.Direct.Conn()
	if m.transaction {
		blocker = proxy.Conn()
	}
	blocker.MustExec("BEGIN")
	blocker.MustExec(m.on(addOne))
	return blocker
}

func TestALockWaitTimeoutUndoesWhatTheServersWould(t *testing.T) {
	t.Parallel()
	envs := map[bool]func(*testing.T, ...mode) *harness.Env{false: newEnv}
	strict := harness.StartServer(t, "--innodb-rollback-on-timeout")
	envs[true] = func(t *testing.T, modes ...mode) *harness.Env { return newEnvOn(t, strict, modes...) }
	for rollsBack, newEnv := range envs {
		for _, m := range []mode{journal, transactions, buckets} {
			t.Run(fmt.Sprint(m.table, ", innodb_rollback_on_timeout ", rollsBack), func(t *testing.T) {
				t.Parallel()
				env := newEnv(t, m)
				proxy := env.Serve(rulesFor(m.lazy()))
				victims := []struct{ opening, waiting string }{
					{"BEGIN", overwrite}, {"SET autocommit = 0", "DELETE FROM $t WHERE id = 1"}, {"BEGIN", readTotal + " FOR UPDATE"},
				}
				conns := proxy.Conns(len(victims), "innodb_lock_wait_timeout=1")
				blocker := m.block(t, env, proxy)
				harness.Workers(t, len(victims), func(i int) error {
					conns[i].MustExec(victims[i].opening)
					conns[i].MustExec("INSERT INTO log (writer) VALUES (?)", i)
					_, err := conns[i].Try(m.on(victims[i].waiting))
					harness.Equal(t, fmt.Sprint(victims[i], err), harness.ErrorCode(err), mysql.ER_LOCK_WAIT_TIMEOUT)
					conns[i].MustExec("COMMIT")
					harness.Equal(t, fmt.Sprint(victims[i], " undid the INSERT"), env.Admin.Int("SELECT COUNT(*) FROM log WHERE writer = ?", i) == 0, rollsBack)
					return nil
				})
				blocker.MustExec("COMMIT")
				harness.Equal(t, "total", proxy.Conn().Int(m.on(readTotal)), 2)
			})
		}
	}
}
