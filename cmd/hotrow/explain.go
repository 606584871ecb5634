package main

import (
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/hotrow/hotrow"
	"github.com/hotrow/hotrow/internal/tool/hotspot"
)

func explainCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "explain 'SQL' [VALUE...]",
		Short: "Say whether a statement would be merged or grouped, into what SQL, or why not",
		Long: `Plans a statement against the rules and the live schema. It is never run, and no
row is locked. Values for any ? follow the statement. Exits 0 whatever the outcome.`,
		Example: `  hotrow explain 'UPDATE shop.sku_stock SET stock = stock - 1 WHERE sku_id = 7 AND stock > 0'
  hotrow explain --database blog 'UPDATE likes SET cnt = cnt + ? WHERE id = ?' 1 88123`,
		Args: func(_ *cobra.Command, args []string) error {
			if len(args) == 0 || strings.TrimSpace(args[0]) == "" {
				return errors.New("give the statement to explain, in quotes")
			}
			return nil
		},
	}
	path, asJSON := configFlag(cmd), jsonFlag(cmd)
	database := cmd.Flags().StringP("database", "D", "", "the `SCHEMA` of an unqualified table (default: that of its rule)")
	cmd.RunE = func(_ *cobra.Command, args []string) error {
		e, err := hotrow.Explain(*path, hotrow.Request{SQL: args[0], Params: args[1:], Database: *database})
		if err != nil {
			return err
		}
		return show(*asJSON, e, renderExplanation(e))
	}
	return cmd
}

func renderExplanation(e *hotrow.Explanation) string {
	var out strings.Builder
	lines := func(label string, texts ...string) {
		for _, text := range texts {
			if text != "" {
				fmt.Fprintf(&out, "%-9s%s\n", label+":", hotspot.Printable(text))
			}
		}
	}
	lines("outcome", e.Outcome)
	if e.Reason != "" {
		lines("reason", e.Reason+": "+e.Why)
	}
	lines("rule", e.Rule)
	lines("row", e.Row)
	lines("sql", e.SQL...)
	lines("note", e.Notes...)
	return out.String()
}
