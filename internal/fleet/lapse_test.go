package fleet

import (
	"maps"
	"math/rand/v2"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	authorizationv1 "k8s.io/api/authorization/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"fleetlens.io/fleetlens/internal/cache"
	"fleetlens.io/fleetlens/internal/member/access"
	"fleetlens.io/fleetlens/test/fakemember"
)

func onReviews(do func() error) func(fakemember.Request) error {
	return func(r fakemember.Request) error {
		if r.Resource == "selfsubjectaccessreviews" {
			return do()
		}
		return nil
	}
}

// sheddings are the ways in which a member can fail to renew a yes while its watches flow.
var sheddings = map[string]func(fakemember.Request) error{
	"429 to all":     func(fakemember.Request) error { return fakemember.Refusal(http.StatusTooManyRequests) },
	"500 to reviews": onReviews(func() error { return fakemember.Refusal(http.StatusInternalServerError) }),
	"504 to reviews": onReviews(func() error { return fakemember.Refusal(http.StatusGatewayTimeout) }),
	"reviews hang":   onReviews(func() error { time.Sleep(15 * time.Second); return nil }),
	"401 to the impersonator": func(r fakemember.Request) error {
		if r.User != "" {
			return fakemember.Refusal(http.StatusUnauthorized)
		}
		return nil
	},
}

func TestALapsedYesShowsWhatTheCallerLastSaw(t *testing.T) {
	for name, shed := range sheddings {
		t.Run(name, func(t *testing.T) {
			withRig(t, func(t *testing.T, r *rig) {
				r.wantList("ann", everything, "")
				r.m2.Intercept(shed)
				pass(time.Second)
				r.m2.Put("ns/m2", "2")
				r.m2.Put("ns/new", "2")
				r.m2.Delete("ns/shared")
				r.m1.Put("ns/m1", "2")
				pass(2 * time.Minute)
				r.wantList("ann", "m1@m1=2 m2@m2=1 shared@m1=1 shared@m2=1", "the data of cluster m2 is 2m")
				c := r.caller("ann", "all")
				if e, _, err := c.Object(c.Member("m2"), r.read(c, "ns").Resource, "ns", "m2").FromCache(t.Context()); err != nil || valueOf(e) != "m2@m2=1" {
					t.Errorf("a get from the cache has %v, %v", e, err)
				}
				pass(access.Grace)
				r.wantList("ann", "m1@m1=2 shared@m1=1", "cluster m2 is left out")
				r.m2.Intercept(nil)
				pass(time.Minute)
				r.wantList("ann", "m1@m1=2 m2@m2=2 new@m2=2 shared@m1=1", "")
			})
		})
	}
}

func TestAnOutageAfterALapseShowsNothingNewer(t *testing.T) {
	for name, shed := range sheddings {
		t.Run(name, func(t *testing.T) {
			withRig(t, func(t *testing.T, r *rig) {
				watch := r.watch("ann", "ns", 0)
				r.m2.Intercept(shed)
				pass(access.Lifetime + time.Second)
				r.m2.Put("ns/new", "2")
				pass(time.Minute)
				r.m2.Intercept(func(fakemember.Request) error { return fakemember.Refusal(http.StatusBadGateway) })
				pass(time.Minute)
				r.wantList("ann", everything, "the data of cluster m2 is")
				watch.wantOpen(t)
			})
		})
	}
}

func TestAWatchHoldsBackChangesUntilTheNextYes(t *testing.T) {
	for name, shed := range sheddings {
		t.Run(name, func(t *testing.T) {
			withRig(t, func(t *testing.T, r *rig) {
				patient, revoked := r.watch("ann", "ns", 0), r.watch("bob", "ns", 0)
				r.m2.Intercept(shed)
				pass(access.Lifetime + time.Second)
				r.m2.Put("ns/new", "2")
				r.m2.Put("ns/new", "3")
				r.m2.Delete("ns/shared")
				r.m1.Put("ns/m1", "2")
				pass(2 * time.Minute)
				patient.wantOpen(t, "MODIFIED m1@m1=2")
				if reviews := r.m2.Count("create", "selfsubjectaccessreviews"); reviews > 4*25 {
					t.Errorf("a member in trouble was sent %d reviews of four questions", reviews)
				}

				r.m2.Authorize(func(user string, _ authorizationv1.ResourceAttributes) bool { return strings.HasSuffix(user, "ann") })
				r.m2.Intercept(nil)
				pass(time.Minute)
				patient.wantOpen(t, "MODIFIED m1@m1=2", "ADDED new@m2=3", "DELETED shared@m2=")
				if !apierrors.IsResourceExpired(revoked.err) || len(revoked.events) != 1 {
					t.Errorf("the caller who has lost the right got %q and %v", revoked.events, revoked.err)
				}
			})
		})
	}
}

