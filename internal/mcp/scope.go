package mcp

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"fleetlens.io/fleetlens/internal/cli/report"
	"fleetlens.io/fleetlens/internal/cli/rollout"
	fleetv1alpha1 "fleetlens.io/fleetlens/pkg/apis/fleet/v1alpha1"
)

// chooseScope settles on a read-only scope: the one that the user chose, the context's, or view. If the context names
// a part of the fleet and that scope is another, the call is kept within the context's members.
func (c *call) chooseScope(ctx context.Context) error {
	named := c.fleet.ContextScope
	if slices.Contains([]string{fleetv1alpha1.ScopeAll, fleetv1alpha1.ScopeQualified, fleetv1alpha1.ScopeView}, named) {
		named = ""
	}
	c.scope = cmp.Or(c.options.Scope, named, fleetv1alpha1.ScopeView)
	switch isReadOnly, err := c.isReadOnly(ctx, c.scope); {
	// A context whose members are down cannot tell. The scope view, kept within those members, is as safe, and says why.
	case err != nil && (c.options.Scope != "" || apierrors.IsForbidden(err)):
		return err
	case !isReadOnly && c.options.Scope != "":
		return advise("The scope %q is not read-only. Start fleetlens mcp without --scope, or with a Scope that has readOnly: true.", c.scope)
	case !isReadOnly:
		c.scope = fleetv1alpha1.ScopeView
	}
	if named == "" || named == c.scope {
		return nil
	}
	members, err := c.client.SearchV1alpha1().Members().List(ctx, metav1.ListOptions{})
	if err != nil {
		return fmt.Errorf("finding the members of %s: %w", named, err)
	}
	for _, m := range members.Items {
		if report.IsInScope(m, named) && report.IsInScope(m, c.scope) {
			c.within = append(c.within, m.Name)
		}
	}
	if len(c.within) == 0 {
		return advise("The context's scope %q and the read-only scope %q have no cluster in common. The user has to pick another context or --scope.", named, c.scope)
	}
	return nil
}

func (c *call) isReadOnly(ctx context.Context, scope string) (bool, error) {
	if c.fleet.IsReadOnly {
		return true, nil
	}
	err := rollout.CheckWritable(ctx, scope, report.ScopeConfig(c.fleet.Root, scope))
	if errors.Is(err, rollout.ErrReadOnlyScope) {
		return true, nil
	}
	return false, err
}

// confine returns the names of the clusters to ask for, given those that a call names. Empty stands for all.
func (c *call) confine(clusters []string) ([]string, error) {
	if len(clusters) == 0 {
		return c.within, nil
	}
	for _, name := range clusters {
		if c.within != nil && !slices.Contains(c.within, name) {
			return nil, advise("The user's context does not reach the cluster %.70q. It reaches %s.", name, report.Some(c.within, 5))
		}
	}
	return clusters, nil
}
