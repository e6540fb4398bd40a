package member

import (
	"context"
	"errors"
	"net/http"
	"slices"
	"time"

	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/transport"

	"fleetlens.io/fleetlens/internal/member/satoken"
)

// ReasonRenewalFailed is why a member's condition Renewing is false.
const ReasonRenewalFailed = "RenewalFailed"

// Token describes a service account's token that expires. It does not hold the token.
type Token struct {
	satoken.Claims
	// Secret and Version are the name and the resourceVersion of the host's Secret that has it.
	Secret, Version string
	IsImpersonator  bool
	// RenewFor is the lifetime to ask for, or zero if the server does not renew it.
	RenewFor time.Duration
	// IsRenewed is false for a token that was given to the server.
	IsRenewed bool
}

// Renewer is the user as whom an impersonator asks for its next token. The impersonator must have no right of its own,
// which a caller would get behind a gateway that drops Impersonate-* headers. No caller can have this name in a
// member, since one that starts with "system:" always gets the prefix.
func Renewer(namespace, account string) string {
	return "system:fleetlens:renewer:" + namespace + ":" + account
}

// Expiry returns when the first of the member's tokens expires, or zero if none is known to.
func (s *Spec) Expiry() (first time.Time) {
	for _, token := range s.Tokens {
		if first.IsZero() || token.Expires.Before(first) {
			first = token.Expires
		}
	}
	return first
}

// IsRenewed reports whether the server renews any of the member's tokens.
func (s *Spec) IsRenewed() bool {
	return slices.ContainsFunc(s.Tokens, func(token Token) bool { return token.RenewFor > 0 })
}

// explain names an expired token as the cause of a refusal. Only the member's clock decides whether it is refused.
func (s *Spec) explain(problem *Problem, now time.Time) *Problem {
	if problem == nil || problem.Reason != ReasonBadCredentials {
		return problem
	}
	for _, token := range s.Tokens {
		if !now.Before(token.Expires) {
			return Problemf(ReasonTokenExpired, "the token in the Secret %s expired at %s, and only an administrator of the member can make a new one",
				token.Secret, token.Expires.UTC().Format(time.RFC3339))
		}
	}
	return problem
}

// ErrTokenReplaced says that the member's spec has changed since a Token was read from it.
var ErrTokenReplaced = errors.New("the token has been replaced")

// RequestToken uses one of the spec's tokens to ask the member for its successor.
func (m *Member) RequestToken(ctx context.Context, token Token) (string, error) {
	s := m.settings.Load()
	if !slices.Contains(s.spec.Tokens, token) {
		return "", ErrTokenReplaced
	} else if s.problem != nil {
		return "", s.problem
	}
	via := s.transports.reader
	if token.IsImpersonator {
		via = transport.NewImpersonatingRoundTripper(transport.ImpersonationConfig{UserName: Renewer(token.Namespace, token.Account)}, s.transports.actor)
	}
	client, err := corev1client.NewForConfigAndClient(&rest.Config{Host: "https://" + s.transports.server.Host}, &http.Client{
		Transport:     RoundTripper(func(req *http.Request) (*http.Response, error) { return s.transports.send(via, req) }),
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	})
	if err != nil {
		return "", err
	}
	next, err := satoken.Request(ctx, client, token.Namespace, token.Account, token.RenewFor)
	if err != nil {
		return "", err
	}
	if claims, err := satoken.Parse(next); err != nil || claims.Expires.IsZero() {
		return "", errors.New("the member's reply has no service account's token that expires")
	}
	return next, nil
}

// NoteRenewal records why the renewal of the member's tokens keeps failing, or with "" that it does not.
func (m *Member) NoteRenewal(failure string) {
	if failure != m.RenewalFailure() {
		m.renewalFailure.Store(failure)
		m.Notify()
	}
}

// RenewalFailure returns what was last noted. Only the leader renews, so it is empty in other processes.
func (m *Member) RenewalFailure() string {
	failure, _ := m.renewalFailure.Load().(string)
	return failure
}
