package listwatch

import (
	"cmp"
	"maps"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/tidwall/gjson"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/watch"

	"fleetlens.io/fleetlens/internal/member"
	"fleetlens.io/fleetlens/internal/member/discovery"
	"fleetlens.io/fleetlens/test/fakemember"
)

// replica is a Handler that keeps each ConfigMap's value.
type replica struct {
	mu              sync.Mutex
	staged, objects map[string]string
	// values has every value that an object has had here, in order.
	values []string
	lists  int
	stale  error
}

func (r *replica) locked(do func()) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	do()
	return nil
}

func (r *replica) BeginList() error { return r.locked(func() { r.staged = map[string]string{} }) }
func (r *replica) Add(object, _ []byte) error {
	key := nameOf(string(object))
	// Like the cache, it keeps the first of an object that is added twice.
	return r.locked(func() { r.staged[key] = cmp.Or(r.staged[key], gjson.GetBytes(object, "data.value").Str) })
}
func (r *replica) EndPage(int, bool) error { return nil }
func (r *replica) Commit(string) error {
	return r.locked(func() { r.objects, r.lists, r.stale = r.staged, r.lists+1, nil })
}
func (r *replica) Opened() { _ = r.locked(func() { r.stale = nil }) }
func (r *replica) Change(e Event) error {
	return r.locked(func() {
		switch e.Type {
		case watch.Bookmark:
		case watch.Deleted:
			delete(r.objects, nameOf(e.Object))
		default:
			value := strings.Clone(gjson.Get(e.Object, "data.value").Str) // the event's text is valid only during the call
			r.objects[nameOf(e.Object)], r.values = value, append(r.values, value)
		}
	})
}
func (r *replica) Interrupted(err error, stale bool) {
	if stale {
		_ = r.locked(func() { r.stale = err })
	}
}

// want lets a while pass, and then checks the objects, that they count as current, and how many lists it took.
func (r *replica) want(t *testing.T, after time.Duration, lists int, objects map[string]string) {
	t.Helper()
	time.Sleep(after)
	synctest.Wait()
	r.mu.Lock()
	defer r.mu.Unlock()
	if !maps.Equal(r.objects, objects) || r.lists != lists || r.stale != nil {
		t.Fatalf("got %v after %d lists (stale: %v), want %v after %d", r.objects, r.lists, r.stale, objects, lists)
	}
}

// follow runs a Follower of a fake's ConfigMaps, whose first page has one object.
func follow(t *testing.T, fake *fakemember.Member) *replica {
	inventory, r := member.NewInventory(), &replica{}
	inventory.Apply(t.Context(), []member.Spec{fake.Serve(t)})
	resource := &discovery.Resource{GVR: corev1.SchemeGroupVersion.WithResource("configmaps")}
	go (&Follower{Remote: Remote{Member: inventory.Members()[0], Resource: resource}, Handler: r, PageSize: 1}).Run(t.Context())
	return r
}

func (r *replica) problem() (stale error) {
	synctest.Wait()
	_ = r.locked(func() { stale = r.stale })
	return stale
}

func refuseAll(code int) func(fakemember.Request) error {
	return func(fakemember.Request) error { return fakemember.Refusal(code) }
}

func TestWatchesAreRenewedWithoutAList(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		fake := fakemember.New("m1")
		fake.Put("ns/a", "1")
		fake.Put("ns/b", "1")
		r := follow(t, fake)
		r.want(t, time.Hour, 1, map[string]string{"ns/a": "1", "ns/b": "1"})
		fake.Put("ns/a", "2")
		fake.Delete("ns/b")
		r.want(t, 0, 1, map[string]string{"ns/a": "2"})
		if watches := fake.Count("watch", "configmaps"); watches < 51 || watches > 74 {
			t.Errorf("%d watches in an hour, want one about every minute", watches)
		}
	})
}

func TestAListOutlivesItsContinueToken(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		fake := fakemember.New("m1")
		for _, key := range []string{"ns/a", "ns/b", "ns/c"} {
			fake.Put(key, "1")
		}
		changeAndCompact := sync.OnceFunc(func() {
			time.Sleep(time.Second) // for the watch to open
			fake.Put("ns/a", "2")
			fake.Put("ns/b", "2")
			fake.Delete("ns/c")
			fake.Compact()
		})
		fake.Intercept(func(r fakemember.Request) error {
			if r.Query.Get("continue") != "" {
				changeAndCompact()
			}
			return nil
		})
		r := follow(t, fake)
		r.want(t, 5*time.Second, 1, map[string]string{"ns/a": "2", "ns/b": "2"})
		if len(r.values) != 1 {
			t.Errorf("the watch brought %v, want only the change that the list lacks", r.values)
		}
	})
}

func TestAPageIsNeverMadeOfTwoMoments(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		fake := fakemember.New("m1")
		for _, key := range []string{"ns/a", "ns/b", "ns/c"} {
			fake.Put(key, "1")
		}
		var attempts atomic.Int64
		fake.Intercept(func(r fakemember.Request) error {
			if r.Query.Get("continue") == "" {
				return nil
			}
			switch attempts.Add(1) {
			case 1:
				return fakemember.ErrCutShort
			case 2:
				fake.Put("ns/b", "2")
				fake.Compact()
			}
			return nil
		})
		follow(t, fake).want(t, 5*time.Second, 1, map[string]string{"ns/a": "1", "ns/b": "2", "ns/c": "1"})
	})
}

func TestAnOutageIsFollowedByAList(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		fake := fakemember.New("m1")
		fake.Put("ns/a", "1")
		fake.Put("ns/lost", "1")
		r := follow(t, fake)
		r.want(t, time.Second, 1, map[string]string{"ns/a": "1", "ns/lost": "1"})

		fake.Intercept(refuseAll(http.StatusBadGateway))
		time.Sleep(20 * time.Second)
		if r.problem() == nil {
			t.Error("the objects count as current during an outage")
		}
		// The member's version ends up where it was, so only a list can show the restore.
		fake.Restore(1)
		fake.Put("ns/a", "2")
		fake.Intercept(nil)
		r.want(t, 30*time.Second, 2, map[string]string{"ns/a": "2"})
	})
}

func TestARefusedWatchResumesWithoutAList(t *testing.T) {
	for _, code := range []int{http.StatusForbidden, http.StatusTooManyRequests} {
		synctest.Test(t, func(t *testing.T) {
			fake := fakemember.New("m1")
			fake.Intercept(func(r fakemember.Request) error {
				if r.Verb == "watch" {
					return fakemember.Refusal(code)
				}
				return nil
			})
			r := follow(t, fake)
			time.Sleep(time.Minute)
			if r.problem() == nil {
				t.Errorf("the objects count as current while watches get %d", code)
			}
			fake.Put("ns/a", "1")
			fake.Intercept(nil)
			r.want(t, 2*MaxRetryDelay, 1, map[string]string{"ns/a": "1"})
		})
	}
}
