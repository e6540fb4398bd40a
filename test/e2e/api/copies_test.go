package api

import (
	"context"
	"fmt"
	"net/http"
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"

	"fleetlens.io/fleetlens/test/e2e/fixture"
	"fleetlens.io/fleetlens/test/harness"
)

// plantOneBroken gives m1 and m2 the same objects. The Deployment web and its pod are healthy in one of them only.
func plantOneBroken(t *testing.T, healthy, broken string) *fixture.Site {
	s := fixture.NewSite(t)
	s.Plant(t, "m1", "m2")
	deployments, pods := fixture.Kind{APIVersion: "apps/v1", Kind: "Deployment", Resource: "deployments", Namespace: s.Namespace}, fixture.PodKind(s.Namespace)
	for member, status := range map[string]corev1.ConditionStatus{healthy: corev1.ConditionTrue, broken: corev1.ConditionFalse} {
		deployments.Label(t, "web@"+member, "app", "web")
		web := s.Deployment(t, member, "web")
		web.Status.Conditions = []appsv1.DeploymentCondition{{Type: appsv1.DeploymentAvailable, Status: status}}
		if member == broken {
			web.Status.ReadyReplicas, web.Status.AvailableReplicas = 0, 0
		}
		_, err := fleet.Member(member).Client.AppsV1().Deployments(s.Namespace).UpdateStatus(t.Context(), web, metav1.UpdateOptions{})
		harness.Must(t, err)
		harness.Must(t, pods.TryPatch(t.Context(), "web-0@"+member, fmt.Sprintf(`{"status":{"conditions":[{"type":"Ready","status":%q}]}}`, status), "status"))
	}
	s.AwaitCache(t)
	return s
}

// Each command lists, and then asks by name. Through the fleet it must fail, and change nothing, or be right of both copies.
func TestKubectlSucceedsOnlyIfItIsTrueOfEveryCopy(t *testing.T) {
	t.Parallel()
	judging := []string{
		"rollout status deploy -l app=web --timeout=2s",
		"wait deploy -l app=web --for=condition=Available --timeout=2s",
		"wait deploy --all --for=jsonpath={.status.readyReplicas}=1 --timeout=2s",
		"wait deploy --field-selector=metadata.name=web --for=condition=Available --timeout=2s",
		"wait pods -l app=web --for=condition=Ready --timeout=2s",
	}
	// The short timeout is for the commands that wait in vain. One that succeeds may need longer on a busy machine.
	const patiently = " --timeout=1m"
	others := []string{
		"wait pods -l app=web --for=condition=Ready --timeout=0", "wait deploy -l app=web --for=delete --timeout=2s",
		"rollout history deploy -l app=web", "rollout restart deploy -l app=web", "rollout pause deploy -l app=web", "rollout undo deploy -l app=web",
		"describe deploy -l app=web", "describe pods", "logs -l app=web", "logs deploy/web",
		"label deploy -l app=web seen=yes", "annotate pods --all seen=yes", "scale deploy -l app=web --replicas=2",
		"set image deploy -l app=web app=web:3", "set env deploy -l app=web A=b", "set resources deploy -l app=web --limits=cpu=1",
		"delete deploy -l app=web", "delete pods --all",
		"cordon -l kubernetes.io/hostname=SITE", "uncordon -l kubernetes.io/hostname=SITE",
		"drain -l kubernetes.io/hostname=SITE --ignore-daemonsets", "taint nodes -l kubernetes.io/hostname=SITE a=b:NoSchedule",
	}
	for _, pair := range [][2]string{{"m1", "m2"}, {"m2", "m1"}} {
		healthy, broken := pair[0], pair[1]
		s := plantOneBroken(t, healthy, broken)
		s.KeepUnchanged(t, "m1", "m2")
		in := func(scope string) *harness.Kubectl { return admin.Kubectl(scope).In(s.Namespace) }
		for _, command := range judging {
			fixture.WantKubectl(t, in(healthy), command+patiently, 0)
			fixture.WantKubectl(t, in("all"), command, 1, "exists in 2 clusters", "-l in the context qualified")
		}
		fixture.WantKubectl(t, in("qualified"), judging[0], 1, "timed out")
		fixture.WantKubectl(t, in("qualified"), judging[1], 1, "timed out waiting for the condition on deployments/web@"+broken)
		fixture.WantKubectl(t, in("qualified"), judging[1]+" -l app=web,fleetlens.io/cluster="+healthy+patiently, 0, "web@"+healthy+" condition met")
		// Without its header, kubectl is known only by its informer's version.
		fixture.WantKubectl(t, in("all").WithEnv("KUBECTL_COMMAND_HEADERS=false"), judging[1], 1)
		for _, command := range others {
			fixture.WantKubectl(t, in("all"), strings.ReplaceAll(command, "SITE", s.Namespace), 1, "exists in 2 clusters")
		}
		others = nil // which copy is healthy makes no difference to these
	}
}

