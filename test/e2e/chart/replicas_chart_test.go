package chart

import (
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"fleetlens.io/fleetlens/test/harness"
)

// upgradeToReplicas starts from a chart whose one pod takes no part in an election.
func (in *installation) upgradeToReplicas() {
	t := in.t
	deployment := func() appsv1.DeploymentSpec {
		d, err := in.host.Client.AppsV1().Deployments(harness.Namespace).Get(t.Context(), "fleetlens", metav1.GetOptions{})
		harness.Must(t, err)
		return d.Spec
	}
	in.Helm("install fleetlens test/e2e/chart/testdata/chart-with-one-process -n fleetlens-system --set port=8081").Succeeds()
	oldPod := labels.Set(deployment().Template.Labels)
	for _, strategy := range []appsv1.DeploymentStrategyType{appsv1.RecreateDeploymentStrategyType, appsv1.RollingUpdateDeploymentStrategyType} {
		in.Helm("upgrade fleetlens artifacts/chart -n fleetlens-system --reuse-values").Succeeds()
		spec := deployment()
		if ports := spec.Template.Spec.Containers[0].Ports; spec.Strategy.Type != strategy || *spec.Replicas != 2 || ports[0].ContainerPort == ports[1].ContainerPort {
			t.Errorf("want two replicas and %s, got %d, %v and the ports %v", strategy, *spec.Replicas, spec.Strategy, ports)
		}
	}
	if pod := deployment().Template.Spec; len(pod.TopologySpreadConstraints) != 1 || pod.Affinity == nil {
		t.Errorf("want a constraint that needs no zone, and an affinity for zones, got %v and %v", pod.TopologySpreadConstraints, pod.Affinity)
	}
	service, err := in.host.Client.CoreV1().Services(harness.Namespace).Get(t.Context(), "fleetlens", metav1.GetOptions{})
	harness.Must(t, err)
	if selector := labels.SelectorFromSet(service.Spec.Selector); selector.Matches(oldPod) || !selector.Matches(labels.Set(deployment().Template.Labels)) {
		t.Errorf("the Service selects %s", selector)
	}
	in.Kubectl("get poddisruptionbudget fleetlens -n fleetlens-system").Succeeds()
}

func TestReplicaValuesRender(t *testing.T) {
	t.Parallel()
	shell := fleet.NewShell(t, nil)
	rendered := shell.Helm("template fleetlens artifacts/chart --set replicas=1,healthPort=9000,rollingUpdate.maxSurge=0,rollingUpdate.maxUnavailable=1"+
		",topologySpreadConstraints[0].topologyKey=rack").Succeeds(
		"replicas: 1", "--leader-elect", "--health-port=9000", "containerPort: 9000", "maxSurge: 0", "topologyKey: rack")
	for _, unwanted := range []string{"PodDisruptionBudget", "kubernetes.io/hostname", "podAntiAffinity"} {
		if strings.Contains(rendered, unwanted) {
			t.Errorf("the chart renders %q", unwanted)
		}
	}
	shell.Helm("template fleetlens artifacts/chart --set podPlugins.enabled=true,podPlugins.url=https://example.com,podPlugins.port=8081").Succeeds("--health-port=8082")
	shell.Helm("template fleetlens artifacts/chart --set replicas=0").Fails("replicas")
}
