// Package cli holds the fleetlens commands. All but those that run a server are clients of its API.
package cli

import (
	"github.com/spf13/cobra"
)

// NewCommand returns the fleetlens command.
func NewCommand() *cobra.Command {
	root := &cobra.Command{
		Use:   "fleetlens",
		Short: "Make a fleet of Kubernetes clusters answer as one",
	}
	root.AddCommand(newServeCommand(), newVersionCommand())
	return root
}
