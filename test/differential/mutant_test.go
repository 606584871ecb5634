//go:build mutants

package differential

import (
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/hotrow/hotrow/internal/testserver"
	"github.com/hotrow/hotrow/test/harness"
)

// TestPlantedBugsAreCaught builds hotrow with one bug at a time and expects the named test to report it.
func TestPlantedBugsAreCaught(t *testing.T) {
	for _, m := range []struct{ name, file, right, wrong, test, report string }{
		{"guard off by one", "rewrite/condition.go", "truthOf(order >= 0)", "truthOf(order > 0)", "TestDifferential", "replies differ"},
		{"first plain value wins", "rewrite/decide.go", "for i := range p.overwrites {",
			"for i := range p.overwrites {\nif r.stores[p.overwrites[i].column.Position].isSet() { continue }", "TestDifferential", "rows differ"},
		{"guard sees the row before the batch", "rewrite/decide.go", "u.testGuards(r.after)", "u.testGuards(r.before)", "TestLinearizable", "not linearizable: Illegal"},
		{"row is read without its lock", "batcher/flush.go", "statements = append(statements, sql)",
			`statements = append(statements, strings.Split(sql, " FOR UPDATE")[0])`, "TestLinearizable", "not linearizable: Illegal"},
	} {
		t.Run(m.name, func(t *testing.T) {
			cmd := exec.CommandContext(t.Context(), os.Args[0], "-test.run=^"+m.test+"$")
			cmd.Env = append(os.Environ(), "HOTROW_BINARY="+buildMutant(t, m.file, m.right, m.wrong))
			if output, err := cmd.CombinedOutput(); err == nil || !strings.Contains(string(output), m.report) {
				t.Errorf("%s did not report %q:\n%.4000s", m.test, m.report, output)
			}
		})
	}
}

func buildMutant(t *testing.T, file, right, wrong string) string {
	original, err := filepath.Abs("../../" + file)
	harness.Must(t, err)
	source, err := os.ReadFile(original)
	harness.Must(t, err)
	if strings.Count(string(source), right) != 1 {
		t.Fatalf("%s must have %q exactly once", file, right)
	}
	dir := t.TempDir()
	mutated, overlay := filepath.Join(dir, "mutant.go"), filepath.Join(dir, "overlay.json")
	harness.Must(t, os.WriteFile(mutated, []byte(strings.Replace(string(source), right, wrong, 1)), 0o600))
	replacements, err := json.Marshal(map[string]map[string]string{"Replace": {original: mutated}})
	harness.Must(t, err)
	harness.Must(t, os.WriteFile(overlay, replacements, 0o600))
	binary, err := testserver.BuildHotrow(t.Context(), dir, "-overlay", overlay)
	harness.Must(t, err)
	return binary
}
