package search

import (
	"cmp"
	"context"
	"iter"
	"slices"

	"github.com/tidwall/gjson"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"fleetlens.io/fleetlens/internal/cache"
	"fleetlens.io/fleetlens/internal/query/snapshot"
	searchv1alpha1 "fleetlens.io/fleetlens/pkg/apis/search/v1alpha1"
)

// owns has what built-in controllers make. These kinds are cached for a walk; others are searched if a store has them.
var owns = map[string]string{
	"Deployment.apps": "ReplicaSet.apps", "ReplicaSet.apps": "Pod", "ReplicationController": "Pod", "StatefulSet.apps": "Pod",
	"DaemonSet.apps": "Pod", "CronJob.batch": "Job.batch", "Job.batch": "Pod", "Service": "EndpointSlice.discovery.k8s.io",
}

// graph is the objects that a walk has reached, the nearest first.
type graph struct {
	*neighbourhood
	// scan and get are the neighbourhood's, within the walk's context.
	scan func(*read, cache.Range) iter.Seq[item]
	get  func(r *read, name string) (item, bool)

	nodes    []item
	edges    []searchv1alpha1.Edge
	cutShort bool

	limit int
	// places and selectors are by UID.
	places    map[string]int
	selectors map[string]labels.Selector
	linked    map[searchv1alpha1.Edge]bool
}

// walk goes from the root down to its pods and from them to what they need, and up to every owner. It never goes
// down again from an owner, or back from a node, since that would reach most of the cluster.
func walk(ctx context.Context, n *neighbourhood, root item, limit int) *graph {
	g := &graph{
		neighbourhood: n, limit: limit, nodes: []item{root},
		scan:   func(r *read, within cache.Range) iter.Seq[item] { return n.scan(ctx, r, within) },
		get:    func(r *read, name string) (item, bool) { return n.get(ctx, r, name) },
		places: map[string]int{root.UID(): 0}, selectors: map[string]labels.Selector{}, linked: map[searchv1alpha1.Edge]bool{},
	}
	each := func(visit func(item)) {
		for i := 0; i < len(g.nodes) && ctx.Err() == nil; i++ {
			visit(g.nodes[i])
		}
	}
	each(g.addOwned)
	if kindOf(root) == "Service" {
		g.addSelected(root)
	}
	each(g.addNeeds)
	g.addUsers(root)
	each(g.addOwners)
	g.addEvents()
	return g
}

func kindOf(object item) string { return object.Source().Kind.GroupKind().String() }

func fieldOf(object item, path string) gjson.Result {
	return gjson.Get((&subject{item: object}).JSON(), path)
}

func (g *graph) kind(name, namespace string) *read {
	return g.read(schema.ParseGroupKind(name), namespace)
}

func (g *graph) link(from, to item, how searchv1alpha1.EdgeType) {
	for _, object := range []item{from, to} {
		if _, reached := g.places[object.UID()]; reached {
			continue
		}
		if len(g.nodes) == g.limit {
			g.cutShort = true
			return
		}
		g.places[object.UID()], g.nodes = len(g.nodes), append(g.nodes, object)
	}
	if edge := (searchv1alpha1.Edge{From: from.UID(), To: to.UID(), Type: how}); !g.linked[edge] {
		g.linked[edge], g.edges = true, append(g.edges, edge)
	}
}

func (g *graph) addOwned(owner item) {
	for _, r := range g.everything(owner.Namespace()) {
		g.addOwnedIn(r, owner)
	}
	kind, known := owns[kindOf(owner)]
	// A remote store takes a request for each owner and kind, so below the root the many built-in owners are spared.
	if g.places[owner.UID()] == 0 || !known && kindOf(owner) != "Pod" {
		for _, r := range g.everythingRemote(owner.Namespace()) {
			g.addOwnedIn(r, owner)
		}
	}
	if known {
		g.addOwnedIn(g.kind(kind, owner.Namespace()), owner)
	}
}

func (g *graph) addOwnedIn(r *read, owner item) {
	for owned := range g.scan(r, cache.Range{Owner: owner.UID()}) {
		g.link(owner, owned, searchv1alpha1.EdgeOwns)
	}
}

