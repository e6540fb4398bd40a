//go:build opensearch

package compat

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	searchv1alpha1 "fleetlens.io/fleetlens/pkg/apis/search/v1alpha1"
	"fleetlens.io/fleetlens/test/harness"
	"fleetlens.io/fleetlens/test/querytest"
)

// podAnswers returns what the queries that can use pods' facts say of a namespace. An answer that is stale is an error.
func podAnswers(ctx context.Context, namespace string) (string, error) {
	sums, sumsErr := querytest.Ask(ctx, admin, querytest.Spec{
		Kinds: []string{"pods"}, Namespaces: []string{namespace}, GroupBy: []string{"image"},
		Columns: []searchv1alpha1.Column{{Name: "image", Expression: "images(object)"}, {Name: "cpu", Expression: "podRequest(object, 'cpu')"}},
	})
	problems, problemsErr := querytest.Ask(ctx, admin, querytest.Spec{Namespaces: []string{namespace}, Problems: &searchv1alpha1.ProblemsSpec{}})
	if err := errors.Join(sumsErr, problemsErr); err != nil || !sums.Complete {
		return "", fmt.Errorf("%q: %w", sums.Warnings, err)
	}
	return compact([]any{sums.Groups, problems.Problems, problems.Pods}), nil
}

func podRecord(t *testing.T, store *harness.OpenSearch) document {
	var found struct{ Hits struct{ Hits []document } }
	ask(t, store, http.MethodPost, "/"+indexAlias+"/_search", object{"query": object{"term": object{"recordOf": "v1/pods"}}}, &found)
	for _, d := range found.Hits.Hits {
		if at[string](d.Source, "record", "cluster") == "m1" {
			return d
		}
	}
	return document{}
}

// rebuildPods takes a stored index, which has no fields for pods' facts, through an upgrade and a rollback. A worker
// that may not change the mapping writes pods as the release did.
func rebuildPods(t *testing.T, store *harness.OpenSearch) {
	ctx, m, namespace := t.Context(), fleet.Member("m1"), fleet.NewNamespace(t)
	addPod := func(name string) {
		_, err := m.RunPod(ctx, harness.NewPod(namespace, name, "node", nil))
		harness.Must(t, err)
	}
	answersFor := func(pods int) (answers string) {
		harness.Eventually(t, func(ctx context.Context) (err error) {
			if answers, err = podAnswers(ctx, namespace); err == nil && strings.Count(answers, fmt.Sprintf(`"count":%d`, pods))+strings.Count(answers, fmt.Sprintf(`"running":%d`, pods)) != 2 {
				return fmt.Errorf("want %d pods: %s", pods, answers)
			}
			return err
		})
		return answers
	}
	awaitRecord := func(what string, holds func(record object) bool) {
		harness.Eventually(t, func(context.Context) error {
			if record := at[object](podRecord(t, store).Source, "record"); !holds(record) {
				return fmt.Errorf("still waiting until %s: %.1000s", what, compact(record))
			}
			return nil
		})
	}
	var mayMap, mayFinish atomic.Bool
	store.Intercept(t, func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		switch {
		case strings.HasSuffix(r.URL.Path, "/_mapping") && !mayMap.Load():
			w.WriteHeader(http.StatusForbidden)
		case strings.HasSuffix(r.URL.Path, "/_refresh") && mayMap.Load() && !mayFinish.Load(): // which is a list's last step
			w.WriteHeader(http.StatusServiceUnavailable)
		default:
			next.ServeHTTP(w, r)
		}
	})
	addPod("a")
	harness.Must(t, store.CreateRegistry(ctx, "indexed", harness.Kinds("v1", "Pod")...))
	worker, err := fleet.StartWorker(ctx, "--lease-duration=2s", "--audit-interval=1s")
	harness.Must(t, err)
	defer func() { harness.Must(t, worker.Stop()) }()
	awaitRecord("the pods are listed", func(record object) bool { return record["generation"] != nil && record["hasFacts"] == nil })
	answersFor(1)

	// While the new generation is built, the old one is current and gets every change.
	mayMap.Store(true)
	awaitRecord("the rebuild begins", func(record object) bool { return record["building"] != nil && record["problem"] == nil })
	addPod("b")
	before := answersFor(2)
	mayFinish.Store(true)
	awaitRecord("the rebuild ends", func(record object) bool {
		if answers, err := podAnswers(ctx, namespace); answers != before {
			t.Fatalf("during the rebuild the answers are %s, %v, and were %s", answers, err, before)
		}
		return record["hasFacts"] == true
	})
	addPod("c")
	answersFor(3)

	// The release's worker drops what it does not know of a record, and may then write pods without facts.
	rolledBack := podRecord(t, store)
	delete(at[object](rolledBack.Source, "record"), "hasFacts")
	ask(t, store, http.MethodPut, "/"+indexAlias+"/_doc/"+rolledBack.ID+"?refresh=true", rolledBack.Source, nil)
	awaitRecord("the pods are listed again", func(record object) bool {
		return record["hasFacts"] == true && record["generation"] != at[string](rolledBack.Source, "record", "generation")
	})
	harness.Must(t, m.Client.CoreV1().Pods(namespace).Delete(ctx, "c", metav1.DeleteOptions{GracePeriodSeconds: new(int64(0))}))
	answersFor(2)
}
