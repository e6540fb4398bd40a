package listwatch

import (
	"errors"
	"net/http"
	"testing"
	"testing/synctest"
	"time"

	"fleetlens.io/fleetlens/test/fakemember"
)

// each runs a test against members that do and do not send bookmarks, behind gateways that do and do not cut watches.
func each(t *testing.T, test func(*testing.T, *fakemember.Member)) {
	for _, bookmarks := range []time.Duration{0, time.Minute} {
		for _, cut := range []time.Duration{0, 30 * time.Second, time.Minute} {
			t.Run("bookmarks "+bookmarks.String()+" cut "+cut.String(), func(t *testing.T) {
				synctest.Test(t, func(t *testing.T) {
					fake := fakemember.New("m1")
					fake.SendBookmarks(bookmarks)
					fake.CutWatches(cut)
					fake.Put("ns/old", "1")
					test(t, fake)
				})
			})
		}
	}
}

func TestAQuietResourceRaisesNoAlarm(t *testing.T) {
	each(t, func(t *testing.T, fake *fakemember.Member) {
		r := follow(t, fake)
		for range 1800 {
			r.want(t, time.Second, 1, map[string]string{"ns/old": "1"})
		}
	})
}

func TestAStalledWatchIsNoticedInTwoMinutesAndStaysDoubted(t *testing.T) {
	each(t, func(t *testing.T, fake *fakemember.Member) {
		r := follow(t, fake)
		time.Sleep(5 * time.Minute)
		fake.Stall(true)
		began := time.Now()
		fake.Put("ns/new", "1")
		fake.Delete("ns/old")
		time.Sleep(2 * time.Minute)
		for range 20 * 60 {
			stall, ok := errors.AsType[*Stall](r.problem())
			_ = r.locked(func() { ok = ok && len(r.objects) == 1 && r.objects["ns/new"] == "1" && r.lists <= 6 })
			if !ok {
				t.Fatalf("after %s the problem is %v, with %v from %d lists", time.Since(began), stall, r.objects, r.lists)
			}
			time.Sleep(time.Second)
		}
		fake.Put("ns/new", "2")
		fake.Stall(false)
		time.Sleep(10 * time.Second)
		if r.problem() != nil || r.objects["ns/new"] != "2" {
			t.Errorf("after the stall the problem is %v, with %v", r.problem(), r.objects)
		}
	})
}

func TestAWatchThatCannotKeepUpIsNoticedAndABusyOneIsNot(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		fake := fakemember.New("m1")
		r := follow(t, fake)
		change := func(lasting time.Duration, check func(stalled bool)) {
			for end := time.Now().Add(lasting); time.Now().Before(end); time.Sleep(200 * time.Millisecond) {
				fake.Put("ns/busy", time.Now().String())
				check(errors.As(r.problem(), new(*Stall)))
			}
		}
		is := func(want bool) func(bool) {
			return func(stalled bool) {
				if stalled != want {
					t.Fatalf("at %s the problem is %v", time.Now().Format(time.TimeOnly), r.problem())
				}
			}
		}
		change(5*time.Minute, is(false))
		fake.Throttle(800 * time.Millisecond)
		change(4*time.Minute, func(bool) {})
		change(5*time.Minute, is(true))
		fake.Throttle(0)
		change(30*time.Second, func(bool) {})
		change(2*time.Minute, is(false))
	})
}

func TestAMemberThatEndsNoWatchIsComparedInstead(t *testing.T) {
	for name, change := range map[string]func(*fakemember.Member){
		"one made and one deleted": func(fake *fakemember.Member) { fake.Put("ns/new", "1"); fake.Delete("ns/old") },
		"one deleted":              func(fake *fakemember.Member) { fake.Delete("ns/old") },
	} {
		t.Run(name, func(t *testing.T) {
			each(t, func(t *testing.T, fake *fakemember.Member) {
				fake.IgnoreTimeouts()
				r := follow(t, fake)
				for second := range 900 {
					if second == 300 {
						fake.Put("ns/passing", "1")
						fake.Delete("ns/passing")
					}
					r.want(t, time.Second, 1, map[string]string{"ns/old": "1"})
				}
				fake.Stall(true)
				change(fake)
				time.Sleep(2 * time.Minute)
				if r.problem() == nil && r.objects["ns/old"] != "" {
					t.Error("the deleted object counts as current")
				}
			})
		})
	}
}

func TestAnOutageBehindAnotherFaultCounts(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		fake := fakemember.New("m1")
		fake.Put("ns/lost", "1")
		r := follow(t, fake)
		time.Sleep(time.Second)
		for _, code := range []int{http.StatusUnauthorized, http.StatusBadGateway} {
			fake.Intercept(refuseAll(code))
			time.Sleep(15 * time.Second)
		}
		fake.Restore(1)
		fake.Put("ns/a", "1")
		fake.Intercept(nil)
		r.want(t, 30*time.Second, 2, map[string]string{"ns/a": "1"})
	})
}

func TestARestoreThatLostTheCredentialsIsFollowedByAList(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		fake := fakemember.New("m1")
		fake.CutWatches(20 * time.Second)
		fake.Put("ns/lost", "1")
		r := follow(t, fake)
		time.Sleep(19 * time.Second)
		fake.Intercept(refuseAll(http.StatusUnauthorized))
		fake.Restore(1)
		fake.Put("ns/a", "1")
		time.Sleep(time.Minute)
		fake.Intercept(nil)
		r.want(t, 30*time.Second, 2, map[string]string{"ns/a": "1"})
	})
}

func TestAFlappingMemberIsNotListedEachTimeItReturns(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const flaps = 20
		fake := fakemember.New("m1")
		r := follow(t, fake)
		for range flaps {
			time.Sleep(6 * time.Second)
			fake.Intercept(refuseAll(http.StatusBadGateway))
			time.Sleep(5500 * time.Millisecond)
			fake.Intercept(nil)
		}
		fake.Put("ns/a", "1")
		time.Sleep(30 * time.Second)
		if r.problem() != nil || r.objects["ns/a"] != "1" || r.lists > flaps/2 {
			t.Errorf("after %d outages there were %d lists; the problem is %v, with %v", flaps, r.lists, r.problem(), r.objects)
		}
	})
}
