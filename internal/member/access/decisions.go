package access

import (
	"context"
	"fmt"
	"sync"
	"time"

	authorizationv1 "k8s.io/api/authorization/v1"
	"k8s.io/utils/clock"

	"fleetlens.io/fleetlens/internal/fairlru"
	"fleetlens.io/fleetlens/internal/member"
)

const (
	// Lifetime is how long a member's decision holds.
	Lifetime = 30 * time.Second
	// A decision that is used when it is this old is renewed in the background, so that nobody waits for it.
	renewAfter = 20 * time.Second
	// Grace is how long a yes still counts for what the caller could already see, while the member cannot renew it.
	Grace = 5 * time.Minute
	// patience is how long a request waits for a review. The review itself goes on.
	patience = time.Second
	// A review that fails is tried again after patience, and then at intervals that double up to this.
	maxRetryDelay = 8 * time.Second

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
	// Narrow is set if it took a question about one namespace or selection, which the caller's other reads do not share.
	Narrow bool
	// Lapsed is set if the answer is Unknown, and was last a yes.
	Lapsed *Lapse
}

// Lapse is a yes that the member has not renewed.
type Lapse struct {
	// Given is when the member last said yes.
	Given time.Time
	// Seen is the latest moment whose objects the caller may have been shown under it.
	Seen time.Time
}

// Reviewer asks members what callers may do, and remembers it for a while.
type Reviewer struct {
	// Patience, if it is longer than a second, is how long to wait for a review, unless the one before it failed.
	Patience time.Duration

	clock clock.PassiveClock

	mu        sync.Mutex
	decisions *fairlru.Cache[decisionKey, *decision]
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
	// relied is the latest moment for which a yes has let the caller read.
	relied time.Time

	// pending is closed when the review that is under way ends. Everyone who asks meanwhile shares it.
	pending chan struct{}
	asked   time.Time
	// err is why the latest review failed, and retry is when to try again, retryDelay after that.
	err        error
	retry      time.Time
	retryDelay time.Duration
}

// NewReviewer returns a reviewer that knows nothing yet.
func NewReviewer(clock clock.PassiveClock) *Reviewer {
	return &Reviewer{clock: clock, decisions: fairlru.New[decisionKey, *decision](maxDecisions, Grace)}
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
// long. Otherwise it returns a verdict.
func (r *Reviewer) consult(m *member.Member, id Identity, q Question) (Verdict, <-chan struct{}, time.Duration) {
	now, ongoing := r.clock.Now(), q.Ongoing
	q.Ongoing = false
	r.mu.Lock()
	defer r.mu.Unlock()
	// late is set once one review has kept the caller waiting, so that they do not wait again for a narrower one.
	// failing is set once one has failed, so that a member in trouble is not asked the narrower ones too.
	verdict, late, failing := Verdict{Expires: now.Add(Lifetime)}, false, false
	var room [3]Question
	for i, question := range q.broadestFirst(room[:0]) {
		d := r.decision(m, id, question, now, !failing)
		expires := d.made.Add(Lifetime)
		if !now.Before(expires) {
			if left := r.patienceFor(d) - now.Sub(d.asked); d.pending != nil && left > 0 && !late {
				return Verdict{}, d.pending, left
			}
			late, failing, expires = true, failing || d.err != nil, latest(now.Add(patience), d.retry)
			if !m.Health().Ready() {
				expires = now.Add(3 * patience)
			}
		}
		if expires.Before(verdict.Expires) {
			verdict.Expires = expires
		}
		verdict.Answer, verdict.Reason, verdict.Narrow = d.answer, d.reason, i > 0
		switch {
		case !d.holds(m, now):
			verdict.Answer, verdict.Reason = Unknown, r.whyUnknown(m, d)
			if d.answer == Allowed && (verdict.Lapsed == nil || d.made.After(verdict.Lapsed.Given)) {
				verdict.Lapsed = &Lapse{Given: d.made, Seen: d.relied}
			}
			if d.answer == Allowed && now.Sub(d.made) <= Grace {
				return verdict, nil, 0
			}
		case d.answer == Allowed:
			verdict.Lapsed, d.relied = nil, latest(d.relied, now)
			if ongoing {
				d.relied = latest(d.relied, verdict.Expires)
			}
			return verdict, nil, 0
		}
	}
	if verdict.Answer == Refused {
		verdict.Lapsed = nil
	}
	return verdict, nil, 0
}

// holds reports whether a decision can be gone by as it is.
func (d *decision) holds(m *member.Member, now time.Time) bool {
	switch age := now.Sub(d.made); {
	case age < Lifetime:
		return true
	case age > Grace:
		return false
	case m.Health().Lost: // nothing new comes from it, but much may have since a yes failed to be renewed
		return d.answer != Allowed || d.err == nil || m.Health().LastReady.Sub(d.made) < Lifetime
	}
	// Its streams may still flow, and an expired yes must not show what they bring.
	return d.answer == Refused && d.err == nil
}

func latest(a, b time.Time) time.Time {
	if b.After(a) {
		return b
	}
	return a
}

func (r *Reviewer) patienceFor(d *decision) time.Duration {
	if d.err == nil {
		return max(patience, r.Patience)
	}
	return patience
}

func (r *Reviewer) whyUnknown(m *member.Member, d *decision) string {
	if problem := m.Health().Problem; problem != nil {
		return problem.Message
	}
	if d.err != nil {
		return fmt.Sprintf("its access review failed: %v", d.err)
	}
	return fmt.Sprintf("it did not answer an access review within %s", r.patienceFor(d))
}

// decision returns what is known of one question. If that is getting old, and mayAsk is set, it starts a review.
func (r *Reviewer) decision(m *member.Member, id Identity, q Question, now time.Time, mayAsk bool) *decision {
	key := decisionKey{m.ID, m.IdentityEpoch(), id.KeyWith(m.Spec().Impersonation.ExtraKeys), q.Verb, q.Group, q.Resource, q.narrowing()}
	d := r.decisions.Get(key, now)
	if d == nil {
		d = &decision{}
		r.decisions.Add(id.GetName(), key, d, now)
	}
	if mayAsk && now.Sub(d.made) >= renewAfter && d.pending == nil && !now.Before(d.retry) && m.Health().Ready() {
		d.pending, d.asked = make(chan struct{}), now
		go r.review(m, id, q, key, d)
	}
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
		d.retryDelay = min(max(2*d.retryDelay, patience), maxRetryDelay)
		d.retry = r.clock.Now().Add(max(d.retryDelay, member.RetryAfter(err)))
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
	d.relied, d.retryDelay = latest(d.relied, d.made), 0
}

// doubtOtherReads ends the decisions on the other verbs that read. Such rights tend to change together, and an
// informer that lists under the old ones and watches under the new has to start again.
func (r *Reviewer) doubtOtherReads(key decisionKey) {
	now := r.clock.Now()
	expired := now.Add(-Lifetime)
	for _, key.verb = range []string{"get", "list", "watch"} {
		if d := r.decisions.Get(key, now); d != nil && d.made.After(expired) {
			d.made = expired
			if d.relied.After(now) {
				d.relied = now
			}
		}
	}
}
