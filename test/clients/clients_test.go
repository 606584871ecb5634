//go:build clients

// Package clients runs real drivers and tools against the server and against hotrow.
package clients

import (
	"context"
	"net"
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/hotrow/hotrow/test/harness"
)

func TestMain(m *testing.M) { harness.Main(m) }

// The interval merges even a statement that has no company.
const skuRule = "- {table: $db.sku, columns: [stock], flush: {interval: 2ms}"

// Every client makes this many sales. hotrow may forward the first few, while the statement is new to it.
const sales, leastMerged = 20, 17

func newShop(t *testing.T, setup ...string) *harness.Env {
	t.Helper()
	env := harness.New(t, append([]string{
		"CREATE TABLE sku (id INT PRIMARY KEY, stock INT NOT NULL CHECK (stock >= 0), buyer VARCHAR(20))",
		"INSERT INTO sku VALUES (1, 1000, NULL)",
	}, setup...)...)
	// Some drivers cannot log in without TLS until the server has cached the password.
	env.Direct.Conn().MustExec("DO 0")
	return env
}

// compareSales checks that a client prints the same through hotrow as directly, and that its
// sales were merged. It returns what was printed.
func compareSales(t *testing.T, env *harness.Env, proxy *harness.Proxy, client func(harness.Endpoint) string) string {
	t.Helper()
	before := proxy.Statements("merged")
	var outputs []string
	for _, endpoint := range []harness.Endpoint{env.Direct, proxy.Endpoint} {
		env.Admin.MustExec("UPDATE sku SET stock = 1000, buyer = NULL")
		outputs = append(outputs, client(endpoint))
		harness.Equal(t, "the row", env.Admin.Text("SELECT stock, buyer FROM sku"), "960 O'Neil")
	}
	harness.Equal(t, "the output through hotrow", outputs[1], outputs[0])
	if merged := proxy.Statements("merged") - before; merged < leastMerged {
		page, _ := proxy.Get("/metrics")
		t.Errorf("%d of %d sales were merged\n%s", merged, sales, linesWith(page, "hotrow_not_merged_total{"))
	}
	return outputs[0]
}

func linesWith(text, part string) string {
	var found strings.Builder
	for line := range strings.Lines(text) {
		if strings.Contains(line, part) {
			found.WriteString(line)
		}
	}
	return found.String()
}

// run runs a program in testdata and returns all that it prints. In its arguments and its
// environment, DB_HOST, DB_PORT, DB_USER, DB_PASSWORD and DB_SCHEMA describe the endpoint.
func run(t *testing.T, to harness.Endpoint, input string, command ...string) string {
	t.Helper()
	host, port, err := net.SplitHostPort(to.Address)
	harness.Must(t, err)
	variables := map[string]string{
		"DB_HOST": host, "DB_PORT": port, "DB_USER": to.Account.User, "DB_PASSWORD": to.Account.Password,
		"DB_SCHEMA": to.Schema, "MYSQL_PWD": to.Account.Password,
	}
	ctx, cancel := context.WithTimeout(t.Context(), 2*harness.Patience)
	defer cancel()
	cmd := exec.CommandContext(ctx, command[0])
	cmd.Dir, cmd.Stdin, cmd.Env = "testdata", strings.NewReader(input), os.Environ()
	for name, value := range variables {
		cmd.Env = append(cmd.Env, name+"="+value)
	}
	for _, arg := range command[1:] {
		cmd.Args = append(cmd.Args, os.Expand(arg, func(name string) string { return variables[name] }))
	}
	output, err := cmd.CombinedOutput()
	if err != nil {
		t.Fatalf("%s: %v\n%s", cmd, err, output[max(0, len(output)-600):])
	}
	return string(output)
}
