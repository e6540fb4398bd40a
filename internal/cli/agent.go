package cli

import (
	"errors"

	"github.com/spf13/cobra"
	"k8s.io/component-base/logs"
	logsapi "k8s.io/component-base/logs/api/v1"

	"fleetlens.io/fleetlens/internal/agent"
)

func newAgentCommand() *cobra.Command {
	options, logging := agent.NewOptions(), logs.NewOptions()
	cmd := &cobra.Command{
		Use:   "agent",
		Short: "Connect a member to its host, from inside the member",
		Long: `Connect a member to its host, from inside the member. fleetlens join --agent installs it.

It opens a tunnel through the host's kube-apiserver, and passes the server's requests to the member's own.
Its flags limit what the host may ask for, whatever has become of the host.`,
		Example: `  # In a pod of the member
  fleetlens agent --member edge-1 --host-endpoint https://host.example.com:6443 --host-ca-file ca.crt \
    --namespace fleetlens-access --token-secret fleetlens-edge-1-agent --read-only`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if err := logsapi.ValidateAndApply(logging, nil); err != nil {
				return err
			}
			// An empty variable must not widen what was meant to be narrow.
			if cmd.Flags().Changed("resources") && len(options.Limits.Resources) == 0 {
				return errors.New("--resources is empty: leave it out to allow all but Secrets")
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
