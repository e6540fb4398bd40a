package rollout

import (
	"context"
	"io"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/dynamic"
	"sigs.k8s.io/yaml"

	searchv1alpha1 "fleetlens.io/fleetlens/pkg/apis/search/v1alpha1"
	searchclient "fleetlens.io/fleetlens/pkg/generated/clientset/versioned/typed/search/v1alpha1"
)

// parse reads an object whose outer braces are left out.
func parse(t *testing.T, fields string) *unstructured.Unstructured {
	t.Helper()
	object := &unstructured.Unstructured{}
	if err := yaml.Unmarshal([]byte("{"+fields+"}"), object); err != nil {
		t.Fatal(err)
	}
	return object
}

// holding is a resource that has one object, or none.
type holding struct {
	dynamic.ResourceInterface
	object *unstructured.Unstructured
}

// Watch is refused.
func (holding) Watch(context.Context, metav1.ListOptions) (watch.Interface, error) {
	return nil, apierrors.NewForbidden(schema.GroupResource{}, "", nil)
}

func (h holding) Get(_ context.Context, name string, _ metav1.GetOptions, _ ...string) (*unstructured.Unstructured, error) {
	if h.object == nil {
		return nil, apierrors.NewNotFound(schema.GroupResource{}, name)
	}
	return h.object, nil
}

// stepBetween returns a step that has turned one state of an object into another.
func stepBetween(before, after *unstructured.Unstructured) *step {
	c := &cluster{options: &Options{FieldManager: "fleetlens"}}
	c.add(refOf(after), applying{manifest: after})
	s := c.steps[0]
	s.seen, s.planned, s.outcome = before, after, Unchanged
	if s.action, s.fields = compare(s.kind(), before, after); s.action != None {
		s.before, s.after, s.outcome = before, after, Changed
	}
	return s
}

