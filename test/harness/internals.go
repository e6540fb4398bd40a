package harness

import (
	"context"
	"errors"
)

// PID is the process id of the cluster's kube-apiserver.
func (c *Cluster) PID() int {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.process.cmd.Process.Pid
}

// EtcdURL is where the cluster stores its objects, under the prefix /NAME.
func (c *Cluster) EtcdURL() string {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.etcd.url
}

// StopKubelet ends the kubelet's watch of the member's pods, until Start, so that it adds nothing to a measurement.
func (m *Member) StopKubelet() {
	m.Kubelet.stopWatching()
}

// Register writes the Secrets and Cluster of a member that the harness does not run.
func (h *Host) Register(ctx context.Context, r *Registration) error {
	secrets := h.Client.CoreV1().Secrets(Namespace)
	return errors.Join(put(ctx, secrets, r.Reader), put(ctx, secrets, r.Impersonator), put(ctx, h.Fleetlens.FleetV1alpha1().Clusters(), r.Cluster))
}
