package chart

import (
	"context"
	"fmt"
	"net/http"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/tidwall/gjson"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"

	"fleetlens.io/fleetlens/test/e2e/fixture"
	"fleetlens.io/fleetlens/test/harness"
)

// replicaLoad is clients that count up an annotation of the pod counter@m1, by reading it and writing it back. They
// never send a request twice, and check every answer.
type replicaLoad struct {
	t      *testing.T
	client fixture.Client
	stop   func()

	mu sync.Mutex
	// counted is the writes that were acknowledged, and doubtful those that may have been made all the same.
	counted, doubtful int64
	// listed is the acknowledged writes that were looked for in the next list, which cannot be done if that list
	// fails or warns about m1.
	listed int64
	// totals has what each version has stood for.
	totals map[int64]int64
	// mayFail is set while the fault is one that nobody planned.
	mayFail    bool
	lastAnswer time.Time
	longestGap time.Duration
}

func startReplicaLoad(t *testing.T, client fixture.Client, above int64) *replicaLoad {
	l := &replicaLoad{t: t, client: client, totals: map[int64]int64{}}
	running, stop := context.WithCancel(context.Background())
	var clients sync.WaitGroup
	for range 3 {
		newest := above
		clients.Go(func() { wait.Until(func() { l.increment(&newest) }, 20*time.Millisecond, running.Done()) })
	}
	l.stop = func() { stop(); clients.Wait() }
	return l
}

func (l *replicaLoad) increment(newest *int64) {
	ctx := context.Background()
	read := l.client.Send(ctx, http.MethodGet, "counter@m1", "")
	if !l.answered(read, false) {
		return
	}
	total := l.note(gjson.Parse(read.Body)) + 1
	before, after := fmt.Sprintf(`"total":"%d"`, total-1), fmt.Sprintf(`"total":"%d"`, total)
	written := l.client.Send(ctx, http.MethodPut, "counter@m1", strings.Replace(read.Body, before, after, 1))
	if !l.answered(written, true) {
		return
	}
	l.note(gjson.Parse(written.Body))
	list := l.client.Send(ctx, http.MethodGet, "?fieldSelector=metadata.name=counter", "")
	if !l.answered(list, false) || strings.Contains(written.Warnings()+list.Warnings(), "cluster m1") {
		return
	}
	if listed := l.note(gjson.Get(list.Body, "items.0")); listed < total {
		l.t.Errorf("%d was acknowledged, and the next list has %d", total, listed)
	}
	for _, reply := range []fixture.Reply{written, list} {
		version := gjson.Get(reply.Body, "metadata.resourceVersion").Int()
		if version < *newest {
			l.t.Errorf("the version went back from %d to %d: %s", *newest, version, reply.Request)
		}
		*newest = version
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.listed++
}

func (l *replicaLoad) answered(reply fixture.Reply, isWrite bool) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	switch {
	case reply.Check(http.StatusOK) == nil:
		l.longestGap, l.lastAnswer = max(l.longestGap, time.Since(l.lastAnswer)), time.Now()
		if isWrite {
			l.counted++
		}
		return true
	case reply.Code == http.StatusConflict, reply.Reviewed() != nil:
	case !l.mayFail || reply.Err == nil && reply.Code < http.StatusInternalServerError:
		l.t.Errorf("a request failed: %s", reply)
	case isWrite:
		l.doubtful++
	}
	return false
}

// note returns a pod's total, and checks that its version has never stood for another.
func (l *replicaLoad) note(pod gjson.Result) int64 {
	l.mu.Lock()
	defer l.mu.Unlock()
	version, total := pod.Get("metadata.resourceVersion").Int(), pod.Get("metadata.annotations.total").Int()
	if other, known := l.totals[version]; known && other != total {
		l.t.Errorf("version %d stands for the totals %d and %d", version, other, total)
	}
	l.totals[version] = total
	return total
}

// awaitWrites returns once more writes have been acknowledged, and looked for in a list, than can have been
// under way.
func (l *replicaLoad) awaitWrites() {
	l.t.Helper()
	listed := func() int64 {
		l.mu.Lock()
		defer l.mu.Unlock()
		return l.listed
	}
	want := listed() + 5
	harness.Eventually(l.t, func(context.Context) error {
		if got := listed(); got < want {
			return fmt.Errorf("%d of %d writes have been acknowledged and listed", got, want)
		}
		return nil
	})
}

// through runs a fault under the load, and logs the longest time without an answer.
func (l *replicaLoad) through(name string, mayFail bool, fault func()) {
	l.t.Helper()
	l.awaitWrites()
	l.mu.Lock()
	l.mayFail, l.longestGap = mayFail, 0
	l.mu.Unlock()
	fault()
	l.awaitWrites()
	l.mu.Lock()
	defer l.mu.Unlock()
	l.t.Logf("%s: %s without service", name, l.longestGap.Round(time.Millisecond))
}

func (l *replicaLoad) finish() {
	l.stop()
	pod, err := fleet.Member("m1").Client.CoreV1().Pods(l.client.Namespace).Get(l.t.Context(), "counter", metav1.GetOptions{})
	harness.Must(l.t, err)
	if total, _ := strconv.ParseInt(pod.Annotations["total"], 10, 64); total < l.counted || total > l.counted+l.doubtful {
		l.t.Errorf("the total is %d, after %d increments that were acknowledged and %d that were cut off", total, l.counted, l.doubtful)
	}
}
