package disruptive

import (
	"sync"
	"testing"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"fleetlens.io/fleetlens/test/e2e/fixture"
	"fleetlens.io/fleetlens/test/harness"
)

func TestWriteWhileTheCacheLags(t *testing.T) {
	const late = "cluster m1 has made the change, but the fleet's cache did not show it within 4s"
	ctx, s, m1 := t.Context(), fixture.NewSite(t), fleet.Member("m1")
	gateway, err := m1.NewGateway(harness.GatewayOptions{})
	harness.Must(t, err)
	t.Cleanup(gateway.Close)
	rejoinForWrites(t, m1, harness.Via(gateway.URL))
	s.AddNode(t, m1, s.Namespace)
	s.CreateDeployment(t, "web", "m1")
	s.CreateDeployment(t, "stale", "m1")
	s.AwaitCache(t)
	kubectl, deployments := admin.Kubectl("all").In(s.Namespace), fixture.TypedClient("all", "").AppsV1().Deployments(s.Namespace)

	t.Run("by a second, the next list has the write", func(t *testing.T) {
		gateway.DelayWatches(time.Second)
		for _, step := range [][2]string{
			{"create deployment new@m1 --image=app", "new=1"},
			{"scale deploy new --replicas=2", "new=2"},
			{"delete deploy new --wait=false", ""},
		} {
			fixture.WantKubectl(t, kubectl, step[0], 0)
			if got := kubectl.Must(t, "get", "deploy", "-l", "app=new", "-o", "jsonpath={range .items[*]}{.metadata.name}={.spec.replicas}{end}"); got != step[1] {
				t.Errorf("after %s, want the list %q, got %q", step[0], step[1], got)
			}
		}
	})

	// Each of these writes waits its full time, so they run together.
	gateway.DelayWatches(time.Hour)
	var running sync.WaitGroup
	together := func(name string, test func(*testing.T)) { running.Go(func() { t.Run(name, test) }) }
	together("for long, a write succeeds with a warning", func(t *testing.T) {
		fixture.WantKubectl(t, kubectl, "create deployment late@m1 --image=app", 0, "late@m1 created", late)
	})
	together("for long, a reply is good for the next update", func(t *testing.T) {
		web, err := deployments.Get(ctx, "web", metav1.GetOptions{})
		harness.Must(t, err)
		for range 2 {
			web.Spec.MinReadySeconds++
			web, err = deployments.Update(ctx, web, metav1.UpdateOptions{})
			harness.Must(t, err)
		}
	})
	together("for long, the member refuses a version that the cache still holds", func(t *testing.T) {
		read, err := deployments.Get(ctx, "stale", metav1.GetOptions{})
		harness.Must(t, err)
		m1.Kubectl().In(s.Namespace).Must(t, "scale", "deploy", "stale", "--replicas=5")
		if _, err := deployments.Update(ctx, read, metav1.UpdateOptions{}); !apierrors.IsConflict(err) || *s.Deployment(t, "m1", "stale").Spec.Replicas != 5 {
			t.Errorf("want a conflict that keeps the member's change, got %v", err)
		}
	})
	together("for long, taint keeps a taint that the cache lacks", func(t *testing.T) {
		m1.Kubectl().Must(t, "taint", "node", s.Namespace, "direct:NoSchedule")
		fixture.WantKubectl(t, kubectl, "taint node "+s.Namespace+"@m1 fleet:NoSchedule", 0)
		node, err := m1.Client.CoreV1().Nodes().Get(ctx, s.Namespace, metav1.GetOptions{})
		harness.Must(t, err)
		if len(node.Spec.Taints) != 2 {
			t.Errorf("want both taints, got %v", node.Spec.Taints)
		}
	})
	running.Wait()

	gateway.DelayWatches(0)
	s.AwaitCache(t)
}
