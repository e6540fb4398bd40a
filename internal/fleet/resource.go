package fleet

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"
	utilversion "k8s.io/apimachinery/pkg/util/version"

	"fleetlens.io/fleetlens/internal/member"
	"fleetlens.io/fleetlens/internal/member/discovery"
	searchv1alpha1 "fleetlens.io/fleetlens/pkg/apis/search/v1alpha1"
)

// A request waits for a member that has just joined, or a stream that has just begun, but only while they are
// young. So one that never answers holds up nobody for long.
const (
	connectGrace = 3 * time.Second
	syncGrace    = 10 * time.Second
	maxSyncWait  = 5 * time.Second
)

// awaitCatalog waits for a young member's discovery, and returns it or nil.
func (c *Caller) awaitCatalog(ctx context.Context, m *member.Member) *discovery.Catalog {
	catalog, err := c.fleet.directory.Catalog(m)
	if catalog == nil && c.IsPersonal() {
		m.Wake()
		c.fleet.waitUntil(ctx, m, func() bool {
			catalog, err = c.fleet.directory.Catalog(m)
			return catalog != nil || err != nil
		}, func() time.Time { return c.fleet.connectDeadline(m) })
		return catalog
	}
	if catalog != nil || time.Since(m.Joined) > syncGrace {
		return catalog
	}
	connecting, cancel := context.WithDeadline(ctx, m.Joined.Add(connectGrace))
	defer cancel()
	m.Wait(connecting, func() bool { return !m.Health().Connecting() })
	discovering, cancel := context.WithDeadline(ctx, m.Joined.Add(syncGrace))
	defer cancel()
	m.Wait(discovering, func() bool {
		catalog, err = c.fleet.directory.Catalog(m)
		return catalog != nil || err != nil || !m.Health().Ready()
	})
	return catalog
}

// Resource returns a resource that the scope serves.
func (c *Caller) Resource(ctx context.Context, gvr schema.GroupVersionResource) (*discovery.Resource, error) {
	for _, m := range c.Members {
		if catalog, _ := c.fleet.directory.Catalog(m); c.serves(m, catalog.Lookup(gvr)) {
			return catalog.Lookup(gvr), nil
		}
	}
	if len(c.Members) == 0 {
		catalog, err := c.Catalog(ctx)
		if err != nil || catalog.Lookup(gvr) != nil {
			return catalog.Lookup(gvr), err
		}
	}
	if c.picked != nil && !slices.ContainsFunc(c.picked, func(m *member.Member) bool { return c.CatalogOf(m) != nil }) {
		return nil, c.undiscovered("no cluster that the request picks has answered", c.picked)
	} else if c.picked != nil { // whether others have it decides between an empty answer and a 404
		if err := c.Reach(ctx, nil); err != nil {
			return nil, err
		}
	}
	var known *discovery.Resource
	var undiscovered []*member.Member
	for _, m := range c.Members {
		catalog := c.awaitCatalog(ctx, m)
		switch resource := catalog.Lookup(gvr); {
		case c.serves(m, resource):
			return resource, nil
		case resource != nil:
			known = resource
		case catalog == nil:
			undiscovered = append(undiscovered, m)
		}
	}
	undiscovered = slices.DeleteFunc(undiscovered, func(m *member.Member) bool { return known != nil && !c.serves(m, known) })
	switch {
	case len(undiscovered) > 0:
		return nil, c.undiscovered(fmt.Sprintf("%s may be in a cluster that has not answered", gvr.GroupResource()), undiscovered)
	case known != nil:
		return nil, c.notSelected(known, "")
	}
	return nil, Errorf(http.StatusNotFound, "no cluster of scope %q serves %s in version %s", c.Scope.Name, gvr.GroupResource(), gvr.Version)
}

func (c *Caller) serves(m *member.Member, resource *discovery.Resource) bool {
	return resource != nil && c.fleet.ingester.Selected(m.Spec(), resource)
}

func (c *Caller) notSelected(resource *discovery.Resource, namespace string) error {
	what, selector := resource.String(), fmt.Sprintf("apiVersion: %s, kind: %s", resource.GVR.GroupVersion(), resource.Kind)
	if namespace != "" {
		what, selector = fmt.Sprintf("%s in namespace %q", what, namespace), selector+", namespace: "+namespace
	}
	if !resource.Can("list") {
		return Errorf(http.StatusNotFound, "the fleet does not serve %s: use a cluster's own context, at %s", what, searchv1alpha1.ScopePath("CLUSTER"))
	}
	return Errorf(http.StatusNotFound, "no ResourceRegistry selects %s: add {%s} to one, or use a cluster's own context, at %s",
		what, selector, searchv1alpha1.ScopePath("CLUSTER"))
}

