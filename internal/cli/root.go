// Package cli holds the fleetlens commands. All but those that run a server are clients of its API.
package cli

import (
	"github.com/spf13/cobra"
	"k8s.io/cli-runtime/pkg/genericiooptions"
)

// NewCommand returns the fleetlens command.
func NewCommand(streams genericiooptions.IOStreams) *cobra.Command {
	root := &cobra.Command{
		Use:   "fleetlens",
		Short: "Make a fleet of Kubernetes clusters answer as one",
	}
	root.AddCommand(newServeCommand(), newVersionCommand())
	root.AddCommand(adminCommands(streams)...)
	root.AddCommand(searchCommands(streams)...)
	root.AddCommand(dashboardCommands(streams)...)
	return root
}
