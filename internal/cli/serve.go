package cli

import (
	"github.com/spf13/cobra"
	cliflag "k8s.io/component-base/cli/flag"
	"k8s.io/component-base/logs"
	logsapi "k8s.io/component-base/logs/api/v1"
	_ "k8s.io/component-base/logs/json/register" // for --logging-format=json
	"k8s.io/component-base/term"

	"fleetlens.io/fleetlens/internal/server"
)

func newServeCommand() *cobra.Command {
	options, logging := server.NewServeOptions(), logs.NewOptions()
	cmd := &cobra.Command{
		Use:   "serve",
		Short: "Serve a fleet as an aggregated API of a host cluster",
		Long: `Serve a fleet as an aggregated API of a host cluster.

The members are the host's Cluster objects, and its ResourceRegistry objects say what is cached.
The host authenticates callers and decides who may use a scope. Each member decides the rest.`,
		Example: `  # In a pod of the host, with a certificate that it issues and renews itself
  fleetlens serve --certificate-secret fleetlens-certificate

  # Beside the host
  fleetlens serve --kubeconfig host.yaml --bind-address 127.0.0.1 --tls-cert-file tls.crt --tls-private-key-file tls.key`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if err := logsapi.ValidateAndApply(logging, nil); err != nil {
				return err
			}
			if err := options.Validate(); err != nil {
				return err
			}
			config, err := options.Complete(cmd.Context())
			if err != nil {
				return err
			}
			return config.Run(cmd.Context())
		},
	}
	sets := options.Flags()
	logsapi.AddFlags(logging, sets.FlagSet("logging"))
	for _, set := range sets.FlagSets {
		cmd.Flags().AddFlagSet(set)
	}
	cmd.Long += "\n\nExamples:\n" + cmd.Example // which the help by topic leaves out
	width, _, _ := term.TerminalSize(cmd.OutOrStdout())
	cliflag.SetUsageAndHelpFunc(cmd, sets, width)
	return cmd
}
