// Package metrics holds the Prometheus metrics that every mode shares.
package metrics

import (
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promauto"
)

// The results of a flush.
const (
	FlushCommitted = "committed"
	FlushFailed    = "failed"  // rolled back
	FlushUnknown   = "unknown" // the link was lost during COMMIT
)

// Backlog reports how many rows have changes waiting, and since when the oldest has.
type Backlog func() (rows int, since time.Time)

// Metrics are those of one proxy.
type Metrics struct {
	Registry    *prometheus.Registry
	Connections prometheus.Gauge
	Unruled     prometheus.Counter // statements that no rule covers

	statements, notMerged, flushes *prometheus.CounterVec
	batchSize, flushTime           *prometheus.HistogramVec

	mu       sync.Mutex
	backlogs []Backlog
}

// New returns Metrics in a registry of their own.
func New() *Metrics {
	m := &Metrics{Registry: prometheus.NewRegistry()}
	m.Registry.MustRegister(collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	add := promauto.With(m.Registry)
	counters := func(name, label, help string) *prometheus.CounterVec {
		return add.NewCounterVec(prometheus.CounterOpts{Name: name, Help: help}, []string{"rule", label})
	}
	histograms := func(name string, firstBucket float64, help string) *prometheus.HistogramVec {
		return add.NewHistogramVec(prometheus.HistogramOpts{Name: name, Help: help, Buckets: prometheus.ExponentialBuckets(firstBucket, 2, 16)}, []string{"rule"})
	}
	m.statements = counters("hotrow_statements_total", "outcome", "Statements by how they were run. The rule is empty where none applies.")
	m.notMerged = counters("hotrow_not_merged_total", "reason", "Updates of a ruled table that were not merged, by reason.")
	m.flushes = counters("hotrow_flushes_total", "result", "Flush transactions by result.")
	m.batchSize = histograms("hotrow_batch_statements", 1, "Statements in each committed flush.")
	m.flushTime = histograms("hotrow_flush_duration_seconds", 0.00025, "Time that each flush took, lock waits included.")
	m.Connections = add.NewGauge(prometheus.GaugeOpts{Name: "hotrow_connections", Help: "Open client connections."})
	add.NewGaugeFunc(prometheus.GaugeOpts{Name: "hotrow_pending_rows", Help: "Rows with changes that wait for a flush."},
		func() float64 { rows, _ := m.backlog(); return float64(rows) })
	add.NewGaugeFunc(prometheus.GaugeOpts{Name: "hotrow_oldest_pending_seconds", Help: "Age of the oldest change that waits for a flush."},
		func() float64 { _, age := m.backlog(); return age.Seconds() })
	m.Unruled = m.statements.WithLabelValues("", "forwarded")
	return m
}

// WatchBacklog adds a source to the gauges of what is pending.
func (m *Metrics) WatchBacklog(backlog Backlog) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.backlogs = append(m.backlogs, backlog)
}

func (m *Metrics) backlog() (total int, oldest time.Duration) {
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, backlog := range m.backlogs {
		if rows, since := backlog(); rows > 0 {
			total, oldest = total+rows, max(oldest, time.Since(since))
		}
	}
	return total, oldest
}

// Rule is the metrics of one rule.
type Rule struct {
	outcomes map[string]prometheus.Counter
	name     string
	all      *Metrics
}

// Rule returns the metrics of the rule with that name. Their values outlive a reload.
func (m *Metrics) Rule(name string) *Rule {
	for _, result := range []string{FlushCommitted, FlushFailed, FlushUnknown} {
		m.flushes.WithLabelValues(name, result)
	}
	// An alert on a rate misses the step from no series to the first count.
	for _, reason := range []string{"queue_full", "table_unavailable"} {
		m.notMerged.WithLabelValues(name, reason)
	}
	m.batchSize.WithLabelValues(name)
	m.flushTime.WithLabelValues(name)
	r := &Rule{outcomes: map[string]prometheus.Counter{}, name: name, all: m}
	for _, outcome := range []string{"merged", "grouped", "bucketed", "cached", "queued", "forwarded"} {
		r.outcomes[outcome] = m.statements.WithLabelValues(name, outcome)
	}
	return r
}

// Count counts one statement and, if it ran by itself, the reason.
func (r *Rule) Count(outcome, reason string) {
	r.outcomes[outcome].Inc()
	if outcome == "queued" || outcome == "forwarded" {
		r.all.notMerged.WithLabelValues(r.name, reason).Inc()
	}
}

// Flushed records one flush transaction.
func (r *Rule) Flushed(result string, statements int, took time.Duration) {
	r.all.flushes.WithLabelValues(r.name, result).Inc()
	r.all.flushTime.WithLabelValues(r.name).Observe(took.Seconds())
	if result == FlushCommitted {
		r.all.batchSize.WithLabelValues(r.name).Observe(float64(statements))
	}
}