func TestAnInformerLosesNothingWhereverItResumes(t *testing.T) {
	for seed := range uint64(8) {
		withRig(t, func(t *testing.T, r *rig) {
			rng, store := rand.New(rand.NewPCG(seed, 1)), map[cache.Key]string{}
			c := r.caller("ann", "all")
			read := r.read(c, "ns")
			var w *Watch
			var version int64
			reconnect := func(relist bool) {
				if w != nil {
					w.Close()
				}
				if relist {
					l, err := c.List(t.Context(), read, 0)
					if err != nil {
						t.Fatal(err)
					}
					clear(store)
					version = l.Version()
					for e := range l.After(cache.Key{}) {
						store[e.Key()] = valueOf(e)
					}
				}
				var err error
				if w, err = c.Watch(t.Context(), read, version); err != nil {
					t.Fatalf("seed %d: %v", seed, err)
				}
			}
			follow := func(d time.Duration) {
				for end := time.Now().Add(d); time.Now().Before(end); {
					changes, reached, err := w.Next(t.Context(), time.After(time.Until(end)))
					if err != nil {
						t.Fatalf("seed %d: %v", seed, err)
					}
					version = reached
					for _, change := range changes {
						store[change.Entry.Key()] = valueOf(change.Entry)
						if change.Type == "DELETED" {
							delete(store, change.Entry.Key())
						}
					}
				}
			}
			reconnect(true)
			for step := range 120 {
				if step%20 == 0 {
					r.m2.Intercept([]func(fakemember.Request) error{sheddings["504 to reviews"], nil}[step/20%2])
				}
				fake, key := []*fakemember.Member{r.m1, r.m2}[rng.IntN(2)], "ns/"+strconv.Itoa(rng.IntN(4))
				if rng.IntN(3) == 0 {
					fake.Delete(key)
				} else {
					fake.Put(key, strconv.Itoa(step))
				}
				follow(4 * time.Second)
				if dice := rng.IntN(6); dice < 2 {
					reconnect(dice == 0)
				}
			}
			follow(time.Minute)
			w.Close()
			var got []string
			for _, key := range slices.SortedFunc(maps.Keys(store), cache.Key.Compare) {
				got = append(got, store[key])
			}
			r.wantList("bob", strings.Join(got, " "), "")
		})
	}
}

func TestIdleWatchesTakeTurnsButNeverSendUnreviewed(t *testing.T) {
	withRig(t, func(t *testing.T, r *rig) {
		const count = 200
		inNamespaces := func(_ string, a authorizationv1.ResourceAttributes) bool { return a.Namespace != "" }
		r.m1.Authorize(inNamespaces)
		r.m2.Authorize(nobody)
		var watches []*watching
		for i := range count {
			watches = append(watches, r.watch("ann", strconv.Itoa(i), 0))
		}
		before := r.m2.Count("create", "selfsubjectaccessreviews")
		pass(10 * time.Minute)
		if rate := (r.m2.Count("create", "selfsubjectaccessreviews") - before) / 600; rate > 3 {
			t.Errorf("the member that refuses gets %d reviews a second", rate)
		}

		// A member that is late just as a watch wakes does not end it.
		r.m1.Intercept(onReviews(func() error { time.Sleep(3 * time.Second); return nil }))
		for i := range 20 {
			r.m1.Put(strconv.Itoa(i)+"/a", "1")
		}
		pass(20 * time.Second)
		for _, w := range watches[:20] {
			w.wantOpen(t, "ADDED a@m1=1")
		}
		r.m1.Intercept(nil)
		r.m1.Authorize(nobody)
		pass(access.Lifetime)
		for i := range count {
			r.m1.Put(strconv.Itoa(i)+"/b", "1")
		}
		pass(5 * time.Second)
		for i, w := range watches {
			if !apierrors.IsResourceExpired(w.err) || slices.Contains(w.events, "ADDED b@m1=1") {
				t.Fatalf("after the right was withdrawn, watch %d got %q and %v", i, w.events, w.err)
			}
		}
	})
}

func TestOneUsersReadsPushOutNoOthersRecords(t *testing.T) {
	withRig(t, func(t *testing.T, r *rig) {
		version, own := r.wantList("ann", everything, "").Version(), r.watch("greedy", "ns", 0)
		r.m1.Put("ns/m1", "2")
		c := r.caller("greedy", "all")
		read := r.read(c, "")
		for i := range maxRecords + 10 {
			read.Namespace = strconv.Itoa(i)
			if _, err := c.List(t.Context(), read, 0); err != nil {
				t.Fatal(err)
			}
		}
		resumed := r.watch("ann", "ns", version)
		pass(2 * access.Lifetime)
		own.wantOpen(t, "MODIFIED m1@m1=2")
		resumed.wantOpen(t, "MODIFIED m1@m1=2")
	})
}
