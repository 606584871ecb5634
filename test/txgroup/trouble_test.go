package txgroup

import (
	"syscall"
	"testing"

	"github.com/hotrow/hotrow/test/harness"
)

func TestKillsReachOneMember(t *testing.T) {
	s := newScene(t, rule)
	killer := s.proxy.As(s.Root).Conn()
	s.run("a wait for the turn", func(s *scene) {
		host, guest := s.host(), s.join()
		killer.MustExec("KILL QUERY " + guest.id)
		s.expect("the guest", guest, interrupted)
		guest.MustExec("INSERT INTO log (n) VALUES (7)")
		guest.MustExec("ROLLBACK")
		host.MustExec("COMMIT")
		harness.Equal(s.t, "rows of a transaction that went on", s.Admin.Int("SELECT COUNT(*) FROM log WHERE n = 7"), 0)
	})
	s.run("a guest's query", func(s *scene) {
		host, guest := s.pair()
		outsider := s.block(guest)
		killer.MustExec("KILL QUERY " + guest.id)
		s.expect("the guest", guest, interrupted)
		guest.MustExec("COMMIT")
		s.expect("the host", host, 0)
		s.expectStored(2)
		outsider.MustExec("ROLLBACK")
	})
	s.run("a guest", func(s *scene) {
		host, guest := s.pair()
		s.Admin.MustExec("KILL " + guest.id)
		s.expect("the host", host, 0)
		s.expectStored(1)
	})
	for _, kill := range []string{"KILL ", "KILL QUERY "} {
		s.run(kill+"a host", func(s *scene) {
			host, guest := s.pair()
			outsider, killed := s.block(guest), killer.Start(kill+host.id)
			harness.Equal(s.t, "a round trip meanwhile", s.proxy.Conn().Int("SELECT SLEEP(0.1)"), 0)
			outsider.MustExec("ROLLBACK")
			s.expect("the guest's update", guest, 0)
			guest.MustExec("COMMIT")
			harness.Must(s.t, <-killed)
			<-host.pending
			s.expectStored(2)
		})
	}
	s.run("a host, behind hotrow's back", func(s *scene) {
		host, guest := s.pair()
		s.Admin.MustExec("KILL " + host.id)
		harness.Eventually(s.t, "the rollback", func() bool { return s.Admin.Int(total+" FOR UPDATE") == 0 })
		s.send(guest, bumpOther, restart)
		harness.Equal(s.t, "the host is lost", <-host.pending != nil, true)
		s.expectStored(0)
	})
}

func TestASlowGuestIsRolledBack(t *testing.T) {
	s := newScene(t, "- {table: $db.hot, transactions: group, group: {max_wait: 1s}, flush: {interval: 1ms}}")
	s.run("idle", func(s *scene) {
		host, guest := s.pair()
		s.expect("the host", host, 0)
		s.send(guest, "COMMIT", restart)
		s.expectStored(1)
		again := s.host()
		harness.Equal(s.t, "not grouped again", s.alone("slow"), 1)
		again.MustExec("COMMIT")
	})
	s.run("blocked", func(s *scene) {
		host, guest := s.pair()
		outsider := s.block(guest)
		s.expect("the host", host, 0)
		s.expect("the guest", guest, restart)
		s.expectStored(1)
		outsider.MustExec("ROLLBACK")
	})
	s.run("a host has no bound, and those who wait go to the server", func(s *scene) {
		host, waiter := s.host(), s.join()
		s.await(s.bump())
		host.MustExec("COMMIT")
		s.expect("the waiter", waiter, 0)
		waiter.MustExec("COMMIT")
		s.expectStored(2)
		harness.Equal(s.t, "stalled", s.alone("stalled"), 1)
	})
	harness.Equal(t, "rolled back", s.rolledBack("slow"), 2)
}

func TestLockTimeoutsAreEachMembersOwn(t *testing.T) {
	s := newScene(t, rule)
	const hurry = "SET innodb_lock_wait_timeout = 1"
	host, guest := s.pair(hurry)
	waiter, outsider := s.join(hurry), s.block(guest)
	s.expect("the waiter", waiter, timedOut)
	s.expect("the guest", guest, timedOut)
	guest.MustExec("COMMIT")
	s.expect("the host", host, 0)
	s.expectStored(2)
	outsider.MustExec("ROLLBACK")
}

func TestADeadlockFailsTheWholeGroup(t *testing.T) {
	s := newScene(t, rule)
	host, guest := s.pair()
	outsider := s.block(guest)
	outsider.MustExec(s.bump())
	s.expect("the guest", guest, restart)
	s.expect("the host", host, restart)
	again := s.client("BEGIN")
	again.pending = again.Start(s.bump())
	outsider.MustExec("ROLLBACK")
	s.expect("the next", again, 0)
	again.MustExec("ROLLBACK")
	s.expectStored(0)
	harness.Equal(t, "rolled back", s.rolledBack("deadlock"), 2)
}

