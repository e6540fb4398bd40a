//go:build node

package node

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"fleetlens.io/fleetlens/test/harness"
)

func TestARollingRestartFailsNoRequest(t *testing.T) {
	useSharedInstallation(t)
	rollOutUnderLoad(t, `kubectl -n fleetlens-system rollout restart deployment/fleetlens
		kubectl -n fleetlens-system rollout status deployment/fleetlens`)
}

// rollOutUnderLoad runs a script that replaces every server, and keeps the load up until the last old one has gone.
func rollOutUnderLoad(t *testing.T, script string) {
	old, load := servers(t), startLoad(t)
	shell.Must(t, "%s", script)
	harness.EventuallyWithin(t, 2*harness.Timeout, func(context.Context) error {
		for _, pod := range servers(t) {
			if slices.ContainsFunc(old, func(p corev1.Pod) bool { return p.UID == pod.UID }) {
				return fmt.Errorf("%s is still there", pod.Name)
			}
		}
		return nil
	})
	load.finish()

	// The manual allows a 503 for a write that starts in the very instant of a handover. That is one for each of the
	// load's clients and each old server at most.
	for _, failure := range load.failures {
		if !failure.write || !apierrors.IsServiceUnavailable(failure.err) || len(load.failures) > 3*len(old) {
			t.Error(failure)
		}
	}
}

func TestAKilledLeaderIsReplacedWhenItsLeaseRunsOut(t *testing.T) {
	useSharedInstallation(t)
	holder := func() string {
		return host.Kubectl(t, "-n fleetlens-system get lease fleetlens -o jsonpath={.spec.holderIdentity}")
	}
	killed, pods := holder(), servers(t)
	leader := slices.IndexFunc(pods, func(pod corev1.Pod) bool { return strings.HasPrefix(killed, pod.Name) })
	if leader < 0 {
		t.Fatalf("no pod is the holder %q", killed)
	}
	load := startLoad(t)

	host.KillContainer(t, "fleetlens-system", pods[leader].Name)
	load.finish()

	if holder() == killed {
		t.Errorf("%s still holds the Lease", killed)
	}
	// Each of the three clients can have one reply cut short. Every other failure must be a 503.
	cut := slices.DeleteFunc(slices.Clone(load.failures), func(f failure) bool { return apierrors.IsServiceUnavailable(f.err) })
	if len(cut) > 3 || slices.ContainsFunc(cut, func(f failure) bool { return apierrors.ReasonForError(f.err) != "" }) {
		t.Errorf("these are no 503: %v", cut)
	}
	// The manual allows the Lease's 15 s, and 30 s more if the aggregator checks the APIService meanwhile.
	if load.longestGap > 50*time.Second {
		t.Errorf("no answer came for %s: %v", load.longestGap, load.failures)
	}
	host.Await(t, "137 true", "-n fleetlens-system get pod %s -o jsonpath='{.status.containerStatuses[0].lastState.terminated.exitCode} {.status.containerStatuses[0].ready}'", pods[leader].Name)
}
