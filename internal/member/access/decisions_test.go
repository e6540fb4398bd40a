package access

import (
	"context"
	"encoding/json"
	"net/http"
	"runtime"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	authorizationv1 "k8s.io/api/authorization/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/apiserver/pkg/authentication/user"
	clocktesting "k8s.io/utils/clock/testing"

	"fleetlens.io/fleetlens/internal/member"
	fleetv1alpha1 "fleetlens.io/fleetlens/pkg/apis/fleet/v1alpha1"
)

var listPods = Question{Verb: "list", Resource: "pods"}

// hearing is a reviewer with a fake clock, and a member that answers as the test says.
type hearing struct {
	*Reviewer
	t      *testing.T
	clock  *clocktesting.FakeClock
	member joinedMember
	alice  Identity

	reviews atomic.Int64
	// allowedIn is the namespace in which alice may read: "" for all, and nil for none.
	allowedIn atomic.Pointer[string]
	// failWith is a status code to answer with.
	failWith atomic.Int64
	// hold keeps the member from answering while it is locked.
	hold sync.RWMutex
}

func newHearing(t *testing.T) *hearing {
	h := &hearing{t: t, clock: clocktesting.NewFakeClock(time.Now()), alice: identityOf(t, user.DefaultInfo{Name: "alice"})}
	h.Reviewer = NewReviewer(h.clock)
	h.allowedIn.Store(new(""))
	h.member = join(t, func(w http.ResponseWriter, req *http.Request) {
		h.reviews.Add(1)
		h.hold.RLock()
		defer h.hold.RUnlock()
		var review authorizationv1.SelfSubjectAccessReview
		if err := json.NewDecoder(req.Body).Decode(&review); err != nil {
			t.Error(err)
			return
		}
		if code := h.failWith.Load(); code != 0 {
			w.Header().Set("Retry-After", "7")
			w.WriteHeader(int(code))
			return
		}
		in := h.allowedIn.Load()
		review.Status.Allowed = req.Header.Get("Impersonate-User") == "fleetlens:alice" &&
			in != nil && (*in == "" || *in == review.Spec.ResourceAttributes.Namespace)
		_ = json.NewEncoder(w).Encode(review)
	})
	return h
}

func (h *hearing) expect(q Question, answer Answer, reviews int64) Verdict {
	h.t.Helper()
	verdict := h.Ask(h.t.Context(), h.member.Member, h.alice, q)
	if verdict.Answer != answer || h.reviews.Load() != reviews {
		h.t.Fatalf("%+v: got %+v after %d reviews, want answer %d after %d", q, verdict, h.reviews.Load(), answer, reviews)
	}
	return verdict
}

func (h *hearing) await(done func() bool) {
	h.t.Helper()
	if err := wait.PollUntilContextTimeout(h.t.Context(), time.Millisecond, time.Minute, true, func(context.Context) (bool, error) {
		return done(), nil
	}); err != nil {
		h.t.Fatal(err)
	}
}

func TestADecisionHoldsForItsLifetime(t *testing.T) {
	h := newHearing(t)
	expires := h.clock.Now().Add(Lifetime)
	h.expect(listPods, Allowed, 1)
	h.allowedIn.Store(nil)
	h.clock.Step(renewAfter - time.Second)
	if verdict := h.expect(listPods, Allowed, 1); !verdict.Expires.Equal(expires) {
		t.Errorf("it expires at %s, want %s", verdict.Expires, expires)
	}
	h.clock.SetTime(expires)
	h.expect(listPods, Refused, 2)
}

func TestADecisionInUseIsRenewedWithoutAWait(t *testing.T) {
	h := newHearing(t)
	h.expect(listPods, Allowed, 1)
	h.allowedIn.Store(nil)
	h.clock.Step(renewAfter)
	if verdict, known := h.Recall(h.member.Member, h.alice, listPods); !known || verdict.Answer != Allowed {
		t.Fatalf("got %+v, %v, want the old decision at once", verdict, known)
	}
	h.await(func() bool { return h.Ask(t.Context(), h.member.Member, h.alice, listPods).Answer == Refused })
	h.expect(listPods, Refused, 2)
}

func TestABroadYesCoversNarrowerReads(t *testing.T) {
	h := newHearing(t)
	narrow := Question{Verb: "list", Resource: "pods", Namespace: "a", LabelSelector: "app=web"}
	h.expect(narrow, Allowed, 1)
	h.expect(Question{Verb: "list", Resource: "pods", Namespace: "b", Name: "web"}, Allowed, 1)

	h.allowedIn.Store(new("a"))
	h.clock.Step(Lifetime)
	h.expect(narrow, Allowed, 3)
	h.expect(listPods, Refused, 3)
	narrow.Namespace = "b"
	h.expect(narrow, Refused, 5)
}

