package member

import (
	"context"
	"crypto/tls"
	"errors"
	"net/http"
	"strings"
	"time"

	authenticationv1 "k8s.io/api/authentication/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/version"
	"k8s.io/klog/v2"

	fleetv1alpha1 "fleetlens.io/fleetlens/pkg/apis/fleet/v1alpha1"
)

// ProbeUser is impersonated to see whether impersonation reaches a member. It needs no rights there.
const ProbeUser = fleetv1alpha1.IdentityPrefix + "system:probe"

// Why a member is not ready.
const (
	ReasonConnecting          = "Connecting"
	ReasonUnreachable         = "Unreachable"
	ReasonUntrusted           = "UntrustedCertificate"
	ReasonBadCredentials      = "BadCredentials"
	ReasonImpersonationFailed = "ImpersonationFailed"
	// ReasonTokenExpired is that of a member that refuses a token whose time is over.
	ReasonTokenExpired = "TokenExpired"
	// ReasonProviderFailed is that of a member whose credential provider fails or hangs.
	ReasonProviderFailed = "ProviderFailed"
	// ReasonNoTunnel is that of a member whose agent is not connected.
	ReasonNoTunnel = "NoTunnel"
	// ReasonDuplicate is that of a member that has turned out to be another's cluster, and is about to leave.
	ReasonDuplicate = "Duplicate"
)

const (
	// A member that freezes is noticed within the sum of these two.
	probeInterval = 5 * time.Second
	probeTimeout  = 10 * time.Second

	impersonationProbeInterval = time.Minute
	steadyAfter                = 30 * time.Second
	// minProbeGap keeps a run of failing requests from becoming a run of probes.
	minProbeGap = 250 * time.Millisecond
)

// Health is the outcome of a member's latest probe.
type Health struct {
	// Problem is nil while the member is ready.
	Problem *Problem
	// Probed is when the probe ended.
	Probed time.Time
	// LastReady is when the member last passed.
	LastReady time.Time
	// ReadySince is when it last became ready.
	ReadySince time.Time
	// Flaps counts its outages since it was last ready for steadyAfter.
	Flaps int
	// Version is nil until the member has answered.
	Version *version.Info
	// Outages counts the times that the member stopped answering.
	Outages int
	// Lost is set from then until the member is ready again. Its watches are closed meanwhile.
	Lost bool

	checked   *transports
	checkedAt time.Time
	// retryAfter is how long the member asked to be left alone when it failed the probe.
	retryAfter time.Duration
}

// Ready reports whether the member answers, and impersonation arrives.
func (h *Health) Ready() bool { return h.Problem == nil }

// Connecting reports whether the first probe has yet to end.
func (h *Health) Connecting() bool { return h.Problem != nil && h.Problem.Reason == ReasonConnecting }

// Health returns the outcome of the latest probe.
func (m *Member) Health() *Health { return m.health.Load() }

// Recheck asks for the next probe to be now.
func (m *Member) Recheck() {
	select {
	case m.recheck <- struct{}{}:
	default:
	}
}

func (m *Member) watchHealth(ctx context.Context) {
	defer m.requests.CloseAll()
	defer m.upgrades.CloseAll()
	select {
	case <-m.awake:
	case <-ctx.Done():
		return
	}
	backoff := NewBackoff(probeInterval)
	for {
		select {
		case <-m.recheck:
		default:
		}
		delay := probeInterval
		if m.probe(ctx) {
			backoff = NewBackoff(probeInterval)
		} else {
			delay = max(backoff.Step(), m.Health().retryAfter)
		}
		if !Pause(ctx, minProbeGap, nil) {
			return
		}
		select {
		case <-time.After(delay - minProbeGap):
		case <-m.recheck:
		case <-ctx.Done():
			return
		}
	}
}

func (m *Member) probe(ctx context.Context) (ready bool) {
	s, before := m.settings.Load(), m.Health()
	health := *before
	health.retryAfter = 0
	health.Problem = s.problem
	if s.problem == nil && before.Ready() {
		health = examineTwice(m.listening(ctx), s, health)
	} else if s.problem == nil {
		health.Problem = examine(m.listening(ctx), s, &health, true)
	}
	if ctx.Err() != nil {
		return false
	}
	health.Probed = time.Now()
	health.Problem = s.spec.explain(health.Problem, health.Probed)
	logger := klog.FromContext(ctx).WithValues("member", m.Name)
	switch {
	case health.Ready():
		health.LastReady = time.Now()
		if !before.Ready() {
			logger.Info("Member is ready", "version", health.Version.GitVersion)
		}
	case before.Ready() || before.Problem.Reason != health.Problem.Reason:
		logger.Info("Member is not ready", "reason", health.Problem.Reason, "cause", health.Problem.Message)
	}
	lost := !health.Ready() && (s.problem != nil || health.Problem.isOutage())
	if lost && !before.Lost && !before.LastReady.IsZero() {
		health.Outages++
		health.Flaps++
	}
	health.Lost = lost || before.Lost && !health.Ready()
	if health.Ready() && !before.Ready() {
		health.ReadySince = health.LastReady
	} else if health.Ready() && time.Since(health.ReadySince) > steadyAfter {
		health.Flaps = 0
	}
	m.health.Store(&health)
	if lost {
		m.requests.CloseAll() // ends the requests and watches that wait on a frozen member
	}
	if !health.Ready() || !before.Ready() || health.checked != before.checked {
		m.Notify()
	}
	return health.Ready()
}

