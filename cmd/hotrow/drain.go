package main

import (
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/hotrow/hotrow/internal/config/rules"
	"github.com/hotrow/hotrow/internal/mode/behind"
)

func drainCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "drain",
		Short: "Have the running instance flush all that is pending",
		Long: `Has the instance that is using the rules file's state_dir flush everything that it has
acknowledged so far, and waits for that. The instance goes on serving.
Run it on the same host and as the same user as hotrow serve.`,
		Example: `  hotrow drain --config rules.yaml
  hotrow drain --timeout 10s && mysql shop < reconcile.sql`,
	}
	timeout := cmd.Flags().Duration("timeout", time.Minute, "how long to wait for the server")
	return withRules(cmd, func(config *rules.Config) error {
		if err := behind.RequestDrain(config.StateDir, *timeout); err != nil {
			return err
		}
		fmt.Println("drained")
		return nil
	})
}
