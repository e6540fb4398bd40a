package search

import (
	"cmp"
	"context"
	"fmt"
	"iter"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/kubernetes/scheme"

	"fleetlens.io/fleetlens/internal/cache"
	"fleetlens.io/fleetlens/internal/fleet"
	"fleetlens.io/fleetlens/internal/member"
	"fleetlens.io/fleetlens/internal/member/discovery"
	searchv1alpha1 "fleetlens.io/fleetlens/pkg/apis/search/v1alpha1"
)

// related answers with an object and what belongs with it. Which kinds it needs shows only on the way, so it walks
// again, over one newer snapshot, whenever a walk has asked for kinds that were not open.
func related(ctx context.Context, caller *fleet.Caller, s *stores, p *plan) (*searchv1alpha1.QueryStatus, error) {
	name := *p.Related
	n, start, err := openNeighbourhood(ctx, caller, name)
	if err != nil {
		return nil, err
	}
	n.stores = s
	if p.AllKinds {
		n.wantAllKinds(start)
	}
	var g *graph
	for g == nil || len(n.wanted) > 0 {
		if err := n.open(ctx); err != nil {
			return nil, err
		}
		if start.err != nil {
			return nil, start.err
		}
		root, found := n.get(ctx, start, name.Name)
		if n.err != nil {
			return nil, n.err
		} else if !found {
			return nil, apierrors.NewNotFound(start.resource.GVR.GroupResource(), name.Name+"@"+name.Cluster)
		}
		g = walk(ctx, n, root, p.page.limit)
	}
	if err := cmp.Or(ctx.Err(), n.err); err != nil {
		return nil, err
	}
	var unsearched []searchv1alpha1.Unchecked
	if p.AllKinds { // without it, this would tell which kinds others have had cached
		unsearched = n.unsearched(start)
	}
	status := n.describe()
	status.Unchecked = unsearched
	r := newRun(p, status)
	for _, node := range g.nodes {
		if !r.addRow(ctx, node) {
			break
		}
	}
	shown := len(status.Rows)
	status.Total, status.Matched = int64(shown), int64(shown)
	status.Edges = slices.DeleteFunc(g.edges, func(e searchv1alpha1.Edge) bool { return g.places[e.From] >= shown || g.places[e.To] >= shown })
	if g.cutShort || shown < len(g.nodes) {
		status.Complete = false
		status.Warnings = append(status.Warnings, fmt.Sprintf("more than these %d objects are related: raise the limit, or ask about one further down", shown))
	}
	return status, r.err
}

// neighbourhood is a view of one member that grows as it is asked for kinds.
type neighbourhood struct {
	view
	member *member.Member
	known  map[readKey]*read
	wanted []*read
	// near and remote hold, by namespace, the reads of what is in the cache there, and of what has to be fetched.
	near, remote map[string][]*read
	scanned      map[scanKey][]item
	// err is the first failure of a scan.
	err error
}

func openNeighbourhood(ctx context.Context, caller *fleet.Caller, name searchv1alpha1.ObjectName) (*neighbourhood, *read, error) {
	m := caller.Member(name.Cluster)
	if m == nil {
		return nil, nil, invalid(specPath("related", "cluster"), "scope %q has no cluster %.70q", caller.Scope.Name, name.Cluster)
	}
	catalog, err := caller.Catalog(ctx)
	if err != nil {
		return nil, nil, err
	}
	resources, err := resolve(ctx, caller, catalog, specPath("related", "kind"), name.Kind)
	switch {
	case err != nil:
		return nil, nil, err
	case len(resources) > 1:
		return nil, nil, invalid(specPath("related", "kind"), "%q is a category: name one kind", name.Kind)
	case resources[0].Namespaced && name.Namespace == "":
		return nil, nil, invalid(specPath("related", "namespace"), "%s are in namespaces: name one", resources[0])
	}
	n := &neighbourhood{member: m, known: map[readKey]*read{}, near: map[string][]*read{}, remote: map[string][]*read{}, scanned: map[scanKey][]item{}}
	n.caller, n.members = caller, []searchv1alpha1.QueryMember{{Name: m.Name, State: searchv1alpha1.MemberCurrent}}
	n.noteNamesakes(catalog, name.Kind)
	if own := n.resource(resources[0].GVK().GroupKind()); own != nil {
		resources[0] = own
	}
	return n, n.want(resources[0], name.Namespace, false), nil
}

func (n *neighbourhood) open(ctx context.Context) error {
	wanted := n.wanted
	n.wanted, n.version = nil, 0
	if err := n.add(wanted, "", ""); err != nil {
		return err
	}
	if err := n.openInEachStore(ctx, wanted); err != nil {
		return err
	}
	return n.align()
}

// resource returns the member's resource of a kind, or nil.
func (n *neighbourhood) resource(kind schema.GroupKind) *discovery.Resource {
	if catalog := n.caller.CatalogOf(n.member); catalog != nil {
		for _, r := range catalog.Resources {
			if r.Preferred && r.GVK().GroupKind() == kind {
				return r
			}
		}
	}
	return nil
}

// read returns the read of a kind, which has no objects until it is open.
func (n *neighbourhood) read(kind schema.GroupKind, namespace string) *read {
	if resource := n.resource(kind); resource != nil {
		return n.want(resource, namespace, false)
	}
	return &read{}
}

