package merge

import (
	"sync/atomic"
	"testing"

	"github.com/hotrow/hotrow/test/harness"
)

const auditLikes = "CREATE TRIGGER a AFTER UPDATE ON likes FOR EACH ROW INSERT INTO audit VALUES (NEW.cnt)"

func TestNextStatementSeesDDL(t *testing.T) {
	const swap = "; INSERT INTO next (id, cnt) SELECT id, cnt FROM likes; RENAME TABLE likes TO old, next TO likes"
	for name, change := range map[string]string{
		"narrower counter": "ALTER TABLE likes MODIFY cnt TINYINT NOT NULL",
		"float counter":    "ALTER TABLE likes MODIFY cnt FLOAT NOT NULL",
		"renamed counter":  "ALTER TABLE likes RENAME COLUMN cnt TO total",
		"check":            "ALTER TABLE likes ADD CHECK (cnt <> 126)",
		"key not unique":   "ALTER TABLE likes DROP PRIMARY KEY; INSERT INTO likes VALUES (1, 0)",
		"trigger":          auditLikes,
		"engine":           "ALTER TABLE likes ENGINE=MyISAM",
		"dropped table":    "RENAME TABLE likes TO old",
		"swap":             "CREATE TABLE next (cnt TINYINT, id INT PRIMARY KEY)" + swap,
	} {
		for _, route := range []string{"through", "around"} {
			t.Run(name+" "+route, func(t *testing.T) {
				env, proxy := serveLikes(t, "CREATE TABLE audit (n INT)")
				r := newRace(env, proxy, "UPDATE likes SET cnt = 118", "SELECT * FROM likes")
				r.mustMerge(t, like)

				changer := map[string]harness.Endpoint{"through": proxy.Endpoint, "around": env.Direct}[route]
				changer.Conn("multiStatements=true").MustExec(change)
				twin := harness.New(t, createLikes, "CREATE TABLE audit (n INT); UPDATE likes SET cnt = 118 + 6 * (id = 1)", change)
				harness.Equal(t, "outcome", likeTogether(t, env, r.proxied), likeTogether(t, twin, twin.Direct.Conns(racers)))
			})
		}
	}
}

// likeTogether sums up what came of one like from each connection.
func likeTogether(t *testing.T, env *harness.Env, conns []*harness.Conn) (summary struct {
	rows, errorCodes int64
	table, audit     string
},
) {
	var rows, codes atomic.Int64
	harness.Workers(t, len(conns), func(i int) error {
		n, err := conns[i].Try(like)
		rows.Add(n)
		codes.Add(int64(harness.ErrorCode(err)))
		return nil
	})
	summary.rows, summary.errorCodes, summary.audit = rows.Load(), codes.Load(), env.Admin.Text("SELECT n FROM audit ORDER BY n")
	if env.Admin.Text("SHOW TABLES LIKE 'likes'") != "" {
		summary.table = env.Admin.Text("SELECT * FROM likes ORDER BY 1, 2")
	}
	return summary
}

func TestMergingFollowsDDLThroughHotrow(t *testing.T) {
	_, proxy := serveLikes(t, "CREATE TABLE audit (n INT)", auditLikes)
	conn := proxy.Conn()
	harness.Equal(t, "merged with a trigger", merges(t, proxy, conn, like), false)
	proxy.Conn().MustExec("DROP TRIGGER a")
	mustMerge(t, proxy, conn, like)
	proxy.Conn().MustExec("ALTER TABLE likes ADD shares INT NOT NULL DEFAULT 0")
	mustMerge(t, proxy, conn, "UPDATE likes SET cnt = cnt + 1, shares = shares + 1 WHERE id = 1")
}

// An online migration copies changes to a new table by trigger, and then swaps the two.
func TestOnlineMigrationUnderLoadLosesNothing(t *testing.T) {
	env := harness.New(t, createLikes, "CREATE TABLE next (note TEXT, cnt BIGINT NOT NULL, id INT PRIMARY KEY)")
	proxy := env.Serve(eagerLikes)
	conns := proxy.Conns(16)
	var acknowledged atomic.Int64
	var finished atomic.Bool
	awaitMore := func(what string, count func() int64) {
		goal := count() + 100
		harness.Eventually(t, what, func() bool { return count() > goal })
	}
	harness.Workers(t, len(conns)+1, func(c int) error {
		for c < len(conns) && !finished.Load() {
			acknowledged.Add(conns[c].MustExec(like))
		}
		if c == len(conns) {
			defer finished.Store(true)
			awaitMore("merging", func() int64 { return proxy.Statements("merged") })
			env.Admin.MustExec("INSERT INTO next (id, cnt) VALUES (1, 0); CREATE TRIGGER copy AFTER UPDATE ON likes FOR EACH ROW " +
				"UPDATE next SET cnt = NEW.cnt, note = IF(NEW.cnt = OLD.cnt + 1, note, 'saw a batch') WHERE id = NEW.id")
			awaitMore("copying", acknowledged.Load)
			env.Admin.MustExec("RENAME TABLE likes TO old, next TO likes")
			awaitMore("merging again", func() int64 { return proxy.Statements("merged") })
		}
		return nil
	})
	harness.Equal(t, "total", env.Admin.Int(countLikes), acknowledged.Load())
	harness.Equal(t, "the trigger's note", env.Admin.Text("SELECT note FROM likes"), "NULL")
}
