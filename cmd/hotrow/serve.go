package main

import (
	"log/slog"
	"net"
	"net/http"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"github.com/hotrow/hotrow/internal/admin"
	"github.com/hotrow/hotrow/internal/metrics"
	"github.com/hotrow/hotrow/internal/rules"
	"github.com/hotrow/hotrow/proxy"
)

func init() {
	cmd := &cobra.Command{Use: "serve", Short: "Run the proxy", Args: cobra.NoArgs}
	file, level := configFlag(cmd), cmd.Flags().String("log-level", "info", "debug, info, warn or error")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		var least slog.Level
		if err := least.UnmarshalText([]byte(*level)); err != nil {
			return err
		}
		log := slog.New(slog.NewJSONHandler(os.Stderr, &slog.HandlerOptions{Level: least}))
		config, err := rules.Load(*file)
		if err != nil {
			return err
		}
		m := metrics.New()
		server, err := proxy.New(config, m, log)
		if err != nil {
			return err
		}
		listener, err := net.Listen("tcp", config.Admin)
		if err != nil {
			return err
		}
		routes := admin.Routes(admin.Source{Metrics: m.Registry, Ready: server.Ready, Config: func() *rules.Config { return config }})
		go func() { _ = (&http.Server{Handler: routes, ReadHeaderTimeout: 5 * time.Second}).Serve(listener) }()
		ctx, stop := signal.NotifyContext(cmd.Context(), syscall.SIGTERM, os.Interrupt)
		defer stop()
		return server.Serve(ctx)
	}
	root.AddCommand(cmd)
}
