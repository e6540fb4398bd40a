package e2e

import (
	"context"
	"encoding/json"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/diff"
	"k8s.io/client-go/dynamic"

	fleetv1alpha1 "fleetlens.io/fleetlens/pkg/apis/fleet/v1alpha1"
	"fleetlens.io/fleetlens/test/harness"
)

// siteKinds are the kinds that the tests of writes change. The default registry selects those that are shared.
var siteKinds = []struct {
	apiVersion, kind string
	shared           bool
}{
	{"v1", "Node", true}, {"v1", "Pod", true}, {"v1", "Service", true}, {"v1", "Event", true},
	{"apps/v1", "Deployment", true}, {"apps/v1", "ReplicaSet", true}, {"apps/v1", "DaemonSet", true},
	{"batch/v1", "Job", true}, {"rbac.authorization.k8s.io/v1", "RoleBinding", true},
	{"v1", "ConfigMap", false}, {"v1", "Secret", false}, {"v1", "ServiceAccount", false}, {"batch/v1", "CronJob", false},
	{"policy/v1", "PodDisruptionBudget", false}, {"autoscaling/v2", "HorizontalPodAutoscaler", false},
	{"autoscaling/v1", "HorizontalPodAutoscaler", false}, // for kubectl 1.29
}

// Site is a namespace in every member. A node that belongs to it has the namespace's name.
type Site struct {
	Namespace string
	// everyKind is set once all of siteKinds are cached.
	everyKind bool
}

// NewSite makes an empty Site.
func NewSite(t *testing.T) *Site {
	t.Helper()
	return &Site{Namespace: fleet.NewNamespace(t)}
}

// CacheEveryKind changes the fleet's discovery until the test ends, so that test must not be parallel.
func (s *Site) CacheEveryKind(t *testing.T) {
	t.Helper()
	var selectors []fleetv1alpha1.ResourceSelector
	for _, k := range siteKinds {
		if !k.shared {
			selectors = append(selectors, fleetv1alpha1.ResourceSelector{APIVersion: k.apiVersion, Kind: k.kind, Namespace: s.Namespace})
		}
	}
	harness.Must(t, fleet.Host.CreateRegistry(t.Context(), s.Namespace, selectors...))
	t.Cleanup(func() {
		harness.Must(t, fleet.Host.Fleetlens.FleetV1alpha1().ResourceRegistries().Delete(context.Background(), s.Namespace, metav1.DeleteOptions{}))
		cronJobs := admin.Client("all").BatchV1().CronJobs(s.Namespace)
		harness.Eventually(t, func(ctx context.Context) error {
			if _, err := cronJobs.List(ctx, metav1.ListOptions{}); err == nil {
				return fmt.Errorf("registry %s is still in force", s.Namespace)
			}
			return nil
		})
	})
	harness.Must(t, fleet.WaitRegistry(t.Context(), s.Namespace))
	s.everyKind = true
}

// NewDeployment returns a Deployment whose pods have the label app=NAME.
func NewDeployment(name, image string) *appsv1.Deployment {
	labels := map[string]string{"app": name}
	return &appsv1.Deployment{
		ObjectMeta: metav1.ObjectMeta{Name: name},
		Spec: appsv1.DeploymentSpec{
			Selector: &metav1.LabelSelector{MatchLabels: labels},
			Template: corev1.PodTemplateSpec{
				ObjectMeta: metav1.ObjectMeta{Labels: labels},
				Spec:       corev1.PodSpec{Containers: []corev1.Container{{Name: harness.Container, Image: image}}},
			},
		},
	}
}

// Plant gives each member objects of the same names, and waits until the fleet shows them: a node, the Deployment web
// with two revisions, a pod web-0, a Service and an event, and the DaemonSet agent with a pod agent-0.
func (s *Site) Plant(t *testing.T, members ...string) {
	t.Helper()
	for _, name := range members {
		m := fleet.Member(name)
		s.AddNode(t, m, s.Namespace)
		s.plantWeb(t, m)
		s.PlantAgent(t, m, s.Namespace)
	}
	s.AwaitCache(t)
}

// AddNode adds a node to a member, until the test ends.
func (s *Site) AddNode(t *testing.T, m *harness.Member, name string) {
	t.Helper()
	_, err := m.AddNode(t.Context(), name)
	harness.Must(t, err)
	t.Cleanup(func() {
		harness.Must(t, m.Client.CoreV1().Nodes().Delete(context.Background(), name, metav1.DeleteOptions{}))
	})
}

