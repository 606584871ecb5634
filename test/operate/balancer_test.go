package operate

import (
	"errors"
	"net"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/hotrow/hotrow/internal/child"
	"github.com/hotrow/hotrow/test/harness"
)

// balance runs HAProxy with the shipped configuration in front of two instances.
func balance(t *testing.T, a, b *harness.Proxy) harness.Endpoint {
	t.Helper()
	port, err := child.ReservePort()
	harness.Must(t, err)
	t.Cleanup(port.Release)
	server := func(p *harness.Proxy) string {
		_, adminPort, _ := net.SplitHostPort(p.AdminAddress)
		return p.Address + " port " + adminPort
	}
	path := filepath.Join(t.TempDir(), "haproxy.cfg")
	writeFile(t, path, replaceAll(t, readFile(t, "../../deploy/haproxy.cfg"),
		"127.0.0.1:3310", port.Address(), "10.0.0.1:3307 port 9307", server(a), "10.0.0.2:3307 port 9307", server(b)))
	process, err := child.Spawn(exec.Command("haproxy", "-db", "-n", "200", "-f", path))
	harness.Must(t, err)
	t.Cleanup(process.Kill)

	front := a.Endpoint
	front.Address = port.Address()
	probe := front.DB()
	harness.Must(t, process.Await(t.Context(), probe.PingContext))
	harness.Must(t, probe.Close())
	return front
}

// replaceAll ends the test unless each old text is there, so that no example address is ever used.
func replaceAll(t *testing.T, text string, oldNew ...string) string {
	t.Helper()
	for pair := range slices.Chunk(oldNew, 2) {
		if !strings.Contains(text, pair[0]) {
			t.Fatalf("%q is missing from:\n%s", pair[0], text)
		}
	}
	return strings.NewReplacer(oldNew...).Replace(text)
}

func TestRollingRestartBehindHAProxy(t *testing.T) {
	for _, m := range []mode{merging, inMemory} {
		t.Run(m.settings, func(t *testing.T) { rollingRestart(t, m.rule()) })
	}
}

func rollingRestart(t *testing.T, rule string) {
	const clients = 12
	env := newLikes(t)
	instances := []*harness.Proxy{env.Serve(rule), env.Serve(rule)}
	pool := balance(t, instances[0], instances[1]).DB()
	pool.SetConnMaxLifetime(500 * time.Millisecond) // only new connections are balanced

	// A statement that crosses the closing of its connection fails. The total shows that it was not applied.
	var crossed atomic.Int64
	load := startLoad(t, slices.Repeat([]func() error{func() error {
		for {
			_, err := pool.Try(like)
			if err == nil || harness.ErrorCode(err) != 0 {
				return err
			}
			if crossed.Add(1) > int64(len(instances)*clients) {
				return errors.Join(errors.New("more than one failure a client for each restart"), err)
			}
		}
	}}, clients)...)

	for i, stopping := range instances {
		other := instances[1-i]
		awaitMore(t, stopping, "merged")
		stopping.Stop()
		awaitMore(t, other, "merged")
		stopping.Start()
		awaitMore(t, stopping, "merged")
	}
	acked := load.stop()
	for _, p := range instances {
		p.Stop()
	}
	harness.Equal(t, "cnt", likes(env), acked)
	t.Logf("%d updates; %d crossed a closing connection", acked, crossed.Load())
}
