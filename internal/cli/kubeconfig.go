package cli

import (
	"cmp"
	"errors"
	"fmt"

	"github.com/spf13/cobra"
	"k8s.io/cli-runtime/pkg/genericclioptions"
	"k8s.io/cli-runtime/pkg/genericiooptions"
	"k8s.io/client-go/tools/clientcmd"

	"fleetlens.io/fleetlens/internal/cli/onboard"
)

func newKubeconfigCommand(streams genericiooptions.IOStreams) *cobra.Command {
	// The contexts copy the file's entries, so flags that would override those are left out.
	c := &client{IOStreams: streams, ConfigFlags: &genericclioptions.ConfigFlags{KubeConfig: new(""), Context: new(""), Timeout: new("0")}}
	merge, prefix := false, ""
	cmd := &cobra.Command{
		Use:   "kubeconfig",
		Short: "Make contexts for the fleet from the host's",
		Long: `Make a context for each scope and member that the host lets you use, with the host context's credentials.

It prints a kubeconfig, credentials included, unless --merge adds the contexts to your own.
That also removes those of an earlier run whose member or scope has gone, or that you may no longer use.`,
		Example: `  # Add fleet-all, fleet-qualified and so on to your kubeconfig
  fleetlens kubeconfig --merge
  kubectl --context fleet-all get pods -A

  # Write a kubeconfig of its own
  (umask 077 && fleetlens kubeconfig --context host > fleet.yaml)`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if merge && !cmd.Flags().Changed("prefix") {
				prefix = "fleet-"
			}
			root, _, err := c.root()
			if err != nil {
				return err
			}
			loader := c.ToRawKubeConfigLoader()
			config, err := loader.RawConfig()
			if err != nil {
				return err
			}
			from := config.Contexts[cmp.Or(*c.Context, config.CurrentContext)]
			if from == nil {
				return errors.New("the kubeconfig has no current context: name the host's with --context")
			}
			scopes, err := onboard.UsableScopes(cmd.Context(), root)
			if err != nil {
				return err
			}
			if !merge {
				own, err := onboard.Standalone(&config, from, root.Host, prefix, scopes)
				if err != nil {
					return err
				}
				text, err := clientcmd.Write(*own)
				if err == nil {
					_, err = c.Out.Write(text)
				}
				return err
			}
			if err := onboard.AddContexts(&config, from, root.Host, prefix, scopes); err != nil {
				return err
			}
			current := config.CurrentContext
			removed := onboard.RemoveContexts(&config, from, root.Host, prefix, scopes)
			if err := clientcmd.ModifyConfig(loader.ConfigAccess(), config, true); err != nil {
				return err
			}
			for _, scope := range scopes {
				fmt.Fprintf(c.Out, "context %s%s written\n", prefix, scope)
			}
			for _, name := range removed {
				fmt.Fprintf(c.Out, "context %s removed\n", name)
			}
			if current != config.CurrentContext {
				fmt.Fprintf(c.ErrOut, "Warning: %s was the current context: choose another with kubectl config use-context\n", current)
			}
			return nil
		},
	}
	cmd.Flags().BoolVar(&merge, "merge", false, "Add the contexts to your kubeconfig. Its current context stays.")
	cmd.Flags().StringVar(&prefix, "prefix", "", `What the contexts' names start with. With --merge, the default is "fleet-".`)
	return c.bind(cmd)
}