func (s *Site) plantWeb(t *testing.T, m *harness.Member) {
	t.Helper()
	const revisionKey = "deployment.kubernetes.io/revision"
	ctx, apps := t.Context(), m.Client.AppsV1()
	web := NewDeployment("web", "web:2")
	web.Annotations = map[string]string{revisionKey: "2"}
	web, err := apps.Deployments(s.Namespace).Create(ctx, web, metav1.CreateOptions{})
	harness.Must(t, err)
	web.Status = appsv1.DeploymentStatus{ObservedGeneration: 1, Replicas: 1, UpdatedReplicas: 1, ReadyReplicas: 1, AvailableReplicas: 1}
	_, err = apps.Deployments(s.Namespace).UpdateStatus(ctx, web, metav1.UpdateOptions{})
	harness.Must(t, err)

	var replicaSet *appsv1.ReplicaSet
	for _, revision := range []string{"1", "2"} {
		template := NewDeployment("web", "web:"+revision).Spec.Template
		template.Labels[appsv1.DefaultDeploymentUniqueLabelKey] = "r" + revision
		replicaSet, err = apps.ReplicaSets(s.Namespace).Create(ctx, &appsv1.ReplicaSet{
			ObjectMeta: metav1.ObjectMeta{
				Name: "web-r" + revision, Labels: template.Labels, Annotations: map[string]string{revisionKey: revision},
				OwnerReferences: OwnedBy(web, "Deployment"),
			},
			Spec: appsv1.ReplicaSetSpec{Selector: &metav1.LabelSelector{MatchLabels: template.Labels}, Template: template},
		}, metav1.CreateOptions{})
		harness.Must(t, err)
	}
	pod := harness.NewPod(s.Namespace, "web-0", s.Namespace, replicaSet.Labels)
	pod.OwnerReferences = OwnedBy(replicaSet, "ReplicaSet")
	_, err = m.RunPod(ctx, pod)
	harness.Must(t, err)
	harness.Must(t, m.Expose(ctx, s.Namespace, "web", web.Spec.Selector.MatchLabels))

	log := m.Kubelet.Log(s.Namespace, "web-0", harness.Container)
	log.Append("crashed in " + m.Name + ".")
	log.Restart()
	log.Append("starting", "serving in "+m.Name+".")
	_, err = m.Client.CoreV1().Events(s.Namespace).Create(ctx, &corev1.Event{
		ObjectMeta:     metav1.ObjectMeta{Name: "web.1"},
		InvolvedObject: corev1.ObjectReference{APIVersion: "apps/v1", Kind: "Deployment", Namespace: s.Namespace, Name: "web", UID: web.UID},
		Type:           corev1.EventTypeNormal, Reason: "Scaled", Message: "scaled in " + m.Name + ".",
		Count: 1, FirstTimestamp: metav1.Now(), LastTimestamp: metav1.Now(),
	}, metav1.CreateOptions{})
	harness.Must(t, err)
}

// PlantAgent creates the DaemonSet agent, and its pod agent-0 on a node.
func (s *Site) PlantAgent(t *testing.T, m *harness.Member, node string) {
	t.Helper()
	like := NewDeployment("agent", "agent:1")
	agent, err := m.Client.AppsV1().DaemonSets(s.Namespace).Create(t.Context(), &appsv1.DaemonSet{
		ObjectMeta: like.ObjectMeta, Spec: appsv1.DaemonSetSpec{Selector: like.Spec.Selector, Template: like.Spec.Template},
	}, metav1.CreateOptions{})
	harness.Must(t, err)
	pod := harness.NewPod(s.Namespace, "agent-0", node, like.Spec.Template.Labels)
	pod.OwnerReferences = OwnedBy(agent, "DaemonSet")
	_, err = m.RunPod(t.Context(), pod)
	harness.Must(t, err)
}

// OwnedBy returns the references of an object that a kind of the group apps controls.
func OwnedBy(owner metav1.Object, kind string) []metav1.OwnerReference {
	return []metav1.OwnerReference{*metav1.NewControllerRef(owner, appsv1.SchemeGroupVersion.WithKind(kind))}
}

// objects lists the site's objects, of the shared kinds or of all.
func (s *Site) objects(ctx context.Context, client dynamic.Interface, everyKind bool) ([]unstructured.Unstructured, error) {
	var objects []unstructured.Unstructured
	for _, k := range siteKinds {
		if !k.shared && !everyKind {
			continue
		}
		resource := client.Resource(schema.FromAPIVersionAndKind(k.apiVersion, k.kind).GroupVersion().WithResource(strings.ToLower(k.kind) + "s"))
		namespace := s.Namespace
		if k.kind == "Node" {
			namespace = ""
		}
		list, err := resource.Namespace(namespace).List(ctx, metav1.ListOptions{})
		if err != nil {
			return nil, err
		}
		objects = append(objects, slices.DeleteFunc(list.Items, func(o unstructured.Unstructured) bool {
			return k.kind == "Node" && !strings.HasPrefix(o.GetName(), s.Namespace)
		})...)
	}
	return objects, nil
}

