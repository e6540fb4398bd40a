package rollout

import (
	"context"
	"errors"
	"fmt"

	"k8s.io/client-go/discovery"
	"k8s.io/client-go/rest"

	fleetv1alpha1 "fleetlens.io/fleetlens/pkg/apis/fleet/v1alpha1"
)

// ErrReadOnlyScope is why nothing is written from a scope that is read-only.
var ErrReadOnlyScope = errors.New("read-only")

// CheckWritable refuses a read-only scope, given the config of its URL. A plan's writes do not go through the scope, so the
// server cannot. Such a scope is known by offering no resource that can be patched.
func CheckWritable(ctx context.Context, scope string, config *rest.Config) error {
	switch scope {
	case fleetv1alpha1.ScopeView:
		return ErrReadOnlyScope
	case fleetv1alpha1.ScopeAll, fleetv1alpha1.ScopeQualified:
		return nil
	}
	client, err := discovery.NewDiscoveryClientForConfig(config)
	if err != nil {
		return err
	}
	_, lists, err := client.ServerGroupsAndResourcesWithContext(ctx)
	if len(discovery.FilteredBy(discovery.SupportsAllVerbs{Verbs: []string{"patch"}}, lists)) > 0 {
		return nil
	} else if err != nil {
		return fmt.Errorf("cannot tell whether the scope %q is read-only: %w", scope, err)
	} else if len(lists) == 0 {
		return fmt.Errorf("cannot tell whether the scope %q is read-only: it does not exist, or none of its clusters has answered", scope)
	}
	return ErrReadOnlyScope
}
