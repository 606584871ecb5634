package buckets

import (
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/hotrow/hotrow/test/harness"
)

// Each script must do on a split row what it does directly on a whole one.
var scripts = map[string][]string{
	"absolute write":     {"UPDATE products SET stock = 5 WHERE id = 1"},
	"by another key":     {"UPDATE products SET stock = stock * 2 WHERE code = 'HOT'"},
	"many rows":          {"UPDATE products SET stock = stock DIV 2 WHERE stock > 999990"},
	"upper guard":        {"UPDATE products SET stock = stock + 1 WHERE id = 1 AND stock < 999999"},
	"delete and insert":  {"DELETE FROM products WHERE id = 1", "INSERT INTO products (id, code, stock) VALUES (1, 'hot', 3)"},
	"replace":            {"REPLACE INTO products (id, code, stock) VALUES (1, 'hot', 3)"},
	"new key":            {"UPDATE products SET id = 9 WHERE id = 1"},
	"insert select":      {"INSERT INTO orders (product_id, quantity) SELECT id, stock FROM products WHERE id = 1", "SELECT quantity FROM orders"},
	"locking read":       {"SELECT stock FROM products WHERE id = 1 FOR UPDATE"},
	"executable comment": {"SELECT /*!40001 SQL_NO_CACHE */ stock FROM products"},
	"procedure":          {"CALL stock_of(1)"},
	"variable":           {"SET @stock = (SELECT stock FROM products WHERE id = 1)", "SELECT @stock"},
	"several statements": {"DO 1; UPDATE products SET stock = stock - 999990 WHERE id = 1 AND stock >= 999990"},
	"truncate":           {"DROP TABLE orders", "TRUNCATE products", "INSERT INTO products (id, code, stock) VALUES (1, 'hot', 3)"},
	"alter":              {"ALTER TABLE products CHANGE stock units BIGINT NOT NULL"},
	"alter, adding":      {"ALTER TABLE products ADD colour INT DEFAULT 3 AFTER id"},
	"lock tables":        {"LOCK TABLES products READ", "SELECT stock FROM products", "UNLOCK TABLES"},
	"temporary table":    {"CREATE TEMPORARY TABLE products (id INT, stock INT) SELECT 1 id, 4 stock", "SELECT stock FROM products", "DROP TEMPORARY TABLE products"},
}

const wholeTable = "SELECT * FROM products ORDER BY id"

var framings = []struct {
	name          string
	before, after []string
}{
	{"autocommit", []string{takeOne}, []string{wholeTable}},
	{"after a read and a bucket write", []string{"BEGIN", "SELECT code FROM products WHERE id = 2", takeOne}, []string{wholeTable, "COMMIT", wholeTable}},
	{"first in a transaction", []string{takeOne, "BEGIN"}, []string{wholeTable, "ROLLBACK", wholeTable}},
}

// ALTER and LOCK TABLES, which race the retiring of claims, get every framing. The rest get one, or all with HOTROW_LONG=1.
func TestStatementsThatNeedTheWholeRow(t *testing.T) {
	t.Parallel()
	for i, name := range slices.Sorted(maps.Keys(scripts)) {
		for j, framing := range framings {
			if j != i%len(framings) && !strings.HasPrefix(name, "alter") && name != "lock tables" && os.Getenv("HOTROW_LONG") == "" {
				continue
			}
			t.Run(name+", "+framing.name, func(t *testing.T) {
				script := slices.Concat(framing.before, scripts[name], framing.after)
				proxy := newShop(t, plenty).Serve(bucketRule)
				want := harness.New(t, shopSQL(plenty)...).Direct.Conn("multiStatements=true").Play(script...)
				conn := proxy.Conn("multiStatements=true")
				proxy.Split(takeOne)()
				harness.Equal(t, "answers", conn.Play(script...), want)
			})
		}
	}
}

func TestStoringAValueReadBackLosesNoSale(t *testing.T) {
	proxy := newShop(t, plenty).Serve(bucketRule)
	conn, other := proxy.Conn(), proxy.Conn()
	proxy.Split(takeOne)()
	save := func(meanwhile string) error {
		conn.MustExec("BEGIN")
		conn.MustExec(takeOne)
		stock := conn.Int(baseStock)
		other.MustExec(meanwhile)
		_, err := conn.Try("UPDATE products SET code = 'saved', stock = ? WHERE id = 1", stock)
		conn.MustExec("COMMIT")
		return err
	}
	harness.Equal(t, "error", harness.ErrorCode(save(takeOne)), deadlock)
	harness.Must(t, save("DO 0"))
	harness.Equal(t, "stock", conn.Int(baseStock), plenty-2)
}

func TestReadOnlyTransactionIsAskedToRestart(t *testing.T) {
	proxy := newShop(t, plenty).Serve(bucketRule)
	conn := proxy.Conn()
	proxy.Split(takeOne)()
	report := func() ([][]string, error) {
		conn.MustExec("START TRANSACTION READ ONLY")
		defer conn.MustExec("ROLLBACK")
		conn.Int("SELECT COUNT(*) FROM orders")
		return conn.TryRows("CALL stock_of(1)")
	}
	_, err := report()
	harness.Equal(t, "error", harness.ErrorCode(err), deadlock)
	harness.Eventually(t, "a retry succeeds", func() bool {
		rows, err := report()
		return err == nil && rows[0][0] == fmt.Sprint(plenty)
	})
}

func TestWritesThatDoNotNameTheTable(t *testing.T) {
	t.Parallel()
	setup := append(shopSQL(plenty),
		"CREATE VIEW shelf AS SELECT * FROM products",
		"CREATE TABLE counts (n INT)",
		"CREATE TRIGGER recount AFTER INSERT ON counts FOR EACH ROW UPDATE products SET stock = NEW.n WHERE id = 1",
		"CREATE TABLE malls (id INT PRIMARY KEY) SELECT 1 id",
		"CREATE TABLE shops (id INT PRIMARY KEY, mall INT, FOREIGN KEY (mall) REFERENCES malls (id) ON DELETE CASCADE)",
		"INSERT INTO shops VALUES (1, 1)",
		"ALTER TABLE products ADD shop INT DEFAULT 1, ADD FOREIGN KEY (shop) REFERENCES shops (id) ON DELETE CASCADE")
	for name, script := range map[string][]string{
		"view":    {"UPDATE shelf SET stock = 5 WHERE id = 1"},
		"trigger": {"INSERT INTO counts VALUES (5)"},
		"cascade": {"DELETE FROM malls", "INSERT INTO products (id, code, stock, shop) VALUES (1, 'hot', 5, NULL)"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			env := harness.New(t, setup...)
			proxy := env.Serve(bucketRule)
			conn := proxy.Conn()
			proxy.Split(takeOne)()
			conn.Play("UPDATE counts SET n = 0", "UPDATE shops SET mall = 1", "SELECT code FROM shelf")
			harness.Equal(t, "folded needlessly", strings.Contains(proxy.Log(), "needed the whole row"), false)
			for _, statement := range script {
				conn.MustExec(statement)
			}
			harness.Equal(t, "stock", conn.Int(baseStock), 5)
		})
	}
}
