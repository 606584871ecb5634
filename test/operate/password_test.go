package operate

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/hotrow/hotrow/test/harness"
)

// withPasswordFile starts hotrow, and returns what replaces its password file.
func withPasswordFile(t *testing.T, env *harness.Env) (*harness.Proxy, func(password string)) {
	path := filepath.Join(t.TempDir(), "password")
	save := func(password string) {
		writeFile(t, path+".new", password+"\n")
		harness.Must(t, os.Rename(path+".new", path))
	}
	save(env.Hotrow.Password)
	return env.ServeConfig(harness.Config{Rules: patientRule, PasswordFile: path}), save
}

// These are the steps of docs/operating.md. After each, hotrow has to log in afresh.
func TestRotatingThePasswordUnderLoad(t *testing.T) {
	t.Parallel()
	env := newLikes(t)
	p, save := withPasswordFile(t, env)
	const next = "the next secret"
	keepBoth := fmt.Sprintf("ALTER USER %s IDENTIFIED BY '%s' RETAIN CURRENT PASSWORD", env.Hotrow.User, next)
	dropOld := "ALTER USER " + env.Hotrow.User + " DISCARD OLD PASSWORD"
	if env.Server.MariaDB {
		const via = "mysql_native_password USING PASSWORD('%s')"
		keepBoth = fmt.Sprintf("ALTER USER %s IDENTIFIED VIA "+via+" OR "+via, env.Hotrow.User, next, env.Hotrow.Password)
		dropOld = fmt.Sprintf("ALTER USER %s IDENTIFIED BY '%s'", env.Hotrow.User, next)
	}
	load := startLoad(t, likers(t, p.Endpoint, 6)...)
	for _, step := range []func(){
		func() { env.Admin.MustExec(keepBoth) },
		func() { reloadBy(t, p, "ok", func() { save(next) }) },
		func() { env.Admin.MustExec(dropOld) },
	} {
		step()
		reloadBy(t, p, "ok", func() { p.Signal(syscall.SIGHUP) })
		awaitMore(t, p, "merged")
	}
	acked := load.stop()
	harness.Equal(t, "forwarded for lack of an account", p.NotMerged("table_unavailable"), 0)
	env.Disconnect(env.Hotrow) // not under load, where it could cut a commit
	conn, merged := p.Conn(), p.Statements("merged")
	harness.Eventually(t, "merging on new connections", func() bool { acked += conn.MustExec(like); return p.Statements("merged") > merged })
	harness.Equal(t, "cnt", likes(env), acked)
	harness.Equal(t, "a refused login", strings.Contains(p.Log(), "Access denied"), false)
}

func TestABrokenAccountIsPlainWhileItsConnectionsLive(t *testing.T) {
	t.Parallel()
	env := newLikes(t)
	p, save := withPasswordFile(t, env)
	harness.Equal(t, "hotrow_account_broken", p.Metric("hotrow_account_broken"), 0)
	env.Admin.MustExec("ALTER USER " + env.Hotrow.User + " IDENTIFIED BY 'changed-secret'")

	reloadBy(t, p, "failed", func() { p.Signal(syscall.SIGHUP) })
	harness.Equal(t, "a claim to have reloaded", strings.Contains(p.Log(), `"reloaded"`), false)
	harness.Equal(t, "hotrow_account_broken", p.Metric("hotrow_account_broken"), 1)
	refusal := fmt.Sprintf("as %q: ERROR 1045 (28000): Access denied", env.Hotrow.User)
	run(t, p, []string{"top"}, 0, "BROKEN ACCOUNT", refusal)
	run(t, p, []string{"check"}, 1, refusal, "correct backend.password_file")
	p.AwaitLog("merging stops")

	reloadBy(t, p, "failed", func() { save("") })
	contains(t, p.Log(), "password is empty")
	reloadBy(t, p, "ok", func() { save("changed-secret") })
	harness.Equal(t, "hotrow_account_broken", p.Metric("hotrow_account_broken"), 0)
	p.AwaitLog("can log in again")
	for _, unwanted := range []string{"changed-secret", env.Hotrow.Password, "AuthResult"} {
		harness.Equal(t, unwanted+" in the log", strings.Contains(p.Log(), unwanted), false)
	}
}
