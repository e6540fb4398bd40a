package cli

import (
	"github.com/spf13/cobra"
	"k8s.io/cli-runtime/pkg/genericclioptions"
	"k8s.io/cli-runtime/pkg/genericiooptions"

	"fleetlens.io/fleetlens/internal/addon/podplugin"
	"fleetlens.io/fleetlens/internal/api/apiservice"
	"fleetlens.io/fleetlens/internal/cli/onboard"
)

func newWebhookConfigCommand(streams genericiooptions.IOStreams) *cobra.Command {
	p, format := newPlanner(streams), genericclioptions.NewPrintFlags("").WithDefaultOutput("yaml")
	var rights, rotate bool
	cmd := &cobra.Command{
		Use:   "webhook-config NAME",
		Short: "Print the registration of the pod plugins for a member",
		Long: `Print the MutatingWebhookConfiguration that sends a member's pods to the pod plugins.

Run it against the host, as someone who may get the Cluster and the Secret ` + podplugin.SecretName + `.
The URL in it has the member's token. fleetlens join --pod-plugins applies the same, with the rights of --rbac.`,
		Example: `  fleetlens webhook-config eu-1 --rbac | kubectl --context eu-1 apply -f -

  # Replace a token that has leaked
  fleetlens webhook-config eu-1 --rotate | kubectl --context eu-1 apply -f -`,
		Args:              cobra.ExactArgs(1),
		ValidArgsFunction: p.completeMembers,
		RunE: func(cmd *cobra.Command, args []string) error {
			printer, err := format.ToPrinter()
			if err != nil {
				return err
			}
			host, err := p.host()
			if err != nil {
				return err
			}
			plan, err := onboard.PodPlugins{Name: args[0], Host: host, Namespace: *p.Namespace}.Objects(cmd.Context(), rights, rotate)
			if err != nil {
				return err
			}
			for _, s := range plan {
				if err := printer.PrintObj(s.Object, p.Out); err != nil {
					return err
				}
			}
			return nil
		},
	}
	format.AddFlags(cmd)
	cmd.Flags().BoolVar(&rights, "rbac", false, "Also print a ClusterRole and its binding for "+podplugin.User+".")
	cmd.Flags().BoolVar(&rotate, "rotate", false, "Give the member a new token first. The old one stops working at once.")
	*p.Namespace = apiservice.DefaultNamespace
	p.client.bind(cmd).Flags().Lookup("namespace").Usage = "The server's namespace on the host."
	return cmd
}
