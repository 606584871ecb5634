package main

import (
	"io"
	"math"

	"github.com/hotrow/hotrow/internal/bench"
)

// entry is one contender in one scenario.
type entry struct {
	setting
	contender string
}

// target bounds the ratio of one figure between two entries.
type target struct {
	what     string
	pick     figure
	of, to   entry
	bound    float64
	isAtMost bool
}

func rateAtLeast(bound float64, s setting, contender, baseline string) target {
	return target{
		what: s.String() + ": " + title(contender) + " / " + title(baseline),
		pick: rate, of: entry{s, contender}, to: entry{s, baseline}, bound: bound,
	}
}

var (
	oneRow = setting{"one-row", 256, 0}
	sale   = setting{"sale", 256, 0}
)

var targets = []target{
	rateAtLeast(25, oneRow, "commit", "direct"),
	{"the same: p99 / direct's p99", p99, entry{oneRow, "commit"}, entry{oneRow, "direct"}, 0.1, true},
	rateAtLeast(25, setting{sysbenchLoad, 256, 0}, "commit", "direct"),
	rateAtLeast(100, setting{"one-row", 256, slowCommit}, "commit", "direct"),
	rateAtLeast(20, sale, "commit", "direct"),
	{"sold-out / sale, through hotrow", rate, entry{setting{"sold-out", 256, 0}, "commit"}, entry{sale, "commit"}, 1, false},
	rateAtLeast(35, oneRow, "journal", "direct"),
	rateAtLeast(60, oneRow, "memory", "direct"),
	rateAtLeast(0.95, setting{"reads", 64, 0}, "commit", "haproxy"),
	rateAtLeast(0.95, setting{"one-row", 1, 0}, "commit", "haproxy"),
	rateAtLeast(0.95, setting{"cold", 64, 0}, "commit", "haproxy"),
	rateAtLeast(8, setting{"transactions", 256, 0}, "transactions", "direct"),
	rateAtLeast(1, setting{"orders", 64, 0}, "buckets", "direct"),
	rateAtLeast(8, setting{"orders", 64, slowCommit}, "buckets", "direct"),
	{"hotrow's CPU per statement: zipf-100k / zipf", ownCPU,
		entry{setting{"zipf-100k", 256, 0}, "commit"}, entry{setting{"zipf", 256, 0}, "commit"}, 1, true},
	{"hotrow's CPU per statement: shapes-100 / shapes-10", ownCPU,
		entry{setting{"shapes-100", 64, 0}, "commit"}, entry{setting{"shapes-10", 64, 0}, "commit"}, 1, true},
}

func (all results) median(e entry, pick figure) float64 {
	for _, r := range all {
		if r.setting == e.setting {
			return r.median(e.contender, pick)
		}
	}
	return math.NaN()
}

// printTargets leaves out those that the run did not measure.
func (all results) printTargets(out io.Writer) {
	printHeader(out, "Targets", "Ratio", "Measured", "Target", "")
	for _, t := range targets {
		ratio := all.median(t.of, t.pick) / all.median(t.to, t.pick)
		if math.IsNaN(ratio) {
			continue
		}
		met, bound := ratio >= t.bound, "at least "
		if t.isAtMost {
			met, bound = ratio <= t.bound, "at most "
		}
		verdict := "missed"
		if met {
			verdict = "met"
		}
		printRow(out, t.what, bench.Short(ratio), bound+bench.Short(t.bound), verdict)
	}
}
