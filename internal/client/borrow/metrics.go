package borrow

import (
	"log/slog"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"github.com/hotrow/hotrow/batcher"
	"github.com/hotrow/hotrow/internal/client/session"
	"github.com/hotrow/hotrow/rewrite"
)

// Series are a mode's names for the metrics of its groups.
type Series struct {
	Groups, NotGrouped prometheus.CounterOpts
	Sizes              prometheus.HistogramOpts
	Waiting            prometheus.GaugeOpts
}

// Metrics count one mode's groups.
type Metrics struct {
	groups, notGrouped *prometheus.CounterVec
	sizes              *prometheus.HistogramVec
	log                *slog.Logger
}

// NewMetrics is for the mode whose tickets are of one kind.
func NewMetrics(env session.Env, kind batcher.Kind, series Series) Metrics {
	add := promauto.With(env.Metrics.Registry)
	add.NewGaugeFunc(series.Waiting, func() float64 { return float64(env.Waiting(kind)) })
	return Metrics{
		groups:     add.NewCounterVec(series.Groups, []string{"rule", "result"}),
		notGrouped: add.NewCounterVec(series.NotGrouped, []string{"rule", "reason"}),
		sizes:      add.NewHistogramVec(series.Sizes, []string{"rule"}),
		log:        env.Log,
	}
}

// Start has a rule's series exist from the start.
func (m Metrics) Start(rule string) {
	m.sizes.WithLabelValues(rule)
	m.notGrouped.WithLabelValues(rule, string(session.ReasonUncontended))
	for _, result := range []Result{Committed, RolledBack, Unknown} {
		m.groups.WithLabelValues(rule, string(result))
	}
}

// NotGrouped counts one who has run alone.
func (m Metrics) NotGrouped(rule string, reason rewrite.Reason) {
	m.notGrouped.WithLabelValues(rule, string(reason)).Inc()
}

// Ended counts a group.
func (m Metrics) Ended(rule string, result Result, size int, failure error) {
	m.groups.WithLabelValues(rule, string(result)).Inc()
	switch result {
	case Committed:
		m.sizes.WithLabelValues(rule).Observe(float64(size))
	case Unknown:
		m.log.Error("dropping the clients of a group", "rule", rule, "clients", size, "error", failure)
	}
}
