//go:build !race

package judgement

import (
	"fmt"
	"strings"
	"testing"

	"golang.org/x/sync/errgroup"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	fleetv1alpha1 "fleetlens.io/fleetlens/pkg/apis/fleet/v1alpha1"
	searchv1alpha1 "fleetlens.io/fleetlens/pkg/apis/search/v1alpha1"
	"fleetlens.io/fleetlens/test/e2e/fixture"
	"fleetlens.io/fleetlens/test/harness"
)

func pod(name, image string) string {
	return fmt.Sprintf("{apiVersion: v1, kind: Pod, metadata: {name: %s, namespace: NS}, spec: {containers: [{name: app, image: %q}]}}\n", name, image)
}

func TestImagesAreFoundHoweverTheyAreSpelledOrUsed(t *testing.T) {
	t.Parallel()
	namespace := fleet.NewNamespace(t)
	uses := func(name, image string) string {
		return strings.Replace(workload("Deployment", name, 0, "auto", "", ""), "app:1", image, 1)
	}
	apply(t, "m2", namespace, pod("a", "redis:7.2")+pod("b", "docker.io/redis:7.2")+pod("c", "docker.io/library/redis:7.2")+uses("newer", "tool:1.25")+
		strings.Replace(uses("moved-on", "tool:2"), "namespace: NS", `namespace: NS, annotations: {kapp.k14s.io/original: '{"image":"tool:1.2"}'}`, 1)+
		`{apiVersion: batch/v1, kind: CronJob, metadata: {name: report, namespace: NS}, spec: {schedule: "@yearly", jobTemplate: {spec: {`+
		strings.Replace(template("report", "auto", "restartPolicy: Never", ""), "app:1", "log4j:2", 1)+"}}}}")
	in := " -n " + namespace
	awaitCommand(t, admin, "images"+in, 0, "CLUSTERS redis 7.2 3 m2 (3)")
	awaitCommand(t, admin, "images log4j"+in, 0, "With --workloads")
	awaitCommand(t, admin, "images log4j --workloads"+in, 0, "log4j:2 m2 CronJob "+namespace+" report 0")
	awaitCommand(t, admin, "images tool:1.25 --workloads"+in, 0, "Deployment "+namespace+" newer")
	awaitCommand(t, admin, "images tool:1.2 --workloads"+in, 0, "No workload has such an image.")
	awaitCommand(t, admin, "search tool:1.2 -k deploy"+in, 0, "image tool:1.25", "annotation kapp.k14s.io/original")
	awaitCommand(t, admin, "search tool:1.2 -k deploy --exact"+in, 0, "Nothing matches.")
}

func TestCapacityCountsWhatAPodHoldsAfterAnInfeasibleResize(t *testing.T) {
	t.Parallel()
	namespace := fleet.NewNamespace(t)
	apply(t, "m3", namespace, `{apiVersion: v1, kind: Pod, metadata: {name: a, namespace: NS}, spec: {nodeName: gone, containers: [{name: app, image: app, resources: {requests: {cpu: 64}}}]}}`)
	fleet.Member("m3").Kubectl().In(namespace).Must(t, "patch", "pod", "a", "--subresource=status", "-p", `{"status":{"conditions":[{"type":"PodResizePending","status":"True","reason":"Infeasible"}],
		"containerStatuses":[{"name":"app","resources":{"requests":{"cpu":"1"}}}]}}`)
	awaitCommand(t, admin, "capacity --by namespace -c m3 -n "+namespace, 0, "m3 "+namespace+" 1 1 ")
}

func TestSecretsDriftByValueAndShowOnlyTheirKeys(t *testing.T) {
	t.Parallel()
	namespace := fleet.NewNamespace(t)
	fixture.Register(t, fleetv1alpha1.ResourceSelector{APIVersion: "v1", Kind: "Secret", Namespace: namespace})
	for member, password := range map[string]string{"m1": "hunter2", "m2": "hunter2", "m3": "letmein"} {
		apply(t, member, namespace, "{apiVersion: v1, kind: Secret, metadata: {name: db, namespace: NS}, stringData: {user: app, password: "+password+"}}")
	}
	awaitCommand(t, admin, "drift secret/db --exit-code -n "+namespace, 1, `data.password - m1, m2: "(hidden value 1)" + m3: "(hidden value 2)" Drift in 1`)
	awaitCommand(t, admin, "drift secret/db --exit-code -c m1,m2 -n "+namespace, 0, "No drift")
	if result := awaitCommand(t, admin, "drift secret/db -o json --field data -n "+namespace, 0, "data.password"); strings.Contains(result.Stdout, "aHVudGVy") || strings.Contains(result.Stdout, "data.user") {
		t.Error(result)
	}
}

