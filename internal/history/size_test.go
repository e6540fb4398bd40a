//go:build !race

// These tests write megabytes, which takes SQLite long under the race detector. make test-history runs them.

package history

import (
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"
)

func TestTheOldestChangesMakeRoomWithinTheSize(t *testing.T) {
	r := newRig(t)
	r.options.Size = 2 << 20
	r.start()
	r.list()
	began := r.pass(time.Second)
	fill := func(rounds int) {
		for round := range rounds {
			for i := range 10 {
				r.watch(r.object("a", fmt.Sprint("cm-", i), "u", noise(10_000)), false)
			}
			r.until("a round is written", func() bool {
				if size := r.folderSize(); size > r.options.Size {
					t.Fatalf("in round %d the files take %d bytes", round, size)
				}
				return r.Stats().Lag == 0
			})
		}
	}
	fill(25)
	changes := r.changes()
	if len(changes) < 40 || len(changes) > 120 || changes[0].Name != "cm-9" || r.Stats().Dropped > 0 {
		t.Errorf("%d changes are kept, the newest to %s: %+v", len(changes), changes[0].Name, r.Stats())
	}
	if _, err := r.at(r.settle(), began, ""); !errors.Is(err, ErrTooOld) {
		t.Errorf("the beginning is answered with %v", err)
	}
	if objects, err := r.at(r.settle(), changes[len(changes)-1].Time.Time, ""); len(objects) != 10 {
		t.Errorf("the oldest moment has %d objects: %v", len(objects), err)
	}

	r.options.Size = MinSize
	r.start()
	r.list()
	r.settle()
	fill(3)
}

func TestObjectsThatDoNotFitAreNamedAsTheCause(t *testing.T) {
	r := newRig(t)
	r.options.Size = MinSize
	r.start()
	var objects []string
	for i := range 100 {
		objects = append(objects, r.object("a", fmt.Sprint("cm-", i), "u", noise(20_000)))
	}
	r.list(objects...)
	r.until("it fails", func() bool { return r.Stats().Failures[Full] > 0 })
	if stats := r.Stats(); !strings.Contains(stats.LastFailure, "raise --history-size") || r.folderSize() > MinSize {
		t.Errorf("the files take %d bytes: %+v", r.folderSize(), stats)
	}
}
