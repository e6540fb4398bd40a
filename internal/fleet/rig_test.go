package fleet

import (
	"context"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/tidwall/gjson"
	authorizationv1 "k8s.io/api/authorization/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apiserver/pkg/authentication/user"
	"k8s.io/apiserver/pkg/endpoints/request"

	"fleetlens.io/fleetlens/internal/cache"
	"fleetlens.io/fleetlens/internal/config"
	"fleetlens.io/fleetlens/internal/ingest"
	fleetv1alpha1 "fleetlens.io/fleetlens/pkg/apis/fleet/v1alpha1"
	"fleetlens.io/fleetlens/test/fakemember"
)

// rig is a fleet of two fake members that caches their ConfigMaps. Each has ns/shared, and one of its own name.
type rig struct {
	*Fleet
	t      *testing.T
	m1, m2 *fakemember.Member
	config config.Fleet
}

// withRig runs a test under synctest.
func withRig(t *testing.T, test func(*testing.T, *rig)) {
	synctest.Test(t, func(t *testing.T) {
		r := &rig{Fleet: New(Options{Ingester: ingest.DefaultOptions()}), t: t, m1: fakemember.New("m1"), m2: fakemember.New("m2")}
		r.config.Rules = []config.Rule{{Selectors: []fleetv1alpha1.ResourceSelector{{APIVersion: "v1", Kind: "ConfigMap"}}}}
		for _, fake := range []*fakemember.Member{r.m1, r.m2} {
			fake.Put("ns/shared", "1")
			fake.Put("ns/"+fake.Name, "1")
			r.config.Members = append(r.config.Members, fake.Serve(t))
		}
		go r.Run(t.Context())
		r.reconfigure()
		test(t, r)
	})
}

func (r *rig) reconfigure() {
	r.Configure(r.t.Context(), r.config)
	synctest.Wait()
}

// pass lets time go by, and the fleet come to rest.
func pass(d time.Duration) {
	time.Sleep(d)
	synctest.Wait()
}

func nobody(string, authorizationv1.ResourceAttributes) bool { return false }

func (r *rig) caller(name, scope string) *Caller {
	r.t.Helper()
	c, err := r.Open(request.WithUser(r.t.Context(), &user.DefaultInfo{Name: name}), scope)
	if err != nil {
		r.t.Fatal(err)
	}
	return c
}

func (r *rig) read(c *Caller, namespace string) Read {
	r.t.Helper()
	resource, err := c.Resource(r.t.Context(), corev1.SchemeGroupVersion.WithResource("configmaps"))
	if err != nil {
		r.t.Fatal(err)
	}
	return Read{Resource: resource, Namespace: namespace, Selection: &Selection{}}
}

func valueOf(e *cache.Entry) string {
	return e.Name() + "@" + e.Cluster() + "=" + gjson.GetBytes(e.AppendJSON(nil, 1e15), "data.value").Str
}

// wantList lists namespace ns in the scope all. warning is part of the only Warning, or "" for none.
func (r *rig) wantList(name, objects, warning string) *Listing {
	r.t.Helper()
	c := r.caller(name, "all")
	l, err := c.List(r.t.Context(), r.read(c, "ns"), 0)
	if err != nil {
		r.t.Fatal(err)
	}
	var got []string
	for e := range l.After(cache.Key{}) {
		got = append(got, valueOf(e))
	}
	warned := len(l.Warnings) == 1 && warning != "" && strings.Contains(l.Warnings[0], warning)
	if strings.Join(got, " ") != objects || !warned && (warning != "" || len(l.Warnings) > 0) {
		r.t.Fatalf("%s lists %v with the warnings %q, want [%s] and %q", name, got, l.Warnings, objects, warning)
	}
	return l
}

// watching is a watch that is being read. Its fields may be looked at once the fleet is at rest.
type watching struct {
	events []string
	err    error
}

func (r *rig) watch(name, namespace string, after int64) *watching {
	c, seen := r.caller(name, "all"), &watching{}
	w, err := c.Watch(r.t.Context(), r.read(c, namespace), after)
	if err != nil {
		return &watching{err: err}
	}
	go func(ctx context.Context) {
		defer w.Close()
		for seen.err == nil {
			changes, _, err := w.Next(ctx, nil)
			for _, change := range changes {
				seen.events = append(seen.events, string(change.Type)+" "+valueOf(change.Entry))
			}
			if err != nil {
				seen.err = err
			}
		}
	}(r.t.Context())
	return seen
}

func (w *watching) wantOpen(t *testing.T, events ...string) {
	t.Helper()
	if synctest.Wait(); w.err != nil || !slices.Equal(w.events, events) {
		t.Fatalf("the watch has had %q and the error %v, want %q and none", w.events, w.err, events)
	}
}
