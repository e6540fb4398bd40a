package podplugin

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/intstr"
)

const (
	nodePortName = "node-port"
	// podLabel has a pod's UID, on the pod and on its Service, which selects by it.
	podLabel = "fleetlens.io/pod-uid"
	// serviceNames is how many names are tried for one pod's Service.
	serviceNames = 3
)

// nodePort gives a pod a NodePort Service of its own. It needs nothing from admission, so a missed call costs nothing.
type nodePort struct {
	cluster *cluster
	// services has the Services that this plugin made.
	services *mirror[*corev1.Service]
}

func newNodePort(c *cluster) *nodePort {
	p := &nodePort{cluster: c}
	p.services = newMirror(c, "services", podLabel,
		func(service *corev1.Service) (*corev1.Service, bool) {
			service.ManagedFields = nil
			return service, ownerOf(service) != nil
		},
		func(_ types.UID, before, after *corev1.Service) {
			service := cmp.Or(after, before)
			owner := ownerOf(service)
			c.pods.revisit(nodePortName, metav1.ObjectMeta{Namespace: service.Namespace, Name: owner.Name, UID: owner.UID})
		})
	p.services.group = func(service *corev1.Service) string { return service.Namespace + "/" + service.Labels[podLabel] }
	// Pods may have gone while no server ran, and only their Services tell of them.
	p.services.start()
	return p
}

// ownerOf returns the pod that a Service was made for, or nil if it is someone else's.
func ownerOf(service *corev1.Service) *metav1.OwnerReference {
	owner := metav1.GetControllerOfNoCopy(service)
	if owner == nil || owner.Kind != "Pod" || string(owner.UID) != service.Labels[podLabel] {
		return nil
	}
	return owner
}

func (p *nodePort) servicesOf(ctx context.Context, pod *corev1.Pod) ([]*corev1.Service, error) {
	if err := p.services.await(ctx); err != nil {
		return nil, err
	}
	services := p.services.in(pod.Namespace + "/" + string(pod.UID))
	slices.SortFunc(services, func(a, b *corev1.Service) int { return strings.Compare(a.Name, b.Name) })
	return services, nil
}

func (p *nodePort) Admit(_ context.Context, pod *corev1.Pod, _ bool) error {
	if _, err := wantedPorts(pod); err != nil {
		return err
	}
	// A copy of a pod must not get the original's traffic.
	delete(pod.Labels, podLabel)
	delete(pod.Annotations, addressAnnotation)
	return p.cluster.writable()
}

func (p *nodePort) Added(ctx context.Context, pod *corev1.Pod) error { return p.Updated(ctx, pod) }

func (p *nodePort) Updated(ctx context.Context, pod *corev1.Pod) error {
	wanted, err := wantedPorts(pod)
	if err != nil {
		return err
	}
	services, err := p.servicesOf(ctx, pod)
	if err != nil {
		return err
	}
	var service *corev1.Service
	if len(services) > 0 {
		service = services[0]
	} else if pod.DeletionTimestamp != nil { // its namespace may be going, and take no new Service
		return p.cluster.publish(ctx, pod, nil, nil)
	} else if service, err = p.create(ctx, pod, wanted); err != nil {
		return err
	}
	if changed := service.DeepCopy(); shape(&changed.Spec, pod, wanted) {
		if service, err = p.cluster.writer.Services(pod.Namespace).Update(ctx, changed, metav1.UpdateOptions{}); err != nil {
			return fmt.Errorf("updating its Service: %w", err)
		}
	}
	var numbers []int32
	for _, port := range service.Spec.Ports {
		numbers = append(numbers, port.NodePort)
	}
	return p.cluster.publish(ctx, pod, numbers, map[string]string{podLabel: string(pod.UID)})
}

// shape makes a Service lead to a pod's ports, and reports whether that changed it. A port keeps its node port.
func shape(spec *corev1.ServiceSpec, pod *corev1.Pod, wanted []corev1.ContainerPort) bool {
	var ports []corev1.ServicePort
	for _, want := range wanted {
		port := corev1.ServicePort{Name: want.Name, Protocol: want.Protocol, Port: want.ContainerPort, TargetPort: intstr.FromInt32(want.ContainerPort)}
		if at := slices.IndexFunc(spec.Ports, func(p corev1.ServicePort) bool { return p.Name == want.Name }); at >= 0 {
			port.NodePort, port.AppProtocol = spec.Ports[at].NodePort, spec.Ports[at].AppProtocol
		}
		ports = append(ports, port)
	}
	selector := map[string]string{podLabel: string(pod.UID)}
	same := spec.Type == corev1.ServiceTypeNodePort && maps.Equal(spec.Selector, selector) && slices.Equal(spec.Ports, ports)
	spec.Type, spec.Selector, spec.Ports = corev1.ServiceTypeNodePort, selector, ports
	return !same
}

// create gives each attempt for a pod the same names, so that one whose reply was lost leaves no second Service.
func (p *nodePort) create(ctx context.Context, pod *corev1.Pod, wanted []corev1.ContainerPort) (*corev1.Service, error) {
	service := &corev1.Service{
		ObjectMeta: metav1.ObjectMeta{
			Labels:          map[string]string{podLabel: string(pod.UID)},
			OwnerReferences: []metav1.OwnerReference{{APIVersion: "v1", Kind: "Pod", Name: pod.Name, UID: pod.UID, Controller: new(true)}},
		},
		// As with a host port, the pod sees its clients' own addresses, and is reached whether or not it is ready.
		Spec: corev1.ServiceSpec{ExternalTrafficPolicy: corev1.ServiceExternalTrafficPolicyLocal, PublishNotReadyAddresses: true},
	}
	shape(&service.Spec, pod, wanted)
	client := p.cluster.writer.Services(pod.Namespace)
	for attempt := range serviceNames {
		service.Name = serviceName(pod, attempt)
		// Not a create first: the member would allocate ports for it, and could fail for want of them.
		found, err := client.Get(ctx, service.Name, metav1.GetOptions{})
		if apierrors.IsNotFound(err) {
			found, err = client.Create(ctx, service, metav1.CreateOptions{})
		}
		if err != nil {
			return nil, fmt.Errorf("creating its Service: %w", err)
		}
		if owner := ownerOf(found); owner != nil && owner.UID == pod.UID {
			return found, nil
		}
	}
	return nil, fmt.Errorf("other Services have all %d names that its Service may have, such as %s", serviceNames, service.Name)
}

// serviceName is never the pod's own, or the right to create a pod would be the right to take any name in DNS.
func serviceName(pod *corev1.Pod, attempt int) string {
	name := strings.ReplaceAll(pod.Name, ".", "-")
	if name[0] < 'a' {
		name = "pod-" + name
	}
	return derivedName(name, string(pod.UID), fmt.Sprint(attempt))
}

// Deleted does not leave the Service to the garbage collector, which would keep it for as long as a finished pod.
func (p *nodePort) Deleted(ctx context.Context, pod *corev1.Pod) error {
	if err := p.cluster.withdraw(ctx, pod); err != nil {
		return err
	}
	services, err := p.servicesOf(ctx, pod)
	for _, service := range services {
		err := p.cluster.writer.Services(service.Namespace).Delete(ctx, service.Name, *metav1.NewPreconditionDeleteOptions(string(service.UID)))
		if err != nil && !apierrors.IsNotFound(err) {
			return fmt.Errorf("deleting its Service: %w", err)
		}
	}
	return err
}
