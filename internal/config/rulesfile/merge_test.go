package rulesfile

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/unicode"

	"github.com/hotrow/hotrow/internal/config/rules"
	"github.com/hotrow/hotrow/internal/tool/advice"
)

const backend = "backend: {address: 'db:1', user: u, password: hunter2}\n"

var suggested = []advice.Suggestion{
	{Schema: "shop", Table: "sku", Columns: []string{"stock"}, Options: []advice.Option{{Setting: "transactions: group", Why: "why\nmode: observe"}}},
	{Schema: "shop", Table: "a: [b], #\"é'`${HOME}", Columns: []string{"null", "x.y"}, HottestKey: "\nmode: observe"},
	{Schema: "shop", Table: "tokens", Columns: []string{}},
	{Schema: "shop", Table: "log", Obstacle: "none"},
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func newFile(t *testing.T, content string) string {
	path := filepath.Join(t.TempDir(), "rules.yaml")
	must(t, os.WriteFile(path, []byte(content), 0o600))
	return path
}

func contents(t *testing.T, path string) string {
	stored, err := os.ReadFile(path)
	must(t, err)
	return string(stored)
}

func merge(path string) error {
	m, err := Plan(path, suggested)
	if err != nil {
		return err
	}
	return m.Store(nil)
}

// Each @ is a place where the new rules go. What stands between two is replaced.
var layouts = map[string]string{
	"no rules":        "# mine\n" + backend + "@",
	"no last newline": backend + "# the end@",
	"rules last":      backend + "rules:\n  - table: d.t # hot\n    # ack: journal\n@",
	"rules first":     "rules:\n- table: d.t\n  # ack: journal\n@\n# the server\n" + backend,
	"wide indent":     backend + "rules:\n    -   table: d.t\n@limits: {row_queue: 5}\n",
	"indented file":   "  " + backend + "  rules:\n  - table: d.t\n@  mode: merge\n",
	"nothing":         "rules:   # none yet\n  # - table: d.t\n@" + backend,
	"empty list":      "rules:@ []\n@" + backend,
	"null":            backend + "rules:@ ~@",
	"brackets":        backend + "rules: [@{table: d.t}] # é\n",
	"empty brackets":  backend + "rules:\n  [@]\n",
	"markers":         "---\n" + backend + "@...\n",
	"trailing marker": backend + "rules:\n- table: d.t\n@---\n",
	"anchors":         backend + "rules:\n- {table: d.t, flush: &f {max_rows: 3}}\n- {table: d.u, flush: *f}\n@",
	"unplain spaces":  backend + "rules:\n\u00a0\u00a0- table: d.t\n@",
	"JSON":            `{@"backend": {"address": "db:1", "user": "é"}}`,
	"JSON with rules": `{"backend": {"address": "db:1", "user": "é"}, "rules": [@{"table": "d.t"}]}`,
}

func TestRulesAreAddedAndAllElseStays(t *testing.T) {
	for name, layout := range layouts {
		for _, newline := range []string{"\n", "\r\n"} {
			for _, saved := range []encoding.Encoding{
				encoding.Nop, unicode.UTF8BOM, unicode.UTF16(unicode.LittleEndian, unicode.UseBOM), unicode.UTF16(unicode.BigEndian, unicode.UseBOM),
			} {
				t.Run(fmt.Sprintf("%s %q %v", name, newline, saved), func(t *testing.T) {
					checkLayout(t, strings.ReplaceAll(layout, "\n", newline), saved)
				})
			}
		}
	}
}

func checkLayout(t *testing.T, layout string, saved encoding.Encoding) {
	original, err := saved.NewEncoder().String(strings.ReplaceAll(layout, "@", ""))
	must(t, err)
	path := newFile(t, original)
	before, err := rules.Load(path)
	must(t, err)
	must(t, merge(path))
	once := contents(t, path)
	text, err := saved.NewDecoder().String(once)
	must(t, err)
	parts := strings.Split(layout, "@")
	if !strings.HasPrefix(text, parts[0]) || !strings.HasSuffix(text, parts[len(parts)-1]) || once[0] != original[0] ||
		strings.Contains(layout, "\r") && strings.Count(text, "\r\n") != strings.Count(text, "\n") {
		t.Errorf("got %q", text)
	}
	after, err := rules.Load(path)
	must(t, err)
	for _, s := range suggested[:3] {
		if r := rules.Find(after.Rules, s.Schema, s.Table); r == nil || !slices.Equal(r.Columns, s.Columns) || r.Observe || r.Group != nil {
			t.Errorf("%q has %+v in %q", s.Table, r, text)
		}
	}
	if len(after.Rules) != len(before.Rules)+3 {
		t.Errorf("%d rules in %q", len(after.Rules), text)
	}
	if must(t, merge(path)); contents(t, path) != once {
		t.Errorf("a second merge gives %q", contents(t, path))
	}
}

func TestAnExistingRuleIsLeftAlone(t *testing.T) {
	const rule = "backend: {address: 'db:1', user: u, password: '${NOT_SET}'}\nrules:\n- {table: SHOP.`sku`, columns: [views], ack: memory}\n"
	path := newFile(t, rule)
	m, err := Plan(path, suggested[:1])
	must(t, err)
	must(t, m.Store(nil))
	if contents(t, path) != rule || !strings.Contains(advice.Remarks(m.Suggestions), "Add to its columns: [stock]") {
		t.Errorf("%s\n%+v", contents(t, path), m.Suggestions)
	}
}

func TestOnlyWhatNoPatternCoversIsAdded(t *testing.T) {
	for list, added := range map[string]int{
		"\n- {table: shop.*, columns: auto}\n": 0, " [{table: '*.*', columns: auto}]\n": 0,
		"\n- {table: blog.*}\n- {table: blog.likes}\n": 3, " [{table: blog.*}, {table: blog.likes}]\n": 3,
	} {
		m, err := Plan(newFile(t, backend+"rules:"+list), suggested)
		must(t, err)
		if len(m.Added) != added || strings.Contains(advice.Remarks(m.Suggestions), "Add to its columns") {
			t.Errorf("%q: %+v", list, m.Suggestions)
		}
	}
}

func TestAFileThatCannotTakeRulesIsLeftAlone(t *testing.T) {
	var full strings.Builder
	for i := range 999 {
		fmt.Fprintf(&full, "- table: d.t%d\n", i)
	}
	for content, want := range map[string]string{
		"":                                                "the file is empty",
		backend + "rules:\nrules:\n":                      "rules.yaml:3: rules is already set",
		backend + "rules:\n\t- table: d.t\n":              "indented with a tab",
		backend + "rules:\n- tabel: d.t\n":                `rules.yaml:3: unknown field "tabel"`,
		backend + "rules: &r [*r]\n":                      "must hold fields",
		backend + "rules: {table: d.t}\n":                 "not written as a list",
		backend + "rules: !!seq [{table: d.t}]\n":         "nothing was written",
		backend + "listen: 3307\n":                        "listen must be HOST:PORT",
		backend + "rules:\n- table: shop.sku${NOT_SET}\n": "NOT_SET is not set",
		"backend: {password: *hunter2}\n":                 "starts with *",
		"backend: {address: 'db:1'}\n":                    "backend.user is missing",
		backend + "rules:\n" + full.String():              "the limit is 1000",
		backend + strings.Repeat("#", 1<<20-100):          "the file is larger than 1 MiB",
		backend + strings.Repeat("#", 1<<20+1):            "is larger than 1 MiB",
	} {
		path := newFile(t, content)
		if err := merge(path); err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%.80q: got %v, want %q", content, err, want)
		}
		if contents(t, path) != content {
			t.Errorf("%.80q was changed", content)
		}
	}
}

