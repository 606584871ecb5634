//go:build mutants

package differential

import (
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/hotrow/hotrow/internal/testserver"
	"github.com/hotrow/hotrow/test/harness"
)

// A mutant is hotrow with one piece of text replaced, and the tests that must report it.
type mutant struct {
	name, file   string
	right, wrong string
	tests        string // as for -run
	report       string
}

const (
	wrongReply   = "replies differ"
	wrongRows    = "rows differ"
	wrongHistory = "not linearizable: Illegal"
)

var mutants = []mutant{
	{
		"guard off by one", "rewrite/condition.go", "truthOf(order >= 0)", "truthOf(order > 0)",
		"Batches", wrongReply,
	},
	{
		"first plain value wins", "rewrite/decide.go", "for i := range p.clauses.Overwrites {",
		"for i := range p.clauses.Overwrites {\nif r.stores[p.clauses.Overwrites[i].Column.Position].isSet() { continue }",
		"Batches", wrongRows,
	},
	{
		"row is read without its lock", "internal/server/backend/lock.go", `sql + " SKIP LOCKED"`, `sql[:len(sql)-len(" FOR UPDATE")]`,
		"Linearizable/^commit$", wrongHistory,
	},
	{
		"guard sees the row before the batch", "rewrite/decide.go", "u.testGuards(r.after)", "u.testGuards(r.before)",
		"Linearizable/^commit$", wrongHistory,
	},
	{
		"member keeps the host's insert id", "internal/mode/group/handler.go", `case m.insertID != "":`, `case m.insertID == "never":`,
		"Groups", wrongReply,
	},
	{
		"clients with other settings share", "internal/client/session/settings.go", "append(append(key, s.ParseDigest[:]...), s.ReplyDigest[:]...)", "key[:len(key):len(key)]",
		"Groups", " differ",
	},
	{
		"group rolls back and answers", "internal/client/borrow/end.go", "c.query(commitSQL)", "c.query(session.RollbackSQL)",
		"Linearizable/^group$", wrongHistory,
	},
	{
		"guests share a snapshot", "internal/mode/transaction/place.go", "case mayTakeSnapshot && (level", "case mayTakeSnapshot && h.member == nil && (level",
		"Turns/^group$", " differ",
	},
	{
		"replay's replies are not compared", "internal/mode/transaction/script.go", "	default:\n		return reply.Digest() == s.reply", "	default:\n		return true",
		"Turns/(auto|group)", " differ",
	},
	{
		"guest gets another's insert id", "internal/mode/transaction/script.go", "conn.SwapInsertID(s.idBefore)", "_ = s.idBefore",
		"Turns/^auto$", " differ",
	},
	{
		"replay stores another id", "internal/mode/transaction/inserttext.go", "firstID, row, parts", "firstID, row+1000, parts",
		"Turns/^auto$", " differ",
	},
	{
		"guest's ROLLBACK undoes nothing", "internal/mode/transaction/window.go", `"ROLLBACK TO " + savepoint`, `"DO 1"`,
		"Turns/^group$", "an answer came before its effect",
	},
	{
		"cache ignores a connection's own writes", "internal/mode/cache/touches.go", "t.source != source &&", "t.source != source && t.source != 0 &&",
		"CachedReads/^cached$", wrongReply,
	},
	{
		"row of a batch goes to another key", "rewrite/locking.go", "byName[l.where] = l", "byName[l.where] = k.Lookups[0]",
		"Batches", " differ",
	},
	{
		"snapshot sees later changes", "internal/mode/behind/view.go", "return l.last < v.at && (", "return (",
		"Transactions/^journal$", wrongReply,
	},
	{
		"pending change replaces the one before", "internal/mode/behind/row.go", "mergeEffects(top.effects, effects)", "mergeEffects(nil, effects)",
		"Statements/^memory$", " differ",
	},
	{
		"update is held whatever its guard says", "rewrite/decide.go", "return b.Decide(step)",
		"b.Decide(step)\nreturn Verdict{Matched: true, Changed: true}",
		"Statements/^merge$", wrongReply,
	},
	{
		"read misses the last pending change", "internal/mode/behind/view.go", "return l.last < v.at && (", "return l.last+1 < v.at && (",
		"Linearizable/^journal_merge$", wrongHistory,
	},
	{
		"flush adds its changes twice", "internal/mode/behind/flush.go", "p.taken.absorb(&l)", "p.taken.absorb(&l)\np.taken.absorb(&l)",
		"Linearizable/^memory_merge$", wrongHistory,
	},
	{
		"read leaves the buckets out", "internal/mode/bucket/read.go", `+ "+COALESCE(s." +`, `+ "+0*COALESCE(s." +`,
		"Transactions/^buckets$", wrongReply,
	},
	{
		"fold drops what it moves", "internal/mode/bucket/fold.go", "if !moved.IsZero() {", "if moved.IsNegative() {",
		"Linearizable/^buckets_merge$", wrongHistory,
	},
}

