package harness

import (
	"context"
	"errors"
	"sync"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// RunWorkloads has the member's pods follow their Deployments, StatefulSets, DaemonSets and Jobs until the fleet is
// closed. It runs the real kube-scheduler and kube-controller-manager, and the Kubelet plays every pod that gets a node.
// A member without a node is given one. The context bounds the start only.
//
// A container starts, logs and is ready, unless one of the scripts gives it another Fate, or its image's tag contains:
//
//   - "missing": it waits in ErrImagePull, and then in ImagePullBackOff.
//   - "crash": it is never ready, and ends in CrashLoopBackOff.
//   - "flaky": it is ready for three seconds, and from then on like "crash".
//
// If it needs a ConfigMap or a Secret that is missing, it waits in CreateContainerConfigError. An init container and a
// Job's container complete. Do not use RunPod, AutoStart or RunControllers on the member afterwards, since they would
// do the same work.
func (m *Member) RunWorkloads(ctx context.Context, scripts ...Script) error {
	if err := m.fleet.repo.provide(ctx, "controllers"); err != nil {
		return err
	}
	nodes, err := m.Client.CoreV1().Nodes().List(ctx, metav1.ListOptions{Limit: 1})
	if err != nil {
		return err
	}
	if len(nodes.Items) == 0 {
		if _, err := m.AddNode(ctx, m.Name+"-node"); err != nil {
			return err
		}
	}
	if err := m.workloads.enable(newPlayer(m.Kubelet, scripts)); err != nil {
		return err
	}
	m.fleet.onClose(m.workloads.stop)
	if err := m.workloads.start(ctx, m.Cluster); err != nil {
		return err
	}
	// The controllers serve no port. This account is the first sign that they are at work.
	return Wait(ctx, startTimeout, func(ctx context.Context) error {
		_, err := m.Client.CoreV1().ServiceAccounts(metav1.NamespaceDefault).Get(ctx, "default", metav1.GetOptions{})
		return errors.Join(err, m.workloads.check())
	})
}

// workloads is what RunWorkloads runs. It stops and starts with the member's kube-apiserver, since controllers that
// outlived one would back off for up to a minute, and would not notice that a restored one's versions have gone back.
type workloads struct {
	mu sync.Mutex
	// player is nil until RunWorkloads is called.
	player *player
	// controllers and stopPlayer are nil while the workloads are stopped.
	controllers controlPlane
	stopPlayer  func()
}

func (w *workloads) enable(p *player) error {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.player != nil {
		return errors.New("RunWorkloads has been called for this member already")
	}
	w.player = p
	return nil
}

// start does nothing if the workloads are running, or were never enabled.
func (w *workloads) start(ctx context.Context, cluster *Cluster) error {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.player == nil || w.controllers != nil {
		return nil
	}
	controllers, err := cluster.startControllers(ctx, []string{
		"deployment", "replicaset", "statefulset", "daemonset", "job", "cronjob",
		"garbagecollector", "namespace", "serviceaccount", "endpoint", "endpointslice",
	})
	if err != nil {
		return err
	}
	stopPlayer, err := w.player.start()
	if err != nil {
		controllers.kill()
		return err
	}
	w.controllers, w.stopPlayer = controllers, stopPlayer
	return nil
}

func (w *workloads) check() error {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.controllers.check()
}

func (w *workloads) stop() {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.controllers != nil {
		w.stopPlayer()
		w.controllers.kill()
		w.controllers, w.stopPlayer = nil, nil
	}
}
