package cli

import (
	"context"
	"fmt"

	"github.com/spf13/cobra"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"

	searchv1alpha1 "fleetlens.io/fleetlens/pkg/apis/search/v1alpha1"
	"fleetlens.io/fleetlens/pkg/generated/clientset/versioned"
)

// bind gives a command kubectl's connection flags. Here --cluster would be taken for a member, so it is left out.
func (c *client) bind(cmd *cobra.Command) *cobra.Command {
	c.ClusterName = nil
	c.addConnectionFlags(cmd)
	return cmd
}

// bindHost is bind for a command that changes a host's fleet, and whose --cluster is one of its members.
func (c *client) bindHost(cmd *cobra.Command) *cobra.Command {
	completeFlags(cmd, map[string]cobra.CompletionFunc{"cluster": inList(c.completeMembers)})
	return c.bind(cmd)
}

// listMembers lists them as the caller, even with --as: the person examined need not have the right.
func (c *client) listMembers(ctx context.Context) ([]searchv1alpha1.Member, error) {
	config, _, err := c.root()
	if err != nil {
		return nil, err
	}
	fleet, err := versioned.NewForConfig(c.withoutAs(config))
	if err != nil {
		return nil, err
	}
	list, err := fleet.SearchV1alpha1().Members().List(ctx, metav1.ListOptions{})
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
