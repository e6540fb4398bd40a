// Package fleet makes a fleet in your own program, for [fleetlens.io/fleetlens/pkg/proxy] to serve as a Kubernetes
// API and for [fleetlens.io/fleetlens/pkg/search] to query. The module in examples/embed does both.
package fleet

import (
	"context"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/client-go/rest"

	"fleetlens.io/fleetlens/internal/config"
	"fleetlens.io/fleetlens/internal/fleet"
	"fleetlens.io/fleetlens/internal/ingest"
	"fleetlens.io/fleetlens/internal/member"
	fleetv1alpha1 "fleetlens.io/fleetlens/pkg/apis/fleet/v1alpha1"
)

// Fleet is some clusters, and a cache of their objects. Pass it to proxy.New and search.New. Its methods are for
// those packages, and may change.
type Fleet = fleet.Fleet

// Options are optional: the zero value works.
type Options struct {
	// Resources are what the fleet serves. Without any it serves every kind, and caches each when it is asked for.
	Resources []fleetv1alpha1.ResourceSelector
	// Identity, if set, has each request impersonate the user in its context, so that the members' RBAC applies to
	// that user. Without it, every request has all the rights of each config's own user.
	Identity fleetv1alpha1.IdentityMode
	// ReadOnly refuses every write, exec, attach, port-forward and proxy.
	ReadOnly bool
}

// New returns a fleet that follows the clusters, each under its name, until ctx ends. It does not wait for them: one
// that does not answer is left out of replies, with a Warning. Its scopes are all, qualified, view and each member.
func New(ctx context.Context, clusters map[string]*rest.Config, options Options) (*Fleet, error) {
	if mode := options.Identity; mode != "" && mode != fleetv1alpha1.IdentityPrefixed && mode != fleetv1alpha1.IdentityShared {
		return nil, fmt.Errorf("the identity %q is neither Prefixed nor Shared", mode)
	}
	next := config.Fleet{Rules: []config.Rule{config.EverythingOnDemand()}}
	if len(options.Resources) > 0 {
		next.Rules[0].Selectors = slices.Clone(options.Resources)
	}
	for name, cluster := range clusters {
		switch {
		case len(validation.IsDNS1123Label(name)) > 0:
			return nil, fmt.Errorf("cluster %q: a name must be at most 63 lower-case letters, digits and hyphens", name)
		case name == fleetv1alpha1.ScopeAll || name == fleetv1alpha1.ScopeQualified || name == fleetv1alpha1.ScopeView:
			return nil, fmt.Errorf("cluster %q: that is the name of a built-in scope", name)
		case cluster == nil:
			return nil, fmt.Errorf("cluster %q has no config", name)
		case options.Identity != "" && cluster.Impersonate.UserName != "":
			return nil, fmt.Errorf("cluster %q: its config already impersonates someone, so it cannot be used with an Identity", name)
		}
		cluster = rest.CopyConfig(cluster)
		next.Members = append(next.Members, member.Spec{Name: name, Reader: cluster, Actor: cluster, Identity: options.Identity})
	}
	f := fleet.New(fleet.Options{Ingester: ingest.DefaultOptions(), ReadOnly: options.ReadOnly})
	f.Configure(ctx, next)
	go f.Run(ctx)
	return f, nil
}
