package host

import (
	"context"
	"errors"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"fleetlens.io/fleetlens/internal/member"
	"fleetlens.io/fleetlens/internal/member/satoken"
)

// issuer stands for a member that grants an hour whatever is asked, and for the host that passes its tokens on.
type issuer struct {
	inventory *member.Inventory
	// lag is how far the member's clock is behind.
	lag time.Duration

	mu       sync.Mutex
	failure  error
	attempts []time.Duration
}

// startIssuer renews the tokens of m1, and of a member that never answers.
func startIssuer(t *testing.T, lag time.Duration) *issuer {
	i, began := &issuer{inventory: member.NewInventory(), lag: lag}, time.Now()
	i.issue(t.Context(), false)
	go renewTokens(t.Context(), i.inventory.Members, func(ctx context.Context, m *member.Member, _ member.Token) error {
		if m.Name == "hangs" {
			<-ctx.Done()
			return ctx.Err()
		}
		i.mu.Lock()
		defer i.mu.Unlock()
		i.attempts = append(i.attempts, time.Since(began).Truncate(time.Minute))
		if i.failure == nil {
			i.issue(t.Context(), true)
		}
		return i.failure
	})
	return i
}

func (i *issuer) issue(ctx context.Context, isRenewed bool) {
	now := time.Now().Add(-i.lag)
	token := member.Token{Secret: "m1-reader", RenewFor: 24 * time.Hour, IsRenewed: isRenewed, Claims: satoken.Claims{Issued: now, Expires: now.Add(time.Hour)}}
	unused := member.Problemf("Unused", "nothing is sent")
	i.inventory.Apply(ctx, []member.Spec{
		{Name: "hangs", Asleep: true, Problem: unused, Tokens: []member.Token{{Secret: "hangs", RenewFor: time.Hour}}},
		{Name: "m1", Asleep: true, Problem: unused, Tokens: []member.Token{token, {Secret: "not-renewed"}}},
	})
}

// after lets time pass with renewals failing or not, and returns the minutes of the attempts and what is reported.
func (i *issuer) after(d time.Duration, failure error) ([]time.Duration, string) {
	i.mu.Lock()
	i.failure, i.attempts = failure, nil
	i.mu.Unlock()
	time.Sleep(d)
	i.mu.Lock()
	defer i.mu.Unlock()
	return i.attempts, member.Find(i.inventory.Members(), "m1").RenewalFailure()
}

func TestATokenIsRenewedByTheLifetimeThatWasGranted(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		i := startIssuer(t, 0)
		synctest.Wait()
		if !i.inventory.Members()[1].Spec().Tokens[0].IsRenewed {
			t.Error("the given token was not renewed at once")
		}
		if attempts, report := i.after(59*time.Minute, nil); !slices.Equal(attempts, []time.Duration{20 * time.Minute, 40 * time.Minute}) || report != "" {
			t.Errorf("it was renewed after %v, and reports %q", attempts, report)
		}
		if _, report := i.after(90*time.Second, errors.New("forbidden")); !strings.Contains(report, "m1-reader is valid until 2000-01-01T01:40") || !strings.Contains(report, "forbidden") {
			t.Errorf("a failing renewal reports %q", report)
		}
		if attempts, _ := i.after(10*time.Minute, errors.New("forbidden")); len(attempts) < 19 || len(attempts) > 21 {
			t.Errorf("there were %d attempts in 10 minutes", len(attempts))
		}
		if attempts, report := i.after(time.Minute, nil); len(attempts) != 1 || report != "" {
			t.Errorf("once it works, there are the attempts %v, and the report %q", attempts, report)
		}
	})
}

func TestAMemberWhoseClockIsBehindIsNotAskedAllTheTime(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		if attempts, _ := startIssuer(t, 30*time.Minute).after(10*time.Minute, nil); len(attempts) < 9 || len(attempts) > 11 {
			t.Errorf("there were %d attempts in 10 minutes", len(attempts))
		}
	})
}