func (g *graph) addOwners(owned item) {
	for _, reference := range fieldOf(owned, "metadata.ownerReferences").Array() {
		kind := schema.FromAPIVersionAndKind(reference.Get("apiVersion").Str, reference.Get("kind").Str).GroupKind()
		if owner, found := g.get(g.read(kind, owned.Namespace()), reference.Get("name").Str); found && owner.UID() == reference.Get("uid").Str {
			g.link(owner, owned, searchv1alpha1.EdgeOwns)
		}
	}
}

func selectorOf(service item) labels.Selector {
	want := labels.Set{}
	for key, value := range fieldOf(service, "spec.selector").Map() {
		want[key] = value.Str
	}
	if len(want) == 0 {
		return labels.Nothing()
	}
	return labels.SelectorFromValidatedSet(want)
}

func (g *graph) addSelected(service item) {
	selector := selectorOf(service)
	wanted, selects := selector.Requirements()
	if !selects {
		return
	}
	for pod := range g.scan(g.kind("Pod", service.Namespace()), cache.Range{Filter: cache.Filter{Labels: wanted}}) {
		if selector.Matches(pod.Labels()) {
			g.link(service, pod, searchv1alpha1.EdgeSelects)
		}
	}
}

// addNeeds adds a pod's node, its Services, and what it uses.
func (g *graph) addNeeds(pod item) {
	if kindOf(pod) != "Pod" {
		return
	}
	if name, _ := pod.Field(cache.FieldNode); name != "" {
		if node, found := g.get(g.kind("Node", ""), name); found {
			g.link(pod, node, searchv1alpha1.EdgeRunsOn)
		}
	}
	for service := range g.scan(g.kind("Service", pod.Namespace()), cache.Range{}) {
		if g.selectors[service.UID()] == nil {
			g.selectors[service.UID()] = selectorOf(service)
		}
		if g.selectors[service.UID()].Matches(pod.Labels()) {
			g.link(service, pod, searchv1alpha1.EdgeSelects)
		}
	}
	spec := fieldOf(pod, "spec")
	for _, kind := range snapshot.UsedKinds {
		for _, name := range snapshot.NamesIn(spec, kind) {
			if used, found := g.get(g.kind(kind, pod.Namespace()), name); found {
				g.link(pod, used, searchv1alpha1.EdgeUses)
			}
		}
	}
}

// addUsers adds the pods on a node, the pods that use an object, or the object that an event is about.
func (g *graph) addUsers(root item) {
	switch kind := kindOf(root); {
	case kind == "Node":
		for pod := range g.scan(g.kind("Pod", ""), cache.Range{Filter: fieldIs(cache.FieldNode, root.Name())}) {
			if node, _ := pod.Field(cache.FieldNode); node == root.Name() {
				g.link(pod, root, searchv1alpha1.EdgeRunsOn)
			}
		}
	case slices.Contains(snapshot.UsedKinds, kind):
		for pod := range g.scan(g.kind("Pod", root.Namespace()), cache.Range{}) {
			if slices.Contains(snapshot.NamesIn(fieldOf(pod, "spec"), kind), root.Name()) {
				g.link(pod, root, searchv1alpha1.EdgeUses)
			}
		}
	case kind == "Event":
		about := fieldOf(root, "involvedObject")
		kind := schema.FromAPIVersionAndKind(about.Get("apiVersion").Str, about.Get("kind").Str).GroupKind()
		if object, found := g.get(g.read(kind, root.Namespace()), about.Get("name").Str); found {
			g.link(object, root, searchv1alpha1.EdgeReports)
		}
	}
}

// addEvents adds the events in the root's namespace. Those of an object without one are in default.
func (g *graph) addEvents() {
	for event := range g.scan(g.kind("Event", cmp.Or(g.nodes[0].Namespace(), metav1.NamespaceDefault)), cache.Range{}) {
		uid, _ := event.Field("involvedObject.uid")
		// A kubelet gives its node's name as the UID.
		if kind, _ := event.Field("involvedObject.kind"); kind == "Node" && kindOf(g.nodes[0]) == kind && uid == g.nodes[0].Name() {
			uid = g.nodes[0].UID()
		}
		if place, reached := g.places[uid]; reached {
			g.link(g.nodes[place], event, searchv1alpha1.EdgeReports)
		}
	}
}
