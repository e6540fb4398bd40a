package worker

import (
	"fmt"
	"slices"
	"testing"
)

func names(prefix string, n int) (all []string) {
	for i := range n {
		all = append(all, fmt.Sprint(prefix, i))
	}
	return all
}

func ownersOf(t *testing.T, members, workers []string) map[string]string {
	owners := map[string]string{}
	for worker, own := range share(members, workers) {
		if len(own) > (len(members)+len(workers)-1)/len(workers) || !slices.Contains(workers, worker) {
			t.Errorf("%q has %d of %d members, among %d workers", worker, len(own), len(members), len(workers))
		}
		for _, member := range own {
			if owners[member] != "" {
				t.Errorf("%s has two workers", member)
			}
			owners[member] = worker
		}
	}
	if len(owners) != len(members) {
		t.Errorf("%d of %d members have a worker", len(owners), len(members))
	}
	return owners
}

func TestEachMemberHasOneWorkerAndFewMove(t *testing.T) {
	for members := range 12 {
		for workers := 1; workers < 6; workers++ {
			ownersOf(t, names("m", members), names("w", workers))
		}
	}
	members := names("m", 1000)
	before := ownersOf(t, members, names("w", 10))
	slices.Reverse(members)
	for change, c := range map[string]struct {
		owners map[string]string
		most   int
	}{
		"another order":   {ownersOf(t, members, names("w", 10)), 0},
		"a worker joins":  {ownersOf(t, members, names("w", 11)), 2 * 1000 / 11},
		"a worker leaves": {ownersOf(t, members, names("w", 9)), 2 * 1000 / 10},
		"a member joins":  {ownersOf(t, names("m", 1001), names("w", 10)), 50},
	} {
		moved := 0
		for member, worker := range before {
			if c.owners[member] != worker {
				moved++
			}
		}
		if moved > c.most {
			t.Errorf("%s: %d members moved, want at most %d", change, moved, c.most)
		}
	}
}