func TestDrainBySelectorEmptiesNoOtherMembersNodeOfThatName(t *testing.T) {
	t.Parallel()
	name := fleet.NewNamespace(t)
	nodes, pods := fixture.Kind{APIVersion: "v1", Kind: "Node", Resource: "nodes"}, fixture.PodKind(name)
	for _, m := range fleet.Members[:2] {
		_, err := m.AddNode(t.Context(), name)
		harness.Must(t, err)
		t.Cleanup(func() { harness.Must(t, nodes.TryRemove(context.Background(), name+"@"+m.Name)) })
		_, err = m.RunPod(t.Context(), harness.NewPod(name, "of-"+m.Name, name, nil))
		harness.Must(t, err)
	}
	nodes.Label(t, name+"@m1", "old", name)
	nodes.URL().With("labelSelector=old="+name).Await(t, name+"@m1")
	nodes.URL().With("fieldSelector=metadata.name="+name).Await(t, name+"@m1", name+"@m2")
	pods.URL().Await(t, "of-m1@m1", "of-m2@m2")
	fixture.WantKubectl(t, admin.Kubectl("all"), "drain --force --timeout=5s -l old="+name, 1, "exists in 2 clusters")
	fixture.Equal(t, "the other pod's deletion", fleet.Member("m2").Kubectl().In(name).Must(t, "get", "pod", "of-m2", "-o=jsonpath={.metadata.deletionTimestamp}"), "")
}

func TestKubectlGetShowsEveryCopyOfAName(t *testing.T) {
	t.Parallel()
	s := plantOneBroken(t, "m1", "m2")
	kubectl := admin.Kubectl("all").In(s.Namespace)
	rows := func(output string) (rows []string) {
		for line := range strings.Lines(output) {
			if cells := strings.Fields(line); cells[0] == "web" {
				rows = append(rows, cells[1]+" "+cells[len(cells)-1])
			}
		}
		return rows
	}
	fixture.Equal(t, "the rows", rows(kubectl.Must(t, "get", "deploy", "web")), []string{"1/1 m1", "0/1 m2"})
	fixture.Equal(t, "the copies", strings.Count(kubectl.Must(t, "get", "deploy", "--field-selector", "metadata.name=web", "-o", "json"), `"kind": "Deployment"`), 2)
	fixture.WantKubectl(t, kubectl, "get deploy web -o name", 1, "name one of web@m1, web@m2")
	fixture.WantKubectl(t, kubectl, "events", 0, "Deployment/web@m1", "Deployment/web@m2")

	watch, err := kubectl.Start(t.Context(), "get", "deploy", "web", "--watch", "-v=6")
	harness.Must(t, err)
	defer watch.Stop()
	harness.Eventually(t, func(context.Context) error { return fixture.Lacks(watch.Stderr.String(), "watch=true") })
	s.CreateDeployment(t, "web", "m3")
	printed, err := watch.WaitFor(t.Context(), "m3")
	harness.Must(t, err)
	fixture.Equal(t, "the rows of the watch", rows(printed), []string{"1/1 m1", "0/1 m2", "0/1 m3"})
}

