package testserver

import (
	"database/sql"
	"os"
	"strings"
	"testing"
)

func TestCommitsSurviveKillAndCloseLeavesNothing(t *testing.T) {
	server, err := Start(t.Context(), Options{})
	if err != nil {
		t.Fatal(err)
	}
	defer server.Close()
	db, err := sql.Open("mysql", AdminUser+":"+server.AdminPassword+"@tcp("+server.Address+")/?multiStatements=true&tls=skip-verify")
	if err != nil {
		t.Fatal(err)
	}
	defer db.Close()
	if _, err := db.ExecContext(t.Context(), "CREATE DATABASE d; CREATE TABLE d.t (n INT); INSERT INTO d.t VALUES (7)"); err != nil {
		t.Fatal(err)
	}

	server.Kill()
	if err := server.Restart(t.Context()); err != nil {
		t.Fatal(err)
	}
	var n, binlog int
	if err := db.QueryRowContext(t.Context(), "SELECT n, @@log_bin FROM d.t").Scan(&n, &binlog); err != nil || n != 7 || binlog != 1 {
		t.Errorf("n = %d, log_bin = %d, %v; want 7 and 1", n, binlog, err)
	}

	if err := server.Close(); err != nil {
		t.Fatal(err)
	}
	if _, err := os.Stat(server.Dir); err == nil {
		t.Errorf("%s is still there", server.Dir)
	}
}

func TestMissingServerSaysWhatToInstall(t *testing.T) {
	for _, variable := range []string{"PATH", "HOME", "XDG_CACHE_HOME"} {
		t.Setenv(variable, t.TempDir())
	}
	for name, want := range map[string]string{"": "apt-get install mariadb-server", "mysql-5.7": "use mysql-8.0"} {
		if _, err := locate(t.Context(), name); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("server %q: got %v, want a mention of %q", name, err, want)
		}
	}
}
