package faults

import (
	"context"
	"encoding/base64"
	"fmt"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	searchv1alpha1 "fleetlens.io/fleetlens/pkg/apis/search/v1alpha1"
	"fleetlens.io/fleetlens/test/e2e/fixture"
	"fleetlens.io/fleetlens/test/harness"
	"fleetlens.io/fleetlens/test/querytest"
)

func TestQueryCachesOnDemandButKeepsSecretValuesOutOfReach(t *testing.T) {
	namespace := fleet.NewNamespace(t)
	for _, m := range fleet.Members {
		_, err := m.Client.CoreV1().Secrets(namespace).Create(t.Context(), &corev1.Secret{
			ObjectMeta: metav1.ObjectMeta{Name: "db", Annotations: map[string]string{
				"team": "pay", corev1.LastAppliedConfigAnnotation: `{"stringData":{"password":"hunter2-` + m.Name + `"}}`,
			}},
			StringData: map[string]string{"password": "hunter2-" + m.Name},
		}, metav1.CreateOptions{})
		harness.Must(t, err)
	}
	queryOnDemand(t, namespace, "v1:Secret")
	everything := searchv1alpha1.QuerySpec{Namespaces: []string{namespace}, Text: "team=pay"}
	if status := querytest.Until(t, admin, 0, everything); slices.ContainsFunc(status.Kinds, func(k searchv1alpha1.QueryKind) bool { return k.Kind == "Secret" }) {
		t.Error("a query without kinds has searched Secrets, which nobody has asked for")
	}
	for i, c := range []struct {
		matched int64
		spec    searchv1alpha1.QuerySpec
	}{
		{3, searchv1alpha1.QuerySpec{IncludeObject: true, Columns: []searchv1alpha1.Column{{Name: "all", Expression: "object"}}}},
		{1, searchv1alpha1.QuerySpec{Drift: &searchv1alpha1.DriftSpec{IncludeEqual: true, Fields: []string{"data", "metadata.annotations[kubectl.kubernetes.io/last-applied-configuration]"}}}},
		{0, searchv1alpha1.QuerySpec{Text: "hunter2"}},
		{0, searchv1alpha1.QuerySpec{Where: "has(object.data) || object.metadata.annotations.exists(k, v, v.contains('hunter2'))"}},
	} {
		c.spec.Kinds, c.spec.Namespaces = []string{"secrets"}, []string{namespace}
		reply := querytest.JSON(querytest.Until(t, admin, c.matched, c.spec))
		if strings.Contains(reply, "hunter") || strings.Contains(reply, base64.StdEncoding.EncodeToString([]byte("hunter"))) {
			t.Errorf("query %d gives a value away: %s", i, reply)
		}
		if c.spec.Drift != nil {
			fixture.Contains(t, reply, `"fields":[{"path":"data.password","values":["(hidden value 1)","(hidden value 2)","(hidden value 3)"]}]`)
		}
	}
	querytest.Until(t, admin, 3, everything)
}

func TestQuerySaysThatAMemberIsStale(t *testing.T) {
	namespace, m2, kubeconfig := fleet.NewNamespace(t), fleet.Member("m2"), fixture.HostKubeconfig(t, admin)
	fixture.AddPods(t, "m1", namespace, "web")
	fixture.AddPods(t, "m3", namespace, "web")
	fixture.AddPods(t, "m2", namespace, "other")
	querytest.Until(t, admin, 3, fixture.PodQuery(namespace))
	drift := func(code int, text string, flags ...string) {
		t.Helper()
		harness.Eventually(t, func(ctx context.Context) error {
			result := querytest.Command(ctx, kubeconfig, append([]string{"drift", "pods/web", "-n", namespace, "--exit-code"}, flags...)...)
			if result.Code != code || !strings.Contains(result.Stdout+result.Stderr, text) {
				return fmt.Errorf("want exit code %d and %q: %s", code, text, result)
			}
			return nil
		})
	}
	drift(1, "\x1b[33m  missing in m2\x1b[0m", "--color=always")
	drift(0, "No drift in 1 object across 2 clusters", "-c", "m1,m3")
	drift(2, "nothing was compared", "-c", "m1")
	drift(2, "has the field spec.nodename", "-c", "m1,m3", "--field", "spec.nodename")

	m2.RecoverAfter(t)
	m2.Relay.Stop()
	harness.Eventually(t, func(ctx context.Context) error {
		status, err := querytest.Ask(ctx, admin, fixture.PodQuery(namespace))
		if err == nil && (status.Complete || status.Total != 3 || fixture.MemberStates(status) != "m1=Current m2=Stale m3=Current") {
			return fmt.Errorf("got %q of %s", fixture.RowNames(status), fixture.MemberStates(status))
		}
		return err
	})
	drift(2, "the data of cluster m2 is")
}
