package faults

import (
	"context"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"

	"fleetlens.io/fleetlens/test/e2e/fixture"
	"fleetlens.io/fleetlens/test/harness"
)

func TestARestartGivesNoFalseAnswers(t *testing.T) {
	ctx, namespace := t.Context(), fleet.NewNamespace(t)
	fixture.RecoverAfter(t)
	fixture.CreatePods(t, namespace, "web@m1", "web@m2", "web@m3", "solo@m2", "gone@m3")
	converged := fixture.RunInformer(t, namespace, "")
	harness.Eventually(t, converged)
	user := fixture.PodUser(t, namespace, "m1", "m2", "m3")

	polling, stop := context.WithCancel(ctx)
	var pollers sync.WaitGroup
	defer pollers.Wait()
	defer stop()
	var answers, failures atomic.Int64
	for _, client := range []fixture.Client{{Config: user.Config("all"), Namespace: namespace}, {Config: user.DirectConfig("all"), Namespace: namespace}} {
		for path, isTrue := range map[string]func(fixture.Reply) bool{
			"solo":    func(r fixture.Reply) bool { return r.Field("metadata.name") == "solo" },
			"/api/v1": func(r fixture.Reply) bool { return strings.Contains(r.Body, `"pods"`) },
			"": func(r fixture.Reply) bool {
				return len(r.Items()) > 0 && !slices.ContainsFunc(fleet.Members, func(m *harness.Member) bool {
					return !slices.Contains(r.Items(), "web@"+m.Name) && !strings.Contains(r.Warnings(), "cluster "+m.Name+" is left out")
				})
			},
		} {
			pollers.Go(func() {
				wait.UntilWithContext(polling, func(ctx context.Context) {
					switch reply := client.Send(ctx, http.MethodGet, path, ""); {
					case reply.Err != nil, reply.Code == http.StatusServiceUnavailable, reply.Code == http.StatusTooManyRequests:
						failures.Add(1)
					case reply.Code == http.StatusOK && isTrue(reply):
						answers.Add(1)
					default:
						t.Errorf("a false answer: %s", reply)
						stop()
					}
				}, 20*time.Millisecond)
			})
		}
	}

	awaitAnswers := func() {
		t.Helper()
		want := answers.Load() + 30
		harness.Eventually(t, func(context.Context) error {
			if polling.Err() == nil && answers.Load() < want {
				return fmt.Errorf("the pollers have had %d answers and %d failures", answers.Load(), failures.Load())
			}
			return nil
		})
	}

	awaitAnswers()
	harness.Must(t, fleet.Server.Stop())
	fixture.CreatePods(t, namespace, "new@m1")
	harness.Must(t, fleet.Member("m3").Client.CoreV1().Pods(namespace).Delete(ctx, "gone", metav1.DeleteOptions{}))
	harness.Must(t, fleet.Server.Start(ctx))
	fixture.AwaitSynced(t)
	awaitAnswers()
	if stop(); failures.Load() == 0 {
		t.Error("no poller met the restart")
	}
	harness.Eventually(t, converged)
}

func TestAStartWithMembersDownServesTheRest(t *testing.T) {
	ctx, namespace := t.Context(), fleet.NewNamespace(t)
	fixture.RecoverAfter(t, "wrong-ca")
	fixture.CreatePods(t, namespace, "web@m1", "web@m2", "solo@m2")
	harness.Must(t, fleet.Server.Stop())
	fleet.Member("m2").Relay.Stop()
	fleet.Member("m3").Relay.Freeze()
	harness.Must(t, fleet.Member("m2").Join(ctx, harness.As("wrong-ca"), harness.Via(fleet.Member("m1").Relay.URL())))
	harness.Must(t, fleet.Server.Start(ctx))

	client := fixture.Client{Config: admin.Config("all"), Namespace: namespace}
	client.AwaitPods(t, "web@m1").Want(t, http.StatusOK, "cluster m2 is left out", "cluster m3 is left out", "cluster wrong-ca is left out")
	// The server never waits for a member for less than a second.
	harness.Eventually(t, func(ctx context.Context) error {
		ctx, cancel := context.WithTimeout(ctx, 900*time.Millisecond)
		defer cancel()
		return client.Send(ctx, http.MethodGet, "", "").Check(http.StatusOK)
	})
	client.Ask(t, http.MethodPatch, "web@m1", fixture.TouchPatch).Want(t, http.StatusOK)
	client.Get(t, "web").Want(t, http.StatusOK, "cluster m2 is left out")
	client.Ask(t, http.MethodDelete, "web", "").Want(t, http.StatusServiceUnavailable, "such as web@m1", "m2: ")
	for _, name := range []string{"solo", "solo@m2", "solo@m2?resourceVersion=0"} {
		client.Get(t, name).Want(t, http.StatusServiceUnavailable, "m2")
	}
	fixture.AwaitReason(t, "m2", "Unreachable", "connection refused")
	fixture.AwaitReason(t, "wrong-ca", "UntrustedCertificate", "unknown authority")
	fixture.AwaitReason(t, "m3", "Unreachable", "did not answer within 10s")
	client.AwaitPods(t, "web@m1")
}
