// Package admin serves and reads the admin port, which changes no setting or data.
package admin

import (
	"cmp"
	"encoding/json"
	"errors"
	"io"
	"net"
	"net/http"
	"strconv"
	"sync"
	"time"

	"github.com/pires/go-proxyproto"
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/hotrow/hotrow/internal/config/rules"
	"github.com/hotrow/hotrow/internal/server/backend"
	"github.com/hotrow/hotrow/internal/tool/advice"
	"github.com/hotrow/hotrow/internal/tool/hotspot"
)

const (
	// DefaultRows is how many rows /top returns unless asked.
	DefaultRows = 20
	// DefaultMinRate is the updates a second from which /suggest counts a row as hot.
	DefaultMinRate = 10

	maxHeaderBytes = 16 << 10
	idleTimeout    = 2 * time.Minute
)

// Source is the running instance.
type Source struct {
	Metrics  prometheus.Gatherer
	Ready    func() bool
	Config   func() *rules.Config // as last loaded
	Health   func() backend.Health
	Hotspots *hotspot.Tracker
	// Query runs work on a connection under hotrow's account.
	Query func(work func(*backend.Conn) error) error
}

type instance struct {
	Source
	querying sync.Mutex
	status   statusCache
}

// Start serves the admin port until the returned server is closed.
func Start(address string, source Source) (*http.Server, error) {
	listener, err := net.Listen("tcp", address)
	if err != nil {
		return nil, err
	}
	// AWS's NLB starts its health checks with a PROXY header too.
	listener = &proxyproto.Listener{Listener: listener, ConnPolicy: func(proxyproto.ConnPolicyOptions) (proxyproto.Policy, error) { return proxyproto.IGNORE, nil }}
	server := &http.Server{
		Handler: (&instance{Source: source}).routes(), MaxHeaderBytes: maxHeaderBytes,
		ReadTimeout: requestTimeout, WriteTimeout: requestTimeout, IdleTimeout: idleTimeout,
	}
	go func() { _ = server.Serve(listener) }() // it retries what can pass, and otherwise ends only on Close
	return server, nil
}

func (in *instance) routes() *http.ServeMux {
	mux := http.NewServeMux()
	mux.Handle("GET /metrics", promhttp.HandlerFor(in.Metrics, promhttp.HandlerOpts{}))
	mux.HandleFunc("GET /healthz", func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, "ok\n") })
	mux.HandleFunc("GET /readyz", func(w http.ResponseWriter, _ *http.Request) {
		if !in.Ready() {
			http.Error(w, "not ready", http.StatusServiceUnavailable)
			return
		}
		_, _ = io.WriteString(w, "ready\n")
	})
	mux.Handle("GET /top", withCount("rows", DefaultRows, in.top))
	mux.Handle("GET /suggest", withCount("min_rate", DefaultMinRate, in.suggest))
	return mux
}

// withCount answers in JSON to a request whose one parameter is a whole number.
func withCount[T any](parameter string, absent int, answer func(int) T) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		n, err := strconv.ParseUint(cmp.Or(r.URL.Query().Get(parameter), strconv.Itoa(absent)), 10, 31)
		if err != nil {
			http.Error(w, parameter+" must be a whole number", http.StatusBadRequest)
			return
		}
		w.Header().Set("Content-Type", "application/json")
		_ = json.NewEncoder(w).Encode(answer(int(n))) // fails only if the caller has left
	}
}

func (in *instance) suggest(minRate int) []advice.Suggestion {
	return advice.Suggest(in.Hotspots.Evidence(time.Now(), float64(minRate)), float64(minRate), in.Config(), in.queryAlone)
}

// queryAlone leaves the rest of hotrow's connections to its flushes.
func (in *instance) queryAlone(work func(*backend.Conn) error) error {
	if in.Config().Backend.User == "" {
		return errors.New("the rules file has no backend.user")
	}
	in.querying.Lock()
	defer in.querying.Unlock()
	return in.Query(work)
}
