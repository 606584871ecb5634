package bench

import (
	"fmt"
	"math"
	"os"
	"strconv"
	"strings"
	"text/tabwriter"
	"time"

	"golang.org/x/term"
)

// progressBar redraws one line on a terminal, and elsewhere prints a line a second.
func progressBar(side string, total time.Duration) func(time.Duration, float64) {
	const width = 30
	terminal := term.IsTerminal(int(os.Stderr.Fd()))
	var last time.Duration
	return func(elapsed time.Duration, perSecond float64) {
		line := fmt.Sprintf("%s  [%-*s] %9s/s", side, width, strings.Repeat("#", int(width*elapsed/total)), Whole(perSecond))
		switch second := elapsed.Truncate(time.Second); {
		case terminal && elapsed < total:
			fmt.Fprint(os.Stderr, line, "\r")
		case elapsed == total || second > last:
			fmt.Fprintln(os.Stderr, line)
		}
		last = elapsed
	}
}

// String has the two sides next to each other.
func (r Report) String() string {
	var text strings.Builder
	table := tabwriter.NewWriter(&text, 0, 0, 3, ' ', tabwriter.AlignRight)
	row := func(name string, cell func(Result) string) {
		fmt.Fprintf(table, "%-12s\t%s\t%s\t\n", name, cell(r.Direct), cell(r.Hotrow))
	}
	fmt.Fprint(table, "\tdirect\thotrow\t\n")
	row("per second", func(r Result) string { return Whole(r.PerSecond) })
	row("p50", func(r Result) string { return Short(r.P50Millis) + " ms" })
	row("p99", func(r Result) string { return Short(r.P99Millis) + " ms" })
	if r.Direct.Retries+r.Hotrow.Retries > 0 {
		row("rolled back", func(r Result) string { return Whole(r.Retries) })
	}
	row("acknowledged", func(r Result) string { return Whole(r.Acknowledged) })
	row("stored", func(r Result) string { return Whole(r.Stored) })
	row("total", func(r Result) string {
		if r.Exact() {
			return "exact"
		}
		return "WRONG"
	})
	_ = table.Flush() // into memory
	return fmt.Sprintf("%s\nhotrow ran at %sx the direct rate, and merged %.0f%% of the updates.\n",
		&text, Short(r.Hotrow.PerSecond/r.Direct.PerSecond), 100*r.MergedShare)
}

// Whole rounds a number that is not negative, and groups its digits: 12,345.
func Whole[N int64 | float64](n N) string {
	digits := strconv.FormatFloat(float64(n), 'f', 0, 64)
	for i := len(digits) - 3; i > 0; i -= 3 {
		digits = digits[:i] + "," + digits[i:]
	}
	return digits
}

// Short gives a number as many decimals as it needs, up to two: 0.95, 25.1, 128.
func Short(n float64) string {
	switch {
	case math.IsNaN(n) || math.IsInf(n, 0):
		return "-"
	case n < 9.995:
		return strconv.FormatFloat(n, 'f', 2, 64)
	case n < 99.95:
		return strconv.FormatFloat(n, 'f', 1, 64)
	}
	return Whole(n)
}
