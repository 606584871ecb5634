package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"github.com/hotrow/hotrow/internal/bench"
	"github.com/hotrow/hotrow/internal/rules"
)

// operationsLoad is every operation of operations.jsonl, each against the settings that could help it.
const operationsLoad = "operations"

// An outcome is one operation's result.
type outcome struct {
	operation
	result
	best string
}

func (o outcome) gain() float64 { return o.median(o.best, rate) / o.median("direct", rate) }

func (o outcome) kind() string {
	switch grouped := o.median(o.best, func(t trial) float64 { return t.groupedShare }); {
	case o.isTransaction():
		return "transaction"
	case grouped > o.median(o.best, func(t trial) float64 { return t.mergedShare }):
		return "autocommit, grouped"
	default:
		return "autocommit, summed"
	}
}

func (a *arena) runOperations(ctx context.Context, s setting, out io.Writer) (err error) {
	operations, err := readOperations()
	if err != nil {
		return err
	}
	if err := a.delayCommits(ctx, s.delay); err != nil {
		return err
	}
	defer func() { err = errors.Join(err, a.delayCommits(ctx, 0)) }()
	printHeader(out, s.String(), "Operation", "Like", "Kind", "Best setting", "Direct, per second", "hotrow", "Against direct", "p99 ms", "Rolled back")
	gains := map[string][]float64{}
	for _, op := range operations {
		if !keeps(a.filter.operations, op.ID) || ctx.Err() != nil {
			continue
		}
		o, runErr := a.runOperation(ctx, s, op)
		if runErr != nil {
			err = errors.Join(err, fmt.Errorf("%s: %w", op.ID, runErr))
			continue
		}
		printRow(out, op.ID, op.Like, o.kind(), strings.TrimPrefix(title(o.best), "hotrow, "), bench.Whole(o.median("direct", rate)), bench.Whole(o.median(o.best, rate)),
			o.againstDirect(o.best), bench.Short(o.median(o.best, p99)), bench.Whole(o.median(o.best, func(t trial) float64 { return float64(t.Retries) })))
		gains[o.kind()] = append(gains[o.kind()], o.gain())
	}
	printHeader(out, "By kind", "Kind", "Operations", "3x or more", "Least", "Median", "Most")
	for _, kind := range slices.Sorted(maps.Keys(gains)) {
		sorted := slices.Sorted(slices.Values(gains[kind]))
		below, _ := slices.BinarySearch(sorted, 3)
		times := func(i int) string { return bench.Short(sorted[i]) + "x" }
		printRow(out, kind, strconv.Itoa(len(sorted)), strconv.Itoa(len(sorted)-below), times(0), times(len(sorted)/2), times(len(sorted)-1))
	}
	return err
}

func (a *arena) runOperation(ctx context.Context, s setting, op operation) (outcome, error) {
	o := outcome{operation: op, result: result{setting: s, contenders: append([]string{"direct"}, op.contenders()...), trials: map[string][]trial{}}}
	err := o.takeTurns(a.rounds, func(name string) (trial, error) { return a.tryOperation(ctx, s, op, name) })
	o.best = slices.MaxFunc(op.contenders(), func(x, y string) int { return cmp.Compare(o.median(x, rate), o.median(y, rate)) })
	return o, err
}

func (a *arena) tryOperation(ctx context.Context, s setting, op operation, contender string) (t trial, err error) {
	var uniques atomic.Int64
	if err := a.admin.Run(ctx, append([]string{"DROP DATABASE IF EXISTS bench", "CREATE DATABASE bench", "USE bench"}, op.Setup...)...); err != nil {
		return t, err
	}
	direct, err := op.connect(ctx, a.user, &uniques)
	if err != nil {
		return t, err
	}
	defer direct.Close()
	var after [2][]string
	for i := 0; i < len(after) && err == nil; i++ {
		if _, err = direct.Operate(); err == nil {
			after[i], err = direct.contents()
		}
	}
	if err == nil {
		t, err = a.measureOperation(ctx, s, op, contender, &uniques)
	}
	if err != nil {
		return t, err
	}
	final, err := direct.contents()
	return t, cmp.Or(err, checkContents(after[0], after[1], final, t.Acknowledged, uniques.Load()))
}

func (a *arena) measureOperation(ctx context.Context, s setting, op operation, contender string, uniques *atomic.Int64) (t trial, err error) {
	target, duration := a.user, time.Duration(a.seconds*float64(time.Second))
	plan := bench.Plan{Clients: s.clients, Warmup: duration / 4, Duration: duration}
	measure := func() (bench.Result, error) {
		return bench.Measure(ctx, plan, func() (bench.Client, error) { return op.connect(ctx, target, uniques) })
	}
	if contender == "direct" {
		t.Result, err = measure()
		return t, err
	}
	mode, err := bench.FindMode(contender)
	if err != nil {
		return t, err
	}
	proxy, err := bench.StartProxy(ctx, bench.ProxyConfig{
		Binary: a.hotrow, Dir: a.server.Dir, Rules: op.rules(target.Schema, mode.Settings),
		Backend: rules.Backend{Address: target.Address, User: target.User, Password: target.Password},
	})
	if err != nil {
		return t, err
	}
	defer proxy.Close()
	if target.Address = proxy.Address(); contender == "buckets" {
		plan.Warmup = splitTime
	}
	if t.Result, err = measure(); err == nil {
		t.mergedShare, t.groupedShare, err = proxy.Shares(ctx)
	}
	return t, cmp.Or(err, proxy.Stop())
}

// splitTime is about how long hotrow takes to split a contended row.
const splitTime = 1500 * time.Millisecond
