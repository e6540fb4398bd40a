package rollout

import (
	"context"
	"errors"
	"io"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/dynamic/fake"
	"k8s.io/client-go/kubernetes/scheme"
)

func TestRevertingACreationAndItsDeletionMakesNothing(t *testing.T) {
	object := parse(t, "apiVersion: v1, kind: ConfigMap, metadata: {name: a, uid: u}")
	if got, left := (undoing{{before: object}, {after: object}}).wanted(nil); got != nil || left != nil {
		t.Errorf("got %v, and %q is left", got, left)
	}
}

func TestAClusterInWhichARevertLeavesAllIsNotChanged(t *testing.T) {
	state := func(value string) *unstructured.Unstructured {
		return parse(t, "apiVersion: v1, kind: ConfigMap, metadata: {name: a, namespace: shop}, data: {k: "+value+"}")
	}
	for live, want := range map[string]string{"old": "unchanged", "rival": "not changed"} {
		p := newPlan([]*Member{{
			Name: "m1", objects: fake.NewSimpleDynamicClient(scheme.Scheme, state(live)),
			resources: map[schema.GroupVersion][]metav1.APIResource{{Version: "v1"}: {{Name: "configmaps", Kind: "ConfigMap", Namespaced: true}}},
		}}, Options{})
		p.clusters[0].add(refOf(state(live)), undoing{{state("old"), state("bad")}})
		err := p.Preview(t.Context())
		if got, detail := p.clusters[0].result(); err != nil || got != want {
			t.Errorf("with the value %s: got %s (%s), %v; want %s", live, got, detail, err, want)
		}
	}
}

func TestAStatefulSetsClaimKeepsItsNamespace(t *testing.T) {
	for object, want := range map[string]bool{
		"kind: PersistentVolumeClaim, metadata: {":                                 true,
		"kind: PersistentVolumeClaim, metadata: {ownerReferences: [{kind: Pod}], ": false,
		"kind: ConfigMap, metadata: {":                                             false,
	} {
		if got := isWorthKeeping(parse(t, "apiVersion: v1, "+object+"name: a, managedFields: [{manager: kube-controller-manager}]}")); got != want {
			t.Errorf("%s: got %t", object, got)
		}
	}
}

func TestAnInterruptedRollbackSaysSo(t *testing.T) {
	s := stepBetween(nil, parse(t, "apiVersion: v1, kind: ConfigMap, metadata: {name: a}"))
	s.cluster.Member = &Member{Name: "m1"}
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	p := &Plan{clusters: []*cluster{s.cluster}}
	if err := p.rollBack(ctx, &progress{out: io.Discard}); !errors.Is(err, ErrRollbackInterrupted) || s.outcome != Changed {
		t.Errorf("got %v, and the outcome %s", err, s.outcome)
	}
}

func TestARepeatedRevertOfAChainLeavesOnlyWhatOthersHaveChanged(t *testing.T) {
	state := func(data string) *unstructured.Unstructured {
		if data == "" {
			return nil
		}
		return parse(t, "apiVersion: v1, kind: ConfigMap, metadata: {name: a}, data: {"+data+"}")
	}
	for name, c := range map[string]struct {
		// changes are newest first.
		changes    [][2]string
		live, left string
	}{
		"two updates":              {[][2]string{{"k: b", "k: c"}, {"k: a", "k: b"}}, "k: a", ""},
		"an update and a deletion": {[][2]string{{"k: b", ""}, {"k: a", "k: b"}}, "k: a", ""},
		"a replacement":            {[][2]string{{"", "k: b"}, {"k: a", ""}}, "k: a", ""},
		"a rival in one field":     {[][2]string{{"k: b, l: b", "k: c, l: c"}, {"k: a, l: a", "k: b, l: b"}}, "k: a, l: rival", "what has changed since is left as it is: data.l"},
		"a change in between":      {[][2]string{{"k: c", "k: d"}, {"k: a", "k: b"}}, "k: c", "what has changed since is left as it is: data.k"},
	} {
		var chain undoing
		for _, states := range c.changes {
			chain = append(chain, transition{state(states[0]), state(states[1])})
		}
		if got, left := chain.wanted(state(c.live)); intentOf(got) != intentOf(state(c.live)) || strings.Join(left, "; ") != c.left {
			t.Errorf("%s: got %v, and %q is left", name, got, left)
		}
	}
}

func TestAnUnansweredWriteIsNotCalledRolledBack(t *testing.T) {
	state := func(version, value string) *unstructured.Unstructured {
		return parse(t, `apiVersion: v1, kind: ConfigMap, metadata: {name: a, resourceVersion: "`+version+`"}, data: {k: `+value+"}")
	}
	for name, c := range map[string]struct {
		before, live *unstructured.Unstructured
		want         Outcome
	}{
		"a creation that may yet be made": {nil, nil, Unknown},
		"an update that may yet be made":  {state("1", "old"), state("1", "old"), Unknown},
		"an update that is now too late":  {state("1", "old"), state("2", "old"), NotChanged},
	} {
		s := stepBetween(c.before, state("1", "new"))
		s.outcome, s.resource = Unknown, holding{object: c.live}
		if err := s.rollBack(t.Context()); s.outcome != c.want || (err != nil) != (c.want == Unknown) {
			t.Errorf("%s: got %s, %v", name, s.outcome, err)
		}
	}
}

func TestADefinitionIsKeptForAnyObjectThatThePlanDoesNotDelete(t *testing.T) {
	s := stepBetween(nil, parse(t, "apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {name: a}"))
	own := stepBetween(nil, parse(t, "apiVersion: v1, kind: ConfigMap, metadata: {name: a, uid: own}"))
	own.outcome, s.cluster.steps = RolledBack, append(s.cluster.steps, own)
	for metadata, want := range map[string]bool{
		"managedFields: [{manager: cert-manager}]":          true,
		"ownerReferences: [{uid: other, controller: true}]": true,
		"ownerReferences: [{uid: own}, {uid: other}]":       true,
		"ownerReferences: [{uid: own, controller: true}]":   false,
		`deletionTimestamp: "2026-01-01T00:00:00Z"`:         false,
	} {
		if got := s.wouldLose(parse(t, "apiVersion: example.com/v1, kind: Widget, metadata: {"+metadata+"}")); got != want {
			t.Errorf("%s: got %t", metadata, got)
		}
	}
}