// examineTwice gives a ready member a second try within the time of one probe, since one request that is dropped or
// held up is no outage, and an outage has every replica list the member again.
func examineTwice(ctx context.Context, s *settings, before Health) Health {
	ctx, cancel := context.WithTimeout(ctx, probeTimeout)
	defer cancel()
	results := make(chan Health, 2)
	try := func() {
		health := before
		health.Problem = examine(ctx, s, &health, false)
		results <- health
	}
	isFinal := func(h Health) bool { return h.Ready() || !h.Problem.isOutage() || h.retryAfter > probeTimeout/2 }
	go try()
	select {
	case first := <-results:
		if isFinal(first) || !Pause(ctx, max(minProbeGap, first.retryAfter), nil) {
			return first
		}
		try()
	case <-time.After(probeTimeout / 2):
		go try()
		if sooner := <-results; isFinal(sooner) {
			return sooner
		}
	}
	return <-results
}

func examine(ctx context.Context, s *settings, health *Health, returning bool) *Problem {
	ctx, cancel := context.WithTimeout(ctx, probeTimeout)
	defer cancel()
	read := func(req *http.Request) (*http.Response, error) { return s.transports.sendAsAny(viaReader, req) }

	var info version.Info
	err := Decode(read, NewRequest(ctx, http.MethodGet, "/version", nil, nil), &info)
	switch {
	case err == nil:
		health.Version = &info
	case returning || !apierrors.IsTooManyRequests(err): // one that sheds load is alive
		health.retryAfter = RetryAfter(err)
		return diagnose(err)
	}
	// A kube-apiserver that has just started denies what its RBAC allows, and does not know its CRDs.
	if returning {
		if err := started(ctx, read); err != nil {
			return diagnose(err)
		}
	}
	expiry := s.spec.Expiry()
	hasExpired := !expiry.IsZero() && time.Now().After(expiry)
	if returning || hasExpired || health.checked != s.transports || time.Since(health.checkedAt) > impersonationProbeInterval {
		if s.spec.Identity != "" {
			if problem := checkImpersonation(ctx, s.transports, returning || health.checked != s.transports); problem != nil {
				return problem
			}
		}
		health.checked, health.checkedAt = s.transports, time.Now()
	}
	return nil
}

// Started returns an error if the member says that it is not ready to be believed.
func (m *Member) Started(ctx context.Context) error {
	return started(ctx, m.ReaderTransport().RoundTrip)
}

func started(ctx context.Context, read func(*http.Request) (*http.Response, error)) error {
	resp, err := read(NewRequest(ctx, http.MethodGet, "/readyz", nil, nil))
	if err != nil {
		return err
	}
	_ = resp.Body.Close()
	if resp.StatusCode >= http.StatusInternalServerError {
		return errors.New("its /readyz answers " + resp.Status)
	}
	return nil
}

func checkImpersonation(ctx context.Context, t *transports, first bool) *Problem {
	req := NewRequest(ctx, http.MethodPost, "/apis/authentication.k8s.io/v1/selfsubjectreviews", nil,
		strings.NewReader(`{"apiVersion":"authentication.k8s.io/v1","kind":"SelfSubjectReview"}`))
	req.Header.Set(authenticationv1.ImpersonateUserHeader, ProbeUser)
	var review authenticationv1.SelfSubjectReview
	err := Decode(func(req *http.Request) (*http.Response, error) { return t.send(t.actor, req) }, req, &review)
	switch {
	case apierrors.IsUnauthorized(err):
		return Problemf(ReasonBadCredentials, "it rejects the impersonator's credentials")
	case apierrors.IsForbidden(err):
		return Problemf(ReasonImpersonationFailed, "the impersonator may not act as %s: %v", ProbeUser, err)
	case apierrors.IsNotFound(err):
		return Problemf(ReasonImpersonationFailed, "it has no SelfSubjectReview API, which came with Kubernetes 1.28")
	case apierrors.IsTooManyRequests(err) && !first:
		return nil
	case err != nil:
		return diagnose(err)
	case review.Status.UserInfo.Username != ProbeUser:
		return Problemf(ReasonImpersonationFailed,
			"a request for %s arrived as %q: something before the member drops Impersonate-* headers",
			ProbeUser, review.Status.UserInfo.Username)
	}
	return nil
}

func diagnose(err error) *Problem {
	var untrusted *tls.CertificateVerificationError
	var known *Problem
	switch {
	case errors.As(err, &known):
		return known
	case errors.As(err, &untrusted):
		return Problemf(ReasonUntrusted, "its certificate is not trusted: %v", untrusted.Err)
	case apierrors.IsUnauthorized(err), apierrors.IsForbidden(err):
		return Problemf(ReasonBadCredentials, "it rejects the credentials: %v", err)
	case errors.Is(err, context.DeadlineExceeded), strings.Contains(err.Error(), "handshake timeout"):
		return Problemf(ReasonUnreachable, "it did not answer within %s", probeTimeout)
	}
	return Problemf(ReasonUnreachable, "it cannot be reached: %v", err)
}
