package harness

import (
	"context"
	"sync"
)

// Member is a cluster that can join the fleet. It has a kubelet, and a relay through which the server reaches it.
type Member struct {
	*Cluster
	Relay   *Relay
	Kubelet *Kubelet

	workloads workloads

	joinMu      sync.Mutex
	credentials credentials
}

// StartMember runs a further member of a Kubernetes minor, until the fleet is closed. It has not joined, and is not
// in Members.
func (f *Fleet) StartMember(ctx context.Context, name, version string) (*Member, error) {
	cluster, err := f.newCluster(name, version)
	if err != nil {
		return nil, err
	}
	m := &Member{Cluster: cluster}
	if m.Relay, err = f.newRelay(address(m.port)); err != nil {
		return nil, err
	}
	if m.Kubelet, err = newKubelet(cluster); err != nil {
		return nil, err
	}
	if err := m.boot(ctx); err != nil {
		return nil, err
	}
	if err := m.createAccounts(ctx); err != nil {
		return nil, err
	}
	return m, m.Kubelet.watchPods(ctx)
}

// Kill ends the member's kube-apiserver at once. Its data stays.
func (m *Member) Kill() {
	m.workloads.stop()
	m.Kubelet.stopWatching()
	m.kill()
}

// Start runs the member's kube-apiserver again after Kill, and does nothing if it is running.
func (m *Member) Start(ctx context.Context) error {
	if err := m.start(ctx); err != nil {
		return err
	}
	if err := m.Kubelet.watchPods(ctx); err != nil {
		return err
	}
	return m.workloads.start(ctx, m.Cluster)
}

// Restart kills and starts the member. Its watch history is lost, as after a compaction: a watch from an earlier
// version gets a 410.
func (m *Member) Restart(ctx context.Context) error {
	m.Kill()
	return m.Start(ctx)
}

// Backup is a member's state at one moment.
type Backup struct {
	dir string
}

// Backup saves the member's state.
func (m *Member) Backup() (Backup, error) {
	dir, err := m.fleet.tempDir(etcdData)
	if err != nil {
		return Backup{}, err
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	return Backup{dir: dir}, m.etcd.copyTo(dir)
}

// Restore restarts the member with the objects and the resourceVersions of a backup. From then on it has an etcd of
// its own, since the other clusters' versions must not go back.
func (m *Member) Restore(ctx context.Context, backup Backup) error {
	restored, err := m.fleet.startEtcd(ctx, backup.dir)
	if err != nil {
		return err
	}
	m.Kill()
	m.mu.Lock()
	if m.etcd != m.fleet.etcd {
		m.etcd.kill()
	}
	m.etcd = restored
	m.mu.Unlock()
	return m.Start(ctx)
}
