package virtualnode

import (
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"fleetlens.io/fleetlens/internal/cache"
	"fleetlens.io/fleetlens/internal/object/table"
	fleetv1alpha1 "fleetlens.io/fleetlens/pkg/apis/fleet/v1alpha1"
)

// cachedFleet is a Fleet that has nothing but a cache.
type cachedFleet struct {
	Fleet
	cache *cache.Cache
}

func (f cachedFleet) Snapshot(resource schema.GroupVersionResource) cache.Snapshot {
	return f.cache.Collection(resource).Snapshot()
}

func TestACopyIsFollowedOnlyOnceItsLossWouldBeTold(t *testing.T) {
	fleet := cachedFleet{cache: cache.New(time.Now())}
	v, pods := newView(fleet, from[fleetv1alpha1.VirtualNode](t, testVirtualNode)), fleet.cache.Collection(podResource)
	source := &cache.Source{Cluster: "m1", Kind: podResource.GroupVersion().WithKind("Pod"), Layout: table.NewLayout(podResource.GroupResource(), nil, nil)}
	put := func(object string) *corev1.Pod {
		entry, err := pods.NewEntry(source, []byte(object), nil)
		if err != nil {
			t.Fatal(err)
		}
		pods.Put(entry)
		return from[corev1.Pod](t, object)
	}
	remote := put(`{"metadata":{"namespace":"batch","name":"p","resourceVersion":"1","labels":{"fleetlens.io/virtual-node":"spare"}}}`)
	if v.follows(remote) {
		t.Error("a copy that no round has seen could lose its label untold")
	}
	if changed := v.changedCopies(false); len(changed) != 1 || !v.follows(remote) {
		t.Errorf("a round told of %v, and the copy is followed: %t", changed, v.follows(remote))
	}
	put(`{"metadata":{"namespace":"batch","name":"p","resourceVersion":"2"}}`)
	if changed := v.changedCopies(false); len(changed) != 1 || v.follows(remote) {
		t.Errorf("without its label, a round told of %v, and the copy is followed: %t", changed, v.follows(remote))
	}
}
