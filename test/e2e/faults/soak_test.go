package faults

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"strconv"
	"sync"
	"testing"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/rest"

	"fleetlens.io/fleetlens/test/e2e/fixture"
	"fleetlens.io/fleetlens/test/harness"
)

const (
	soakSeed    = 7
	soakClients = 20
)

func TestWritersAndInformersSurviveFaultsSoak(t *testing.T) {
	duration, err := time.ParseDuration(cmp.Or(os.Getenv("FLEETLENS_SOAK"), "25s"))
	if err != nil {
		t.Fatalf("FLEETLENS_SOAK: %v", err)
	}
	ctx, namespace := t.Context(), fleet.NewNamespace(t)
	fixture.RecoverAfter(t)
	gateway, err := fleet.Member("m2").NewGateway(harness.GatewayOptions{})
	harness.Must(t, err)
	harness.Must(t, fleet.Member("m2").Join(ctx, harness.Via(gateway.URL)))
	fixture.AwaitReason(t, "m2", "Ready", "")
	fixture.AwaitSynced(t)
	fixture.CreatePods(t, namespace, "counter@m1")
	witness := newSoakWitness(t)
	config := admin.Config("all")
	config.WarningHandler, config.Timeout = rest.NoWarnings{}, 30*time.Second
	pods := corev1client.NewForConfigOrDie(config).Pods(namespace)
	informers := []func(context.Context) error{fixture.RunInformer(t, namespace, ""), fixture.RunInformer(t, namespace, "state!=odd")}
	counter := &soakCounter{pods: pods, reached: map[int]bool{}}

	working, stop := context.WithCancel(ctx)
	var workers sync.WaitGroup
	defer workers.Wait()
	defer stop()
	// A write that is under way at the end is left to finish, so that its outcome is known.
	repeat := func(pause time.Duration, work func()) {
		workers.Go(func() { wait.JitterUntil(work, pause, 1, true, working.Done()) })
	}
	for i := range soakClients {
		repeat(200*time.Millisecond, func() { counter.raise(t, i) })
	}
	repeat(200*time.Millisecond, witness.checkList)
	for i, m := range fleet.Members {
		repeat(300*time.Millisecond, func() { witness.advance(m) })
		// The direct writers go on changing a member that the server cannot reach.
		for j, target := range []struct {
			pods   corev1client.PodInterface
			suffix string
		}{{pods, "@" + m.Name}, {m.Client.CoreV1().Pods(namespace), ""}} {
			random := rand.New(rand.NewPCG(soakSeed, uint64(1+2*i+j)))
			repeat(100*time.Millisecond, func() { soakChurn(ctx, random, target.pods, target.suffix) })
		}
	}

	random, end := rand.New(rand.NewPCG(soakSeed, 0)), time.Now().Add(duration)
	faults := soakFaults(t, gateway, witness)
	for round := 0; round == 0 || time.Now().Before(end); round++ {
		for _, i := range random.Perm(len(faults)) {
			if round > 0 && time.Now().After(end) {
				break
			}
			// Half of the faults hit the counter's member. After the first round, some outlast the probe's timeout.
			m, hold := fleet.Members[max(0, random.IntN(4)-1)], time.Second+time.Duration(random.Int64N(int64(time.Second)))
			if random.IntN(4) == 0 && round > 0 && time.Until(end) > time.Minute {
				hold = max(12*hold, faults[i].long)
			}
			counter.awaitProgress(t)
			t.Logf("%s (%s, %s)", faults[i].name, m.Name, hold.Round(time.Millisecond))
			harness.Must(t, faults[i].inject(m, func() { time.Sleep(hold) }))
		}
	}
	counter.awaitProgress(t)
	stop()
	workers.Wait()
	witness.finish()

	for _, converged := range informers {
		harness.EventuallyWithin(t, 2*time.Minute, converged) // an informer backs off for up to a minute
	}
	counter.check(t, fleet.Member("m1").Client.CoreV1().Pods(namespace))
}

type soakFault struct {
	name string
	// inject causes the fault, calls hold, and ends it.
	inject func(m *harness.Member, hold func()) error
	// long is how long it must last to do its worst.
	long time.Duration
}