func TestKindsAndColumnsAreAsInKubectl(t *testing.T) {
	t.Parallel()
	namespace, m3 := fleet.NewNamespace(t), fleet.Member("m3")
	const twice = "{name: Available, type: string, jsonPath: .spec.a}, {name: Available, type: string, jsonPath: .spec.b}"
	rename := strings.NewReplacer("widgets", "gadgets", "Widget", "Gadget")
	apply(t, "m3", namespace, rename.Replace(widgets("z.k8s.io", "")+"\n"+widgets("a.example.com", twice)))
	harness.Must(t, m3.WaitForCRDs(t.Context()))
	apply(t, "m3", namespace, "{apiVersion: z.k8s.io/v1, kind: Gadget, metadata: {name: of-z, namespace: NS}}\n"+
		"{apiVersion: a.example.com/v1, kind: Gadget, metadata: {name: of-a, namespace: NS}, spec: {a: first, b: second}}")
	awaitCommand(t, admin, "search -k gadgets.z -n "+namespace, 0, "of-z")
	fixture.Contains(t, m3.Kubectl().In(namespace).Must(t, "get", "gadgets"), "of-a")
	awaitCommand(t, admin, "search -k gadgets -n "+namespace, 0, "AVAILABLE AVAILABLE (2)", "of-a first second", "and not for gadgets.z.k8s.io")

	uid := m3.Kubectl().In(namespace).Must(t, "get", "gadgets.a.example.com", "of-a", "-o=jsonpath={.metadata.uid}")
	event := "{apiVersion: v1, kind: Event, metadata: {name: %s, namespace: NS}, type: %s, message: %[1]s, involvedObject: {namespace: NS, uid: " + uid + "}}\n"
	apply(t, "m3", namespace, fmt.Sprintf(event, "routine", "Normal")+fmt.Sprintf(event, "alarming", "Warning")+
		"{apiVersion: networking.k8s.io/v1, kind: NetworkPolicy, metadata: {name: owned, namespace: NS, ownerReferences: [{apiVersion: a.example.com/v1, kind: Gadget, name: of-a, uid: "+uid+"}]}, spec: {podSelector: {}}}")
	tree := "tree gadgets/of-a@m3 -n " + namespace
	result := awaitCommand(t, admin, tree, 0, "networkpolicy.networking.k8s.io/owned", "alarming", "1 routine event not shown", "Did not look for what it owns among secrets")
	if strings.Contains(result.Stdout, "routine") {
		t.Error(result)
	}
	awaitCommand(t, admin, tree+" --events", 0, "Normal: routine")
}

func TestAUserWithRightsInAThousandNamespacesSearchesThem(t *testing.T) {
	m2, user := fleet.Member("m2"), fleet.User(harness.UniqueName(t))
	_, err := fleet.Host.Grant(t.Context(), harness.UserSubject(user.Name), "", harness.Rule("*", searchv1alpha1.GroupName, "queries,proxying/proxy"))
	harness.Must(t, err)
	var namespaces []string
	var making errgroup.Group
	making.SetLimit(8)
	for i := range 1000 {
		name := fmt.Sprint("team-", i)
		namespaces = append(namespaces, name)
		making.Go(func() error {
			if err := m2.CreateNamespace(t.Context(), name); err != nil {
				return err
			}
			_, err := m2.Client.RbacV1().RoleBindings(name).Create(t.Context(), &rbacv1.RoleBinding{
				ObjectMeta: metav1.ObjectMeta{Name: "team"}, Subjects: []rbacv1.Subject{user.Prefixed()}, RoleRef: rbacv1.RoleRef{Kind: "ClusterRole", Name: "cluster-admin"},
			}, metav1.CreateOptions{})
			return err
		})
	}
	harness.Must(t, making.Wait())
	apply(t, "m2", "team-999", pod("last", "app"))
	awaitCommand(t, user, "search -k pods --require-complete -o name -c m2 -n "+strings.Join(namespaces, ","), 0, "pod/last@m2")
}
