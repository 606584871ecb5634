package faults

import (
	"cmp"
	"fmt"
	"os"
	"slices"
	"testing"
	"time"

	"github.com/hotrow/hotrow/test/harness"
)

const ownConnections = 12

func soakTime(t *testing.T) time.Duration {
	t.Helper()
	duration, err := time.ParseDuration(cmp.Or(os.Getenv("HOTROW_SOAK"), "6s"))
	harness.Must(t, err)
	return duration
}

// reloadFor moves every table through every mode's settings, and through having no rule.
// It ends on the rules that it began with.
func reloadFor(proxy *harness.Proxy, duration time.Duration) {
	for step, until := 1, time.Now().Add(duration); time.Now().Before(until); step++ {
		changed := slices.Clone(allModes)
		for i := range changed {
			changed[i].settings = allModes[(i+step)%len(allModes)].settings
		}
		if dropped := step % (len(changed) + 1); dropped < len(changed) {
			changed = slices.Delete(changed, dropped, dropped+1)
		}
		proxy.Reload(rulesFor(changed...))
		time.Sleep(min(duration/10, 3*time.Second))
	}
	proxy.Reload(rulesFor(allModes...))
}

type footprint struct{ goroutines, descriptors, heapGoal int64 }

func footprintOf(proxy *harness.Proxy) footprint {
	count := func(name string) int64 { return int64(proxy.Metric(name)) }
	return footprint{count("go_goroutines"), count("process_open_fds"), count("go_memstats_next_gc_bytes")}
}

func TestSoakWithReloads(t *testing.T) {
	env := newEnv(t, allModes...)
	proxy := env.ServeConfig(harness.Config{
		Rules: rulesFor(allModes...), Extra: fmt.Sprintf("limits: {backend_connections: %d}", ownConnections),
	})
	traffic := startTraffic(t, proxy, allModes...)
	soak := func(duration time.Duration) {
		reloadFor(proxy, duration)
		traffic.awaitMerging()
		traffic.stop()
		harness.Eventually(t, "hotrow to be idle", func() bool {
			return proxy.Metric("hotrow_connections")+proxy.Metric("hotrow_pending_rows") == 0
		})
	}

	soak(soakTime(t) / 4)
	first := footprintOf(proxy)
	traffic.start()
	soak(soakTime(t) * 3 / 4)
	last := first
	defer func() { t.Logf("after a quarter: %+v; at the end: %+v", first, last) }()
	// The pool may have grown to its limit. The heap's goal is twice what is live.
	harness.Eventually(t, "hotrow's footprint to be as it was", func() bool {
		last = footprintOf(proxy)
		return last.goroutines <= first.goroutines+2 && last.descriptors <= first.descriptors+ownConnections &&
			last.heapGoal <= first.heapGoal+(8<<20)
	})

	harness.Equal(t, "failed reloads", proxy.Metric("hotrow_reloads_total")-proxy.Metric("hotrow_reloads_total", "result=ok"), 0)
	traffic.finish(env.Admin)
	_, unanswered := traffic.failures()
	harness.Equal(t, "unanswered updates", unanswered, 0)
}
