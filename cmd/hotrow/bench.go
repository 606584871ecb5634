package main

import (
	"errors"
	"fmt"
	"os"
	"os/signal"
	"strings"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/hotrow/hotrow/internal/config/rules"
	"github.com/hotrow/hotrow/internal/tool/bench"
)

func benchCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "bench",
		Short: "Run one load directly and through hotrow, and check the totals",
		Long:  benchHelp(),
		Example: `  hotrow bench --config rules.yaml
  hotrow bench --load sale --clients 64 --json
  hotrow bench --load orders --mode buckets`,
	}
	var c bench.Comparison
	asJSON := jsonFlag(cmd)
	cmd.Flags().StringVar(&c.Schema, "schema", "hotrow_bench", "the `SCHEMA` to create and drop; it must not exist")
	cmd.Flags().StringVar(&c.Load, "load", bench.Loads[0].Name, "the `LOAD` to run")
	cmd.Flags().StringVar(&c.Mode, "mode", bench.Modes[0].Name, "the `MODE` of the rule")
	cmd.Flags().IntVar(&c.Clients, "clients", 256, "connections, each with one operation in flight")
	cmd.Flags().Float64Var(&c.Seconds, "seconds", 5, "how long each side is measured")
	cmd.Flags().BoolVar(&c.TLS, "tls", false, "clients use TLS, as they do whenever backend.tls is set")
	return withRules(cmd, func(config *rules.Config) error {
		ctx, stop := signal.NotifyContext(cmd.Context(), os.Interrupt, syscall.SIGTERM)
		defer stop()
		report, err := c.Run(ctx, config.Backend)
		if err != nil {
			return err
		}
		fmt.Fprintln(os.Stderr)
		if err := show(*asJSON, report, report.String()); err != nil || report.Exact {
			return err
		}
		return errors.New("the stored total differs from what was acknowledged")
	})
}

func benchHelp() string {
	var help strings.Builder
	help.WriteString(`Runs one load directly on the server and then through a hotrow that it starts for the
purpose, checks that the table holds exactly what was acknowledged, and prints both.

It takes the server and the account from the rules file, and ignores the rules. It works
in a new schema, which it drops afterwards; the account needs ALL on that schema.
The load is heavy: do not aim it at a server that is in use.

Loads:
`)
	for _, load := range bench.Loads {
		fmt.Fprintf(&help, "  %-14s%s\n", load.Name, load.About)
	}
	help.WriteString("\nModes:")
	for _, mode := range bench.Modes {
		fmt.Fprintf(&help, "\n  %-14s%s", mode.Name, mode.Settings)
	}
	return help.String()
}