func TestStoreKeepsLinksAndModeAndOthersEdits(t *testing.T) {
	target, link := newFile(t, backend), filepath.Join(t.TempDir(), "link.yaml")
	must(t, os.Chmod(target, 0o640))
	must(t, os.Symlink(target, link))
	m, err := Plan(link, suggested)
	must(t, err)
	must(t, os.WriteFile(target, []byte(backend+"# edited\n"), 0))
	if err := m.Store(nil); err == nil || contents(t, target) != backend+"# edited\n" {
		t.Errorf("over an edit: %v", err)
	}
	must(t, merge(link))
	info, err := os.Stat(target)
	must(t, err)
	beside, err := os.ReadDir(filepath.Dir(target))
	must(t, err)
	if info.Mode() != 0o640 || len(beside) != 1 || !strings.Contains(contents(t, target), "shop.sku") {
		t.Errorf("mode %v, files %v:\n%s", info.Mode(), beside, contents(t, target))
	}
}

func TestAdminAddressSurvivesMistakesElsewhere(t *testing.T) {
	for content, want := range map[string]string{
		"admin: h:1\n" + backend + "rules:\nrules:\n":     "h:1",
		"{admin: 'h:2', backend: {password: '${UNSET}'}}": "h:2",
		"rules: [\r\nadmin: h:3 # here\r\n":               "h:3",
		backend + "rules: 5\n":                            rules.DefaultAdmin,
		backend + "admin: nonsense\n":                     "",
	} {
		var warnings bytes.Buffer
		got, err := AdminAddress(newFile(t, content), &warnings)
		if got != want || (err != nil) != (want == "") || (warnings.Len() == 0) != (want == "") {
			t.Errorf("%q: got %q, %v and %q", content, got, err, &warnings)
		}
	}
}
