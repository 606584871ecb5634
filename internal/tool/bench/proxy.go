package bench

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"

	"github.com/hotrow/hotrow/internal/config/rules"
	"github.com/hotrow/hotrow/internal/tool/child"
)

// Mode is the part of a rule that says how the counter is handled.
type Mode struct{ Name, Settings string }

// Modes are all the modes, the default first.
var Modes = []Mode{
	{"commit", "ack: commit"},
	{"journal", "ack: journal"},
	{"memory", "ack: memory"},
	{"transactions", "transactions: merge"},
	{"buckets", "buckets: 64"},
	{"group", "transactions: group"},
	{"auto", "transactions: auto"},
	{"cached", "reads: cached"},
	{"forward", "transactions: forward"},
}

// FindMode returns the mode with that name.
func FindMode(name string) (Mode, error) {
	return find("mode", name, Modes, func(m Mode) string { return m.Name })
}

// The password travels in the environment, so that it is never written to disk.
const rulesFile = `listen: %q
admin: %q
state_dir: %q
backend:
  address: %q
  user: %q
  password: ${HOTROW_BENCH_PASSWORD}
  tls: {%s}
rules:
`

// Tables names the counters of each table.
type Tables map[string][]string

// ProxyConfig describes a hotrow with a rule in one Mode for each of some tables of Schema.
type ProxyConfig struct {
	Binary  string
	Dir     string // for its temporary directory, which holds the journal; empty means the system's
	Backend rules.Backend
	Schema  string
	Mode    Mode
	Tables  Tables
}

// Proxy is a hotrow in a process of its own, as it is in production.
type Proxy struct {
	Process *child.Process

	dir           string
	listen, admin child.Port
	log           bytes.Buffer // to be read only once the process has ended
}

// StartProxy runs hotrow on loopback and waits until it is ready.
func StartProxy(ctx context.Context, config ProxyConfig) (*Proxy, error) {
	p := new(Proxy)
	if err := p.start(ctx, config); err != nil {
		p.Close()
		return nil, fmt.Errorf("%w\n%s", err, &p.log)
	}
	return p, nil
}

func (p *Proxy) start(ctx context.Context, config ProxyConfig) (err error) {
	p.dir, err = os.MkdirTemp(config.Dir, "hotrow-bench-")
	if err != nil {
		return err
	}
	p.listen, err = child.ReservePort()
	if err != nil {
		return err
	}
	p.admin, err = child.ReservePort()
	if err != nil {
		return err
	}
	server := config.Backend
	var verification string
	if server.TLS.ServerName != "" {
		verification = fmt.Sprintf("server_name: %q, ", server.TLS.ServerName)
	}
	if server.TLS.CAFile != "" {
		path, err := filepath.Abs(server.TLS.CAFile)
		if err != nil {
			return err
		}
		verification += fmt.Sprintf("ca: %q", path)
	}
	text := fmt.Appendf(nil, rulesFile, p.Address(), p.admin.Address(), filepath.Join(p.dir, "state"), server.Address, server.User, verification)
	for table, columns := range config.Tables {
		text = fmt.Appendf(text, "- {table: %q, columns: [%s], %s}\n", config.Schema+"."+table, strings.Join(columns, ", "), config.Mode.Settings)
	}
	if err := os.WriteFile(filepath.Join(p.dir, "rules.yaml"), text, 0o600); err != nil {
		return err
	}
	cmd := exec.Command(config.Binary, "serve", "--config", filepath.Join(p.dir, "rules.yaml"))
	cmd.Env = append(os.Environ(), "HOTROW_BENCH_PASSWORD="+server.Password)
	cmd.Stdout, cmd.Stderr = &p.log, &p.log
	p.Process, err = child.Spawn(cmd)
	if err != nil {
		return err
	}
	return p.Process.AwaitReady(ctx, p.admin.Address())
}

// Address is where clients connect.
func (p *Proxy) Address() string { return p.listen.Address() }

// Shares returns the parts of the ruled tables' updates that hotrow merged or sent to a bucket, and that it grouped.
func (p *Proxy) Shares(ctx context.Context) (merged, grouped float64, err error) {
	page, err := child.Get(ctx, p.admin.Address(), "/metrics")
	sum := func(name string, labels ...string) float64 {
		n, sumErr := child.SumMetric(page, name, labels...)
		err = cmp.Or(err, sumErr)
		return n
	}
	const statements = "hotrow_statements_total"
	merged, grouped = sum(statements, "outcome=merged")+sum(statements, "outcome=bucketed"), sum(statements, "outcome=grouped")
	all := max(merged+grouped+sum("hotrow_not_merged_total"), 1)
	return merged / all, grouped / all, err
}

// Stop sends SIGTERM, after which the table holds all that was acknowledged.
func (p *Proxy) Stop() error {
	err := p.Process.Signal(syscall.SIGTERM)
	if status := p.Process.ExitCode(); err != nil || status != 0 {
		return fmt.Errorf("hotrow ended with status %d\n%s", status, &p.log)
	}
	return nil
}

// Close kills the process if it is running, and removes its files.
func (p *Proxy) Close() {
	if p.Process != nil {
		p.Process.Kill()
	}
	p.listen.Release()
	p.admin.Release()
	_ = os.RemoveAll(p.dir)
}
