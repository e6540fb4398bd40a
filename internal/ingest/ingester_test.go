package ingest

import (
	"slices"
	"testing"
	"testing/synctest"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"fleetlens.io/fleetlens/internal/cache"
	"fleetlens.io/fleetlens/internal/config"
	"fleetlens.io/fleetlens/internal/member"
	"fleetlens.io/fleetlens/internal/member/discovery"
	fleetv1alpha1 "fleetlens.io/fleetlens/pkg/apis/fleet/v1alpha1"
	"fleetlens.io/fleetlens/test/fakemember"
)

var configMaps = &discovery.Resource{
	GVR:         corev1.SchemeGroupVersion.WithResource("configmaps"),
	APIResource: metav1.APIResource{Kind: "ConfigMap", Namespaced: true, Verbs: []string{"list", "watch"}},
}

// rig is an ingester of fake members.
type rig struct {
	*Ingester
	t         *testing.T
	inventory *member.Inventory
}

func newRig(t *testing.T, options Options, fakes ...*fakemember.Member) *rig {
	directory := &discovery.Directory{}
	r := &rig{Ingester: New(cache.New(time.Now()), directory, options), t: t}
	r.inventory = member.NewInventory(directory.Follow, r.Follow)
	var specs []member.Spec
	for _, fake := range fakes {
		specs = append(specs, fake.Serve(t))
	}
	r.inventory.Apply(t.Context(), specs)
	go r.Run(t.Context())
	synctest.Wait()
	return r
}

// selects makes ConfigMaps in some namespaces all that is selected.
func (r *rig) selects(onDemand bool, namespaces ...string) {
	var rule config.Rule
	for _, namespace := range namespaces {
		rule.Selectors = append(rule.Selectors, fleetv1alpha1.ResourceSelector{APIVersion: "v1", Kind: "ConfigMap", Namespace: namespace, OnDemand: onDemand})
	}
	r.SetRules([]config.Rule{rule})
	synctest.Wait()
}

func (r *rig) member(name string) *member.Member { return member.Find(r.inventory.Members(), name) }

// ask demands a member's ConfigMaps in a namespace, and ends the test if that is refused.
func (r *rig) ask(user, name, namespace string) {
	r.t.Helper()
	if err := r.Demand(user, r.member(name), configMaps, namespace); err != nil {
		r.t.Fatal(err)
	}
}

func (r *rig) wantCached(want ...string) {
	r.t.Helper()
	synctest.Wait()
	var got []string
	for e := range r.cache.Collection(configMaps.GVR).Snapshot().Scan(cache.Range{}) {
		got = append(got, e.Namespace()+"/"+e.Name()+"@"+e.Cluster())
	}
	if !slices.Equal(got, want) {
		r.t.Fatalf("the cache has %v, want %v", got, want)
	}
}

func fakeWith(name string, keys ...string) *fakemember.Member {
	fake := fakemember.New(name)
	for _, key := range keys {
		fake.Put(key, "1")
	}
	return fake
}

func TestTheCacheFollowsTheRules(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, DefaultOptions(), fakeWith("m1", "a/x", "b/x", "/node"))
		r.wantCached()
		r.selects(false, "a")
		r.wantCached("a/x@m1")
		if state := r.State(r.member("m1"), configMaps, ""); !state.Synced || !slices.Equal(state.Only, []string{"a"}) {
			t.Errorf("a read of all namespaces has the state %+v, want it synced and limited to a", state)
		}
		if state := r.State(r.member("m1"), configMaps, "b"); state.Mode != Unselected {
			t.Errorf("namespace b is %v", state.Mode)
		}
		r.selects(false)
		r.wantCached()
	})
}

func TestWideningAndNarrowingCostsWatchersNothing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		fake := fakeWith("m1", "a/x", "b/x")
		r := newRig(t, DefaultOptions(), fake)
		r.selects(false, "a")
		watcher, err := r.cache.Collection(configMaps.GVR).Watch(cache.Part{Namespace: "a"}, r.cache.Version())
		if err != nil {
			t.Fatal(err)
		}
		r.selects(false, "", "a")
		r.wantCached("a/x@m1", "b/x@m1")
		if streams := r.Report(r.member("m1")).Streams; len(streams) != 1 || streams[0].Namespace != "" {
			t.Errorf("the streams are %+v, want the cluster-wide one alone", streams)
		}
		r.selects(false, "a")
		fake.Put("a/y", "1")
		r.wantCached("a/x@m1", "a/y@m1")
		if events, _, err := watcher.Next(); err != nil || len(events) != 1 || fake.Count("list", "configmaps") != 2 {
			t.Errorf("a watcher of a got %d events and %v, after %d lists; want the one change, and no list for narrowing",
				len(events), err, fake.Count("list", "configmaps"))
		}
	})
}

func TestWhatIsCachedOnDemandGoesWhenIdle(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		options := DefaultOptions()
		r := newRig(t, options, fakeWith("m1", "a/x", "b/x"))
		r.selects(true, "")
		r.wantCached()
		r.ask("ann", "m1", "a")
		time.Sleep(options.OnDemandIdle / 2)
		r.ask("ann", "m1", "b")
		r.wantCached("a/x@m1", "b/x@m1")
		time.Sleep(options.OnDemandIdle * 3 / 4)
		r.wantCached("b/x@m1")
	})
}

func TestAMemberThatLeavesTakesItsObjects(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, DefaultOptions(), fakeWith("m1", "a/x"), fakeWith("m2", "a/x"))
		r.selects(false, "")
		r.wantCached("a/x@m1", "a/x@m2")
		r.inventory.Apply(t.Context(), []member.Spec{*r.member("m2").Spec()})
		r.wantCached("a/x@m2")
	})
}
