package harness

import (
	"context"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/client-go/util/retry"
)

// Container is the name of the container in a pod from NewPod.
const Container = "app"

// AddNode makes a Ready node that the member's Kubelet answers for.
func (m *Member) AddNode(ctx context.Context, name string, edits ...func(*corev1.Node)) (*corev1.Node, error) {
	k := m.Kubelet
	k.mu.Lock()
	k.nodeIP = k.nodeIP.Next()
	ip := k.nodeIP
	k.mu.Unlock()

	capacity := corev1.ResourceList{
		corev1.ResourceCPU:    resource.MustParse("4"),
		corev1.ResourceMemory: resource.MustParse("16Gi"),
		corev1.ResourcePods:   resource.MustParse("110"),
	}
	node := &corev1.Node{
		ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{corev1.LabelHostname: name, corev1.LabelOSStable: "linux"}},
		Status: corev1.NodeStatus{
			Capacity:        capacity,
			Allocatable:     capacity.DeepCopy(),
			Addresses:       []corev1.NodeAddress{{Type: corev1.NodeInternalIP, Address: ip.String()}},
			DaemonEndpoints: corev1.NodeDaemonEndpoints{KubeletEndpoint: corev1.DaemonEndpoint{Port: 10250}},
			NodeInfo:        corev1.NodeSystemInfo{KubeletVersion: "v" + m.Version + ".0", OperatingSystem: "linux", Architecture: "amd64"},
			Conditions: []corev1.NodeCondition{{
				Type: corev1.NodeReady, Status: corev1.ConditionTrue, Reason: "KubeletReady",
				LastHeartbeatTime: metav1.Now(), LastTransitionTime: metav1.Now(),
			}},
		},
	}
	for _, edit := range edits {
		edit(node)
	}
	return m.Client.CoreV1().Nodes().Create(ctx, node, metav1.CreateOptions{})
}

// NewPod returns a pod with one container, for RunPod or for any client to create. The node may be empty.
func NewPod(namespace, name, node string, labels map[string]string) *corev1.Pod {
	return &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: name, Labels: labels},
		Spec: corev1.PodSpec{
			NodeName:   node,
			Containers: []corev1.Container{{Name: Container, Image: "registry.example/app:1"}},
		},
	}
}

// RunPod creates a pod, and reports it Running and Ready, with any edits to that status. For logs, exec and the
// like, its node must come from AddNode.
func (m *Member) RunPod(ctx context.Context, pod *corev1.Pod, edits ...func(*corev1.PodStatus)) (*corev1.Pod, error) {
	pods := m.Client.CoreV1().Pods(pod.Namespace)
	created, err := pods.Create(ctx, pod, metav1.CreateOptions{})
	if err != nil {
		return nil, err
	}
	err = retry.RetryOnConflict(retry.DefaultBackoff, func() error {
		if pod, err = pods.Get(ctx, created.Name, metav1.GetOptions{}); err != nil {
			return err
		}
		m.Kubelet.setRunning(pod)
		for _, edit := range edits {
			edit(&pod.Status)
		}
		pod, err = pods.UpdateStatus(ctx, pod, metav1.UpdateOptions{})
		return err
	})
	return pod, err
}

func (k *Kubelet) setRunning(pod *corev1.Pod) {
	ip, now := k.admit(podName(pod), pod.UID).String(), metav1.Now()
	pod.Status = corev1.PodStatus{
		Phase:     corev1.PodRunning,
		QOSClass:  pod.Status.QOSClass,
		PodIP:     ip,
		PodIPs:    []corev1.PodIP{{IP: ip}},
		StartTime: &now,
	}
	for _, condition := range []corev1.PodConditionType{corev1.PodScheduled, corev1.PodInitialized, corev1.ContainersReady, corev1.PodReady} {
		pod.Status.Conditions = append(pod.Status.Conditions, corev1.PodCondition{Type: condition, Status: corev1.ConditionTrue, LastTransitionTime: now})
	}
	for _, container := range pod.Spec.Containers {
		pod.Status.ContainerStatuses = append(pod.Status.ContainerStatuses, runningContainer(container.Name, container.Image))
	}
}

func runningContainer(name, image string) corev1.ContainerStatus {
	return corev1.ContainerStatus{
		Name: name, Image: image, ContainerID: "containerd://" + name, Ready: true, Started: new(true),
		State: corev1.ContainerState{Running: &corev1.ContainerStateRunning{StartedAt: metav1.Now()}},
	}
}

// Expose makes a Service on port 80, with Endpoints and an EndpointSlice for the ready pods that it selects now.
func (m *Member) Expose(ctx context.Context, namespace, name string, selector map[string]string) error {
	const portName, targetPort = "http", 8080
	core := m.Client.CoreV1()
	pods, err := core.Pods(namespace).List(ctx, metav1.ListOptions{LabelSelector: metav1.FormatLabelSelector(&metav1.LabelSelector{MatchLabels: selector})})
	if err != nil {
		return err
	}
	meta := metav1.ObjectMeta{Name: name, Labels: selector}
	service := &corev1.Service{ObjectMeta: meta, Spec: corev1.ServiceSpec{
		Selector: selector,
		Ports:    []corev1.ServicePort{{Name: portName, Port: 80, TargetPort: intstr.FromInt32(targetPort)}},
	}}
	slice := &discoveryv1.EndpointSlice{
		ObjectMeta:  metav1.ObjectMeta{Name: name, Labels: map[string]string{discoveryv1.LabelServiceName: name}},
		AddressType: discoveryv1.AddressTypeIPv4,
		Ports:       []discoveryv1.EndpointPort{{Name: new(portName), Port: new(int32(targetPort))}},
	}
	var addresses []corev1.EndpointAddress
	for _, pod := range pods.Items {
		if len(pod.Status.ContainerStatuses) == 0 || !pod.Status.ContainerStatuses[0].Ready {
			continue
		}
		target := &corev1.ObjectReference{Kind: "Pod", Namespace: namespace, Name: pod.Name, UID: pod.UID}
		addresses = append(addresses, corev1.EndpointAddress{IP: pod.Status.PodIP, TargetRef: target})
		slice.Endpoints = append(slice.Endpoints, discoveryv1.Endpoint{
			Addresses: []string{pod.Status.PodIP}, TargetRef: target, Conditions: discoveryv1.EndpointConditions{Ready: new(true)},
		})
	}
	endpoints := &corev1.Endpoints{ObjectMeta: meta} //nolint:staticcheck // the service proxy reads Endpoints
	if len(addresses) > 0 {
		//nolint:staticcheck // as above
		endpoints.Subsets = []corev1.EndpointSubset{{Addresses: addresses, Ports: []corev1.EndpointPort{{Name: portName, Port: targetPort}}}}
	}

	if _, err := core.Services(namespace).Create(ctx, service, metav1.CreateOptions{}); err != nil {
		return err
	}
	if _, err := core.Endpoints(namespace).Create(ctx, endpoints, metav1.CreateOptions{}); err != nil {
		return err
	}
	_, err = m.Client.DiscoveryV1().EndpointSlices(namespace).Create(ctx, slice, metav1.CreateOptions{})
	return err
}
