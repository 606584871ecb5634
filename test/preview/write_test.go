package preview

import (
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/hotrow/hotrow/test/harness"
)

// heat returns once hotrow has found the table hot.
func (s scene) heat(table string) {
	stop := s.repeat(s.proxy.Endpoint, "UPDATE "+table+" SET n = n + 1 WHERE id = 1")
	harness.Eventually(s.t, table+" to be hot", func() bool { return strings.Contains(s.suggest(0), "."+table) })
	stop()
}

func (s scene) file() string {
	text, err := os.ReadFile(s.proxy.ConfigFile)
	harness.Must(s.t, err)
	return string(text)
}

// appendToFile runs `hotrow suggest ARGS >> FILE`.
func (s scene) appendToFile(args ...string) error {
	file, err := os.OpenFile(s.proxy.ConfigFile, os.O_WRONLY|os.O_APPEND, 0)
	harness.Must(s.t, err)
	defer file.Close()
	cmd := exec.CommandContext(s.t.Context(), harness.Binary(s.t), append([]string{"suggest"}, args...)...)
	cmd.Stdout = file
	return cmd.Run()
}

func (s scene) expectRules(count string) {
	s.t.Helper()
	output, _ := s.proxy.Run("check")
	contains(s.t, output, "is valid; rules: "+count)
}

func TestSuggestCanWriteOrBeAppendedAgainAndAgain(t *testing.T) {
	s := newScene(t, "first", "second", "third", "fourth")
	s.Grant(s.Hotrow, "SELECT, UPDATE, TRIGGER ON $db.*")
	s.proxy.Start()
	s.heat("first")
	for range 2 {
		harness.Must(t, s.appendToFile("--config", s.proxy.ConfigFile))
		s.expectRules("1")
	}
	s.heat("second")
	harness.Must(t, s.appendToFile("--config", s.proxy.ConfigFile))
	s.expectRules("2")

	s.proxy.WriteFile(s.file() + "# mine\nmode: merge\n")
	s.heat("third")
	harness.Must(t, s.appendToFile("--config", s.proxy.ConfigFile))
	s.expectRules("3")

	s.heat("fourth")
	contains(t, s.suggest(0, "--write"), s.Expand("Added a rule for $db.fourth"))
	s.expectRules("4")
	written := s.file()
	contains(t, written, "# mine\nmode: merge\n")
	contains(t, s.suggest(0, "--write", "--json"), "No rule to add", `"table": "fourth"`)
	harness.Equal(t, "appending JSON fails", s.appendToFile("--config", s.proxy.ConfigFile, "--json") != nil, true)
	if _, err := os.Stat("/proc/self/fd"); err == nil {
		harness.Must(t, s.appendToFile("--admin", s.proxy.AdminAddress, "--min-rate", "1000000"))
	}
	harness.Equal(t, "the file", s.file(), written)

	s.repeat(s.proxy.Endpoint, "UPDATE fourth SET n = n + 1 WHERE id = 1")
	harness.Eventually(t, "the written rule to merge", func() bool { return s.proxy.Statements("merged") > 0 })

	s.proxy.WriteFile(written + "rules:\n")
	output, status := s.proxy.Run("top")
	harness.Equal(t, "the status of top with a broken file", status, 0)
	contains(t, output, "rules is already set", "fourth")
	contains(t, s.suggest(1, "--write"), "nothing was written", "rules is already set")
}
