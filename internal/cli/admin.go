package cli

import (
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"

	searchv1alpha1 "fleetlens.io/fleetlens/pkg/apis/search/v1alpha1"
	"fleetlens.io/fleetlens/pkg/generated/clientset/versioned"
)

// bind gives a command kubectl's connection flags. Here --cluster would be taken for a member, so it is left out.
func (c *client) bind(cmd *cobra.Command) *cobra.Command {
	c.ClusterName = nil
	c.AddFlags(cmd.Flags())
	for flag, complete := range map[string]cobra.CompletionFunc{
		"context": c.completeContexts, "member-context": c.completeContexts, "cluster": c.completeMembers,
	} {
		_ = cmd.RegisterFlagCompletionFunc(flag, complete) // fails for a flag that the command does not have
	}
	return cmd
}

func (c *client) completeContexts(_ *cobra.Command, _ []string, prefix string) ([]string, cobra.ShellCompDirective) {
	config, _ := c.ToRawKubeConfigLoader().RawConfig() // a shell has no use for an error
	var names []string
	for name := range config.Contexts {
		if strings.HasPrefix(name, prefix) {
			names = append(names, name)
		}
	}
	slices.Sort(names)
	return names, cobra.ShellCompDirectiveNoFileComp
}

func (c *client) completeMembers(cmd *cobra.Command, _ []string, prefix string) ([]string, cobra.ShellCompDirective) {
	*c.Timeout = "5s"
	members, _ := c.listMembers(cmd) // a shell has no use for an error
	var names []string
	for _, m := range members {
		if strings.HasPrefix(m.Name, prefix) {
			names = append(names, m.Name)
		}
	}
	return names, cobra.ShellCompDirectiveNoFileComp
}

// listMembers lists them as the caller, even with --as: the person examined need not have the right.
func (c *client) listMembers(cmd *cobra.Command) ([]searchv1alpha1.Member, error) {
	config, _, err := c.root()
	if err != nil {
		return nil, err
	}
	fleet, err := versioned.NewForConfig(c.withoutAs(config))
	if err != nil {
		return nil, err
	}
	list, err := fleet.SearchV1alpha1().Members().List(cmd.Context(), metav1.ListOptions{})
	if err != nil {
		return nil, membersError(err)
	}
	return list.Items, nil
}

func membersError(err error) error {
	return fmt.Errorf("listing the fleet's members: %w\nRun fleetlens doctor to find the cause", err)
}

func (c *client) withoutAs(config *rest.Config) *rest.Config {
	if config = rest.CopyConfig(config); *c.Impersonate != "" {
		config.Impersonate = rest.ImpersonationConfig{}
	}
	return config
}
