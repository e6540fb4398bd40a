package access

import (
	"context"
	"fmt"
	"sync"
	"time"

	authorizationv1 "k8s.io/api/authorization/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/utils/clock"
	"k8s.io/utils/lru"

	"fleetlens.io/fleetlens/internal/member"
)

const (
	// Lifetime is how long a member's decision holds.
	Lifetime = 30 * time.Second
	// A decision that is used when it is this old is renewed in the background, so that nobody waits for it.
	renewAfter = 20 * time.Second
	// unreachableLifetime is how long a decision holds while the member does not answer.
	unreachableLifetime = 5 * time.Minute
	// patience is how long a request waits for a review. The review itself goes on.
	patience = time.Second

	maxDecisions = 100_000
	// maxReason bounds what is kept of a member's reason, which may quote the question.
	maxReason = 512
)

// Answer is what is known of a caller's rights.
type Answer int

// The answers.
const (
	Unknown Answer = iota
	Refused
	Allowed
)

// Verdict is a member's answer to a question.
type Verdict struct {
	Answer Answer
	// Reason says why the answer is Unknown, and may say why it is Refused.
	Reason string
	// Expires is when to ask again.
	Expires time.Time
}

// Reviewer asks members what callers may do, and remembers it for a while.
type Reviewer struct {
	clock clock.PassiveClock

	mu        sync.Mutex
	decisions *lru.Cache // decisionKey to *decision
}

type decisionKey struct {
	member, epoch uint64
	identity      string

	verb, group, resource string
	narrowing             Digest
}

type decision struct {
	answer Answer
	reason string
	made   time.Time

	// pending is closed when the review that is under way ends. Everyone who asks meanwhile shares it.
	pending chan struct{}
	asked   time.Time
	err     error
	// retry is when a review that failed may be tried again.
	retry time.Time
}

// NewReviewer returns a reviewer that knows nothing yet.
func NewReviewer(clock clock.PassiveClock) *Reviewer {
	return &Reviewer{clock: clock, decisions: lru.New(maxDecisions)}
}

// Recall returns the verdict if it can be had without waiting, and starts the review that is missing otherwise.
func (r *Reviewer) Recall(m *member.Member, id Identity, q Question) (Verdict, bool) {
	verdict, pending, _ := r.consult(m, id, q)
	return verdict, pending == nil
}

// Ask returns a member's verdict. It waits at most a second for a member that does not answer.
func (r *Reviewer) Ask(ctx context.Context, m *member.Member, id Identity, q Question) Verdict {
	for {
		verdict, pending, left := r.consult(m, id, q)
		if pending == nil {
			return verdict
		}
		select {
		case <-pending:
		case <-time.After(left):
		case <-ctx.Done():
			return Verdict{Reason: ctx.Err().Error()}
		}
	}
}

// consult answers a question from the remembered decisions, the broadest first, and starts a review of each that is
// getting old. If one has expired and its review is still young, it returns that review to wait for, and for how
// long. Otherwise it returns a verdict, which may rest on an expired decision while the member is away.
func (r *Reviewer) consult(m *member.Member, id Identity, q Question) (Verdict, <-chan struct{}, time.Duration) {
	now := r.clock.Now()
	r.mu.Lock()
	defer r.mu.Unlock()
	// late is set once one review has kept the caller waiting, so that they do not wait again for a narrower one.
	verdict, late := Verdict{Expires: now.Add(Lifetime)}, false
	var room [3]Question
	for _, question := range q.broadestFirst(room[:0]) {
		d := r.decision(m, id, question, now)
		expires := d.made.Add(Lifetime)
		if !now.Before(expires) {
			if left := patience - now.Sub(d.asked); d.pending != nil && d.err == nil && left > 0 && !late {
				return Verdict{}, d.pending, left
			}
			if late, expires = true, now.Add(patience); !m.Health().Ready() {
				expires = now.Add(3 * patience)
			}
		}
		if expires.Before(verdict.Expires) {
			verdict.Expires = expires
		}
		// A member that answers, but not this, is not unreachable, and its objects may be newer than its decision.
		declined := apierrors.IsTooManyRequests(d.err) || apierrors.IsInternalError(d.err)
		if age := now.Sub(d.made); age > unreachableLifetime || age >= Lifetime && declined && m.Health().Ready() {
			verdict.Answer, verdict.Reason = Unknown, whyUnknown(m, d)
			continue
		}
		verdict.Answer, verdict.Reason = d.answer, d.reason
		if d.answer == Allowed {
			break
		}
	}
	return verdict, nil, 0
}

func whyUnknown(m *member.Member, d *decision) string {
	if problem := m.Health().Problem; problem != nil {
		return problem.Message
	}
	if d.err != nil {
		return fmt.Sprintf("its access review failed: %v", d.err)
	}
	return fmt.Sprintf("it did not answer an access review within %s", patience)
}

// decision returns what is known of one question, and starts a review if that is getting old.
func (r *Reviewer) decision(m *member.Member, id Identity, q Question, now time.Time) *decision {
	key := decisionKey{m.ID, m.IdentityEpoch(), id.key, q.Verb, q.Group, q.Resource, q.narrowing()}
	d := r.find(key)
	if d == nil {
		d = &decision{}
		r.decisions.Add(key, d)
	}
	if now.Sub(d.made) >= renewAfter && d.pending == nil && !now.Before(d.retry) && m.Health().Ready() {
		d.pending, d.asked, d.err = make(chan struct{}), now, nil
		go r.review(m, id, q, key, d)
	}
	return d
}

func (r *Reviewer) find(key decisionKey) *decision {
	value, _ := r.decisions.Get(key)
	d, _ := value.(*decision)
	return d
}

// review outlives the request that started it, since others share it. Identity.Review has a time limit.
func (r *Reviewer) review(m *member.Member, id Identity, q Question, key decisionKey, d *decision) {
	status, err := id.Review(context.Background(), m, authorizationv1.SelfSubjectAccessReviewSpec{ResourceAttributes: q.attributes()})
	r.mu.Lock()
	defer r.mu.Unlock()
	close(d.pending)
	d.pending, d.err = nil, err
	if err != nil {
		d.retry = r.clock.Now().Add(max(patience, member.RetryAfter(err)))
		return
	}
	answer := Refused
	if status.Allowed {
		answer = Allowed
	}
	if d.answer != Unknown && d.answer != answer {
		r.doubtOtherReads(key)
	}
	d.answer, d.reason, d.made = answer, fmt.Sprintf("%.*s", maxReason, status.Reason), d.asked
}

// doubtOtherReads ends the decisions on the other verbs that read. Such rights tend to change together, and an
// informer that lists under the old ones and watches under the new has to start again.
func (r *Reviewer) doubtOtherReads(key decisionKey) {
	expired := r.clock.Now().Add(-Lifetime)
	for _, key.verb = range []string{"get", "list", "watch"} {
		if d := r.find(key); d != nil && d.made.After(expired) {
			d.made = expired
		}
	}
}
