package merge

import (
	"strings"
	"testing"

	"github.com/hotrow/hotrow/test/harness"
)

const (
	triggerGrant = "TRIGGER ON `"
	createAudit  = "CREATE TABLE audit (n INT)"
	auditUpdates = "CREATE TRIGGER audited AFTER UPDATE ON likes FOR EACH ROW INSERT INTO audit VALUES (NEW.cnt)"
)

// expectEachUpdateAudited sends updates that would share a batch if hotrow overlooked the trigger.
func expectEachUpdateAudited(t *testing.T, env *harness.Env, proxy *harness.Proxy) {
	t.Helper()
	const workers, each = 6, 5
	before, conns := env.Admin.Int("SELECT COUNT(*) FROM audit"), proxy.Conns(workers)
	harness.Workers(t, workers, func(worker int) error {
		for range each {
			conns[worker].MustExec(like)
		}
		return conns[worker].Close()
	})
	harness.Equal(t, "runs of the trigger", env.Admin.Int("SELECT COUNT(*) FROM audit")-before, workers*each)
}

// serveWithHiddenTrigger gives hotrow's account, $user, grants that name TRIGGER but do not confer it on the table.
func serveWithHiddenTrigger(t *testing.T, env *harness.Env, grants string) {
	env.Admin.MustExec(strings.ReplaceAll(env.Expand(grants), "$user", env.Hotrow.User))
	defer env.Admin.MustExec("DROP USER " + env.Hotrow.User) // a partial revoke would keep its setting on
	proxy := env.ServeConfig(harness.Config{Rules: rule("likes", "cnt"), NoGrants: true})
	expectEachUpdateAudited(t, env, proxy)
	harness.Equal(t, "merged", proxy.Statements("merged"), 0)
	if output, status := proxy.Run("check"); status != 1 || !strings.Contains(output, triggerGrant) {
		t.Errorf("check: status %d: %s", status, output)
	}
	proxy.AwaitLog(triggerGrant)
}

func TestATriggerGrantThatTheServerDoesNotApplyCountsAsMissing(t *testing.T) {
	const onTable = "GRANT SELECT, UPDATE ON $db.likes TO $user;"
	for name, grants := range map[string]string{
		"hidden by a closer pattern": "GRANT TRIGGER ON `%`.* TO $user; GRANT SELECT, UPDATE ON `db%`.* TO $user",
		"hidden by the name":         "GRANT TRIGGER ON `db%`.* TO $user; GRANT SELECT, UPDATE ON $db.* TO $user",
		"escaped wildcard":           onTable + "GRANT TRIGGER ON `db\\%`.* TO $user",
		"role that is not active":    onTable + "CREATE ROLE $db_role; GRANT TRIGGER ON $db.* TO $db_role; GRANT $db_role TO $user",
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			serveWithHiddenTrigger(t, harness.New(t, createLikes, createAudit, auditUpdates), grants)
		})
	}
}

func TestMySQLsGrantSettingsHideNoTrigger(t *testing.T) {
	const onTable = "GRANT SELECT, UPDATE ON $db.likes TO $user;"
	for name, c := range map[string]struct{ setting, value, grants string }{
		"partial revoke":     {"partial_revokes", "ON", "GRANT SELECT, UPDATE, TRIGGER ON *.* TO $user; REVOKE TRIGGER ON $db.* FROM $user"},
		"pattern as a name":  {"partial_revokes", "ON", onTable + "GRANT TRIGGER ON `db%`.* TO $user"},
		"inactive mandatory": {"mandatory_roles", "'$db_all'", onTable + "CREATE ROLE $db_all; GRANT TRIGGER ON $db.* TO $db_all"},
	} {
		t.Run(name, func(t *testing.T) {
			env := harness.New(t, createLikes, createAudit, auditUpdates)
			if env.Server.MariaDB {
				t.Skip("MariaDB has no " + c.setting)
			}
			_, _ = env.Admin.Try("SET GLOBAL activate_mandatory_roles = OFF") // MySQL 9.6 has it, and on
			env.Admin.MustExec(env.Expand("SET GLOBAL " + c.setting + " = " + c.value))
			defer env.Admin.MustExec("SET GLOBAL " + c.setting + " = DEFAULT")
			serveWithHiddenTrigger(t, env, c.grants)
		})
	}
}

// An open connection keeps the global privileges that it logged in with, while SHOW GRANTS has the new ones.
func TestAGlobalGrantGivenLateHidesNoTrigger(t *testing.T) {
	t.Parallel()
	env := harness.New(t, createLikes, createAudit, auditUpdates)
	env.Hotrow = env.NewAccount("SELECT, UPDATE ON $db.likes")
	proxy := env.Serve(rule("likes", "cnt"))
	expectEachUpdateAudited(t, env, proxy)
	env.Grant(env.Hotrow, "TRIGGER ON *.*")
	harness.Eventually(t, "hotrow to see the trigger", func() bool {
		expectEachUpdateAudited(t, env, proxy)
		return proxy.NotMerged("trigger") > 0 || t.Failed()
	})
}

func TestARevokedGrantHidesNoNewTrigger(t *testing.T) {
	for _, level := range []string{"*.*", "$db.*", "$db.likes"} {
		t.Run(level, func(t *testing.T) {
			t.Parallel()
			env := harness.New(t, createLikes, createAudit)
			env.Hotrow = env.NewAccount("SELECT, UPDATE ON $db.likes", "TRIGGER ON "+level)
			proxy := env.Serve(rule("likes", "cnt"))
			mustMerge(t, proxy, proxy.Conn(), like)
			env.Admin.MustExec(env.Expand("REVOKE TRIGGER ON " + level + " FROM " + env.Hotrow.User))
			env.Admin.MustExec(auditUpdates)
			expectEachUpdateAudited(t, env, proxy)
			env.Disconnect(env.Hotrow)
			expectEachUpdateAudited(t, env, proxy)
		})
	}
}
