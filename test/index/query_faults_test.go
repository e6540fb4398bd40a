package index

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	fleetv1alpha1 "fleetlens.io/fleetlens/pkg/apis/fleet/v1alpha1"
	searchv1alpha1 "fleetlens.io/fleetlens/pkg/apis/search/v1alpha1"
	"fleetlens.io/fleetlens/test/harness"
	"fleetlens.io/fleetlens/test/querytest"
)

func queriesReportFreshness(t *testing.T) {
	namespace, m2 := fleet.NewNamespace(t), fleet.Member("m2")
	queryAddPods(t, "m2", namespace, "web")
	querytest.Until(t, admin, 1, queryPods(namespace))
	expect := func(matched int64, state searchv1alpha1.MemberState, text string) {
		t.Helper()
		harness.Eventually(t, func(ctx context.Context) error {
			s, err := querytest.Ask(ctx, admin, queryPods(namespace))
			if err != nil || s.Complete || s.Matched != matched || s.Members[1].State != state || !strings.Contains(s.Members[1].Message, text) {
				return fmt.Errorf("%d match, the members are %v, and the error is %w", s.Matched, s.Members, err)
			}
			return nil
		})
	}

	// A record that has run out, and a member without one.
	stop := rewriteReplies(t, `"expires":"20`, `"expires":"19`)
	harness.Eventually(t, func(ctx context.Context) error {
		if s, err := querytest.Ask(ctx, admin, queryPods(namespace)); err != nil || s.Complete || !strings.Contains(s.Warnings[0], "its index worker is gone") {
			return fmt.Errorf("%q, %w", s.Warnings, err)
		}
		return nil
	})
	stop()
	stop = rewriteReplies(t, `"cluster":"m2"`, `"cluster":"gone"`)
	expect(0, searchv1alpha1.MemberLeftOut, "it has not synced: no index worker has taken it up")
	stop()

	t.Cleanup(func() { querytest.Until(t, admin, 1, queryPods(namespace)) })
	m2.RecoverAfter(t)
	m2.Relay.Stop()
	expect(1, searchv1alpha1.MemberStale, "the data of cluster m2 is")
	registryIs(t, queryRegistry, "^IndexBehind: the index is not current for m2 ")
}

func onlyQueriesFailWithoutOpenSearch(t *testing.T) {
	namespace := fleet.NewNamespace(t)
	queryAddPods(t, "m1", namespace, "api", "web")
	spec, later := queryPods(namespace), queryPods(namespace)
	later.Limit = 1
	later.Continue = querytest.Until(t, admin, 2, later).Continue

	stop := rewriteReplies(t, `"timed_out":false`, `"timed_out":true`)
	queryFails(t, admin, spec, 503, "only some of the index's shards")
	stop()

	t.Cleanup(func() {
		harness.Must(t, errors.Join(store.Relay.Heal(), store.WriteSecret(context.Background(), nil)))
		querytest.Until(t, admin, 2, spec)
	})
	// If each of a burst waited for a frozen OpenSearch in its turn, the last would run out of time.
	store.Relay.Freeze()
	var burst sync.WaitGroup
	defer burst.Wait()
	for _, spec := range append([]querytest.Spec{later}, slices.Repeat([]querytest.Spec{spec}, 29)...) {
		burst.Go(func() {
			if _, err := querytest.Ask(t.Context(), admin, spec); !apierrors.IsServiceUnavailable(err) || !strings.Contains(err.Error(), "has not answered within 5s") {
				t.Errorf("with OpenSearch frozen, and the token %q: %v", spec.Continue, err)
			}
		})
	}
	querytest.Until(t, admin, 0, querytest.Spec{Kinds: []string{"svc"}, Namespaces: spec.Namespaces})
	client := admin.Client("all").CoreV1()
	_, listErr := client.Services("").List(t.Context(), metav1.ListOptions{})
	_, patchErr := client.Pods(namespace).Patch(t.Context(), "web@m1", types.MergePatchType, []byte(`{"metadata":{"labels":{"a":"b"}}}`), metav1.PatchOptions{})
	harness.Must(t, errors.Join(listErr, patchErr))
	burst.Wait()

	store.Relay.Stop()
	queryFails(t, admin, spec, 503, "the index is unavailable: OpenSearch cannot be reached")
	registryIs(t, queryRegistry, "^StoreUnavailable: OpenSearch cannot be reached")
	if r := queryCommand(t, "problems", "-n", namespace); r.Code != 0 || !strings.Contains(r.Stderr, "are left unchecked: the index is unavailable") {
		t.Error(r)
	}
	// A walk from what is cached says that it could not look for what its root owns in the index.
	walk := querytest.Spec{Related: &searchv1alpha1.ObjectName{Cluster: "m1", Kind: "svc", Namespace: "default", Name: "kubernetes"}}
	harness.Eventually(t, func(ctx context.Context) error {
		if s, err := querytest.Ask(ctx, admin, walk); err != nil || s.Complete || !strings.Contains(s.Members[0].Message, "the index is unavailable") {
			return fmt.Errorf("the members are %v, and the error is %w", s.Members, err)
		}
		return nil
	})
	harness.Must(t, store.Relay.Heal())

	harness.Must(t, store.WriteSecret(t.Context(), func(data map[string][]byte) { data[fleetv1alpha1.SecretKeyPassword] = []byte("wrong") }))
	queryFails(t, admin, spec, 503, "OpenSearch rejects the credentials")
	harness.Must(t, store.WriteSecret(t.Context(), func(data map[string][]byte) { delete(data, fleetv1alpha1.SecretKeyCABundle) }))
	queryFails(t, admin, spec, 503, "has no key caBundle")
}
