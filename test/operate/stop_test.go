package operate

import (
	"strings"
	"syscall"
	"testing"

	"github.com/hotrow/hotrow/test/harness"
)

func TestServesDuringTheShutdownDelay(t *testing.T) {
	t.Parallel()
	env := newLikes(t)
	p := env.ServeConfig(harness.Config{Rules: patientRule, Extra: "shutdown_delay: 1h"})
	p.Signal(syscall.SIGTERM)
	p.AwaitLog("until shutdown_delay is over")
	if _, err := p.Get("/readyz"); err == nil || !strings.Contains(err.Error(), "503") {
		t.Errorf("/readyz gave %v", err)
	}
	p.Conn().MustExec(like)
	harness.Equal(t, "merged", p.Statements("merged"), 1)
	run(t, p, []string{"drain"}, 0)
}

func TestTheDefaultDelayServesABusyClient(t *testing.T) {
	t.Parallel()
	env := newLikes(t)
	p := env.ServeConfig(harness.Config{Rules: patientRule, DefaultDelay: true})
	conn := p.Conn()
	acked := conn.MustExec(like)
	p.Signal(syscall.SIGTERM)
	for affected := int64(1); affected == 1; acked += affected {
		affected, _ = conn.Try(like)
	}
	harness.Equal(t, "exit status", p.Wait(), 0)
	contains(t, p.Log(), `"shutdown_delay":"2s"`)
	harness.Equal(t, "served after the signal", acked > 2, true)
	harness.Equal(t, "cnt", likes(env), acked)
}