func pendingWith(t *testing.T, s *step, live *unstructured.Unstructured) string {
	t.Helper()
	s.resource = holding{object: live}
	rollout, err := s.rollout(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	return rollout.Pending
}

func TestAnObjectThatHasLostTheChangeHasNotRolledOut(t *testing.T) {
	state := func(spec, metadata, manager, field string) *unstructured.Unstructured {
		return parse(t, `apiVersion: example.com/v1, kind: Widget, spec: {`+spec+`}, metadata: {name: a, `+metadata+
			`managedFields: [{manager: `+manager+`, fieldsV1: {"f:spec": {"f:`+field+`": {}}}}]}`)
	}
	const owned = "ownerReferences: [{kind: Shop, name: s, controller: true}], "
	old, wanted := state("image: old, size: 1", "", "helm", "image"), state("image: new, size: 1", "", "fleetlens", "image")
	for name, before := range map[string]*unstructured.Unstructured{"created": nil, "updated": old, "found as wanted": wanted} {
		if got := pendingWith(t, stepBetween(before, wanted), state("image: other, size: 1", "", "kubectl", "image")); !strings.Contains(got, `"kubectl" has changed spec.image`) {
			t.Errorf("%s, and then overridden: got %q", name, got)
		}
		if got := pendingWith(t, stepBetween(before, wanted), state("image: new, size: 2", "", "kubectl", "size")); got != "" {
			t.Errorf("%s, and then changed in another field: got %q", name, got)
		}
	}
	old, wanted = state("image: old, replicas: 1", owned, "operator", "image"), state("image: new, replicas: 2", owned, "fleetlens", "image")
	if got := pendingWith(t, stepBetween(old, wanted), old); !strings.Contains(got, "shop/s controls it, and spec.image has changed") {
		t.Errorf("undone by its owner: got %q", got)
	}
	if got := pendingWith(t, stepBetween(old, wanted), state("image: new, replicas: 3", owned, "kube-controller-manager", "replicas")); got != "" {
		t.Errorf("scaled: got %q", got)
	}
}

func TestAJobThatIsGoneHasPassedOnlyIfItWasSeenToComplete(t *testing.T) {
	const job = "apiVersion: batch/v1, kind: Job, metadata: {name: a}"
	running, complete := parse(t, job), parse(t, job+`, status: {conditions: [{type: Complete, status: "True"}]}`)
	s := stepBetween(nil, running)
	if got := pendingWith(t, s, nil); !strings.Contains(got, "before it was seen to complete") {
		t.Errorf("never seen to end: got %q", got)
	}
	if got := pendingWith(t, s, complete) + pendingWith(t, s, nil) + pendingWith(t, stepBetween(complete, complete), nil); got != "" {
		t.Errorf("seen to complete: got %q", got)
	}
}

// reporting answers each query with one problem.
type reporting struct {
	searchclient.QueryInterface
	problem searchv1alpha1.Problem
}

func (r reporting) Create(_ context.Context, query *searchv1alpha1.Query, _ metav1.CreateOptions) (*searchv1alpha1.Query, error) {
	query.Status.Problems = []searchv1alpha1.Problem{r.problem}
	return query, nil
}

func TestWhatAnEarlierRunHasBrokenIsNotKnownToTheNext(t *testing.T) {
	written := time.Date(2026, 1, 1, 12, 0, 0, 0, time.UTC)
	policy := parse(t, `apiVersion: networking.k8s.io/v1, kind: NetworkPolicy,
  metadata: {name: a, namespace: shop, managedFields: [{manager: fleetlens, time: "2026-01-01T12:00:00Z"}]}`)
	for later, want := range map[time.Duration]bool{-time.Minute: false, 0: true, time.Minute: true, time.Hour: false} {
		problem := searchv1alpha1.Problem{
			ObjectRef: searchv1alpha1.ObjectRef{APIVersion: "apps/v1", Kind: "Deployment", Namespace: "shop", Name: "web"},
			Severity:  searchv1alpha1.SeverityCritical, Since: metav1.NewTime(written.Add(later)),
		}
		p := Apply([]*Member{{Name: "m1"}}, []*unstructured.Unstructured{policy}, false, Options{FieldManager: "fleetlens", Timeout: 5 * time.Minute, Queries: reporting{problem: problem}})
		c := p.clusters[0]
		c.steps[0].seen, c.steps[0].outcome = policy, Unchanged
		if err := p.noteKnownProblems(t.Context(), c); err != nil || c.counts(t.Context(), problem) != want {
			t.Errorf("a problem that began %s after the write: want it to count: %t; error %v", later, want, err)
		}
	}
}

// staleUntil answers that its cluster is stale before a time.
type staleUntil struct {
	searchclient.QueryInterface
	current time.Time
}

func (s staleUntil) Create(_ context.Context, query *searchv1alpha1.Query, _ metav1.CreateOptions) (*searchv1alpha1.Query, error) {
	if time.Now().Before(s.current) {
		query.Status.Members = []searchv1alpha1.QueryMember{{Name: "m1", State: searchv1alpha1.MemberStale, Message: "too old"}}
	}
	return query, nil
}

func TestAClusterIsJudgedIfItIsStaleOnlyBriefly(t *testing.T) {
	settings := parse(t, "apiVersion: v1, kind: ConfigMap, metadata: {name: a, namespace: shop}")
	for _, staleFor := range []time.Duration{0, time.Second, stalePatience, time.Hour} {
		synctest.Test(t, func(t *testing.T) {
			began := time.Now()
			p := Apply([]*Member{{Name: "m1"}}, []*unstructured.Unstructured{settings}, false, Options{Queries: staleUntil{current: began.Add(staleFor)}})
			_, err := p.problems(t.Context(), p.clusters[0])
			if took := time.Since(began); (err != nil) != (staleFor > stalePatience) || took != min(staleFor, stalePatience) {
				t.Errorf("stale for %s: got %v after %s", staleFor, err, took)
			}
		})
	}
}

func TestTheSoakBeginsOnceAStaleClusterIsCurrent(t *testing.T) {
	const staleFor = 4 * time.Second
	settings := parse(t, "apiVersion: v1, kind: ConfigMap, metadata: {name: a, namespace: shop}")
	for _, soak := range []time.Duration{0, 5 * time.Second} {
		synctest.Test(t, func(t *testing.T) {
			began := time.Now()
			options := Options{Queries: staleUntil{current: began.Add(staleFor)}, Timeout: time.Minute}
			p := Apply([]*Member{{Name: "m1"}}, []*unstructured.Unstructured{settings}, false, options)
			err := p.await(t.Context(), p.clusters, nil, soak, &progress{out: io.Discard})
			if took := time.Since(began); err != nil || took != staleFor+soak {
				t.Errorf("with a soak of %s: got %v after %s", soak, err, took)
			}
		})
	}
}
