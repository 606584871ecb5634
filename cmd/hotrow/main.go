// Command hotrow is a MySQL proxy that merges updates of hot rows.
package main

import (
	"os"

	"github.com/spf13/cobra"
)

var root = &cobra.Command{
	Use:          "hotrow",
	Short:        "A MySQL proxy that merges updates of hot rows",
	SilenceUsage: true,
}

func main() {
	if root.Execute() != nil {
		os.Exit(1)
	}
}
