package operate

import (
	"strings"
	"testing"

	"github.com/hotrow/hotrow/test/harness"
)

func TestHelpAndExitCodes(t *testing.T) {
	t.Parallel()
	p := harness.New(t).NewProxy(harness.Config{})
	for _, command := range []string{"", "serve", "check", "explain", "top", "suggest", "drain", "settle", "bench"} {
		output, status := p.RunBare(strings.Fields(command + " --help")...)
		harness.Equal(t, "the status of "+command+" --help", status, 0)
		contains(t, output, "Examples:", "hotrow "+command)
	}
	for _, c := range []struct {
		args   string
		status int
		text   string
	}{
		{"--version", 0, "hotrow version "},
		{"serv", 2, "Did you mean"},
		{"check --nonsense", 2, "hotrow check --help"},
		{"check rules.yaml", 2, "hotrow check --help"},
		{"explain", 2, "give the statement"},
		{"top --rows -1", 2, "--rows"},
		{"check --config absent.yaml", 1, "absent.yaml: no such file"},
		{"serve --config absent.yaml", 1, "absent.yaml: no such file"},
		{"top --admin " + p.AdminAddress, 1, "no hotrow answers at " + p.AdminAddress},
	} {
		output, status := p.RunBare(strings.Fields(c.args)...)
		harness.Equal(t, "the status of "+c.args, status, c.status)
		contains(t, output, c.text)
	}
}
