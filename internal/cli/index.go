package cli

import (
	"github.com/spf13/cobra"
	"k8s.io/component-base/logs"
	logsapi "k8s.io/component-base/logs/api/v1"

	"fleetlens.io/fleetlens/internal/server"
)

func newIndexCommand() *cobra.Command {
	options, logging := server.NewIndexOptions(), logs.NewOptions()
	cmd := &cobra.Command{
		Use:   "index",
		Short: "Stream members' objects into OpenSearch, for a fleet too large for memory",
		Long: `Stream members' objects into OpenSearch, for a fleet too large for memory.

The host's ResourceRegistry objects that have a backendStore say what is indexed, and where.
Run as many workers as the fleet needs: they share the members, and take over from one that stops.`,
		Example: `  # In a pod of the host
  fleetlens index --health-port 8081 --bind-address 0.0.0.0

  # Beside the host
  fleetlens index --kubeconfig host.yaml`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if err := logsapi.ValidateAndApply(logging, nil); err != nil {
				return err
			}
			if err := options.Validate(); err != nil {
				return err
			}
			return options.Run(cmd.Context())
		},
	}
	options.AddFlags(cmd.Flags())
	logsapi.AddFlags(logging, cmd.Flags())
	return cmd
}
