package main

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/hotrow/hotrow/internal/tool/admin"
	"github.com/hotrow/hotrow/internal/tool/hotspot"
)

const clearScreen = "\x1b[H\x1b[2J"

func topCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "top",
		Short: "Show the hottest rows of a running hotrow, ruled or not",
		Long: `Shows the most updated rows: their rate and latency, their transactions' rate and
time from BEGIN to the end, and the share that hotrow relieves. For a contended row
that it does not relieve, it says why and what to do. Figures come from a sample.
On a terminal it refreshes until Ctrl-C; otherwise it prints once.`,
		Example: `  hotrow top
  hotrow top --admin 10.0.0.5:9307 --rows 5
  hotrow top --json | jq '.rows[0]'`,
		Args: cobra.NoArgs,
	}
	findAdmin, asJSON := adminFlags(cmd), jsonFlag(cmd)
	path := cmd.Flags().StringP("config", "c", "", "take the admin port from this rules `FILE`")
	rows := cmd.Flags().Uint("rows", admin.DefaultRows, "show at most `N` rows")
	once := cmd.Flags().Bool("once", false, "print once, even on a terminal")
	interval := cmd.Flags().Duration("interval", time.Second, "time between refreshes")
	cmd.RunE = func(*cobra.Command, []string) error {
		address, err := findAdmin(*path)
		if err != nil {
			return err
		}
		top, err := admin.FetchTop(address, *rows)
		if err != nil {
			return err
		}
		if *asJSON || *once || !term.IsTerminal(int(os.Stdout.Fd())) {
			return show(*asJSON, top, renderTop(top, nil))
		}
		return followTop(address, *rows, *interval)
	}
	return cmd
}

// followTop keeps going while the instance restarts.
func followTop(address string, rows uint, interval time.Duration) error {
	if interval < 100*time.Millisecond {
		return errors.New("--interval must be at least 100ms")
	}
	var previous *admin.ServerStatus
	for ; ; time.Sleep(interval) {
		top, err := admin.FetchTop(address, rows)
		if err != nil {
			fmt.Println(clearScreen + err.Error())
		} else {
			fmt.Print(clearScreen + renderTop(top, previous))
		}
		previous = top.Server
	}
}

func renderTop(top admin.Top, previous *admin.ServerStatus) string {
	var out strings.Builder
	if top.AccountError != "" {
		fmt.Fprintf(&out, "BROKEN ACCOUNT, so merging stops: %s\n", hotspot.Printable(top.AccountError))
	}
	if top.PrimaryError != "" {
		fmt.Fprintf(&out, "NO PRIMARY for new clients: %s\n", hotspot.Printable(top.PrimaryError))
	} else if top.Primary != "" {
		fmt.Fprintf(&out, "Primary: %s\n", hotspot.Printable(top.Primary))
	}
	if s := top.Server; s == nil {
		fmt.Fprintf(&out, "MySQL: no status (%s)", hotspot.Printable(top.ServerError))
	} else {
		fmt.Fprintf(&out, "MySQL: %d threads running; row-lock waits: %d now, %d in all", s.ThreadsRunning, s.RowLockWaitsNow, s.RowLockWaitsEver)
		if previous != nil && s.At.After(previous.At) {
			fmt.Fprintf(&out, ", %.0f/s", float64(max(s.RowLockWaitsEver-previous.RowLockWaitsEver, 0))/s.At.Sub(previous.At).Seconds())
		}
	}
	out.WriteString("\n\n")
	if len(top.Rows) == 0 {
		out.WriteString("No update of a single row has been seen yet.\n")
	} else {
		renderRows(&out, top.Rows)
	}
	if top.Unseen != "" {
		fmt.Fprintf(&out, "\n%s\n", hotspot.Printable(top.Unseen))
	}
	return out.String()
}

func renderRows(out *strings.Builder, rows []hotspot.Row) {
	table := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "TABLE\tROW\tUPDATES/S\tLATENCY\tTXNS/S\tTXN TIME\tCLIENTS\tMERGED\tGROUPED\tRELIEVED\tTOTAL\tWHY NOT")
	var obstacles strings.Builder
	explained := map[string]bool{}
	for _, row := range rows {
		name, transactions := hotspot.Printable(row.Schema+"."+row.Table), "-\t-"
		if row.TransactionSeconds > 0 {
			transactions = fmt.Sprintf("%.0f\t%.1fms", row.TransactionRate, 1000*row.TransactionSeconds)
		}
		fmt.Fprintf(table, "%s\t%s\t%.0f\t%.1fms\t%s\t%.0f\t%.0f%%\t%.0f%%\t%.0f%%\t%d\t%s\n", name, row.Key, row.Rate, 1000*row.LatencySeconds, transactions,
			row.Clients, 100*row.MergedRatio, 100*row.GroupedRatio, 100*row.RelievedRatio, row.Updates, cmp.Or(row.Reason, "-"))
		if cause := row.Obstacle; cause != nil && !explained[name+cause.Name] {
			explained[name+cause.Name] = true
			fmt.Fprintf(&obstacles, "\n%s %s is contended and not relieved.\n  %s\n  %s\n", name, row.Key, hotspot.Printable(cause.Text), hotspot.Printable(cause.Cure))
		}
	}
	_ = table.Flush() // into memory
	out.WriteString(obstacles.String())
}