func TestTroubleWithTheServer(t *testing.T) {
	t.Parallel()
	env := harness.NewOn(t, harness.StartServer(t, "--innodb-rollback-on-timeout"), tables)
	s := &scene{Env: env, t: t, proxy: env.Serve(rule)}
	s.run("it is demoted", func(s *scene) {
		host, guest := s.pair()
		s.Admin.MustExec("SET GLOBAL read_only = 1")
		defer s.Admin.MustExec("SET GLOBAL read_only = 0")
		s.send(guest, "COMMIT", 1290)
		s.expect("the host", host, 1290)
		s.expectStored(0)
	})
	s.run("a timeout that rolls back", func(s *scene) {
		host, guest := s.pair("SET innodb_lock_wait_timeout = 1")
		outsider := s.block(guest)
		s.expect("the guest", guest, timedOut)
		s.expect("the host", host, restart)
		guest.MustExec("COMMIT")
		s.expectStored(0)
		outsider.MustExec("ROLLBACK")
	})
}

func TestALinkThatIsCut(t *testing.T) {
	t.Parallel()
	env := harness.New(t, tables)
	link := env.Link()
	s := &scene{Env: env, t: t, proxy: env.ServeConfig(harness.Config{Rules: rule, Backend: link.Address})}
	for name, c := range map[string]struct {
		cut    harness.Cut
		guest  string
		stored int64
	}{
		"before the check": {harness.Cut{Contains: "RELEASE SAVEPOINT", Moment: harness.Before}, "restarted", 0},
		"before COMMIT":    {harness.Cut{Contains: "COMMIT AND", Moment: harness.Before}, "dropped", 0},
		"after COMMIT":     {harness.Cut{Contains: "COMMIT AND", Moment: harness.After}, "dropped", 2},
		"at the cleanup":   {harness.Cut{Contains: "SET innodb_lock_wait_timeout", Moment: harness.Before}, "committed", 2},
	} {
		s.run(name, func(s *scene) {
			host, guest := s.pair()
			c.cut.User = env.App.User
			link.Cut(c.cut)
			_, err := guest.Try("COMMIT")
			fate := map[bool]string{true: "restarted", false: "dropped"}[harness.ErrorCode(err) == restart]
			if err == nil {
				fate = "committed"
			}
			harness.Equal(s.t, "the guest", fate, c.guest)
			hostErr := <-host.pending
			harness.Equal(s.t, "the host is dropped", hostErr != nil && harness.ErrorCode(hostErr) == 0, true)
			harness.Equal(s.t, "stored", s.Admin.Int(total+" FOR UPDATE"), c.stored)
		})
	}
}

func TestAGroupOutlivesItsRuleAndASignal(t *testing.T) {
	s := newScene(t, rule)
	host, guest := s.pair()
	last := s.join()
	s.proxy.Reload("- {table: $db.other}")
	s.proxy.Signal(syscall.SIGTERM)
	s.proxy.AwaitLog("draining")
	s.pass(guest, "COMMIT", last)
	last.MustExec("COMMIT")
	s.expect("the host", host, 0)
	s.expect("the guest", guest, 0)
	s.expectStored(3)
	harness.Equal(t, "hotrow's exit status", s.proxy.Wait(), 0)
}

func TestDDLWaitsForTheGroup(t *testing.T) {
	s := newScene(t, rule)
	host, guest := s.pair()
	const alter = "ALTER TABLE hot ADD note INT"
	altered := s.proxy.Conn().Start(alter)
	s.await(alter)
	guest.MustExec("COMMIT")
	s.expect("the host", host, 0)
	harness.Must(t, <-altered)
	s.expectStored(2)
}

func TestGroupsAndQueuesAreBounded(t *testing.T) {
	t.Parallel()
	env := harness.New(t, tables)
	s := &scene{Env: env, t: t, proxy: env.ServeConfig(harness.Config{
		Rules: "- {table: $db.hot, transactions: group, group: {max_size: 2, max_wait: 1m}, flush: {interval: 1ms}}", Extra: "limits: {row_queue: 2}",
	})}
	host, second, third := s.host(), s.join(), s.join()
	s.send(s.client("BEGIN"), s.bump(), restart)
	s.pass(host, "COMMIT", second)
	s.pass(second, "COMMIT", third)
	s.expect("the host", host, 0)
	s.expectStored(2)
	third.MustExec("COMMIT")
}
