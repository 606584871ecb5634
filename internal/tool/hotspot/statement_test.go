package hotspot

import (
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/hotrow/hotrow/internal/server/schema"
	"github.com/hotrow/hotrow/rewrite"
)

func observe(sql string) *Sample {
	var scanned rewrite.Statement
	if scanned.Scan([]byte(sql), &rewrite.Settings{Repertoire: schema.Unicode}) != "" {
		return nil
	}
	return NewSample("d", "t", &scanned)
}

var described = []struct{ sql, key, counters string }{
	{"UPDATE likes SET cnt = cnt + 1 WHERE item_id = 88123", "item_id=88123", "cnt"},
	{"UPDATE t SET n = 1 + n, m = m - -2 WHERE -5 = id LIMIT 1", "id=-5", "n m"},
	{"UPDATE `posts` SET `posts`.`views` = COALESCE(`posts`.`views`, 0) + 1, `posts`.`at` = 'x' WHERE `posts`.`id` = '1'", "id=1", "views"},
	{"UPDATE `post` SET `views` = (`post`.`views` - 2) WHERE (`post`.`id` = 1 AND `post`.`views` >= 2)", "id=1", "views"},
	{"UPDATE d.P SET v = (d.P.v + 1) WHERE (d.P.id IN (4) AND (d.P.id = 4 AND 1=1))", "id=4", "v"},
	{"UPDATE a SET b = b - 12.50 WHERE tenant = 7 AND name = 'fé\x1b' AND b >= 12.50", `name="fé\x1b" tenant=7`, "b"},
	{"UPDATE t SET n = n - 1, version = 8 WHERE id = X'00ff' AND version = 7", "id=0x00ff", "n"},
	{"UPDATE t SET a = b + 1, c = c * 2, d = 1 - d, e = LAST_INSERT_ID(e + 1) WHERE id = 1", "id=1", ""},
	{"UPDATE u SET logins = logins + 1 WHERE id = 1 AND password = 'hunter2'", "id=1 password=(hidden)", "logins"},
	{"INSERT INTO h (page, n, created_at) VALUES ('/', 1, '2026-01-01') ON DUPLICATE KEY UPDATE n = n + VALUES(n)", `page="/"`, "n"},
	{"INSERT INTO h (page, n) VALUES ('/', 1) AS new ON DUPLICATE KEY UPDATE n = h.n + new.n", `page="/"`, "n"},
	{"UPDATE t SET n = n + 1 WHERE k = '" + strings.Repeat("x", 999) + "'", `k="` + strings.Repeat("x", 64) + `"...`, "n"},
	{"INSERT INTO h (page, n) VALUES ('/', 1), ('/a', 1) ON DUPLICATE KEY UPDATE n = n + 1", "", ""},
	{"INSERT INTO h (page, n) VALUES ('/', 1)", "", ""},
	{"UPDATE t SET n = n + 1 WHERE id = 1 OR id = 2", "", ""},
	{"UPDATE t SET n = n + 1 WHERE id IN (1, 2) AND n <= 4 AND m != 3", "", ""},
	{"UPDATE t FOR PORTION OF p FROM 1 TO 2 SET n = n + 1 WHERE id = 1", `syntax="unread"`, ""},
	{"SELECT n FROM t WHERE id = 1 LIMIT 1 FOR UPDATE SKIP LOCKED", "id=1", ""},
	{"INSERT INTO h VALUES (7, 1) ON DUPLICATE KEY UPDATE n = n + 1", "(first)=7", "n"},
	{"UPDATE t SET n = n + 1", "(every row)", "n"},
}

func TestRowsAndCountersAreReadFromText(t *testing.T) {
	for _, c := range described {
		var key, counters string
		if o := observe(c.sql); o != nil {
			key, counters = o.key, strings.Join(o.Statements.Counters(), " ")
		}
		if key != c.key || counters != c.counters {
			t.Errorf("%.200s\ngot %q and %q, want %q and %q", c.sql, key, counters, c.key, c.counters)
		}
	}
}

func TestARowIsKnownByItsColumnsToo(t *testing.T) {
	byID := observe("UPDATE t SET n = n + 1 WHERE id = 7")
	for where, same := range map[string]bool{"ID = '7'": true, "id = 8": false, "sku = 7": false} {
		if byID.HasRowOf(observe("UPDATE t SET n = n + 1 WHERE "+where)) != same {
			t.Errorf("%s: want %v", where, same)
		}
	}
}

func TestVersionChecksAreToldFromSavedRows(t *testing.T) {
	for statements, want := range map[string]bool{
		"UPDATE t SET n = 4, version = 8 WHERE id = 1 AND version = 7":                                  true,
		"UPDATE t SET n = n - 1, version = version + 1 WHERE id = 1 AND version = 7":                    true,
		"UPDATE t SET n = 4 WHERE id = 1 AND n = 5":                                                     true,
		"SELECT n FROM t WHERE id = 1 FOR UPDATE; UPDATE t SET n = 4 WHERE id = 1 AND n = 5":            false,
		"UPDATE t SET n = n - 1, version = version + 1 WHERE id = 1 AND n >= 1":                         false,
		"UPDATE t SET tenant = 3, n = 4 WHERE id = 1 AND tenant = 3":                                    false,
		"UPDATE t SET id = 1, n = 4 WHERE id = 1":                                                       false,
		"INSERT INTO t (id, n, at) VALUES (1, 1, 5) ON DUPLICATE KEY UPDATE n = n + 1, at = VALUES(at)": false,
	} {
		var mix Mix
		for sql := range strings.SplitSeq(statements, ";") {
			mix.Add(observe(sql).Statements[0].Statement, 1)
		}
		if mix.IsOptimistic() != want {
			t.Errorf("%s: want %v", statements, want)
		}
	}
}

func TestScrambledStatementsGivePrintableKeys(t *testing.T) {
	random := rand.New(rand.NewPCG(3, 4))
	spaced := strings.NewReplacer("(", " ( ", ")", " ) ", ",", " , ", ".", " . ")
	for range 20000 {
		words := strings.Fields(spaced.Replace(described[random.IntN(len(described))].sql))
		words[random.IntN(len(words))] = words[random.IntN(len(words))]
		sql := strings.Join(words[:len(words)-random.IntN(4)], " ")
		if o := observe(sql); o != nil && Printable(o.key) != o.key {
			t.Fatalf("%q has the key %q", sql, o.key)
		}
	}
}
