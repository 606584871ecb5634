package main

import (
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/hotrow/hotrow/internal/tool/check"
)

func checkCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "check",
		Short: "Test the flags or the rules file against the server and list missing grants",
		Long: `Tests the file, the connection, the grants and each rule against the live schema,
and warns of accounts and settings that a proxy affects. It changes nothing.
Exits 1 on a problem; warnings alone exit 0.`,
		Example: `  HOTROW_PASSWORD=... hotrow check --backend db:3306 --table 'shop.*'
  hotrow check --config rules.yaml
  hotrow check --json | jq -r '.missing_grants[]' | mysql -u root -p`,
	}
	source, asJSON := sourceFlags(cmd), jsonFlag(cmd)
	cmd.RunE = func(*cobra.Command, []string) error {
		report := check.Run(source())
		if err := show(*asJSON, report, renderCheck(report)); err != nil || report.Problems == 0 {
			return err
		}
		return fmt.Errorf("problems found: %d", report.Problems)
	}
	return cmd
}

func renderCheck(report *check.Report) string {
	var text strings.Builder
	for _, finding := range report.Findings {
		fmt.Fprintf(&text, "%-8s %s\n", finding.Level, finding.Message)
	}
	if len(report.MissingGrants) > 0 {
		fmt.Fprintf(&text, "\nRun these as an administrator, then check again:\n\n%s\n", strings.Join(report.MissingGrants, "\n"))
	}
	return text.String()
}
