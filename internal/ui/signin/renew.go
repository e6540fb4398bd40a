package signin

import (
	"cmp"
	"context"
	"errors"
	"time"

	"golang.org/x/oauth2"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/klog/v2"
)

const (
	// renewalTimeout bounds the provider's part of a renewal, and saveTimeout the host's. Together they are less than
	// claimLifetime, after which another replica takes a renewal's own for dead.
	renewalTimeout = 15 * time.Second
	saveTimeout    = 10 * time.Second
	claimLifetime  = 30 * time.Second
	// retryInterval is the rest after a renewal that met an outage.
	retryInterval = 5 * time.Second
	// pollInterval is how often a request looks whether the renewal that it waits for is done.
	pollInterval = 200 * time.Millisecond
	// defaultValidity is how long a renewal counts if the provider names no time.
	defaultValidity = 5 * time.Minute
)

// session is what is stored of one browser's sign-in.
type session struct {
	Identity
	RefreshToken string
	// Vouched is the time up to which the provider has vouched for the person, and Ends is that of the session itself.
	Vouched, Ends time.Time
	// RenewAt is the earliest time for the next renewal. A replica claims a renewal by putting it off. Zero means never.
	RenewAt time.Time
	// Outage is why the last renewal failed.
	Outage string
}

// vouchUntil plans the next renewal for the last quarter of the time, so that requests seldom wait for one.
func (s *session) vouchUntil(until time.Time) {
	s.Vouched, s.RenewAt, s.Outage = until, time.Time{}, ""
	if s.RefreshToken != "" {
		s.RenewAt = until.Add(-time.Until(until) / 4)
	}
}

// expiry is when the session is over, unless it ends before then.
func (s *session) expiry() time.Time {
	if s.RenewAt.IsZero() && s.Vouched.Before(s.Ends) {
		return s.Vouched
	}
	return s.Ends
}

// current returns a cookie's session, which the provider vouches for. It reads the Secret each time, so that a sign-out
// holds on every replica at once.
func (s *Sessions) current(ctx context.Context, cookie string) (*record, error) {
	for {
		r, err := s.store.get(ctx, cookie)
		if err != nil {
			return nil, err
		}
		now := time.Now()
		if !now.Before(r.expiry()) {
			return nil, ErrSignedOut
		}
		isVouched := now.Before(r.Vouched)
		if !r.RenewAt.IsZero() && !now.Before(r.RenewAt) {
			if err := s.startRenewal(ctx, *r); err != nil && !isVouched {
				return nil, err
			}
		} else if !isVouched && r.Outage != "" {
			return nil, errors.New(r.Outage)
		}
		if isVouched {
			return r, nil
		}
		select {
		case <-time.After(pollInterval):
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
}

// startRenewal renews a session in the background, unless another request is first. A provider that rotates refresh
// tokens takes a second use of one for theft, so the Secret's version lets only one request of all replicas go on.
func (s *Sessions) startRenewal(ctx context.Context, r record) error {
	// A browser that goes away must not leave a claim without its renewal, or lose the new refresh token.
	ctx = context.WithoutCancel(ctx)
	r.RenewAt, r.Outage = time.Now().Add(claimLifetime), ""
	if err := s.store.replace(ctx, &r); apierrors.IsConflict(err) {
		return nil
	} else if err != nil {
		return err
	}
	s.renewals.Go(func() {
		logger := klog.FromContext(ctx).WithValues("person", r.Name)
		err := s.renew(ctx, &r.session)
		_, isRefused := errors.AsType[RefusedError](err)
		if isRefused {
			logger.Info("A session has ended", "reason", err)
			r.Ends = time.Now()
		} else if err != nil {
			logger.Error(err, "Cannot renew a session")
			r.RenewAt, r.Outage = time.Now().Add(retryInterval), err.Error()
		}
		if err = s.store.save(ctx, &r); errors.Is(err, ErrSignedOut) { // the sign-out has revoked the token before this one
			err = s.revoke(ctx, r.RefreshToken)
		}
		if err != nil {
			logger.Error(err, "Cannot finish the renewal of a session")
		}
	})
	return nil
}

func (s *Sessions) revoke(ctx context.Context, refreshToken string) error {
	found, err := s.provider.known(ctx)
	if err != nil {
		return err
	}
	return s.provider.revoke(ctx, found, refreshToken)
}

// renew asks the provider whether it still vouches for a person, and who they are now.
func (s *Sessions) renew(ctx context.Context, current *session) error {
	ctx, cancel := context.WithTimeout(ctx, renewalTimeout)
	defer cancel()
	found, err := s.provider.known(ctx)
	if err != nil {
		return err
	}
	tokens, err := found.oauth.TokenSource(s.provider.withClient(ctx), &oauth2.Token{RefreshToken: current.RefreshToken}).Token()
	if err != nil {
		return explain(err)
	}
	current.RefreshToken = tokens.RefreshToken // oauth2 keeps the old one if none came

	switch id, token, err := s.verify(ctx, found, tokens); {
	case errors.Is(err, errNoIDToken) && s.options.Impersonate:
		// The provider has said that the account is still good, and the claims stay as they were.
		current.vouchUntil(cmp.Or(tokens.Expiry, time.Now().Add(defaultValidity)))
	case errors.Is(err, errNoIDToken):
		klog.FromContext(ctx).Info("The provider renews no ID token, so this session ends with its first one; --impersonate needs none", "person", current.Name)
		current.RenewAt, current.Outage = time.Time{}, ""
	case err != nil:
		return err
	case id.ID != current.ID:
		return refused("the provider's new ID token is about %.100q", id.Name)
	default:
		current.Identity = id
		current.vouchUntil(token.Expiry)
	}
	return nil
}
