package host

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/klog/v2"

	"fleetlens.io/fleetlens/internal/member"
	"fleetlens.io/fleetlens/internal/member/satoken"
)

const (
	renewalInterval = 500 * time.Millisecond
	renewalTimeout  = 30 * time.Second
	// maxRenewalDelay leaves several attempts even to a token of the shortest lifetime.
	maxRenewalDelay = 30 * time.Second
	// minRenewalGap matters where a member's clock is so far behind that each of its tokens seems due at once.
	minRenewalGap = time.Minute
	// reportAfter is the number of failures in a row that are reported. A role that was just made takes a moment to count.
	reportAfter = 4
)

// RenewTokens keeps the tokens of the Secrets that have a tokenLifetime from expiring, until ctx ends. Every process
// learns of a new token from its Secret, this one too.
func (h *Host) RenewTokens(ctx context.Context, members func() []*member.Member) {
	renewTokens(ctx, members, h.renew)
}

func (h *Host) renew(ctx context.Context, m *member.Member, token member.Token) error {
	secret, err := h.secrets.Get(token.Secret)
	if err != nil || secret.ResourceVersion != token.Version {
		return member.ErrTokenReplaced
	}
	next, err := m.RequestToken(ctx, token)
	if err != nil {
		return err
	}
	if _, err := h.secretClient.Update(ctx, satoken.WithRenewal(secret, next), metav1.UpdateOptions{FieldManager: "fleetlens-server"}); apierrors.IsConflict(err) {
		return member.ErrTokenReplaced
	} else if err != nil {
		return fmt.Errorf("saving its successor on the host: %w", err)
	}
	claims, _ := satoken.Parse(next) // RequestToken has checked it
	klog.FromContext(ctx).Info("Renewed a token", "member", m.Name, "secret", token.Secret, "expires", claims.Expires)
	return nil
}

type renewFunc func(context.Context, *member.Member, member.Token) error

// renewTokens runs a goroutine for each token that is due, so that a member that hangs delays no other.
func renewTokens(ctx context.Context, members func() []*member.Member, renew renewFunc) {
	var running sync.WaitGroup
	defer running.Wait()
	type key struct {
		member uint64
		secret string
	}
	renewals := map[key]*renewal{}
	for ok := true; ok; ok = member.Pause(ctx, renewalInterval, nil) {
		current := map[key]*renewal{}
		for _, m := range members() {
			var failure string
			for _, token := range m.Spec().Tokens {
				if token.RenewFor == 0 {
					continue
				}
				k := key{m.ID, token.Secret}
				r := cmp.Or(renewals[k], &renewal{})
				current[k] = r
				if r.begin(token, time.Now()) {
					running.Go(func() { r.attempt(ctx, m, token, renew) })
				}
				failure = cmp.Or(failure, r.report())
			}
			m.NoteRenewal(failure)
		}
		renewals = current
	}
	for _, m := range members() { // the next leader will know better
		m.NoteRenewal("")
	}
}

// renewal is the state of the attempts to renew one Secret's token.
type renewal struct {
	mu sync.Mutex
	// token is the one that the failures and the retry are for.
	token     member.Token
	isRunning bool
	failures  int
	failure   error
	retryAt   time.Time
	renewedAt time.Time
}

// begin reports whether to make an attempt now. A token that was just given is renewed at once, which shows on the
// first day whether renewal works.
func (r *renewal) begin(token member.Token, now time.Time) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.isRunning {
		return false
	}
	if token != r.token {
		r.token, r.failures, r.retryAt = token, 0, time.Time{}
	}
	isDue := !token.IsRenewed || token.IsDue(now) && now.Sub(r.renewedAt) >= minRenewalGap
	r.isRunning = isDue && !now.Before(r.retryAt)
	return r.isRunning
}

func (r *renewal) attempt(ctx context.Context, m *member.Member, token member.Token, renew renewFunc) {
	limited, cancel := context.WithTimeout(ctx, renewalTimeout)
	defer cancel()
	err := renew(limited, m, token)
	r.mu.Lock()
	defer r.mu.Unlock()
	r.isRunning = false
	switch now := time.Now(); {
	case err == nil: // until the Secret's next version arrives, the token still looks due
		r.failures, r.renewedAt, r.retryAt = 0, now, now.Add(minRenewalGap)
	case errors.Is(err, member.ErrTokenReplaced), ctx.Err() != nil:
		r.retryAt = now.Add(time.Second)
	default:
		r.failures++
		r.failure, r.retryAt = err, now.Add(min(renewalInterval<<min(r.failures, 8), maxRenewalDelay))
		if r.failures == reportAfter {
			klog.FromContext(ctx).Error(err, "Cannot renew a token", "member", m.Name, "secret", token.Secret, "expires", token.Expires)
		}
	}
}

func (r *renewal) report() string {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.failures < reportAfter {
		return ""
	}
	return fmt.Sprintf("the token in the Secret %s is valid until %s, and its renewal keeps failing: %v",
		r.token.Secret, r.token.Expires.UTC().Format(time.RFC3339), r.failure)
}
