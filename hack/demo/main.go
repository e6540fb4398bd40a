// Command demo runs a host, three members with a workload and a past, the server and the dashboard, until Ctrl-C.
package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"path/filepath"
	"syscall"
	"time"

	"k8s.io/client-go/rest"

	"fleetlens.io/fleetlens/hack/demo/sample"
	"fleetlens.io/fleetlens/internal/ui"
	fleetv1alpha1 "fleetlens.io/fleetlens/pkg/apis/fleet/v1alpha1"
	"fleetlens.io/fleetlens/test/harness"
)

const instructions = `
The fleet is up: m1 and m2 are production, m3 is staging. In another terminal:

  export KUBECONFIG=%q
  export PATH=%q:"$PATH"    # fleetlens and kubectl

  kubectl get pods -A -o wide                           # three clusters, one list
  kubectl get deploy -l app=web -o wide                 # the same Deployment, and where it has drifted
  kubectl exec -it deploy/web@m3 -- sh                  # a shell, which runs on this machine
  kubectl set image deploy/web@m2 app=registry.example/web:2.4.1    # a write goes to one cluster, whose pods follow

checkout was well in m2 a moment ago. What broke it?

  fleetlens changes                                     # what people and deployers did, and what fell ill
  fleetlens problems                                    # what is broken, and the latest change to it
  fleetlens changes configmap/checkout@m2 -o diff       # that change, field by field
  fleetlens at %s -- kubectl get pods -A    # the fleet just before it
  fleetlens logs deploy/checkout@m2 --previous          # why it crashes
  fleetlens revert ID                                   # undo the change, by its ID in changes, and checkout recovers

Give production a new app, one cluster first. The second file's image does not exist. From the repository's root:

  fleetlens diff  -f artifacts/examples/greeter.yaml --cluster-selector env=prod
  fleetlens apply -f artifacts/examples/greeter.yaml --cluster-selector env=prod --waves 1,100%% --rollback
  fleetlens apply -f artifacts/examples/greeter-bad-image.yaml --cluster-selector env=prod --waves 1,100%% --rollback

The contexts are all (current), qualified, view, m1, m2, m3 and host. The controllers are real, and the containers are
pretended: any image runs, unless its tag contains "missing", "crash" or "flaky". The server logs to %s.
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
	fmt.Println("Starting four kube-apiservers, and building the server. A first build takes some minutes.")
	fleet, err := harness.Start(ctx, sample.Options())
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
	binary, err := fleet.Server.Binary(ctx)
	if err != nil {
		return err
	}
	story, err := sample.Play(ctx, fleet)
	if err != nil {
		return err
	}

	kubeconfig, err := filepath.Abs(".demo/kubeconfig")
	if err != nil {
		return err
	}
	if err := writeKubeconfig(fleet, story.Admin, kubeconfig); err != nil {
		return err
	}
	defer os.Remove(filepath.Dir(kubeconfig))
	defer os.Remove(kubeconfig)

	programs := filepath.Dir(binary) + ":" + filepath.Dir(fleet.Host.Kubectl().Program())
	fmt.Printf(instructions, kubeconfig, programs, story.WellAt.UTC().Format(time.RFC3339), fleet.Server.LogPath())
	return ui.Run(ctx, ui.Options{
		Root: story.Admin.HostConfig(), Scope: fleetv1alpha1.ScopeAll,
		Announce: func(link string, _ bool) { fmt.Println("\nThe dashboard, by a link that works once:", link) },
	})
}

func writeKubeconfig(fleet *harness.Fleet, admin *harness.User, path string) error {
	contexts := map[string]*rest.Config{"host": admin.HostConfig()}
	for _, scope := range []string{fleetv1alpha1.ScopeAll, fleetv1alpha1.ScopeQualified, fleetv1alpha1.ScopeView} {
		contexts[scope] = admin.Config(scope)
	}
	for _, member := range fleet.Members {
		contexts[member.Name] = admin.Config(member.Name)
	}
	return harness.WriteKubeconfig(path, fleetv1alpha1.ScopeAll, contexts)
}
