package rollout

import (
	"context"
	"errors"
	"io"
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
