package main

import (
	"log/slog"
	"os"
	"os/signal"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/hotrow/hotrow"
)

func serveCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "serve",
		Short: "Run the proxy",
		Long: `Runs the proxy and logs JSON lines to standard error. Rules and certificates reload
when their files change and on SIGHUP. After SIGTERM it serves for shutdown_delay,
lets what is in flight finish, flushes everything and exits 0.`,
		Example: `  HOTROW_PASSWORD=... hotrow serve --backend db:3306 --table 'shop.*'
  HOTROW_PASSWORD=... hotrow serve --backend db:3306 --table 'shop.*' --transactions auto
  hotrow serve --config /etc/hotrow/rules.yaml --log-level debug`,
	}
	source := sourceFlags(cmd)
	var level slog.Level
	cmd.Flags().TextVar(&level, "log-level", slog.LevelInfo, "the least `LEVEL` to log: debug, info, warn or error")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		// First, since either signal would otherwise kill the process.
		hangups := make(chan os.Signal, 1)
		signal.Notify(hangups, syscall.SIGHUP)
		ctx, stop := signal.NotifyContext(cmd.Context(), syscall.SIGTERM, os.Interrupt)
		defer stop()

		path, flags := source()
		log := slog.New(slog.NewJSONHandler(os.Stderr, &slog.HandlerOptions{Level: level}))
		log.Info("starting", "version", version(), "config", path)
		running, err := hotrow.Start(ctx, path, hotrow.Options{Log: log, Reloads: hangups, Flags: flags})
		if err != nil {
			return err
		}
		return running.Wait()
	}
	return cmd
}
