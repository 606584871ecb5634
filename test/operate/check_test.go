package operate

import (
	"encoding/json"
	"path/filepath"
	"strings"
	"testing"

	"github.com/hotrow/hotrow/internal/tool/check"
	"github.com/hotrow/hotrow/test/harness"
)

func TestCheckNamesEachProblem(t *testing.T) {
	t.Parallel()
	env := newLikes(t,
		"CREATE TABLE keyless (n INT)",
		"CREATE TABLE floats (id INT PRIMARY KEY, n DOUBLE)",
		"CREATE TABLE myisam (id INT PRIMARY KEY, n INT) ENGINE=MyISAM",
		"CREATE TABLE watched (id INT PRIMARY KEY, n INT)",
		"CREATE TRIGGER watch AFTER UPDATE ON watched FOR EACH ROW INSERT INTO history VALUES ()")
	env.Grant(env.Hotrow, wholeSchema)
	p := env.NewProxy(harness.Config{Rules: likesRule})
	run(t, p, []string{"check"}, 0, `updates of ["cnt"] can merge by ["id"]`, "max_connect_errors")
	for rule, want := range map[string]string{
		"$db.absent, columns: [n]":                  "does not exist",
		"$db.likes, columns: [n]":                   `has no column "n"`,
		"$db.likes, columns: [cnt], keys: [[1, 2]]": "fit no unique key",
		"$db.likes, columns: [cnt], ack: fast":      "use one of commit, journal, memory",
		"$db.keyless, columns: [n], ack: memory":    "no usable key",
		"$db.floats, columns: [n], buckets: 4":      "column_type",
		"$db.myisam, columns: [n]":                  "InnoDB",
		"$db.watched, columns: [n]":                 "trigger",
	} {
		p.SetRules("- {table: " + rule + "}")
		run(t, p, []string{"check"}, 1, "rules.yaml:11: ", want)
	}
	for rule, want := range map[string]string{
		"$db.keyless":               "can be grouped; nothing is summed",
		"$db.keyless, columns: [n]": "can be grouped, but not summed",
		"$db.floats, columns: [n]":  "can be grouped, but not summed (column_type)",
	} {
		p.SetRules("- {table: " + rule + "}")
		run(t, p, []string{"check"}, 0, want)
	}
}

func TestCheckRefusesWhatServeWould(t *testing.T) {
	t.Parallel()
	p := newLikes(t).NewProxy(harness.Config{Rules: likesRule, Listen: filepath.Join(t.TempDir(), "s")})
	for _, command := range []string{"serve", "check"} {
		run(t, p, []string{command}, 1, "both TCP or both Unix sockets")
	}
}

func TestCheckOfABadLoginShowsNoPassword(t *testing.T) {
	t.Parallel()
	env := newLikes(t)
	env.Hotrow.Password = "not-the-password"
	output := run(t, env.NewProxy(harness.Config{Rules: likesRule}), []string{"check"}, 1, "Access denied", "backend.password")
	if strings.Contains(output, env.Hotrow.Password) {
		t.Errorf("the password is in:\n%s", output)
	}
}

func TestCheckWarnsOfAccountsThatAProxyBreaks(t *testing.T) {
	t.Parallel()
	env := newLikes(t, "CREATE USER $db_far@'10.1.2.3', $db_near@localhost", "CREATE USER $db_cert REQUIRE X509")
	p := env.NewProxy(harness.Config{Rules: likesRule, Listen: "0.0.0.0:3307"}) // check does not listen
	run(t, p, []string{"check"}, 0, "host-scoped accounts must allow", "client-certificate accounts", "whoever reaches 0.0.0.0:3307")

	env.Admin.MustExec("GRANT SELECT ON mysql.user TO " + env.Hotrow.User)
	warnings := runJSON[check.Report](t, p, "check").Findings
	for account, warning := range map[string]string{"$db_far@": "may not admit", "$db_near@": "whoever reaches", "$db_cert@": "client-certificate"} {
		var naming []string
		for _, w := range warnings {
			if strings.Contains(w.Message, env.Expand(account)) {
				naming = append(naming, w.Message)
			}
		}
		if len(naming) != 1 || !strings.Contains(naming[0], warning) {
			t.Errorf("%s should have the one warning %q, but has %q", account, warning, naming)
		}
	}
}

// grantWhatCheckAsks returns the grants that it ran.
func grantWhatCheckAsks(t *testing.T, env *harness.Env, p *harness.Proxy) []string {
	t.Helper()
	var report check.Report
	harness.Must(t, json.NewDecoder(strings.NewReader(run(t, p, []string{"check", "--json"}, 1))).Decode(&report))
	run(t, p, []string{"check"}, 1, report.MissingGrants...)
	for _, grant := range report.MissingGrants {
		env.Admin.MustExec(grant)
	}
	run(t, p, []string{"check"}, 0)
	return report.MissingGrants
}
