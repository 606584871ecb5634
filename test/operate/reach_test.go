package operate

import (
	"maps"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/hotrow/hotrow/test/harness"
)

const (
	nearView     = "CREATE VIEW shelf AS SELECT id, stock FROM sku"
	farView      = "CREATE VIEW $db_far.shelf AS SELECT id, stock FROM $db.sku"
	emptying     = "UPDATE $db.sku SET stock = 5 WHERE id = 1"
	farFunction  = "CREATE FUNCTION $db_far.remaining() RETURNS INT READS SQL DATA RETURN (SELECT stock FROM $db.sku WHERE id = 1)"
	takeSnapshot = "SELECT COUNT(*) FROM counts"
	restocking   = "INSERT INTO sku VALUES (1, 5, NULL)"
)

// detours reach the table sku without naming it.
var detours = map[string]struct{ setup, script []string }{
	"write to a view": {[]string{nearView}, []string{"UPDATE shelf SET stock = 0 WHERE id = 1"}},
	"read of a view":  {[]string{nearView}, []string{"SELECT stock FROM shelf WHERE id = 1"}},
	"write to a far view of a view": {
		[]string{nearView, "CREATE VIEW $db_far.front AS SELECT * FROM $db.shelf"},
		[]string{"UPDATE $db_far.front SET stock = 0"},
	},
	"read of a view of a far view": {
		[]string{farView, "CREATE VIEW front AS SELECT SUM(stock) n FROM $db_far.shelf"},
		[]string{"SELECT n FROM front"},
	},
	"read of a far view in a snapshot": {
		[]string{farView},
		[]string{takeSnapshot, "SELECT stock FROM $db_far.shelf"},
	},
	"far default schema": {[]string{farView}, []string{"USE $db_far", "UPDATE shelf SET stock = 0", "USE $db"}},
	"trigger": {
		[]string{"CREATE TRIGGER recount AFTER INSERT ON counts FOR EACH ROW " + emptying},
		[]string{"INSERT INTO counts VALUES (1)"},
	},
	"trigger that reads": {
		[]string{"CREATE TRIGGER recount BEFORE INSERT ON counts FOR EACH ROW SET NEW.n = (SELECT MAX(stock) FROM sku)"},
		[]string{"INSERT INTO counts VALUES (1)", "SELECT n FROM counts"},
	},
	"far trigger that calls a procedure": {
		[]string{
			"CREATE PROCEDURE $db_far.recount() " + emptying,
			"CREATE TRIGGER $db_far.closing AFTER DELETE ON $db_far.malls FOR EACH ROW CALL $db_far.recount()",
		},
		[]string{"DELETE FROM $db_far.malls"},
	},
	"trigger that fires a far trigger on a view": {
		[]string{
			farView,
			"CREATE TRIGGER $db_far.opening AFTER INSERT ON $db_far.malls FOR EACH ROW UPDATE shelf SET stock = 5",
			"CREATE TRIGGER recount AFTER INSERT ON counts FOR EACH ROW INSERT INTO $db_far.malls VALUES (2)",
		},
		[]string{"INSERT INTO counts VALUES (1)"},
	},
	"function that writes": {
		[]string{"CREATE FUNCTION recount() RETURNS INT BEGIN " + emptying + "; RETURN 1; END"},
		[]string{"INSERT INTO counts VALUES (recount())"},
	},
	"far function in a function": {
		[]string{farFunction, "CREATE FUNCTION twice() RETURNS INT RETURN 2 * $db_far.remaining()"},
		[]string{"SELECT twice()"},
	},
	"far function in a view": {
		[]string{farFunction, "CREATE VIEW summary AS SELECT $db_far.remaining() n"},
		[]string{"SELECT n FROM summary"},
	},
	"far procedure in a procedure": {
		[]string{"CREATE PROCEDURE $db_far.recount() " + emptying, "CREATE PROCEDURE nightly() CALL $db_far.recount()"},
		[]string{"CALL nightly()"},
	},
	"procedure with dynamic SQL": {
		[]string{"CREATE PROCEDURE $db_far.run() BEGIN SET @s = CONCAT('UPDATE $db.s', 'ku SET stock = 5'); PREPARE s FROM @s; EXECUTE s; END"},
		[]string{"CALL $db_far.run()"},
	},
	"far delete that cascades twice": {
		[]string{
			"CREATE TABLE shops (id INT PRIMARY KEY, mall INT, FOREIGN KEY (mall) REFERENCES $db_far.malls (id) ON DELETE CASCADE)",
			"INSERT INTO shops VALUES (1, 1)",
			"ALTER TABLE sku ADD FOREIGN KEY (shop) REFERENCES shops (id) ON DELETE CASCADE",
		},
		[]string{"DELETE FROM $db_far.malls", restocking},
	},
	"far update that cascades into the key": {
		[]string{"ALTER TABLE sku ADD FOREIGN KEY (id) REFERENCES $db_far.malls (id) ON UPDATE CASCADE"},
		[]string{"UPDATE $db_far.malls SET id = 2"},
	},
}

func TestStatementsThatReachTheTableUnnamedFindItsTotal(t *testing.T) {
	t.Parallel()
	for i, name := range slices.Sorted(maps.Keys(detours)) {
		for j, sight := range []string{"everywhere", "its own schema"} {
			modes := []optIn{journal}
			if i%2 == j || os.Getenv("HOTROW_LONG") != "" { // a split takes over a second
				modes = append(modes, buckets)
			}
			for _, m := range modes {
				t.Run(name+", "+m.name+", seeing "+sight, func(t *testing.T) {
					t.Parallel()
					takeDetour(t, m, name, sight == "everywhere")
				})
			}
		}
	}
}

func takeDetour(t *testing.T, m optIn, name string, seesEverywhere bool) {
	env := harness.New(t, append([]string{createSKU, "CREATE TABLE counts (n INT)",
		"CREATE DATABASE $db_far; CREATE TABLE $db_far.malls (id INT PRIMARY KEY); INSERT INTO $db_far.malls VALUES (1)",
	}, detours[name].setup...)...)
	env.Grant(env.App, "ALL ON $db_far.*")
	script := strings.Split(env.Expand(strings.Join(detours[name].script, "\n")), "\n")
	script = append(script, "SELECT * FROM sku")

	direct := env.Direct.Conn()
	direct.Play("BEGIN", m.update)
	want := direct.Play(script...)
	direct.MustExec("ROLLBACK")

	p := env.NewProxy(harness.Config{Rules: m.rule(), NoGrants: !seesEverywhere})
	if !seesEverywhere {
		grantAllButSight(t, env, p)
		env.Grant(env.Hotrow, "SELECT, TRIGGER ON $db.*")
	}
	p.Start()
	conn := p.Conn()
	m.sellUnstored(t, env, p)
	inSnapshot := script[0] == takeSnapshot
	if inSnapshot {
		conn.MustExec("BEGIN")
	}
	got := conn.Play(script...)
	// A snapshot that hotrow cannot serve may be asked to start again, but is never told a wrong total.
	if inSnapshot && strings.Contains(got, "Error 1213") {
		conn.Play("ROLLBACK", "BEGIN")
		got = conn.Play(script...)
	}
	harness.Equal(t, "answers", got, want)
	conn.MustExec("COMMIT")
	p.Stop()
	harness.Equal(t, "the stored rows", direct.Play("SELECT * FROM sku"), want[strings.LastIndex(want, "\n")+1:])
	harness.Equal(t, "changes set aside", strings.Contains(p.Log(), "set aside"), false)
}
