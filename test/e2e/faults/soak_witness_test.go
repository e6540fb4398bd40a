package faults

import (
	"context"
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"fleetlens.io/fleetlens/test/e2e/fixture"
	"fleetlens.io/fleetlens/test/harness"
)

// statedDelay is how old an answer without a Warning may be.
const statedDelay = 2 * time.Minute

// soakWitness is a bystander, who checks two things throughout the faults. Unless a list warns of a member, it holds a
// state that the member has had within statedDelay. And their watch never ends, unless the server does.
//
// In their namespace each member has a pod with a number. It goes from state to state by making the next, and then
// deleting that one.
type soakWitness struct {
	t              *testing.T
	client, greedy fixture.Client
	stopWatching   func()

	mu sync.Mutex
	// deleted has, for each member, when each number's pod was deleted.
	deleted map[string][]time.Time
	checked int
}

func newSoakWitness(t *testing.T) *soakWitness {
	namespace := fleet.NewNamespace(t)
	user := func(members ...string) fixture.Client {
		return fixture.Client{Config: fixture.PodUser(t, namespace, members...).Config("all"), Namespace: namespace}
	}
	w := &soakWitness{t: t, client: user("m1", "m2", "m3"), greedy: user("m1"), deleted: map[string][]time.Time{}}
	fixture.CreatePods(t, namespace, "0@m1", "0@m2", "0@m3")
	w.client.AwaitPods(t, "0@m1", "0@m2", "0@m3")
	w.watch()
	return w
}

// advance takes a member to its next state. If the member is away, the next call goes on from there.
func (w *soakWitness) advance(m *harness.Member) {
	w.mu.Lock()
	number := len(w.deleted[m.Name])
	w.mu.Unlock()
	ctx, pods := w.t.Context(), m.Client.CoreV1().Pods(w.client.Namespace)
	if _, err := pods.Create(ctx, harness.NewPod("", strconv.Itoa(number+1), "", nil), metav1.CreateOptions{}); err != nil && !apierrors.IsAlreadyExists(err) {
		return
	}
	if err := pods.Delete(ctx, strconv.Itoa(number), metav1.DeleteOptions{}); err == nil || apierrors.IsNotFound(err) {
		w.mu.Lock()
		defer w.mu.Unlock()
		w.deleted[m.Name] = append(w.deleted[m.Name], time.Now())
	}
}

func (w *soakWitness) checkList() {
	asked, reply := time.Now(), w.client.Send(w.t.Context(), http.MethodGet, "", "")
	if reply.Check(http.StatusOK) != nil {
		return
	}
	numbers := map[string][]int{}
	for _, item := range reply.Items() {
		name, cluster, _ := strings.Cut(item, "@")
		number, _ := strconv.Atoi(name)
		numbers[cluster] = append(numbers[cluster], number)
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, m := range fleet.Members {
		got, deleted := slices.Sorted(slices.Values(numbers[m.Name])), w.deleted[m.Name]
		switch {
		case strings.Contains(reply.Warnings(), "cluster "+m.Name):
		case len(got) == 0 || got[len(got)-1]-got[0] > 1:
			w.t.Errorf("%s has never had just %v, and the warnings are %q", m.Name, got, reply.Warnings())
		case got[0] < len(deleted) && asked.Sub(deleted[got[0]]) > statedDelay:
			w.t.Errorf("%s is shown as it was %s ago, and the warnings are %q", m.Name, asked.Sub(deleted[got[0]]), reply.Warnings())
		default:
			w.checked++
		}
	}
}

// watch opens the watch, once the server knows of every member.
func (w *soakWitness) watch() {
	fixture.AwaitSynced(w.t)
	w.client.Get(w.t, "")
	ctx, cancel := context.WithCancel(w.t.Context())
	events, ended := w.client.Watch(ctx, w.t, "timeoutSeconds=31536000"), make(chan struct{})
	go func() {
		defer close(ended)
		var last string
		for last = range events {
		}
		if ctx.Err() == nil {
			w.t.Errorf("the bystander's watch has ended, after %q", last)
		}
	}()
	w.stopWatching = func() {
		cancel()
		<-ended
	}
	w.t.Cleanup(w.stopWatching)
}

// beGreedy has another user open watches that they never read, each of them different, and list without a pause.
func (w *soakWitness) beGreedy() (stop func()) {
	ctx, cancel := context.WithCancel(w.t.Context())
	var running sync.WaitGroup
	for i := range 300 {
		running.Go(func() {
			if resp, err := w.greedy.Open(ctx, http.MethodGet, fmt.Sprintf("?watch=true&labelSelector=!l%d", i%20), nil); err == nil {
				<-ctx.Done()
				resp.Body.Close()
			}
		})
	}
	for range 20 {
		running.Go(func() {
			for ctx.Err() == nil {
				w.greedy.Send(ctx, http.MethodGet, "", "")
			}
		})
	}
	return func() {
		cancel()
		running.Wait()
	}
}

func (w *soakWitness) finish() {
	w.stopWatching()
	if w.checked == 0 {
		w.t.Error("every list had a warning")
	}
	w.t.Logf("%d answers for a member had no warning", w.checked)
}
