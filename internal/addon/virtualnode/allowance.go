package virtualnode

import (
	"maps"
	"slices"
	"sync"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	quota "k8s.io/apiserver/pkg/quota/v1"

	"fleetlens.io/fleetlens/internal/addon"
)

// allowance keeps a node's pods within its limits, as a kubelet's admission does. Capacity alone binds only the
// scheduler, which a pod that names its node never meets.
type allowance struct {
	mu sync.Mutex
	// shares has the requests of the pods that were let in. The informer shows only later that one has been sent.
	shares map[types.UID]corev1.ResourceList
}

// admit gives a pod a share until it ends, or says why not. It calls bound under its lock, so that an older list
// cannot take back a newer pod's share.
func (a *allowance) admit(pod *corev1.Pod, limits corev1.ResourceList, bound func() []*corev1.Pod) *cause {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.shares[pod.UID] != nil {
		return nil
	}
	shares := map[types.UID]corev1.ResourceList{}
	for _, other := range bound() {
		switch {
		case addon.Finished(other):
		case a.shares[other.UID] != nil:
			shares[other.UID] = a.shares[other.UID]
		case sent(other):
			shares[other.UID] = requests(other)
		}
	}
	a.shares = shares

	wanted := quota.RemoveZeros(requests(pod))
	for _, name := range slices.Sorted(maps.Keys(wanted)) {
		limit, capped := limits[name]
		if !capped {
			continue
		}
		asked := wanted[name]
		total := asked.DeepCopy()
		for _, share := range shares {
			total.Add(share[name])
		}
		if total.Cmp(limit) > 0 {
			return causef(reasonOverLimit, "the pod requests %s of %s, which would take the virtual node over its limit of %s", &asked, name, &limit)
		}
	}
	shares[pod.UID] = wanted
	return nil
}
