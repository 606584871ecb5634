package bench

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"os"
	"time"

	"github.com/go-mysql-org/go-mysql/mysql"

	"github.com/hotrow/hotrow/internal/config/rules"
	"github.com/hotrow/hotrow/internal/net/certs"
	"github.com/hotrow/hotrow/internal/server/backend"
	"github.com/hotrow/hotrow/internal/sql/sqltext"
)

const (
	maxClients = 10_000
	maxSeconds = 3600
)

// Comparison runs one load directly and then through a hotrow of its own.
type Comparison struct {
	Load    string  `json:"load"`
	Mode    string  `json:"mode"`
	Clients int     `json:"clients"`
	Seconds float64 `json:"seconds"`
	Schema  string  `json:"-"` // must not exist: it is created and dropped
	TLS     bool    `json:"-"` // for clients, even if the server is not verified
}

// Report is the outcome of a Comparison.
type Report struct {
	Comparison
	Direct      Result  `json:"direct"`
	Hotrow      Result  `json:"hotrow"`
	MergedShare float64 `json:"merged_share"`
	Exact       bool    `json:"exact"`
}

// Run measures both sides, with its progress on standard error. It drops only the schema that it has created.
func (c Comparison) Run(ctx context.Context, account rules.Backend) (report Report, err error) {
	load, noLoad := FindLoad(c.Load)
	mode, noMode := FindMode(c.Mode)
	binary, noBinary := os.Executable()
	if err := cmp.Or(c.checkBounds(), noLoad, noMode, noBinary); err != nil {
		return report, err
	}
	server, err := c.target(account)
	if err != nil {
		return report, err
	}
	fmt.Fprintf(os.Stderr, "%s, %d clients, %s, %g s each way\n\n", load.About, c.Clients, mode.Settings, c.Seconds)
	schema := sqltext.Name(c.Schema)
	err = server.Run(ctx, "CREATE DATABASE "+schema)
	switch code := backend.ErrorCode(err); {
	case code == mysql.ER_DB_CREATE_EXISTS:
		return report, fmt.Errorf("the schema %s exists and is left alone; name a new one with --schema", schema)
	case code == mysql.ER_DBACCESS_DENIED_ERROR:
		return report, fmt.Errorf("%w\nthe benchmark needs: GRANT ALL ON %s.* TO %s", err, schema, sqltext.Name(account.User))
	case err != nil:
		return report, err
	}
	defer func() { err = errors.Join(err, server.Run(context.WithoutCancel(ctx), "DROP DATABASE "+schema)) }()
	direct := server
	direct.Schema = c.Schema
	return c.compare(ctx, load, direct, ProxyConfig{
		Binary: binary, Schema: c.Schema, Mode: mode, Tables: load.Ruled(),
		Backend: rules.Backend{Address: server.Address, User: server.User, Password: server.Password, TLS: account.TLS},
	})
}

func (c Comparison) checkBounds() error {
	if c.Clients < 1 || c.Clients > maxClients {
		return fmt.Errorf("--clients must be from 1 to %d", maxClients)
	}
	if valid := c.Seconds >= 0.1 && c.Seconds <= maxSeconds; !valid {
		return fmt.Errorf("--seconds must be from 0.1 to %d", maxSeconds)
	}
	return nil
}

// target is the primary and the password as they are now.
func (c Comparison) target(account rules.Backend) (t Target, err error) {
	tlsConfig, err := certs.ForBackend(account.TLS)
	if err != nil {
		return t, err
	}
	primary, err := backend.NewPool(account, tlsConfig, 1).AwaitPrimary(0)
	if err != nil {
		return t, err
	}
	t = Target{Address: primary.Address, User: account.User}
	if c.TLS || account.TLS != (rules.BackendTLS{}) {
		t.TLS = tlsConfig
	}
	t.Password, err = account.CurrentPassword()
	return t, err
}

func (c Comparison) compare(ctx context.Context, load *Load, direct Target, config ProxyConfig) (r Report, err error) {
	r.Comparison = c
	if err := load.CreateTables(ctx, direct); err != nil {
		return r, err
	}
	r.Direct, err = c.measure(ctx, "direct", load, direct)
	if err != nil {
		return r, err
	}
	r.Direct.Stored, err = load.Stored(ctx, direct)
	if err != nil {
		return r, err
	}
	proxy, err := StartProxy(ctx, config)
	if err != nil {
		return r, err
	}
	defer proxy.Close()
	through := direct
	through.Address = proxy.Address()
	if through.TLS != nil {
		through.TLS = &tls.Config{InsecureSkipVerify: true} // our own child, on loopback; it verifies the server
	}
	r.Hotrow, err = c.measure(ctx, "hotrow", load, through)
	if err != nil {
		return r, err
	}
	r.MergedShare, _, err = proxy.Shares(ctx)
	err = cmp.Or(err, proxy.Stop())
	if err != nil {
		return r, err
	}
	stored, err := load.Stored(ctx, direct)
	r.Hotrow.Stored = stored - r.Direct.Stored
	r.Exact = r.Direct.Exact() && r.Hotrow.Exact()
	return r, err
}

func (c Comparison) measure(ctx context.Context, side string, load *Load, target Target) (Result, error) {
	duration := time.Duration(c.Seconds * float64(time.Second))
	plan := Plan{Clients: c.Clients, Warmup: min(duration, time.Second), Duration: duration, Progress: progressBar(side, duration)}
	result, err := Measure(ctx, plan, load.Clients(ctx, target))
	if backend.ErrorCode(err) == mysql.ER_CON_COUNT_ERROR {
		err = fmt.Errorf("%w\nlower --clients, or raise the server's max_connections", err)
	}
	return result, err
}
