package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"

	"github.com/spf13/cobra"

	"github.com/hotrow/hotrow/internal/config/rules"
	"github.com/hotrow/hotrow/internal/config/rulesfile"
)

func configFlag(cmd *cobra.Command) *string {
	return cmd.Flags().StringP("config", "c", "rules.yaml", "the rules `FILE`")
}

// withRules makes a command that takes no arguments, and runs on the rules file.
func withRules(cmd *cobra.Command, run func(*rules.Config) error) *cobra.Command {
	path := configFlag(cmd)
	cmd.Args = cobra.NoArgs
	cmd.RunE = func(*cobra.Command, []string) error {
		config, err := rules.Load(*path)
		if err != nil {
			return err
		}
		return run(config)
	}
	return cmd
}

func jsonFlag(cmd *cobra.Command) *bool {
	return cmd.Flags().Bool("json", false, "print JSON")
}

// show prints a report as JSON, or else as text.
func show[T any](asJSON bool, report T, text string) error {
	if !asJSON {
		_, err := fmt.Print(text)
		return err
	}
	encoder := json.NewEncoder(os.Stdout)
	encoder.SetEscapeHTML(false)
	encoder.SetIndent("", "  ")
	return encoder.Encode(report)
}

// adminFlags returns a function that gives the admin address of the instance that is meant.
func adminFlags(cmd *cobra.Command) func(path string) (string, error) {
	address := cmd.Flags().String("admin", rules.DefaultAdmin, "the admin port of the running hotrow, as `HOST:PORT`")
	return func(path string) (string, error) {
		if path == "" || cmd.Flags().Changed("admin") {
			return *address, nil
		}
		return rulesfile.AdminAddress(path, os.Stderr)
	}
}

// sourceFlags lets flags stand in for the rules file. The function that it returns gives one or the other.
func sourceFlags(cmd *cobra.Command) func() (path string, flags *rules.Flags) {
	path, f, set := configFlag(cmd), &rules.Flags{Password: os.Getenv("HOTROW_PASSWORD")}, cmd.Flags()
	set.StringVar(&f.Backend, "backend", "", "the MySQL server as `HOST:PORT`, in place of a rules file; the password is in HOTROW_PASSWORD")
	set.StringArrayVar(&f.Tables, "table", nil, "relieve `SCHEMA.TABLE`, 'SCHEMA.*' or '*.*'; may be repeated")
	set.StringVar(&f.Transactions, "transactions", "forward", "the `MODE` for transactions on those tables: forward, auto, group or merge")
	set.StringVar(&f.User, "user", "hotrow", "hotrow's own `ACCOUNT`")
	set.StringVar(&f.Listen, "listen", "", "where clients connect, as `HOST:PORT` (default 127.0.0.1:3307)")
	set.StringVar(&f.Admin, "admin", rules.DefaultAdmin, "the admin port, as `HOST:PORT`")
	set.StringVar(&f.StateDir, "state-dir", "", "the `DIRECTORY` for the generated certificate (default ./hotrow-data)")
	cmd.Args = func(cmd *cobra.Command, args []string) error {
		for _, name := range []string{"table", "transactions", "user", "listen", "admin", "state-dir"} {
			if set.Changed(name) && !set.Changed("backend") {
				return fmt.Errorf("--%s goes only with --backend, which stands in for the rules file", name)
			}
		}
		switch {
		case set.Changed("backend") && set.Changed("config"):
			return errors.New("--backend stands in for the rules file; leave out one of --backend and --config")
		case set.Changed("transactions") && f.Tables == nil:
			return errors.New("--transactions has no effect without --table")
		default:
			return cobra.NoArgs(cmd, args)
		}
	}
	return func() (string, *rules.Flags) {
		if !set.Changed("backend") {
			return *path, nil
		}
		return "", f
	}
}
