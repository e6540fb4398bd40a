package cache

import (
	"errors"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"testing"
	"testing/synctest"
	"time"
)

// put stores a pod that takes at least size bytes, since labels are not compressed.
func (w *world) put(key Key, size int) {
	pod := w.pod()
	pod.app = strings.Repeat("x", size)
	w.collection.Put(w.entry(key, pod))
}

func TestABusyNamespaceCostsAQuietOneNoHistory(t *testing.T) {
	w := newWorld(t, 0)
	w.put(Key{"quiet", "web", "m1"}, 10)
	start := w.cache.Version()
	w.put(Key{"quiet", "web", "m1"}, 20)
	for i := range 40 {
		w.put(Key{"busy" + strconv.Itoa(i%3), "web", "m1"}, 1<<20)
	}
	for namespace, changes := range map[string]int{"quiet": 1, "silent": 0} {
		watcher, err := w.collection.Watch(Part{Namespace: namespace}, start)
		if err != nil {
			t.Fatalf("resuming in %s: %v", namespace, err)
		}
		if events, _, err := watcher.Next(); len(events) != changes || err != nil {
			t.Errorf("%s has %d changes and %v, want %d", namespace, len(events), err, changes)
		}
	}
	if past, err := w.collection.SnapshotAt(start, Part{Namespace: "quiet"}); err != nil || len(past.Get(Key{"quiet", "web", "m1"}).Labels().Get("app")) != 10 {
		t.Errorf("a later page in the quiet namespace is not from its snapshot: %v", err)
	}
}

func TestAHistoryThatOverflowsHasEveryChangeOrSaysSo(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w, rng := newWorld(t, 0), rand.New(rand.NewPCG(1, 2))
		versions, resumed := map[string][]int64{}, 0
		for step := range 1500 {
			namespace := strconv.Itoa(rng.IntN(1 + rng.IntN(60)))
			w.put(Key{namespace, "web", "m1"}, 1+rng.IntN(1+rng.IntN(100<<10)))
			versions[namespace] = append(versions[namespace], w.cache.Version())
			time.Sleep(250 * time.Millisecond)
			w.collection.expire(time.Now())

			from := rng.IntN(len(versions[namespace]))
			events, err := w.collection.Changes(versions[namespace][from], w.cache.Version(), namespace, "m1")
			if err == nil && !slices.EqualFunc(events, versions[namespace][from+1:], func(e Event, v int64) bool { return w.collection.Version(e.After) == v }) {
				t.Fatalf("step %d: namespace %s has %d changes, want %d", step, namespace, len(events), len(versions[namespace])-from-1)
			}
			if h := &w.collection.history; h.overflowTotal > overflowBytes || h.overflowTotal < 0 {
				t.Fatalf("step %d: the overflow takes %d bytes", step, h.overflowTotal)
			} else if err == nil && versions[namespace][from]-w.cache.Base() < h.dropped.seq {
				resumed++
			}
		}
		if resumed == 0 {
			t.Error("this seed never reads the overflow")
		}
	})
}

func TestForgettingAMemberExpiresOnlyThoseWhoSeeIt(t *testing.T) {
	w := newWorld(t, 0)
	before := w.cache.Version()
	for i := range 2000 {
		w.collection.Forget("m2", func(namespace string) bool { return namespace == strconv.Itoa(i) })
	}
	for name, test := range map[string]struct {
		Part
		expired bool
	}{
		"another namespace": {Part{Namespace: "a"}, false},
		"another member":    {only("", "m1"), false},
		"the same member":   {only("7", "m2"), true},
	} {
		if _, err := w.collection.Watch(test.Part, before); errors.Is(err, ErrExpired) != test.expired {
			t.Errorf("a reader of %s got %v", name, err)
		}
	}
}