func (c *Caller) undiscovered(what string, members []*member.Member) error {
	var causes []string
	young := false
	for _, m := range members {
		causes = append(causes, m.Name+": "+c.WhyUndiscovered(m))
		young = young || c.isYoung(m)
	}
	return unavailable(young, what, causes)
}

// isYoung reports whether a client should try again for a member. A personal fleet has done the waiting itself.
func (c *Caller) isYoung(m *member.Member) bool {
	return !c.IsPersonal() && (m.Health().Connecting() || m.Health().Ready())
}

// WhyUndiscovered says why a member has no catalog.
func (c *Caller) WhyUndiscovered(m *member.Member) string {
	if problem := m.Health().Problem; problem != nil {
		return cmp.Or(c.whyConnecting(m), problem.Message)
	}
	if _, err := c.fleet.directory.Catalog(m); err != nil {
		return err.Error()
	}
	return "its APIs have not been discovered yet"
}

// unavailable returns a 503. Clients are told to retry only if waiting is all it takes: otherwise they would
// keep the cause from their user for ten more tries.
func unavailable(retry bool, what string, causes []string) *apierrors.StatusError {
	if more := len(causes) - maxWarnings; more > 0 {
		causes = append(causes[:maxWarnings], fmt.Sprintf("and %d more", more))
	}
	if retry {
		return RetryLater("%s (%s)", what, strings.Join(causes, "; "))
	}
	return Errorf(http.StatusServiceUnavailable, "%s (%s)", what, strings.Join(causes, "; "))
}

// ByVersion returns the members that have ever answered, the newest Kubernetes first.
func (c *Caller) ByVersion(ctx context.Context) []*member.Member {
	versions := map[*member.Member]*utilversion.Version{}
	var members []*member.Member
	for _, m := range c.described() {
		if c.awaitCatalog(ctx, m) == nil {
			continue
		}
		version, err := utilversion.ParseGeneric(m.Health().Version.GitVersion)
		if err != nil {
			version = utilversion.MajorMinor(0, 0)
		}
		members, versions[m] = append(members, m), version
	}
	slices.SortStableFunc(members, func(a, b *member.Member) int {
		switch {
		case versions[b].LessThan(versions[a]):
			return -1
		case versions[a].LessThan(versions[b]):
			return 1
		}
		return 0
	})
	return members
}

// CatalogOf returns all that a member serves, selected or not, or nil.
func (c *Caller) CatalogOf(m *member.Member) *discovery.Catalog {
	catalog, _ := c.fleet.directory.Catalog(m)
	return catalog
}

// Catalog returns the union of what the scope serves from its members, as the newest describes it.
func (c *Caller) Catalog(ctx context.Context) (*discovery.Catalog, error) {
	merged := &discovery.Catalog{}
	if len(c.Members) == 0 {
		return merged, c.mergeHostCatalog(ctx, merged)
	}
	members := c.ByVersion(ctx)
	if len(members) == 0 {
		return nil, c.undiscovered(fmt.Sprintf("no cluster of scope %q has answered", c.Scope.Name), c.described())
	}
	for _, m := range members {
		if catalog := c.CatalogOf(m); catalog != nil {
			for _, resource := range catalog.Resources {
				if IsSelfReview(resource.GVR.GroupResource()) || c.serves(m, resource) {
					merged.Merge(resource)
				}
			}
		}
	}
	return merged, nil
}

func (c *Caller) mergeHostCatalog(ctx context.Context, merged *discovery.Catalog) error {
	if c.fleet.options.HostCatalog == nil {
		return nil
	}
	catalog, err := c.fleet.options.HostCatalog(ctx)
	if err != nil {
		return RetryLater("scope %q has no members, and the host's APIs cannot be discovered: %v", c.Scope.Name, err)
	}
	for _, resource := range catalog.Resources {
		if c.fleet.ingester.Mentions(resource) {
			merged.Merge(resource)
		}
	}
	return nil
}

// IsSelfReview reports whether a resource is one by which callers ask about themselves. Creating one changes
// nothing, so every scope serves them.
func IsSelfReview(resource schema.GroupResource) bool {
	switch resource.Group {
	case "authorization.k8s.io":
		return resource.Resource == "selfsubjectaccessreviews" || resource.Resource == "selfsubjectrulesreviews"
	case "authentication.k8s.io":
		return resource.Resource == "selfsubjectreviews"
	}
	return false
}

// IsNamespaces reports whether a resource is the one that the fleet shows once per name.
func IsNamespaces(resource *discovery.Resource) bool {
	return resource.GVR.Group == "" && resource.GVR.Resource == "namespaces"
}