func TestAListOrWatchByNameIsARequestByName(t *testing.T) {
	t.Parallel()
	namespace := fleet.NewNamespace(t)
	const byName = "fieldSelector=metadata.name=web"
	client, pods := fixture.Client{Config: admin.Config("all"), Namespace: namespace}, fixture.PodKind(namespace)
	pods.Add(t, "web@m1", "other@m2")
	before := client.AwaitPods(t, "other@m2", "web@m1").Field("metadata.resourceVersion")
	client.Get(t, "?resourceVersion=0&"+byName).Want(t, http.StatusOK)
	watch, table := client.Watch(t.Context(), t, byName), pods.URL().As(fixture.AsTable).With(byName).Watch(t)
	watch.Want(t, "ADDED web@m1")

	pods.Add(t, "web@m2")
	watch.Want(t, "ERROR 400", "END")
	table.Expect(t, "ADDED web@m1", "ADDED web@m2")
	for _, query := range []string{"?resourceVersion=0&", "?watch=true&", "?watch=true&sendInitialEvents=true&resourceVersionMatch=NotOlderThan&"} {
		client.Get(t, query+byName).Want(t, http.StatusBadRequest, "name one of web@m1, web@m2")
	}
	for _, query := range []string{"?" + byName, "?resourceVersion=0"} {
		client.Get(t, query).Want(t, http.StatusOK, "is in m1, m2", "give it the context qualified")
	}
	fixture.Equal(t, "the warnings of a qualified name", client.Get(t, "?resourceVersion=0&"+byName+"@m2").Want(t, http.StatusOK).Warnings(), "")

	// The second copy has come and gone while this client was away, and must not pass for a change to the first.
	pods.Remove(t, "web@m2")
	client.AwaitPods(t, "other@m2", "web@m1")
	client.Watch(t.Context(), t, byName+"&resourceVersion="+before).Want(t, "ERROR 400", "END")

	// A copy that the caller may not see is none to them.
	pods.Add(t, "web@m2")
	client.AwaitPods(t, "other@m2", "web@m1", "web@m2")
	tenant := fixture.Client{Config: fixture.PodUser(t, namespace, "m2").Config("all"), Namespace: namespace}
	tenant.AwaitPods(t, "other@m2", "web@m2")
	tenant.Watch(t.Context(), t, byName).Want(t, "ADDED web@m2")
	fixture.Equal(t, "a tenant's rows", pods.URL().On(tenant.Config).As(fixture.AsTable).With(byName).Get(t).Names(), []string{"web@m2"})
}

func TestKubectlApplySaysWhichMembersLackTheObject(t *testing.T) {
	t.Parallel()
	s := fixture.NewSite(t)
	const service = "apiVersion: v1\nkind: Service\nmetadata: {name: %s}\nspec: {ports: [{port: %d}]}\n"
	apply := func(name string, port int, texts ...string) {
		t.Helper()
		fixture.WantKubectl(t, admin.Kubectl("all").In(s.Namespace).WithStdin(fmt.Sprintf(service, name, port)), "apply -f -", 0, texts...)
	}
	apply("web@m2", 80, "created")
	apply("web", 81, "configured", `services "web" is in cluster m2, and not in m1, m3`)
	apply("web", 81, "unchanged", `services "web" is in cluster m2, and not in m1, m3`)
}

func TestSternFollowsTheNamedMembersPods(t *testing.T) {
	t.Parallel()
	s := fixture.NewSite(t)
	s.Plant(t, "m1", "m2")
	shell := fleet.NewShell(t, map[string]*rest.Config{"host": admin.Config("all"), "qualified": admin.Config("qualified")})
	for _, context := range []string{"host", "qualified"} {
		for _, workload := range []string{"deploy/web@m2", "rs/web-r2@m2", "svc/web@m2"} {
			if out := shell.Stern("--context %s -n %s --no-follow %s", context, s.Namespace, workload).Succeeds("serving in m2."); strings.Contains(out, "m1") {
				t.Errorf("stern %s has m1's lines:\n%s", workload, out)
			}
		}
	}
	shell.Stern("--context qualified -n %s --no-follow web", s.Namespace).Succeeds("web-0@m1 app serving in m1.", "web-0@m2 app serving in m2.")
	shell.Stern("-n %s --no-follow web", s.Namespace).Fails("exists in 2 clusters")
}
