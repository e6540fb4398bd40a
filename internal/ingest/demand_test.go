package ingest

import (
	"errors"
	"math/rand/v2"
	"strconv"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"fleetlens.io/fleetlens/test/fakemember"
)

func TestAUserAtTheLimitOfStreamsPushesOutNothingInUse(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		fake := fakeWith("m1", "0/x", "mine/x", "later/x")
		r := newRig(t, DefaultOptions(), fake)
		r.selects(true, "")
		r.ask("bystander", "m1", "mine")
		for i := range 600 {
			err := r.Demand("greedy", r.member("m1"), configMaps, strconv.Itoa(i))
			if refused := errors.As(err, new(LimitError)) && strings.Contains(err.Error(), "512"); refused != (i >= maxDemandsPerUser) {
				t.Fatalf("namespace %d: %v", i, err)
			}
		}
		r.ask("bystander", "m1", "later")
		r.wantCached("0/x@m1", "later/x@m1", "mine/x@m1")
		if lists := fake.Count("list", "configmaps"); lists != maxDemandsPerUser+2 {
			t.Errorf("there were %d lists, want one for each stream", lists)
		}
		time.Sleep(inUse + time.Second)
		r.ask("greedy", "m1", "600")
		if synctest.Wait(); len(r.Report(r.member("m1")).Streams) != maxDemandsPerUser+2 || !r.State(r.member("m1"), configMaps, "mine").Synced {
			t.Error("a new stream did not take the place of one of its own user's idle ones")
		}
	})
}

// noise returns text that does not compress.
func noise(size int) string {
	rng, text := rand.New(rand.NewPCG(1, uint64(size))), make([]byte, size)
	for i := range text {
		text[i] = byte('A' + rng.IntN(26))
	}
	return string(text)
}

func TestMembersThatDoNotFitAreListedOnceAndPushOutNone(t *testing.T) {
	// A user who asks less often than inUse leaves all of them idle in between.
	for _, interval := range []time.Duration{20 * time.Second, 2 * time.Minute} {
		synctest.Test(t, func(t *testing.T) {
			var fakes []*fakemember.Member
			for i := range 6 {
				fakes = append(fakes, fakemember.New("m"+strconv.Itoa(i)))
				fakes[i].Put("ns/x", noise(10_000))
			}
			options := DefaultOptions()
			options.OnDemandBytes = 35_000
			r := newRig(t, options, fakes...)
			r.selects(true, "")
			for range 8 * time.Minute / interval {
				for _, fake := range fakes {
					r.ask("ann", fake.Name, "")
				}
				time.Sleep(interval)
			}
			synced := 0
			for _, fake := range fakes {
				state := r.State(r.member(fake.Name), configMaps, "")
				if state.Synced {
					synced++
				} else if state.Problem == nil || !strings.Contains(state.Problem.Error(), "--on-demand-memory") {
					t.Errorf("%s is left out for %v", fake.Name, state.Problem)
				}
				if lists := fake.Count("list", "configmaps"); lists != 1 {
					t.Errorf("%s was listed %d times", fake.Name, lists)
				}
			}
			if synced != 3 {
				t.Errorf("%d members are cached, want the 3 that fit", synced)
			}
		})
	}
}

func TestRoomComesFromWhatIsIdleOrHasOutgrownIt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		fake, options := fakemember.New("m1"), DefaultOptions()
		for _, namespace := range []string{"a", "b", "c"} {
			fake.Put(namespace+"/x", noise(10_000))
		}
		options.OnDemandBytes = 25_000
		r := newRig(t, options, fake)
		r.selects(true, "")
		keepAsking := func(namespaces ...string) {
			for range 5 {
				for _, namespace := range namespaces {
					r.ask("ann", "m1", namespace)
					synctest.Wait()
				}
				time.Sleep(20 * time.Second)
			}
		}
		keepAsking("a", "b", "c")
		r.wantCached("a/x@m1", "b/x@m1")
		keepAsking("b", "c")
		r.wantCached("b/x@m1", "c/x@m1")
		fake.Put("c/y", noise(8_000))
		keepAsking("b", "c")
		r.wantCached("b/x@m1", "c/x@m1", "c/y@m1")
		fake.Put("c/z", noise(9_000))
		keepAsking("b", "c")
		r.wantCached("b/x@m1")
	})
}