func soakFaults(t *testing.T, m2 *harness.Gateway, witness *soakWitness) []soakFault {
	ctx, crash := t.Context(), false
	return []soakFault{
		{name: "kill a member", inject: func(m *harness.Member, _ func()) error { return m.Restart(ctx) }},
		{name: "freeze a member", inject: func(m *harness.Member, hold func()) error {
			m.Relay.Freeze()
			hold()
			return m.Relay.Heal()
		}},
		{name: "partition a member", inject: func(m *harness.Member, hold func()) error {
			m.Relay.Stop()
			hold()
			return m.Relay.Heal()
		}},
		{name: "lose a member's replies", inject: func(m *harness.Member, hold func()) error {
			m.Relay.Delay(time.Hour)
			hold()
			m.Relay.Cut()
			return m.Relay.Heal()
		}},
		{name: "restart the server", inject: func(*harness.Member, func()) error {
			witness.stopWatching()
			defer witness.watch()
			if crash = !crash; crash {
				fleet.Server.Kill()
			}
			return fleet.Server.Restart(ctx)
		}},
		{name: "stall m2's watches", long: statedDelay + 20*time.Second, inject: func(_ *harness.Member, hold func()) error {
			m2.DelayWatches(time.Hour)
			hold()
			m2.DelayWatches(0)
			return nil
		}},
		{name: "have m2 shed load", long: 45 * time.Second, inject: func(_ *harness.Member, hold func()) error {
			m2.Shed(true)
			hold()
			m2.Shed(false)
			return nil
		}},
		{name: "slow a member's link", long: 45 * time.Second, inject: func(m *harness.Member, hold func()) error {
			m.Relay.Delay(1500 * time.Millisecond)
			hold()
			return m.Relay.Heal()
		}},
		{name: "let a greedy user in", long: 45 * time.Second, inject: func(_ *harness.Member, hold func()) error {
			defer witness.beGreedy()()
			hold()
			return nil
		}},
	}
}

// soakChurn creates, relabels or deletes one of a few pods. Under faults, and against other writers, any may fail.
func soakChurn(ctx context.Context, random *rand.Rand, pods corev1client.PodInterface, suffix string) {
	name := "pod-" + strconv.Itoa(random.IntN(8)) + suffix
	switch step := random.IntN(5); step {
	case 0, 1:
		_, _ = pods.Create(ctx, harness.NewPod("", name, "", nil), metav1.CreateOptions{})
	case 2:
		_ = pods.Delete(ctx, name, metav1.DeleteOptions{})
	default:
		state := []string{"odd", strconv.Itoa(random.Int())}[step%2]
		_, _ = pods.Patch(ctx, name, types.MergePatchType, fmt.Appendf(nil, `{"metadata":{"labels":{"state":%q}}}`, state), metav1.PatchOptions{})
	}
}

// soakCounter is a pod whose annotations hold a total, and each client's share of it.
type soakCounter struct {
	pods corev1client.PodInterface

	mu sync.Mutex
	// reached has the totals that writes succeeded with.
	reached map[int]bool
	// A write that failed other than by a conflict is uncertain: it may have been stored.
	succeeded, uncertain [soakClients]int
	conflicts            int
}

func (c *soakCounter) raise(t *testing.T, client int) {
	// Every other client reads from the cache, which may be stale.
	pod, err := c.pods.Get(t.Context(), "counter@m1", metav1.GetOptions{ResourceVersion: []string{"", "0"}[client%2]})
	if apierrors.IsNotFound(err) || apierrors.IsForbidden(err) {
		t.Errorf("a false answer: %v", err)
	}
	if err != nil {
		return
	}
	total := 0
	for _, key := range []string{"client-" + strconv.Itoa(client), "total"} {
		total, _ = strconv.Atoi(pod.Annotations[key])
		total++
		pod.Annotations[key] = strconv.Itoa(total)
	}
	_, err = c.pods.Update(t.Context(), pod, metav1.UpdateOptions{})

	c.mu.Lock()
	defer c.mu.Unlock()
	switch {
	case apierrors.IsConflict(err):
		c.conflicts++
	case err != nil:
		c.uncertain[client]++
	case c.reached[total]:
		t.Errorf("two writes raised the counter to %d", total)
	default:
		c.reached[total] = true
		c.succeeded[client]++
	}
}

func (c *soakCounter) awaitProgress(t *testing.T) {
	t.Helper()
	successes := func() int {
		c.mu.Lock()
		defer c.mu.Unlock()
		return len(c.reached)
	}
	want := successes() + 10
	harness.Eventually(t, func(context.Context) error {
		if successes() < want {
			return errors.New("the counter is stuck")
		}
		return nil
	})
}

func (c *soakCounter) check(t *testing.T, inMember corev1client.PodInterface) {
	pod, err := inMember.Get(t.Context(), "counter", metav1.GetOptions{})
	harness.Must(t, err)
	total, _ := strconv.Atoi(pod.Annotations["total"])
	for reached := range c.reached {
		if reached > total {
			t.Errorf("the counter is %d, but has been %d", total, reached)
		}
	}
	for client, succeeded := range c.succeeded {
		if share, _ := strconv.Atoi(pod.Annotations["client-"+strconv.Itoa(client)]); share < succeeded || share > succeeded+c.uncertain[client] {
			t.Errorf("client %d has %d increments, after %d that succeeded and %d that may have", client, share, succeeded, c.uncertain[client])
		}
	}
	t.Logf("the counter is %d, after %d writes that succeeded and %d conflicts", total, len(c.reached), c.conflicts)
}
