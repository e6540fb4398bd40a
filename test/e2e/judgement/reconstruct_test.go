//go:build !race

package judgement

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	fleetv1alpha1 "fleetlens.io/fleetlens/pkg/apis/fleet/v1alpha1"
	searchv1alpha1 "fleetlens.io/fleetlens/pkg/apis/search/v1alpha1"
	"fleetlens.io/fleetlens/test/e2e/fixture"
	"fleetlens.io/fleetlens/test/harness"
	"fleetlens.io/fleetlens/test/querytest"
)

// awaitRemembered waits until a query's changes of some kinds are just these, in any order.
func awaitRemembered(t *testing.T, spec querytest.Spec, kinds string, want ...string) {
	t.Helper()
	want = slices.Sorted(slices.Values(want))
	harness.Eventually(t, func(ctx context.Context) error {
		status, err := querytest.Ask(ctx, admin, spec)
		if err != nil {
			return err
		}
		var got []string
		for _, c := range status.Changes {
			if !c.Reconstructed {
				return fmt.Errorf("not marked as reconstructed: %+v", c)
			}
			line := fmt.Sprint(c.Kind, " ", c.Type, " ", c.Manager, c.Health)
			for _, f := range c.Fields {
				line += fmt.Sprintf(" %s %s>%s", f.Path, f.Before.Raw, f.After.Raw)
			}
			if slices.Contains(strings.Fields(kinds), c.Kind) {
				got = append(got, line)
			}
		}
		if slices.Sort(got); !slices.Equal(got, want) {
			return fmt.Errorf("got\n%s\nwant\n%s\nwarnings: %q", strings.Join(got, "\n"), strings.Join(want, "\n"), status.Warnings)
		}
		return nil
	})
}

// awaitNextSecond keeps two writes apart, since a member remembers only the second.
func awaitNextSecond(t *testing.T) {
	now := time.Now().Unix()
	harness.Eventually(t, func(context.Context) error {
		if time.Now().Unix() == now {
			return errors.New("the clock stands still")
		}
		return nil
	})
}

func TestChangesAreReconstructedFromWhatRealControllersLeave(t *testing.T) {
	s := stage{fleet.Member("m2"), t, fleet.NewNamespace(t)}
	s.RunControllers(t, "deployment", "replicaset", "statefulset", "daemonset")
	kubectl := s.Kubectl().In(s.namespace)
	spec := querytest.Spec{Clusters: fleetv1alpha1.ClusterSelector{ClusterNames: []string{"m2"}}, Namespaces: []string{s.namespace}, Changes: &searchv1alpha1.ChangesSpec{}}
	const kinds = "Deployment StatefulSet DaemonSet ConfigMap"
	var want []string
	expect := func(line string) {
		for _, kind := range []string{"Deployment", "StatefulSet", "DaemonSet"} {
			want = append(want, kind+" "+line)
		}
	}
	image := func(from, to string) string {
		return fmt.Sprintf(" spec.template.spec.containers[name=app].image %q>%q", from, to)
	}
	workloads := []string{"deployment/web", "statefulset/db", "daemonset/agent"}

	manifests := workload("Deployment", "web", 0, "nowhere", "", "") + workload("StatefulSet", "db", 1, "nowhere", "", "") + workload("DaemonSet", "agent", 0, "nowhere", "", "") +
		"{apiVersion: v1, kind: ConfigMap, metadata: {name: settings}, data: {a: b, c: d, e: f}}"
	kubectl.WithStdin("---\n"+fixture.InNamespace(strings.ReplaceAll(manifests, "\n{", "\n---\n{"), s.namespace)).Must(t, "create", "-f", "-")
	kubectl.Must(t, append([]string{"wait", "--for=jsonpath={.status.observedGeneration}=1"}, workloads...)...)
	expect("Created kubectl-create")
	want = append(want, "ConfigMap Created kubectl-create")
	awaitRemembered(t, spec, kinds, want...)

	awaitNextSecond(t)
	kubectl.Must(t, slices.Concat([]string{"set", "image"}, workloads, []string{"app=app:2"})...)
	kubectl.Must(t, "patch", "configmap/settings", "-p", `{"data":{"a":"z"}}`)
	want = append(want, "ConfigMap Updated kubectl-patch")
	created := len(want)
	expect("Updated kubectl-set" + image("app:1", "app:2"))
	awaitRemembered(t, spec, kinds, want...)

	// A rollback takes the image from its manager, so nothing says any longer who set it.
	awaitNextSecond(t)
	kubectl.Must(t, append([]string{"rollout", "undo"}, workloads...)...)
	want = want[:created]
	expect("Updated " + image("app:1", "app:2"))
	expect("Updated kubectl" + image("app:2", "app:1"))
	awaitRemembered(t, spec, kinds, want...)

	const unscheduled = "Pod Updated FailedScheduling"
	spec.LabelSelector = "app=db"
	awaitRemembered(t, spec, "Pod ConfigMap", unscheduled)
	spec.LabelSelector = "app=web"
	awaitRemembered(t, spec, "Pod ConfigMap")
	spec.LabelSelector, spec.Kinds, spec.Changes = "", []string{"pods"}, &searchv1alpha1.ChangesSpec{Name: "db-0"}
	awaitRemembered(t, spec, "Pod "+kinds, unscheduled)
}
