package podplugin

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/validation"
)

const (
	portsAnnotation = "fleetlens.io/ports"
	portsExample    = "game:7777/UDP,admin:8080"
	maxPorts        = 32
)

// wantedPorts returns the ports of a pod's annotation, in its order.
func wantedPorts(pod *corev1.Pod) ([]corev1.ContainerPort, error) {
	text := strings.TrimSpace(pod.Annotations[portsAnnotation])
	if text == "" {
		return nil, fmt.Errorf("the annotation %s is missing or empty: list the ports, as in %q", portsAnnotation, portsExample)
	}
	if n := strings.Count(text, ",") + 1; n > maxPorts {
		return nil, fmt.Errorf("the annotation %s has %d ports, and the limit is %d", portsAnnotation, n, maxPorts)
	}
	var ports []corev1.ContainerPort
	for item := range strings.SplitSeq(text, ",") {
		item = strings.TrimSpace(item)
		port, problem := parsePort(item)
		if slices.ContainsFunc(ports, func(p corev1.ContainerPort) bool { return p.Name == port.Name || sameSocket(p, port) }) {
			problem = cmp.Or(problem, "repeats the name or the port of an earlier one")
		}
		if problem != "" {
			return nil, fmt.Errorf("the annotation %s is malformed: %.40q %s", portsAnnotation, item, problem)
		}
		ports = append(ports, port)
	}
	return ports, nil
}

func parsePort(item string) (port corev1.ContainerPort, problem string) {
	name, rest, ok := strings.Cut(item, ":")
	if !ok {
		return port, fmt.Sprintf("is not NAME:PORT or NAME:PORT/PROTOCOL, as in %q", portsExample)
	}
	if problems := validation.IsValidPortName(name); len(problems) > 0 {
		return port, "has a bad name, which " + problems[0]
	}
	digits, protocol, ok := strings.Cut(rest, "/")
	number, err := strconv.ParseUint(digits, 10, 16)
	if err != nil || number == 0 {
		return port, "has no port from 1 to 65535"
	}
	port = corev1.ContainerPort{Name: name, ContainerPort: int32(number), Protocol: corev1.Protocol(strings.ToUpper(protocol))}
	if !ok {
		port.Protocol = corev1.ProtocolTCP
	}
	if !slices.Contains([]corev1.Protocol{corev1.ProtocolTCP, corev1.ProtocolUDP, corev1.ProtocolSCTP}, port.Protocol) {
		return port, "has a protocol other than TCP, UDP and SCTP"
	}
	return port, ""
}

func sameSocket(a, b corev1.ContainerPort) bool {
	return a.ContainerPort == b.ContainerPort && cmp.Or(a.Protocol, corev1.ProtocolTCP) == cmp.Or(b.Protocol, corev1.ProtocolTCP)
}

// PortRange is the ports from First to Last, with both. It is the value of a flag.
type PortRange struct {
	First, Last int32
}

func (r PortRange) String() string { return fmt.Sprintf("%d-%d", r.First, r.Last) }

// Type names the value in a flag's help.
func (PortRange) Type() string { return "range" }

// Set reads FIRST-LAST.
func (r *PortRange) Set(text string) error {
	from, to, _ := strings.Cut(text, "-")
	first, firstErr := strconv.ParseUint(from, 10, 16)
	last, lastErr := strconv.ParseUint(to, 10, 16)
	if firstErr != nil || lastErr != nil || first == 0 || first > last {
		return fmt.Errorf("it must be two ports from 1 to 65535, the lower one first, as in %s", NewOptions().HostPorts)
	}
	r.First, r.Last = int32(first), int32(last)
	return nil
}

func (r PortRange) size() int32              { return r.Last - r.First + 1 }
func (r PortRange) contains(port int32) bool { return r.First <= port && port <= r.Last }