func TestDecisionsAreNotSharedBetweenIdentities(t *testing.T) {
	h := newHearing(t)
	h.expect(listPods, Allowed, 1)
	if verdict := h.Ask(t.Context(), h.member.Member, identityOf(t, user.DefaultInfo{Name: "bob"}), listPods); verdict.Answer != Refused {
		t.Errorf("bob got %+v", verdict)
	}
	h.member.reconfigure(t, func(spec *member.Spec) { spec.Identity = fleetv1alpha1.IdentityShared })
	h.expect(listPods, Refused, 3)
}

func TestAChangeInOneReadVerbEndsTheOthers(t *testing.T) {
	h := newHearing(t)
	watchPods := Question{Verb: "watch", Resource: "pods"}
	h.expect(listPods, Allowed, 1)
	h.clock.Step(Lifetime - time.Second)
	h.expect(watchPods, Allowed, 2)
	h.allowedIn.Store(nil)
	h.clock.Step(time.Second)
	h.expect(listPods, Refused, 3)
	h.expect(watchPods, Refused, 4)
}

func TestAskersShareOneReviewAndWaitForItOnlyBriefly(t *testing.T) {
	h := newHearing(t)
	h.hold.Lock()
	for range 10 {
		if verdict, known := h.Recall(h.member.Member, h.alice, listPods); known {
			t.Errorf("got %+v before the member answered", verdict)
		}
	}
	h.clock.Step(patience)
	if verdict := h.Ask(t.Context(), h.member.Member, h.alice, listPods); verdict.Answer != Unknown || !strings.Contains(verdict.Reason, "within 1s") {
		t.Errorf("got %+v from a silent member", verdict)
	}
	h.hold.Unlock()
	h.await(func() bool { return h.Ask(t.Context(), h.member.Member, h.alice, listPods).Answer == Allowed })
	h.expect(listPods, Allowed, 1)
}

func TestAnUnreachableMembersDecisionsHoldForFiveMinutes(t *testing.T) {
	h := newHearing(t)
	h.expect(listPods, Allowed, 1)
	h.member.reconfigure(t, func(spec *member.Spec) { spec.Problem = member.Problemf(member.ReasonUnreachable, "it is away") })
	h.await(func() bool { return !h.member.Health().Ready() })
	h.clock.Step(5 * time.Minute)
	h.expect(listPods, Allowed, 1)
	h.clock.Step(time.Second)
	if verdict := h.expect(listPods, Unknown, 1); verdict.Reason != "it is away" {
		t.Errorf("the reason is %q", verdict.Reason)
	}
}

func TestAFailedReviewWaitsForRetryAfter(t *testing.T) {
	h := newHearing(t)
	h.failWith.Store(http.StatusTooManyRequests)
	h.expect(listPods, Unknown, 1)
	h.failWith.Store(0)
	h.clock.Step(6 * time.Second)
	if verdict := h.expect(listPods, Unknown, 1); !strings.Contains(verdict.Reason, "429") {
		t.Errorf("the reason is %q", verdict.Reason)
	}
	h.clock.Step(time.Second)
	h.expect(listPods, Allowed, 2)
}

func TestACallerWhoMayNotBeImpersonatedIsRefused(t *testing.T) {
	h := newHearing(t)
	h.failWith.Store(http.StatusForbidden)
	h.expect(listPods, Refused, 1)
}

func TestDecisionsDoNotKeepTheCallersText(t *testing.T) {
	const questions, size = 200, 64 << 10
	h := newHearing(t)
	h.allowedIn.Store(nil)
	heap := func() int64 {
		var stats runtime.MemStats
		runtime.GC()
		runtime.GC() // the second empties the pools
		runtime.ReadMemStats(&stats)
		return int64(stats.HeapAlloc)
	}
	before := heap()
	for i := range questions {
		h.expect(Question{Verb: "list", Resource: "pods", LabelSelector: strings.Repeat("x", size) + strconv.Itoa(i)}, Refused, int64(i)+2)
	}
	if grown := heap() - before; grown > questions*size/4 {
		t.Errorf("%d questions of %d bytes left %d bytes behind", questions, size, grown)
	}
	runtime.KeepAlive(h)
}
