// Command compare measures hotrow beside its alternatives on a throwaway server.
// docs/performance.md gives the method. It reads /proc, so it needs Linux.
package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"runtime"
	"syscall"
	"time"

	"github.com/spf13/pflag"
)

type options struct {
	hotrow, against, server string
	chart, latencyChart     string
	transactions            string
	pauses                  []time.Duration
	seconds                 float64
	rounds                  int
	all, targets            bool
	filter                  filter
}

func main() {
	becomeCeilingIfAsked()
	var o options
	pflag.StringVar(&o.hotrow, "hotrow", "bin/hotrow", "the binary to measure")
	pflag.StringVar(&o.against, "against", "", "another build of hotrow, to take turns with the first")
	pflag.StringVar(&o.server, "server", "mysql-8.4", "the server, named as in HOTROW_SERVER; MariaDB takes only --delay 0")
	pflag.StringVar(&o.chart, "chart", "bin/performance.svg", "where to write the chart of gains")
	pflag.StringVar(&o.latencyChart, "latency-chart", "bin/latency.svg", "where to write the chart of the load arrivals")
	pflag.Float64Var(&o.seconds, "seconds", 2, "how long each trial is measured")
	pflag.IntVar(&o.rounds, "rounds", 3, "trials of each contender in each scenario")
	pflag.StringVar(&o.transactions, "transactions", "auto", "the setting for the loads operations and groups: auto or group")
	pflag.DurationSliceVar(&o.pauses, "pause", []time.Duration{0}, "the pauses between an operation's statements, with a table for each")
	pflag.BoolVar(&o.all, "all", false, "choose from every combination, in place of the default plan")
	pflag.BoolVar(&o.targets, "targets", false, "choose from just what the targets need")
	pflag.StringSliceVar(&o.filter.loads, "load", nil, "only these loads")
	pflag.StringSliceVar(&o.filter.contenders, "contender", nil, "only these contenders, of which direct is one")
	pflag.StringSliceVar(&o.filter.operations, "operation", nil, "only these ids, of the loads operations and groups")
	pflag.IntSliceVar(&o.filter.clients, "clients", nil, "only these client counts: 1, 4, 16, 32, 64, 128, 256, 1000")
	pflag.DurationSliceVar(&o.filter.delays, "delay", nil, "only these commit delays: 0, 3ms")
	pflag.Parse()

	if err := compare(o); err != nil {
		fmt.Fprintln(os.Stderr, "compare:", err)
		os.Exit(1)
	}
}

func compare(o options) (err error) {
	plan := defaultPlan(o.transactions)
	if o.all {
		plan = fullPlan()
	} else if o.targets {
		plan = targetsPlan()
	}
	if plan = o.filter.apply(plan); len(plan) == 0 {
		return errors.New("the filters match no scenario; --all offers every combination")
	}
	if valid := o.rounds >= 1 && o.seconds >= 0.1; !valid {
		return errors.New("--rounds must be at least 1, and --seconds at least 0.1")
	}
	if o.transactions != "auto" && o.transactions != "group" {
		return errors.New("--transactions must be auto or group")
	}
	if err := findPrograms(plan); err != nil {
		return err
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	defer stop()
	a, err := newArena(ctx, o)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, a.server.Close()) }()

	began := time.Now()
	fmt.Printf("Server %s, %s, %d cores of %s. Medians of %d rounds of %g s.\n",
		a.server.Version, runtime.Version(), runtime.NumCPU(), processorName(), o.rounds, o.seconds)
	var all findings
	var failures []error
	for i, s := range plan {
		fmt.Fprintf(os.Stderr, "[%d/%d] %s\n", i+1, len(plan), s.setting)
		err := a.runAndPrint(ctx, s, &all, os.Stdout)
		if ctx.Err() != nil {
			return ctx.Err()
		}
		if err != nil { // the other scenarios are still worth their time
			fmt.Printf("\n### %s\n\nFAILED\n", s.setting)
			failures = append(failures, fmt.Errorf("%s: %w", s.setting, err))
		}
	}
	all.printRatios(os.Stdout)
	fmt.Fprintf(os.Stderr, "\nTook %s.\n", time.Since(began).Round(time.Second))
	return errors.Join(append(failures, all.chart().save(o.chart), latencyChart(all.curves).save(o.latencyChart))...)
}

type findings struct {
	results
	curves []*curve
}

func (a *arena) runAndPrint(ctx context.Context, s scenario, all *findings, out io.Writer) error {
	if a.against != "" {
		s = s.withOtherBuild()
	}
	switch s.load {
	case operationsLoad:
		return a.runOperations(ctx, s.setting, out)
	case arrivalsLoad:
		curves, err := a.runArrivals(ctx, s, out)
		all.curves = append(all.curves, curves...)
		return err
	}
	r, err := a.run(ctx, s)
	if err == nil {
		r.print(out)
		all.results = append(all.results, r)
	}
	return err
}
