package main

import (
	"fmt"

	"github.com/spf13/cobra"

	"github.com/hotrow/hotrow/internal/admin"
	"github.com/hotrow/hotrow/internal/hotspot"
)

func suggestCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "suggest",
		Short: "Print rules for the hot updates that a running hotrow has seen",
		Long: `Prints rules, ready to paste, for tables whose rows have been hot. Settings that
give something up, such as those for transactions, appear only as comments.`,
		Example: `  hotrow suggest
  hotrow suggest >> rules.yaml        # if the file has no rules yet
  hotrow suggest --min-rate 500 --json`,
		Args: cobra.NoArgs,
	}
	address, asJSON := adminFlags(cmd), jsonFlag(cmd)
	minRate := cmd.Flags().Uint("min-rate", admin.DefaultMinRate, "a row is hot once it has had `N` updates in a second")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		at, err := address()
		if err != nil {
			return err
		}
		suggestions, err := admin.FetchSuggestions(cmd.Context(), at, *minRate)
		switch {
		case err != nil:
			return err
		case *asJSON:
			return printJSON(suggestions)
		case len(suggestions) == 0:
			fmt.Printf("# No row has had %d updates in a second yet. `hotrow top` shows what has been seen.\n", *minRate)
		default:
			fmt.Print(hotspot.YAML(suggestions))
		}
		return nil
	}
	return cmd
}