func (n *neighbourhood) want(resource *discovery.Resource, namespace string, unnamed bool) *read {
	if !resource.Namespaced {
		namespace = ""
	}
	key := readKey{resource.GVR, namespace}
	if n.known[key] == nil {
		n.known[key] = &read{resource: resource, namespace: namespace, members: []*member.Member{n.member}, unnamed: true}
		n.wanted = append(n.wanted, n.known[key])
	}
	n.known[key].unnamed = n.known[key].unnamed && unnamed
	return n.known[key]
}

// everything returns the reads of what is cached in a namespace, or anywhere for "".
func (n *neighbourhood) everything(namespace string) []*read {
	if _, known := n.near[namespace]; !known {
		n.near[namespace] = nil
		for _, r := range n.fit(cachedReads(n.caller, []*member.Member{n.member}, slices.DeleteFunc([]string{namespace}, isEmpty))) {
			n.near[namespace] = append(n.near[namespace], n.want(r.resource, r.namespace, true))
		}
	}
	return n.near[namespace]
}

// ownable returns the member's resources that an object could own. Events and Leases are many, and tell nothing of it.
func (n *neighbourhood) ownable(root *read) (resources []*discovery.Resource) {
	if catalog := n.caller.CatalogOf(n.member); catalog != nil {
		for _, r := range catalog.Resources {
			if r.Preferred && r.Can("watch") && (r.Namespaced || !root.resource.Namespaced) && r.Kind != "Event" && r.Kind != "Lease" {
				resources = append(resources, r)
			}
		}
	}
	return resources
}

// wantAllKinds has a walk look in every kind. Below a built-in object without a namespace, such as a node, that would
// cache the whole cluster for little.
func (n *neighbourhood) wantAllKinds(root *read) {
	if !root.resource.Namespaced && scheme.Scheme.IsGroupRegistered(root.resource.GVR.Group) {
		return
	}
	resources := n.ownable(root)
	n.everything(root.namespace)
	for _, resource := range resources[:min(len(resources), maxSurveyKinds)] {
		r := n.want(resource, root.namespace, true)
		if r.locate(n.caller, "", ""); !r.isRemote() && !slices.Contains(n.near[root.namespace], r) {
			n.near[root.namespace] = append(n.near[root.namespace], r)
		}
	}
}

// unsearched returns the kinds in which a walk has not looked for what its root owns.
func (n *neighbourhood) unsearched(root *read) []searchv1alpha1.Unchecked {
	var g gaps
	for _, resource := range n.ownable(root) {
		switch r := n.known[readKey{resource.GVR, root.namespace}]; {
		case r == nil:
			g.add(n.member.Name, resource.String(), "that would take too many lists")
		case apierrors.IsForbidden(r.err):
			g.add(n.member.Name, resource.String(), "you may not list them")
		case apierrors.IsNotFound(r.err):
			g.add(n.member.Name, resource.String(), "no ResourceRegistry selects them")
		case r.err != nil:
			g.add(n.member.Name, resource.String(), "they could not be read")
		}
	}
	return g.list()
}

func isEmpty(text string) bool { return text == "" }

// describe leaves out the kinds that were tried only because a store has them, and that the caller may not list.
func (n *neighbourhood) describe() *searchv1alpha1.QueryStatus {
	n.reads = slices.DeleteFunc(n.reads, func(r *read) bool {
		return r.unnamed && r.err != nil && (!r.isRemote() || apierrors.IsForbidden(r.err))
	})
	for _, r := range n.reads {
		for i := range r.parts {
			if apierrors.IsForbidden(r.err) {
				r.parts[i].Message = r.refusal()
			}
		}
	}
	return n.view.describe()
}

// scan yields a read's objects within a range. Whoever gives a filter must check it too. A walk asks the same many
// times, so what a remote store has answered is remembered.
func (n *neighbourhood) scan(ctx context.Context, r *read, within cache.Range) iter.Seq[item] {
	if r.visibility == nil || n.err != nil {
		return slices.Values([]item{})
	}
	objects := func(yield func(item) bool) {
		for object, err := range r.store.objects(ctx, []*read{r}, narrowing{Range: within}) {
			n.err = cmp.Or(n.err, err)
			if err != nil || !yield(object) {
				return
			}
		}
	}
	if !r.isRemote() {
		return objects
	}
	key := scanKey{r, within.Owner, within.Filter.LabelSelector(), within.Filter.FieldSelector()}
	if _, known := n.scanned[key]; !known {
		n.scanned[key] = slices.Collect(objects)
	}
	return slices.Values(n.scanned[key])
}

type scanKey struct {
	*read
	owner, labels, fields string
}

// get finds an object in a read of one member and namespace.
func (n *neighbourhood) get(ctx context.Context, r *read, name string) (item, bool) {
	for next := range n.scan(ctx, r, cache.Range{After: cache.Key{Namespace: r.namespace, Name: name}, Filter: fieldIs(cache.FieldName, name)}) {
		return next, next.Name() == name
	}
	return item{}, false
}

func fieldIs(field, value string) cache.Filter {
	return cache.Filter{Fields: fields.OneTermEqualSelector(field, value).Requirements()}
}
