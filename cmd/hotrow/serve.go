package main

import (
	"context"
	"fmt"
	"log/slog"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"github.com/hotrow/hotrow/internal/admin"
	"github.com/hotrow/hotrow/internal/hotspot"
	"github.com/hotrow/hotrow/internal/metrics"
	"github.com/hotrow/hotrow/internal/reload"
	"github.com/hotrow/hotrow/internal/rules"
	"github.com/hotrow/hotrow/internal/safely"
	"github.com/hotrow/hotrow/proxy"
)

func serveCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "serve",
		Short: "Run the proxy",
		Long: `Runs the proxy and logs JSON lines to standard error. Rules and certificates reload
when their files change and on SIGHUP. SIGTERM lets what is in flight finish,
flushes everything and exits 0.`,
		Example: `  HOTROW_PASSWORD=... hotrow serve --config rules.yaml
  hotrow serve --config /etc/hotrow/rules.yaml --log-level debug`,
		Args: cobra.NoArgs,
	}
	path, level := configFlag(cmd), logLevel{}
	cmd.Flags().Var(&level, "log-level", "debug, info, warn or error")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		return serve(cmd.Context(), *path, slog.New(slog.NewJSONHandler(os.Stderr, &slog.HandlerOptions{Level: level})))
	}
	return cmd
}

// logLevel makes a slog.Level a flag.
type logLevel struct{ level slog.Level }

func (l logLevel) Level() slog.Level      { return l.level }
func (l logLevel) String() string         { return l.level.String() }
func (l logLevel) Type() string           { return "LEVEL" }
func (l *logLevel) Set(text string) error { return l.level.UnmarshalText([]byte(text)) }

func serve(ctx context.Context, path string, log *slog.Logger) error {
	// First, since either signal would otherwise kill the process.
	hangups := make(chan os.Signal, 1)
	signal.Notify(hangups, syscall.SIGHUP)
	ctx, stop := signal.NotifyContext(ctx, syscall.SIGTERM, os.Interrupt)
	defer stop()

	watcher := rules.NewWatcher(path)
	config, err := watcher.Load()
	if err != nil {
		return err
	}
	m := metrics.New()
	server, err := proxy.New(config, m, log)
	if err != nil {
		return err
	}
	tracker := hotspot.NewTracker(time.Now())
	server.SampleInto(tracker)
	go safely.Keep(log, func() { tracker.Run(ctx) })
	reloader := reload.New(watcher, config, server, m.Registry, log)

	adminServer, err := admin.Start(config.Admin, admin.Source{
		Metrics: m.Registry, Config: reloader.Config, Hotspots: tracker, Query: server.Inspect,
		Ready: func() bool { return ctx.Err() == nil && server.Ready() },
	})
	if err != nil {
		return fmt.Errorf("opening the admin port: %w", err)
	}
	defer adminServer.Close()
	log.Info("starting", "version", version(), "config", path, "admin", config.Admin)

	// The server begins to stop only once no reload is under way.
	serving, stopServing := context.WithCancel(context.WithoutCancel(ctx))
	go func() {
		defer stopServing()
		safely.Keep(log, func() { reloader.Run(ctx, hangups) })
	}()
	return server.Serve(serving)
}
