// Command demo runs a host, three members with a workload, and the server, until Ctrl-C.
package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"path/filepath"
	"slices"
	"syscall"

	"k8s.io/client-go/rest"

	fleetv1alpha1 "fleetlens.io/fleetlens/pkg/apis/fleet/v1alpha1"
	"fleetlens.io/fleetlens/test/harness"
)

const instructions = `
The fleet is up: m1 and m2 are production, m3 is staging. In another terminal:

  export KUBECONFIG=%q
  export PATH=%q:"$PATH"    # if you have no kubectl

  kubectl get pods -A -o wide                           # three clusters, one list
  kubectl get deploy -l app=web -o wide                 # the same Deployment, and where it has drifted
  kubectl logs deploy/checkout@m2 --previous            # why it crashes there
  kubectl exec -it deploy/web@m3 -- sh                  # a shell, which runs on this machine
  kubectl set image deploy/web@m2 app=registry.example/web:2.4.1    # a write goes to one cluster

The contexts are all (current), qualified, view, m1, m2, m3 and host. No controllers run, so pods do not follow
their Deployments. The server logs to %s.
Ctrl-C stops everything.
`

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	err := run(ctx)
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func run(ctx context.Context) error {
	fmt.Println("Building the server and starting four kube-apiservers. A first build takes some minutes.")
	fleet, err := harness.Start(ctx, harness.Options{Members: len(sites), NoJoin: true})
	if err != nil {
		return unlessInterrupted(ctx, err)
	}
	err = unlessInterrupted(ctx, show(ctx, fleet))
	fmt.Println("Stopping.")
	// Nothing is worth draining, and an open watch or shell would hold up a graceful stop.
	fleet.Server.Kill()
	return errors.Join(err, fleet.Close())
}

func unlessInterrupted(ctx context.Context, err error) error {
	if ctx.Err() != nil {
		return nil
	}
	return err
}

func show(ctx context.Context, fleet *harness.Fleet) error {
	var logs []*harness.Log
	for i, member := range fleet.Members {
		busy, err := populate(ctx, member, sites[i])
		if err != nil {
			return fmt.Errorf("populating %s: %w", member.Name, err)
		}
		logs = append(logs, busy...)
		if err := member.Join(ctx, harness.WithLabels(map[string]string{"env": sites[i].env, "region": sites[i].region})); err != nil {
			return err
		}
	}
	if err := register(ctx, fleet); err != nil {
		return err
	}

	kubeconfig, err := filepath.Abs(".demo/kubeconfig")
	if err != nil {
		return err
	}
	if err := writeKubeconfig(ctx, fleet, kubeconfig); err != nil {
		return err
	}
	defer os.Remove(filepath.Dir(kubeconfig))
	defer os.Remove(kubeconfig)

	fmt.Printf(instructions, kubeconfig, filepath.Dir(fleet.Host.Kubectl().Program()), fleet.Server.LogPath())
	serveTraffic(ctx, logs)
	return nil
}

// register caches the common kinds from the start, and any other on demand.
func register(ctx context.Context, fleet *harness.Fleet) error {
	err := fleet.Host.CreateRegistry(ctx, "demo", slices.Concat(
		harness.Kinds("v1", "Pod", "Node", "Namespace", "Service", "Endpoints", "Event", "ConfigMap"),
		harness.Kinds("apps/v1", "Deployment", "ReplicaSet", "DaemonSet"),
		harness.Kinds("discovery.k8s.io/v1", "EndpointSlice"),
		harness.Kinds("demo.fleetlens.io/v1", "Database"),
		[]fleetv1alpha1.ResourceSelector{{APIVersion: fleetv1alpha1.Wildcard, Kind: fleetv1alpha1.Wildcard, OnDemand: true}},
	)...)
	if err != nil {
		return err
	}
	if err := fleet.WaitRegistry(ctx, "demo"); err != nil {
		return err
	}
	return fleet.WaitSynced(ctx)
}

func writeKubeconfig(ctx context.Context, fleet *harness.Fleet, path string) error {
	admin, err := fleet.Admin(ctx, "admin")
	if err != nil {
		return err
	}
	contexts := map[string]*rest.Config{"host": admin.HostConfig()}
	for _, scope := range []string{fleetv1alpha1.ScopeAll, fleetv1alpha1.ScopeQualified, fleetv1alpha1.ScopeView} {
		contexts[scope] = admin.Config(scope)
	}
	for _, member := range fleet.Members {
		contexts[member.Name] = admin.Config(member.Name)
	}
	return harness.WriteKubeconfig(path, fleetv1alpha1.ScopeAll, contexts)
}
