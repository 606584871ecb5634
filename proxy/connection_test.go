package proxy

import (
	"runtime"
	"testing"
	"weak"

	"github.com/hotrow/hotrow/test/harness"
)

func TestConnectionThatNeverRunsIsFreed(t *testing.T) {
	refused := weak.Make(newConnection(new(Server), nil))
	harness.Eventually(t, "the connection to be collected", func() bool {
		runtime.GC()
		return refused.Value() == nil
	})
}