// AwaitCache waits until the fleet lists what the members hold.
func (s *Site) AwaitCache(t *testing.T) {
	t.Helper()
	describe := func(member string, o *unstructured.Unstructured) string {
		o.SetAnnotations(nil)
		o.SetResourceVersion("")
		return member + JSON(t, o.Object)
	}
	all := admin.Dynamic("all")
	harness.Eventually(t, func(ctx context.Context) error {
		var held, listed []string
		for _, m := range fleet.Members {
			objects, err := s.objects(ctx, m.Dynamic, s.everyKind)
			if err != nil {
				return err
			}
			for _, o := range objects {
				held = append(held, describe(m.Name, &o))
			}
		}
		objects, err := s.objects(ctx, all, s.everyKind)
		for _, o := range objects {
			listed = append(listed, describe(o.GetAnnotations()[fleetv1alpha1.ClusterKey], &o))
		}
		slices.Sort(held)
		if slices.Sort(listed); err == nil && !slices.Equal(held, listed) {
			err = fmt.Errorf("the fleet's %d objects are not the members' %d", len(listed), len(held))
		}
		return err
	})
}

// fleetTraces matches the annotation and the label, a member's suffix, and a fleet resourceVersion.
var fleetTraces = regexp.MustCompile(`fleetlens\.io/cluster|@m[123]|"\d{16}\\?"`)

// Stored returns what a member holds of the site, as JSON. It fails the test if that has a trace of the fleet.
func (s *Site) Stored(t *testing.T, member string) string {
	t.Helper()
	objects, err := s.objects(context.WithoutCancel(t.Context()), fleet.Member(member).Dynamic, true)
	harness.Must(t, err)
	var stored []map[string]any
	for _, o := range objects {
		// The member orders these by the second in which each was written.
		managers := o.GetManagedFields()
		slices.SortFunc(managers, func(a, b metav1.ManagedFieldsEntry) int {
			return strings.Compare(a.Manager+string(a.Operation)+a.Subresource, b.Manager+string(b.Operation)+b.Subresource)
		})
		o.SetManagedFields(managers)
		stored = append(stored, o.Object)
	}
	text := JSON(t, stored)
	if at := fleetTraces.FindStringIndex(text); at != nil {
		t.Errorf("%s has stored a trace of the fleet: %s", member, text[max(at[0]-60, 0):min(at[1]+60, len(text))])
	}
	return text
}

// KeepUnchanged fails the test if, when it ends, these members' objects are not as they are now.
func (s *Site) KeepUnchanged(t *testing.T, members ...string) {
	t.Helper()
	for _, member := range members {
		before := s.Stored(t, member)
		t.Cleanup(func() {
			if after := s.Stored(t, member); after != before {
				t.Errorf("%s has changed:\n%s", member, Diff(before, after))
			}
		})
	}
}

// JSON returns a value as indented JSON.
func JSON(t *testing.T, value any) string {
	t.Helper()
	data, err := json.MarshalIndent(value, "", " ")
	harness.Must(t, err)
	return string(data)
}

// Diff compares two texts line by line.
func Diff(a, b string) string {
	return diff.Diff(strings.Split(a, "\n"), strings.Split(b, "\n"))
}

// WantKubectl runs a command whose arguments have no spaces, and checks its exit code and that it prints each text.
func WantKubectl(t *testing.T, kubectl *harness.Kubectl, command string, code int, texts ...string) string {
	t.Helper()
	result := kubectl.Run(t.Context(), strings.Fields(command)...)
	output := result.Stdout + result.Stderr
	if result.Code != code || slices.ContainsFunc(texts, func(text string) bool { return !strings.Contains(output, text) }) {
		t.Errorf("want exit code %d and %q, got %s", code, texts, result)
	}
	return output
}

// rejoinForWrites joins a member with other options until the test ends, and waits until the server has taken them up.
func rejoinForWrites(t *testing.T, m *harness.Member, options ...harness.JoinOption) {
	t.Helper()
	join := func(options ...harness.JoinOption) {
		harness.Must(t, m.Join(context.Background(), options...))
		harness.Eventually(t, func(ctx context.Context) error {
			cluster, err := fleet.Host.Fleetlens.FleetV1alpha1().Clusters().Get(ctx, m.Name, metav1.GetOptions{})
			if err == nil && slices.ContainsFunc(cluster.Status.Conditions, func(c metav1.Condition) bool {
				return c.ObservedGeneration != cluster.Generation || c.Status != metav1.ConditionTrue
			}) {
				err = fmt.Errorf("%s is not ready at generation %d: %+v", m.Name, cluster.Generation, cluster.Status.Conditions)
			}
			return err
		})
	}
	t.Cleanup(func() { join() })
	join(options...)
}