// simulated are the mutants that test/simulation must report.
var simulated = []mutant{
	{
		name: "flush never keeps its place in InnoDB's queue", file: "batcher/flush.go",
		right:  "if err := f.lock(conn); err != nil {\n\t\treturn err\n\t}\n\tif f.wanted",
		wrong:  "f.wanted, f.alone = nil, false\ntime.Sleep(timing.Stall)\nif err := f.lock(conn); err != nil { return err }\nif f.wanted",
		report: "starved",
	},
	{
		name: "batch is run again after an unknown commit", file: "batcher/settle.go",
		right: "(m.verdict.Changed || p.lookup == nil)", wrong: "p.lookup == nil", report: "applied twice",
	},
	{
		name: "group is run again after an unknown commit", file: "internal/mode/group/host.go",
		right: "m.reply.AffectedRows > 0", wrong: "m.reply.AffectedRows == 0", report: "applied twice",
	},
	{
		name: "KILL does not wait for a shared COMMIT", file: "internal/client/session/shield.go",
		right: "make(chan struct{}, 1)", wrong: "make(chan struct{}, 9)", report: "dropped for another's sake",
	},
}

func TestPlantedBugsAreCaughtBySimulation(t *testing.T) {
	for _, m := range simulated {
		t.Run(m.name, func(t *testing.T) {
			cmd := exec.CommandContext(t.Context(), "go", "test", "-count=1", "-vet=off", "-overlay", overlayFor(t, m), "../simulation")
			cmd.Env = append(os.Environ(), "HOTROW_SEED=1", "HOTROW_SCALE=3")
			if output, err := cmd.CombinedOutput(); err == nil || !strings.Contains(string(output), m.report) {
				t.Errorf("the simulation did not report %q:\n%.4000s", m.report, output)
			}
		})
	}
}

// TestPlantedBugsAreCaught builds hotrow with one bug at a time and expects the named tests to report it.
// With -short it plants only the first for each mode.
func TestPlantedBugsAreCaught(t *testing.T) {
	planted := map[string]bool{"Batches": true, "Groups": true} // whose modes have others
	for _, m := range mutants {
		if mode := filepath.Base(m.tests); planted[mode] && testing.Short() {
			continue
		}
		planted[filepath.Base(m.tests)] = true
		t.Run(m.name, func(t *testing.T) {
			t.Parallel()
			cmd := exec.CommandContext(t.Context(), os.Args[0], "-test.failfast", "-test.run="+m.tests)
			cmd.Env = append(os.Environ(), "HOTROW_SCALE=3", "HOTROW_BINARY="+buildMutant(t, m))
			if output, err := cmd.CombinedOutput(); err == nil || !strings.Contains(string(output), m.report) {
				t.Errorf("%s did not report %q:\n%.4000s", m.tests, m.report, output)
			}
		})
	}
}

func TestEveryModeHasAPlantedBug(t *testing.T) {
	for _, one := range modes {
		if !slices.ContainsFunc(mutants, func(m mutant) bool { return strings.HasSuffix(m.tests, "/^"+one.name+"$") }) {
			t.Errorf("no bug is planted for the mode %s", one.name)
		}
	}
}

func buildMutant(t *testing.T, m mutant) string {
	binary, err := testserver.BuildHotrow(t.Context(), t.TempDir(), "-overlay", overlayFor(t, m), "-ldflags=-s -w")
	harness.Must(t, err)
	return binary
}

// overlayFor returns a file for the go command's -overlay.
func overlayFor(t *testing.T, m mutant) string {
	original, err := filepath.Abs("../../" + m.file)
	harness.Must(t, err)
	source, err := os.ReadFile(original)
	harness.Must(t, err)
	if strings.Count(string(source), m.right) != 1 {
		t.Fatalf("%s must have %q exactly once", m.file, m.right)
	}
	dir := t.TempDir()
	mutated, overlay := filepath.Join(dir, "mutant.go"), filepath.Join(dir, "overlay.json")
	harness.Must(t, os.WriteFile(mutated, []byte(strings.Replace(string(source), m.right, m.wrong, 1)), 0o600))
	replacements, err := json.Marshal(map[string]map[string]string{"Replace": {original: mutated}})
	harness.Must(t, err)
	harness.Must(t, os.WriteFile(overlay, replacements, 0o600))
	return overlay
}
