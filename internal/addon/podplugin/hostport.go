package podplugin

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"fleetlens.io/fleetlens/internal/addon"
	"fleetlens.io/fleetlens/internal/member"
)

const (
	hostPortName = "host-port"
	// claimAnnotation stands in for the name of a pod that has none yet, so that a second call finds its ports.
	claimAnnotation = "fleetlens.io/port-claim"
	// settleTime lets the pods that an earlier process admitted be stored, since its reservations ended with it.
	settleTime = 2 * time.Second
)

// hostPort gives each port that a pod asks for a host port that no other pod of the member has.
type hostPort struct {
	cluster *cluster
	ledger  *ledger
	// settled is when the first port may be handed out.
	settled time.Time
	// holders follows all pods, since any may have a host port. It keeps just the ports that are in the range.
	holders *mirror[[]int32]
}

func newHostPort(c *cluster, ports PortRange) *hostPort {
	p := &hostPort{cluster: c, ledger: newLedger(ports), settled: time.Now().Add(settleTime)}
	p.holders = newMirror(c, "pods", "",
		func(pod *corev1.Pod) ([]int32, bool) {
			held := slices.DeleteFunc(hostPortsOf(pod), func(port int32) bool { return !ports.contains(port) })
			return held, len(held) > 0 && !addon.Finished(pod)
		},
		func(_ types.UID, before, after []int32) {
			if !slices.Equal(before, after) {
				p.ledger.move(before, after)
			}
		})
	return p
}

// hostPortsOf counts on the member to have filled them in for a pod on the host's network.
func hostPortsOf(pod *corev1.Pod) []int32 {
	var ports []int32
	for _, container := range containers(pod) {
		for _, port := range container.Ports {
			if port.HostPort != 0 {
				ports = append(ports, port.HostPort)
			}
		}
	}
	return ports
}

func (p *hostPort) Admit(ctx context.Context, pod *corev1.Pod, dryRun bool) error {
	ports, err := declarePorts(pod)
	if err != nil {
		return err
	}
	if err := p.cluster.writable(); err != nil {
		return err
	}
	p.holders.start()
	member.Pause(ctx, time.Until(p.settled), nil)
	// A member whose pods are not known, or no longer, is not taken for one with free ports.
	if err := p.holders.await(ctx); err != nil {
		return err
	}
	req := request{dryRun: dryRun, claim: p.claim(pod, dryRun)}
	for _, port := range ports {
		req.wishes, port.HostPort = append(req.wishes, port.HostPort), 0
	}
	req.own = hostPortsOf(pod)
	given, err := p.ledger.take(req, time.Now())
	if err != nil {
		return err
	}
	for i, port := range ports {
		port.HostPort = given[i]
	}
	delete(pod.Annotations, addressAnnotation) // of the pod that this one is a copy of
	return nil
}

// claim returns what a pod's reservations are kept under. Only one pod can have a name, so attempts under one share
// their ports. A claim that has no reservation may be in a template that many pods come from, and is replaced.
func (p *hostPort) claim(pod *corev1.Pod, dryRun bool) string {
	if pod.Name != "" {
		return digest(pod.Namespace, pod.Name)
	}
	claim := func() string { return digest(pod.Namespace, "", pod.Annotations[claimAnnotation]) }
	if !dryRun && len(p.ledger.claimed(claim(), time.Now())) == 0 {
		pod.Annotations[claimAnnotation] = rand.Text()
	}
	return claim()
}

// declarePorts returns the declaration of each port that a pod asks for. The first container gets those it lacks.
func declarePorts(pod *corev1.Pod) ([]*corev1.ContainerPort, error) {
	wanted, err := wantedPorts(pod)
	switch {
	case err != nil:
		return nil, err
	case len(pod.Spec.Containers) == 0:
		return nil, errors.New("the pod has no container")
	case pod.Spec.HostNetwork:
		return nil, errors.New("a pod with hostNetwork cannot have its ports mapped: remove hostNetwork, or use node-port")
	}
	for _, want := range wanted {
		if findPort(pod, func(port corev1.ContainerPort) bool { return sameSocket(port, want) }) != nil {
			continue
		}
		if other := findPort(pod, func(port corev1.ContainerPort) bool { return port.Name == want.Name }); other != nil {
			return nil, fmt.Errorf("the port %s is %d/%s in the annotation %s, but %d/%s in its container", want.Name,
				want.ContainerPort, want.Protocol, portsAnnotation, other.ContainerPort, cmp.Or(other.Protocol, corev1.ProtocolTCP))
		}
		pod.Spec.Containers[0].Ports = append(pod.Spec.Containers[0].Ports, want)
	}
	var ports []*corev1.ContainerPort
	for _, want := range wanted { // only now, since an append may move them
		ports = append(ports, findPort(pod, func(port corev1.ContainerPort) bool { return sameSocket(port, want) }))
	}
	return ports, nil
}

func findPort(pod *corev1.Pod, matches func(corev1.ContainerPort) bool) *corev1.ContainerPort {
	for _, container := range pod.Spec.Containers {
		if at := slices.IndexFunc(container.Ports, matches); at >= 0 {
			return &container.Ports[at]
		}
	}
	return nil
}

func (p *hostPort) Added(ctx context.Context, pod *corev1.Pod) error {
	p.holders.start() // after a restart, the next pod need not wait for it
	return p.Updated(ctx, pod)
}

func (p *hostPort) Updated(ctx context.Context, pod *corev1.Pod) error {
	ports, err := declarePorts(pod.DeepCopy())
	var numbers []int32
	for _, port := range ports {
		numbers = append(numbers, port.HostPort)
	}
	if slices.Contains(numbers, 0) {
		err = errNotAdmitted
	}
	if err != nil {
		return cmp.Or(p.cluster.withdraw(ctx, pod), err)
	}
	return p.cluster.publish(ctx, pod, numbers, nil)
}

// Deleted leaves the ports to holders: a pod that has only lost its label still has them.
func (p *hostPort) Deleted(ctx context.Context, pod *corev1.Pod) error {
	return p.cluster.withdraw(ctx, pod)
}
