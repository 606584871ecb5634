// Package reload keeps a running proxy in step with its rules file.
package reload

import (
	"context"
	"log/slog"
	"os"
	"slices"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"github.com/hotrow/hotrow/internal/config/rules"
	"github.com/hotrow/hotrow/proxy"
)

// A change is taken up at the second look that sees it.
const lookInterval = 250 * time.Millisecond

// Reloader applies each valid version of a rules file, and keeps the last one otherwise.
type Reloader struct {
	watcher *rules.Watcher
	proxy   *proxy.Server
	log     *slog.Logger
	config  atomic.Pointer[rules.Config]

	succeeded, failed       prometheus.Counter
	rejected, restartNeeded prometheus.Gauge
}

// New returns a Reloader for a proxy that starts with config, as watcher last loaded it.
func New(watcher *rules.Watcher, config *rules.Config, server *proxy.Server, registry prometheus.Registerer, log *slog.Logger) *Reloader {
	add := promauto.With(registry)
	reloads := add.NewCounterVec(prometheus.CounterOpts{Name: "hotrow_reloads_total", Help: "Reloads of the rules file by result."}, []string{"result"})
	r := &Reloader{
		watcher: watcher, proxy: server, log: log,
		succeeded: reloads.WithLabelValues("ok"), failed: reloads.WithLabelValues("failed"),
		rejected: add.NewGauge(prometheus.GaugeOpts{
			Name: "hotrow_rules_rejected", Help: "1 while the last reload has failed and older rules are in use.",
		}),
		restartNeeded: add.NewGauge(prometheus.GaugeOpts{
			Name: "hotrow_restart_needed", Help: "1 while the rules file has a setting that only a restart applies.",
		}),
	}
	r.config.Store(config)
	return r
}

// Config returns the settings in use.
func (r *Reloader) Config() *rules.Config { return r.config.Load() }

// Run reloads when the files change and on each signal, until ctx ends.
func (r *Reloader) Run(ctx context.Context, signals <-chan os.Signal) {
	looks := time.Tick(lookInterval)
	for asked := false; ; {
		select {
		case <-ctx.Done():
			return
		case <-signals:
			asked = true
		case <-looks:
		}
		if r.proxy.Ready() && (asked || r.watcher.Changed()) {
			asked = false
			r.reload()
		}
	}
}

func (r *Reloader) reload() {
	var waiting []string // for a restart
	next, err := r.watcher.Load()
	if err == nil {
		waiting = keepFixed(next, r.Config())
		err = r.proxy.Reload(next)
	}
	if err != nil {
		r.log.Error("reload failed; the old rules stay in use", "error", err)
		r.rejected.Set(1)
		r.failed.Inc()
		return
	}
	r.config.Store(next)
	r.log.Info("reloaded", "rules", len(next.Rules)+len(next.Patterns))
	if len(waiting) > 0 {
		r.log.Warn("a changed setting needs a restart; its old value stays in use", "settings", waiting)
	}
	r.rejected.Set(0)
	r.restartNeeded.Set(float64(min(len(waiting), 1)))
	r.succeeded.Inc()
}

// keepFixed gives next the running value of each setting that cannot change, and names those that differed.
func keepFixed(next, running *rules.Config) (differed []string) {
	note := func(name string, differs bool) {
		if differs {
			differed = append(differed, name)
		}
	}
	note("listen", next.Listen != running.Listen)
	note("admin", next.Admin != running.Admin)
	note("state_dir", next.StateDir != running.StateDir)
	note("limits", next.Limits != running.Limits)
	next.Listen, next.Admin, next.StateDir, next.Limits = running.Listen, running.Admin, running.StateDir, running.Limits
	if !slices.Equal(next.Backend.Addresses(), running.Backend.Addresses()) {
		note("backend.address", true)
		next.Backend = running.Backend // the account and authority belong to the other server too
	}
	return differed
}
