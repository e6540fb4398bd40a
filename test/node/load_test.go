//go:build node

package node

import (
	"context"
	"fmt"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"

	"fleetlens.io/fleetlens/test/harness"
)

// load is three clients of the fleet. Each counts up an annotation of its own Service, and looks for every
// acknowledged write in its next list. No request is sent twice.
type load struct {
	t         *testing.T
	client    rest.Interface
	namespace string
	stop      func()

	mu         sync.Mutex
	answers    int
	failures   []failure
	lastAnswer time.Time
	longestGap time.Duration
}

type failure struct {
	at    time.Time
	write bool
	err   error
}

func (f failure) String() string {
	return fmt.Sprintf("%s write=%t %v", f.at.Format(time.StampMilli), f.write, f.err)
}

func startLoad(t *testing.T) *load {
	l := &load{t: t, client: kubernetes.NewForConfigOrDie(fleet.LoadConfig(t)).CoreV1().RESTClient(), namespace: member.NewNamespace(t)}
	names := []string{"a", "b", "c"}
	for _, name := range names {
		member.Apply(t, l.namespace, fmt.Sprintf(`{apiVersion: v1, kind: Service, metadata: {name: %s, annotations: {count: "0"}}, spec: {clusterIP: None}}`, name))
	}
	fleet.Await(t, "service/c", "-n %s get services -o name", l.namespace)

	l.lastAnswer = time.Now()
	running, stop := context.WithCancel(context.Background())
	var clients sync.WaitGroup
	for _, name := range names {
		count := 0
		clients.Go(func() { wait.Until(func() { count = l.increment(name, count) }, 50*time.Millisecond, running.Done()) })
	}
	l.stop = func() { stop(); clients.Wait() }
	t.Cleanup(l.stop)
	l.awaitAnswers()
	return l
}

// increment returns the new count.
func (l *load) increment(name string, count int) int {
	ctx, cancel := context.WithTimeout(context.Background(), harness.Timeout)
	defer cancel()
	patch := fmt.Sprintf(`{"metadata": {"annotations": {"count": "%d"}}}`, count+1)
	written := l.client.Patch(types.MergePatchType).Namespace(l.namespace).Resource("services").Name(name + "@eu-1").Body([]byte(patch)).MaxRetries(0).Do(ctx)
	if !l.note(written.Error(), true) {
		return count
	}
	count++
	var list corev1.ServiceList
	listed := l.client.Get().Namespace(l.namespace).Resource("services").Param("fieldSelector", "metadata.name="+name).MaxRetries(0).Do(ctx)
	if !l.note(listed.Into(&list), false) || warnsOfMember(written) || warnsOfMember(listed) {
		return count
	}
	if len(list.Items) != 1 || list.Items[0].Annotations["count"] != strconv.Itoa(count) {
		l.t.Errorf("%d was acknowledged for %s, and the next list has no warning and %v", count, name, list.Items)
	}
	return count
}

func warnsOfMember(result rest.Result) bool {
	return strings.Contains(fmt.Sprint(result.Warnings()), "eu-1")
}

func (l *load) note(err error, write bool) (answered bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if err != nil {
		l.failures = append(l.failures, failure{time.Now(), write, err})
		return false
	}
	l.answers++
	l.longestGap, l.lastAnswer = max(l.longestGap, time.Since(l.lastAnswer)), time.Now()
	return true
}

// awaitAnswers returns once more requests have been answered than can have been under way.
func (l *load) awaitAnswers() {
	l.t.Helper()
	progress := func() (int, []failure) {
		l.mu.Lock()
		defer l.mu.Unlock()
		return l.answers, l.failures[max(0, len(l.failures)-3):]
	}
	before, _ := progress()
	harness.EventuallyWithin(l.t, 2*harness.Timeout, func(context.Context) error {
		if now, failures := progress(); now < before+30 {
			return fmt.Errorf("%d more requests have been answered; the last failures are %v", now-before, failures)
		}
		return nil
	})
}

// finish stops the clients once they get answers, after which the load's fields can be read.
func (l *load) finish() {
	l.t.Helper()
	l.awaitAnswers()
	l.stop()
	l.t.Logf("%d answers, %d failures, and at most %s without an answer", l.answers, len(l.failures), l.longestGap.Round(time.Millisecond))
}

// servers returns the pods of fleetlens serve, those that are stopping included.
func servers(t *testing.T) []corev1.Pod {
	t.Helper()
	pods, err := host.Client.CoreV1().Pods("fleetlens-system").List(t.Context(), metav1.ListOptions{LabelSelector: "app.kubernetes.io/name=fleetlens"})
	harness.Must(t, err)
	if len(pods.Items) == 0 {
		t.Fatal("no server has a pod")
	}
	return pods.Items
}
