// Command hotrow is a MySQL proxy that merges updates of hot rows.
package main

import (
	"fmt"
	"os"
	"runtime/debug"

	"github.com/spf13/cobra"
)

const (
	exitFailure = 1
	exitUsage   = 2
)

// release is set by the linker in a release archive.
var release string

var root = &cobra.Command{
	Use:   "hotrow",
	Short: "A MySQL proxy that merges updates of hot rows",
	Long: `hotrow is a MySQL proxy that merges updates of hot rows. Point the application's
DSN at it; what no rule covers passes through unchanged.

Exit codes: 0 success, 1 the command failed or found a problem, 2 wrong usage.`,
	Example: `  HOTROW_PASSWORD=... hotrow serve --backend db:3306 --table 'shop.*'    # relieve whichever table gets hot
  hotrow top        # see which rows are hot, and why any is not relieved
  hotrow suggest    # get rules for them
  hotrow check      # test rules.yaml, and list missing grants`,
	SilenceUsage:  true,
	SilenceErrors: true,
}

func main() {
	root.Version = version()
	root.AddCommand(serveCommand(), checkCommand(), explainCommand(), topCommand(), suggestCommand(),
		drainCommand(), settleCommand(), benchCommand())
	started := false
	root.PersistentPreRun = func(*cobra.Command, []string) { started = true }
	cmd, err := root.ExecuteC()
	if err == nil {
		return
	}
	fmt.Fprintln(os.Stderr, "hotrow:", err)
	if started {
		os.Exit(exitFailure)
	}
	fmt.Fprintf(os.Stderr, "Run '%s --help' for usage.\n", cmd.CommandPath())
	os.Exit(exitUsage)
}

// version is the release, or else the tag or commit that the Go tool built from.
func version() string {
	if info, ok := debug.ReadBuildInfo(); ok && release == "" {
		return info.Main.Version
	}
	return release
}
