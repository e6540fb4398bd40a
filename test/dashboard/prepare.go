package main

import (
	"context"
	"errors"
	"fmt"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	nodev1 "k8s.io/api/node/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"fleetlens.io/fleetlens/hack/demo/sample"
	fleetv1alpha1 "fleetlens.io/fleetlens/pkg/apis/fleet/v1alpha1"
	searchv1alpha1 "fleetlens.io/fleetlens/pkg/apis/search/v1alpha1"
	"fleetlens.io/fleetlens/test/harness"
)

const (
	markup = `<img src=x onerror="document.title='ran'"><b>bold</b>`
	// many is more than two of the table's pages.
	many = 450
	// chattyLines is more than the log view starts with.
	chattyLines = 5000
)

// prepare fills the fleet, and returns kubeconfigs: for the users admin and reader, and for each member directly.
func prepare(ctx context.Context, fleet *harness.Fleet, live *harness.Member) (map[string]string, error) {
	if err := sample.Fill(ctx, fleet); err != nil {
		return nil, err
	}
	m3 := fleet.Member("m3")
	if err := errors.Join(addMarkup(ctx, fleet), addSandboxed(ctx, m3), addMany(ctx, m3)); err != nil {
		return nil, err
	}
	admin, err := fleet.Admin(ctx, "admin")
	if err != nil {
		return nil, err
	}
	if _, err := live.GrantRole(ctx, admin.Prefixed(), "", "cluster-admin"); err != nil {
		return nil, err
	}
	reader, err := addReader(ctx, fleet)
	if err != nil {
		return nil, err
	}
	clients := map[string]*harness.Kubectl{"admin": fleet.Kubectl(admin.HostConfig()), "reader": reader.Kubectl(fleetv1alpha1.ScopeAll)}
	for _, m := range append([]*harness.Member{live}, fleet.Members...) {
		clients[m.Name] = m.Kubectl()
	}
	kubeconfigs := map[string]string{}
	for name, client := range clients {
		if kubeconfigs[name], err = client.Kubeconfig(); err != nil {
			return nil, err
		}
	}
	return kubeconfigs, nil
}

// startLive starts a member with real controllers, for what written statuses would hide. It has not joined.
// Its containers named chatty and unready are so.
func startLive(ctx context.Context, fleet *harness.Fleet) (*harness.Member, error) {
	live, err := fleet.StartMember(ctx, "m4", harness.DefaultKubernetes)
	if err != nil {
		return nil, err
	}
	return live, live.RunWorkloads(ctx, func(run harness.Run) *harness.Fate {
		switch fate := run.Usual; run.Container.Name {
		case "chatty":
			for i := range chattyLines {
				fate.Log = append(fate.Log, fmt.Sprintf("line %04d", i))
			}
			return &fate
		case "unready":
			return &harness.Fate{Unready: true}
		}
		return nil
	})
}

// addReader makes someone who may read pods in m1, Deployments in its default namespace, and DaemonSets in m1 and m2.
func addReader(ctx context.Context, fleet *harness.Fleet) (*harness.User, error) {
	reader, m1 := fleet.User("reader"), fleet.Member("m1")
	if _, err := reader.AllowScopes(ctx, fleetv1alpha1.ScopeAll); err != nil {
		return nil, err
	}
	if _, err := fleet.Host.Grant(ctx, harness.UserSubject(reader.Name), "",
		harness.Rule("create", searchv1alpha1.GroupName, "queries"), harness.Rule("list,watch", searchv1alpha1.GroupName, "members")); err != nil {
		return nil, err
	}
	if _, err := reader.Allow(ctx, m1, "", harness.Rule("get,list,watch", "", "pods")); err != nil {
		return nil, err
	}
	for _, m := range []*harness.Member{m1, fleet.Member("m2")} {
		if _, err := reader.Allow(ctx, m, "", harness.Rule("list,watch", "apps", "daemonsets")); err != nil {
			return nil, err
		}
	}
	_, err := reader.Allow(ctx, m1, "default", harness.Rule("get,list,watch", "apps", "deployments"))
	return reader, err
}

// addMarkup runs a pod with markup wherever Kubernetes takes it. A label's value cannot hold any.
func addMarkup(ctx context.Context, fleet *harness.Fleet) error {
	m1 := fleet.Member("m1")
	pod := harness.NewPod("default", "notes", "eu-west-1", map[string]string{"app": "notes"})
	pod.Annotations = map[string]string{"note": markup, "formula": "=1+1"}
	markupLog(fleet).Append(markup, "\x1b[31mred\x1b[0m")
	_, err := m1.RunPod(ctx, pod, func(status *corev1.PodStatus) {
		status.Conditions = append(status.Conditions, corev1.PodCondition{Type: "Noted", Status: corev1.ConditionTrue, Message: markup})
	})
	return err
}

// addSandboxed runs a pod that requests nothing but for its init container and its runtime's overhead.
func addSandboxed(ctx context.Context, m *harness.Member) error {
	amounts := func(cpu, memory string) corev1.ResourceList {
		return corev1.ResourceList{corev1.ResourceCPU: resource.MustParse(cpu), corev1.ResourceMemory: resource.MustParse(memory)}
	}
	class := &nodev1.RuntimeClass{ObjectMeta: metav1.ObjectMeta{Name: "sandbox"}, Handler: "sandbox", Overhead: &nodev1.Overhead{PodFixed: amounts("250m", "512Mi")}}
	if _, err := m.Client.NodeV1().RuntimeClasses().Create(ctx, class, metav1.CreateOptions{}); err != nil {
		return err
	}
	pod := harness.NewPod("default", "migrate", "eu-north-1", nil)
	pod.Spec.RuntimeClassName = &class.Name
	pod.Spec.InitContainers = []corev1.Container{{Name: "schema", Image: "registry.example/schema:1", Resources: corev1.ResourceRequirements{Requests: amounts("1", "1Gi")}}}
	_, err := m.RunPod(ctx, pod)
	return err
}

func markupLog(fleet *harness.Fleet) *harness.Log {
	return fleet.Member("m1").Kubelet.Log("default", "notes", harness.Container)
}

func addMany(ctx context.Context, m *harness.Member) error {
	if err := m.CreateNamespace(ctx, "many"); err != nil {
		return err
	}
	var group errgroup.Group
	group.SetLimit(16)
	for i := range many {
		group.Go(func() error {
			_, err := m.Client.CoreV1().ConfigMaps("many").Create(ctx,
				&corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: fmt.Sprintf("item-%03d", i)}}, metav1.CreateOptions{})
			return err
		})
	}
	return group.Wait()
}
