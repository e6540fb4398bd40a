package virtualnode

import (
	"cmp"
	"encoding/json"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"fleetlens.io/fleetlens/internal/cache"
	"fleetlens.io/fleetlens/internal/member"
	"fleetlens.io/fleetlens/internal/object/resourceversion"
	fleetv1alpha1 "fleetlens.io/fleetlens/pkg/apis/fleet/v1alpha1"
)

// staleAfter is how long the cache may be behind a member that answers, before its Node stops taking pods.
const staleAfter = 30 * time.Second

var (
	podResource  = corev1.SchemeGroupVersion.WithResource("pods")
	nodeResource = corev1.SchemeGroupVersion.WithResource("nodes")
)

// view is one member's nodes and pods in the cache. It tells capacity, and when to look at a pod. It can be behind,
// so nothing is done to a pod on its word alone. changedCopies and load are for one goroutine.
type view struct {
	fleet   Fleet
	cluster string
	ours    labels.Selector

	// mu lets other goroutines read copies, which only changedCopies replaces.
	mu     sync.Mutex
	copies map[types.NamespacedName]*cache.Entry
	nodes  digests[corev1.Node, memberNode]
	pods   digests[corev1.Pod, memberPod]
}

func newView(f Fleet, virtual *fleetv1alpha1.VirtualNode) *view {
	return &view{fleet: f, cluster: virtual.Spec.Cluster, ours: labels.Set{fleetv1alpha1.VirtualNodeKey: virtual.Name}.AsSelector()}
}

// problem says why the view cannot be trusted. While that may just be a matter of waiting, settled is false.
func (v *view) problem(m *member.Member) (_ *cause, settled bool) {
	catalog, err := v.fleet.Catalog(m)
	for _, gvr := range []schema.GroupVersionResource{nodeResource, podResource} {
		resource := catalog.Lookup(gvr)
		if resource == nil {
			return causef(reasonNotSynced, "the API of member %s is not known yet", m.Name), err != nil && !m.Health().Connecting()
		}
		state := v.fleet.State(m, resource, "")
		stale := !state.StaleSince.IsZero() && time.Since(state.StaleSince) > staleAfter
		switch {
		case state.Synced && len(state.Only) == 0 && !stale:
		case state.Problem != nil && !m.Health().Connecting():
			return causef(reasonNotSynced, "the %s of member %s cannot be read: %v", gvr.Resource, m.Name, state.Problem), true
		default:
			return causef(reasonNotSynced, "the %s of member %s are being read", gvr.Resource, m.Name), stale
		}
	}
	return nil, true
}

// changedCopies returns the pods with this node's label that have come, gone or changed since the last call, and
// with all the rest too.
func (v *view) changedCopies(all bool) []types.NamespacedName {
	var changed []types.NamespacedName
	current := map[types.NamespacedName]*cache.Entry{}
	labelled, _ := v.ours.Requirements()
	for entry := range v.fleet.Snapshot(podResource).Scan(cache.Range{Cluster: v.cluster, Filter: cache.Filter{Labels: labelled}}) {
		key := types.NamespacedName{Namespace: entry.Namespace(), Name: entry.Name()}
		if current[key] = entry; all || v.copies[key] != entry {
			changed = append(changed, key)
		}
	}
	for key := range v.copies {
		if current[key] == nil {
			changed = append(changed, key)
		}
	}
	v.mu.Lock()
	defer v.mu.Unlock()
	v.copies = current
	return changed
}

// entry returns the member's pod of that name, if it has this node's label.
func (v *view) entry(key types.NamespacedName) *cache.Entry {
	entry := v.fleet.Snapshot(podResource).Get(cache.Key{Namespace: key.Namespace, Name: key.Name, Cluster: v.cluster})
	if entry == nil || !v.ours.Matches(entry.Labels()) {
		return nil
	}
	return entry
}

func (v *view) cachedCopy(key types.NamespacedName) *corev1.Pod {
	if entry := v.entry(key); entry != nil {
		return decode[corev1.Pod](entry)
	}
	return nil
}

// follows reports whether changedCopies will tell of a copy's changes. It will not if the member has taken the
// label off, or its pods cannot be cached. To be in the cache is not enough: a copy that gets there and loses its
// label between two calls is never told of.
func (v *view) follows(remote *corev1.Pod) bool {
	v.mu.Lock()
	defer v.mu.Unlock()
	return v.ours.Matches(labels.Set(remote.Labels)) && v.copies[keyOf(remote)] != nil
}

// load returns what capacity depends on.
func (v *view) load() ([]memberNode, []memberPod) {
	return v.nodes.refresh(v, nodeResource, digestNode), v.pods.refresh(v, podResource, digestPod)
}

// digests keeps the little that is needed of each entry. An entry never changes, so it is opened once.
type digests[Object, Digest any] map[*cache.Entry]Digest

func (d *digests[Object, Digest]) refresh(v *view, gvr schema.GroupVersionResource, digest func(*Object) Digest) []Digest {
	current, all := make(digests[Object, Digest], len(*d)), make([]Digest, 0, len(*d))
	for entry := range v.fleet.Snapshot(gvr).Scan(cache.Range{Cluster: v.cluster}) {
		found, known := (*d)[entry]
		if !known {
			found = digest(cmp.Or(decode[Object](entry), new(Object)))
		}
		current[entry], all = found, append(all, found)
	}
	*d = current
	return all
}

// decode returns nil for what a member should never have served.
func decode[Object any](entry *cache.Entry) *Object {
	object := new(Object)
	if json.Unmarshal(entry.AppendJSON(nil, resourceversion.Min), object) != nil {
		return nil
	}
	return object
}
