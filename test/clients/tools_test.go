//go:build clients

package clients

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/hotrow/hotrow/test/harness"
)

var loginFlags = []string{"--no-defaults", "--host=$DB_HOST", "--port=$DB_PORT", "--user=$DB_USER"}

func tool(program string, flags ...string) []string {
	return slices.Concat([]string{program}, loginFlags, flags, []string{"$DB_SCHEMA"})
}

// ownTools are the command line and the dump program that come with the server.
func ownTools(env *harness.Env) (shell, dump string) {
	if env.Server.MariaDB {
		return "mariadb", "mariadb-dump"
	}
	return filepath.Join(env.Server.BinDir, "mysql"), filepath.Join(env.Server.BinDir, "mysqldump")
}

func TestCommandLines(t *testing.T) {
	env := newShop(t, "CREATE TABLE notes (body LONGTEXT)")
	proxy := env.Serve(skuRule + "}")
	file := filepath.Join(t.TempDir(), "notes.txt")
	harness.Must(t, os.WriteFile(file, []byte(strings.Repeat("one line of a file\n", 30000)), 0o600))
	script := strings.Repeat("UPDATE sku SET stock = stock - 2, buyer = 'O''Neil' WHERE id = 1 AND stock >= 2;\n", sales) +
		"SELECT ROW_COUNT(); SELECT * FROM sku;\n"
	// With compression, each of these spans many frames.
	bulky := "DELETE FROM notes; LOAD DATA LOCAL INFILE '" + file + "' INTO TABLE notes; SELECT * FROM notes LIMIT 10000;\n" +
		"SELECT CRC32('" + strings.Repeat("a", 1<<24) + "') AS long_statement;\n"

	shells := map[string][]string{"mariadb": {"mariadb"}, "mariadb zlib": {"mariadb", "--compress"}}
	if mysql, _ := ownTools(env); !env.Server.MariaDB {
		shells["mysql"] = []string{mysql}
		shells["mysql zlib"] = []string{mysql, "--compression-algorithms=zlib"}
		shells["mysql zstd"] = []string{mysql, "--compression-algorithms=zstd", "--zstd-compression-level=19"}
	}
	for name, shell := range shells {
		t.Run(name, func(t *testing.T) {
			// Two levels of verbosity print the row counts, but no timings.
			got := compareSales(t, env, proxy, func(to harness.Endpoint) string {
				return run(t, to, script, tool(shell[0], append(shell[1:], "-vv")...)...)
			})
			harness.Equal(t, "summaries", strings.Count(got, "Rows matched: 1  Changed: 1  Warnings: 0"), sales)

			command := tool(shell[0], append(shell[1:], "--local-infile=1", "--max-allowed-packet=64M")...)
			harness.Equal(t, "the same bulky output", run(t, proxy.Endpoint, bulky, command...) == run(t, env.Direct, bulky, command...), true)
		})
	}
}

func TestDumpAndRestore(t *testing.T) {
	env := newShop(t,
		"CREATE TABLE files (id INT PRIMARY KEY, name VARCHAR(20), data LONGBLOB, price DECIMAL(8, 2), at DATETIME(6))",
		`INSERT INTO files VALUES (1, 'é''😀', REPEAT(x'00275c0aff', 500000), 12.5, NOW(6)), (2, NULL, '', NULL, NULL)`,
		"CREATE VIEW in_stock AS SELECT id FROM sku WHERE stock > 0",
		"CREATE PROCEDURE restock() BEGIN UPDATE sku SET stock = stock + 1 WHERE id = 1; SELECT 1; END",
		"CREATE TRIGGER stamp BEFORE INSERT ON files FOR EACH ROW SET NEW.at = NOW(6)")
	proxy := env.Serve(skuRule + "}")
	shell, dumper := ownTools(env)
	flags := []string{"--routines", "--skip-comments", "--single-transaction"}
	if !env.Server.MariaDB {
		flags = append(flags, "--set-gtid-purged=OFF")
	}
	dump := func(from harness.Endpoint) string { return run(t, from.As(env.Root), "", tool(dumper, flags...)...) }

	original, checksums := dump(proxy.Endpoint), env.Admin.Text("CHECKSUM TABLE sku, files")
	harness.Equal(t, "the same dump as directly", original == dump(env.Direct), true)
	env.Admin.MustExec("DROP VIEW in_stock; DROP PROCEDURE restock; DROP TABLE sku, files")
	run(t, proxy.As(env.Root), original, tool(shell)...)
	harness.Equal(t, "checksums", env.Admin.Text("CHECKSUM TABLE sku, files"), checksums)
	harness.Equal(t, "the view", env.Admin.Text("SELECT * FROM in_stock"), "1")
	env.Admin.MustExec("CALL restock()")

	conn, before := proxy.Conn(), proxy.Statements("merged")
	harness.Eventually(t, "merging on the restored table", func() bool {
		conn.MustExec("UPDATE sku SET stock = stock - 1 WHERE id = 1")
		return proxy.Statements("merged") > before
	})
}

func TestReadingTheBinaryLog(t *testing.T) {
	env := newShop(t)
	proxy := env.Serve(skuRule + "}")
	reader := filepath.Join(env.Server.BinDir, "mysqlbinlog")
	if env.Server.MariaDB {
		reader = "mariadb-binlog"
	}
	env.Admin.MustExec("FLUSH BINARY LOGS; UPDATE sku SET buyer = 'logged'")
	logs := env.Admin.Rows("SHOW BINARY LOGS")
	command := slices.Concat([]string{reader}, loginFlags, []string{"--read-from-remote-server", "--verbose", logs[len(logs)-1][0]})
	var events string
	// MariaDB adds a checkpoint a moment after FLUSH, which may fall between the two readings.
	harness.Eventually(t, "the same events as directly", func() bool {
		events = run(t, proxy.As(env.Root), "", command...)
		return events == run(t, env.Direct.As(env.Root), "", command...)
	})
	harness.Equal(t, "the update is among them", strings.Contains(events, "'logged'"), true)
}

func TestSysbench(t *testing.T) {
	env := newShop(t)
	sysbench := func(to harness.Endpoint, args ...string) string {
		return run(t, to, "", append([]string{
			"sysbench", "--mysql-host=$DB_HOST", "--mysql-port=$DB_PORT", "--mysql-user=$DB_USER",
			"--mysql-password=$DB_PASSWORD", "--mysql-db=$DB_SCHEMA", "--table-size=1000", "--threads=4", "--time=0",
		}, args...)...)
	}
	sysbench(env.Serve("").Endpoint, "oltp_read_write", "prepare")
	proxy := env.Serve("- {table: $db.sbtest1, columns: [k], flush: {interval: 2ms}}")

	const sum = "SELECT SUM(k) FROM sbtest1"
	before := env.Admin.Int(sum)
	sysbench(proxy.Endpoint, "--events=400", "oltp_update_index", "run")
	harness.Equal(t, "increments", env.Admin.Int(sum)-before, 400)
	harness.Equal(t, "some were merged", proxy.Statements("merged") > 0, true)

	report := sysbench(proxy.Endpoint, "--events=400", "oltp_read_write", "run")
	harness.Equal(t, "transactions", strings.Fields(linesWith(report, "transactions:"))[1], "400")
	harness.Equal(t, "reconnects", strings.Fields(linesWith(report, "reconnects:"))[1], "0")
	harness.Equal(t, "rows", env.Admin.Int("SELECT COUNT(*) FROM sbtest1"), 1000)
}
