//go:build clients

package clients

import (
	"fmt"
	"strings"
	"testing"

	"github.com/hotrow/hotrow/test/harness"
)

// Debian's packages install PyMySQL for this interpreter only, and the JDBC driver here.
const (
	python     = "/usr/bin/python3"
	jdbcDriver = "/usr/share/java/mariadb-java-client.jar"
)

// shopOutput is what each driver's program prints: the sales, one that the guard stops,
// one that the CHECK constraint stops, and the row.
func shopOutput(env *harness.Env) string {
	checkFailed := 3819
	if env.Server.MariaDB {
		checkFailed = 4025
	}
	return fmt.Sprintf("%s0\n%d\n960 O'Neil\n", strings.Repeat("1\n", sales), checkFailed)
}

func TestDrivers(t *testing.T) {
	env := newShop(t)
	proxy := env.Serve(skuRule + "}")
	for name, command := range map[string][]string{
		"JDBC":               {"java", "-cp", jdbcDriver, "Shop.java"},
		"JDBC prepared":      {"java", "-cp", jdbcDriver, "Shop.java", "useServerPrepStmts=true"},
		"JDBC TLS and zlib":  {"java", "-cp", jdbcDriver, "Shop.java", "useSsl=true", "trustServerCertificate=true", "useCompression=true"},
		"PDO":                {"php", "shop.php"},
		"PDO prepared":       {"php", "shop.php", "prepared"},
		"mysql2":             {"node", "shop.js"},
		"mysql2 prepared":    {"node", "shop.js", "prepared"},
		"mysql2 zlib":        {"node", "shop.js", "compress"},
		"PyMySQL autocommit": {python, "shop.py", "autocommit"},
	} {
		t.Run(name, func(t *testing.T) {
			got := compareSales(t, env, proxy, func(to harness.Endpoint) string { return run(t, to, "", command...) })
			harness.Equal(t, "the output", got, shopOutput(env))
		})
	}
}

// PyMySQL turns autocommit off, so each sale is a transaction.
func TestPyMySQLDefaults(t *testing.T) {
	env := newShop(t)
	proxy := env.Serve(skuRule + ", transactions: merge}")
	got := compareSales(t, env, proxy, func(to harness.Endpoint) string { return run(t, to, "", python, "shop.py") })
	harness.Equal(t, "the output", got, shopOutput(env))
}

func TestGoDriver(t *testing.T) {
	env := newShop(t)
	proxy := env.Serve(skuRule + "}")
	for _, option := range []string{"", "interpolateParams=true", "compress=true"} {
		got := compareSales(t, env, proxy, func(to harness.Endpoint) string {
			db := to.DB(option)
			var output strings.Builder
			for range sales {
				fmt.Fprintln(&output, db.MustExec("UPDATE sku SET stock = stock - ?, buyer = ? WHERE id = ? AND stock >= ?", 2, "O'Neil", 1, 2))
			}
			fmt.Fprintln(&output, db.MustExec("UPDATE sku SET stock = stock - ? WHERE id = ? AND stock >= ?", 5000, 1, 5000))
			_, err := db.Try("UPDATE sku SET stock = stock - ? WHERE id = ?", 5000, 1)
			fmt.Fprintf(&output, "%d\n%s\n", harness.ErrorCode(err), db.Text("SELECT stock, buyer FROM sku"))
			return output.String()
		})
		harness.Equal(t, "the output with "+option, got, shopOutput(env))
	}
}
