package operate

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/hotrow/hotrow/test/harness"
)

var (
	codeBlock  = regexp.MustCompile("(?s)```(\\w+)\n(.*?)```")
	exitStatus = regexp.MustCompile(`(?s)^(.*)exit status (\d+)\n$`)
	grantLine  = regexp.MustCompile(`(?m)^GRANT .*`)
)

// reader follows the code blocks of a page in order, in one shell.
type reader struct {
	t      *testing.T
	blocks [][]string
	shell  *os.File
	output string // a file
}

func newReader(t *testing.T, page, dir string) *reader {
	r := &reader{t: t, blocks: codeBlock.FindAllStringSubmatch(page, -1), output: filepath.Join(t.TempDir(), "output")}
	bin := t.TempDir()
	harness.Must(t, os.Symlink(harness.Binary(t), filepath.Join(bin, "hotrow")))
	input, shell, err := os.Pipe()
	harness.Must(t, err)
	defer input.Close()
	cmd := exec.Command("bash", "--norc")
	cmd.Dir, cmd.Stdin, cmd.SysProcAttr, r.shell = dir, input, &syscall.SysProcAttr{Setpgid: true}, shell
	cmd.Env = append(os.Environ(), "PATH="+bin+":"+os.Getenv("PATH"), "GORACE=atexit_sleep_ms=0")
	harness.Must(t, cmd.Start())
	t.Cleanup(func() {
		_ = syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) // with any hotrow that it still runs
		_, _ = cmd.Wait(), shell.Close()
	})
	return r
}

func (r *reader) next(language string) string {
	r.t.Helper()
	if len(r.blocks) == 0 || r.blocks[0][1] != language {
		r.t.Fatalf("the page should go on with %s, but has %q", language, r.blocks)
	}
	block := r.blocks[0][2]
	r.blocks = r.blocks[1:]
	return block
}

// run types the next block, and expects an exit status of each line.
func (r *reader) run(status int) (printed string) {
	r.t.Helper()
	var all strings.Builder
	for line := range strings.Lines(r.next("sh")) {
		writeFile(r.t, r.output, "")
		_, err := fmt.Fprintf(r.shell, "{ %s echo exit status $?; } >>%q 2>&1\n", line, r.output)
		harness.Must(r.t, err)
		var result []string
		harness.Eventually(r.t, line, func() bool {
			result = exitStatus.FindStringSubmatch(readFile(r.t, r.output))
			return result != nil
		})
		if result[2] != strconv.Itoa(status) {
			r.t.Fatalf("%s%s", line, result[0])
		}
		all.WriteString(result[1])
	}
	return all.String()
}

func TestMigrationPageAsWritten(t *testing.T) {
	env, dir := newLikes(t), t.TempDir()
	user := env.Schema + "_hotrow"
	p := env.NewProxy(harness.Config{}) // only for its ports and metrics; the page starts the process
	page := newReader(t, harness.ReplaceAll(t, readFile(t, "../../docs/migrating.md"),
		"address: 127.0.0.1:3306", "address: "+env.Server.Address, "127.0.0.1:3307", p.Address, "127.0.0.1:9307", p.AdminAddress,
		"USER hotrow", "USER "+user, "user: hotrow", "user: "+user), dir)

	env.Admin.MustExec(page.next("sql"))
	writeFile(t, filepath.Join(dir, "rules.yaml"), page.next("yaml"))
	direct := startLoad(t, likers(t, env.Direct, 2)...)
	page.run(0)
	harness.Eventually(t, "hotrow to be ready", func() bool { _, err := p.Get("/readyz"); return err == nil })

	proxied := startLoad(t, likers(t, p.Endpoint, 16)...)
	total := direct.stop()
	harness.Eventually(t, "the row to be hot", func() bool { hot, _ := p.Get("/suggest"); return strings.Contains(hot, "likes") })
	reloadBy(t, p, "ok", func() { contains(t, page.run(0), env.Schema+".likes", "id=1", "no_rule") })

	harness.Equal(t, "merged without grants", p.Statements("merged"), 0)
	for _, grant := range grantLine.FindAllString(page.run(1), -1) {
		env.Admin.MustExec(grant)
	}
	awaitMore(t, p, "merged")
	contains(t, page.run(0), "can merge", "id=1")

	reloadBy(t, p, "ok", func() { page.run(0) })
	harness.Eventually(t, "merging to stop", func() bool { return p.NotMerged("observe") > 0 })
	direct = startLoad(t, likers(t, env.Direct, 2)...)
	total += proxied.stop()
	page.run(0)
	env.Admin.MustExec(page.next("sql"))
	direct.await(10)

	harness.Equal(t, "cnt", total+direct.stop(), likes(env))
	harness.Equal(t, "blocks left", len(page.blocks), 0)
	log := readFile(t, filepath.Join(dir, "hotrow.log"))
	if !strings.Contains(log, "draining") || strings.Contains(log, "DATA RACE") {
		t.Errorf("hotrow's log:\n%s", log)
	}
}
