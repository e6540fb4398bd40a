package server

import (
	"bytes"
	"context"
	"crypto/x509"
	"net"
	"net/http"
	"net/url"
	"slices"
	"sync/atomic"
	"time"

	"k8s.io/apiserver/pkg/authentication/authenticator"
	"k8s.io/apiserver/pkg/authentication/group"
	"k8s.io/apiserver/pkg/authentication/request/headerrequest"
	x509request "k8s.io/apiserver/pkg/authentication/request/x509"
	"k8s.io/apiserver/pkg/authentication/user"
	genericserver "k8s.io/apiserver/pkg/server"
	"k8s.io/client-go/util/cert"
)

// reverifyInterval is the longest that a verdict on a certificate is used.
const reverifyInterval = time.Minute

// certificateMemo spares a connection's later requests the check of its client certificate's signature, which
// k8s.io/apiserver repeats for each. A connection cannot change its certificate. Tokens are never remembered here.
type certificateMemo struct {
	standard authenticator.Request
	config   *genericserver.Config
}

// verdict is what a connection's certificate was found to be. It holds until a time, and only while trust is unchanged.
type verdict struct {
	trust trust
	until time.Time
	// identify finds a request's user without verifying the certificate. It is nil for one that proves nothing.
	identify authenticator.Request
}

// trust is all the settings that a verdict depends on.
type trust struct {
	allAuthorities, aggregatorAuthorities []byte
	aggregatorNames                       []string
}

func (t trust) equal(other trust) bool {
	return bytes.Equal(t.allAuthorities, other.allAuthorities) && bytes.Equal(t.aggregatorAuthorities, other.aggregatorAuthorities) &&
		slices.Equal(t.aggregatorNames, other.aggregatorNames)
}

type verdictKey struct{}

// withRoomForVerdict is an http.Server's ConnContext.
func withRoomForVerdict(ctx context.Context, _ net.Conn) context.Context {
	return context.WithValue(ctx, verdictKey{}, &atomic.Pointer[verdict]{})
}

// rememberCertificates puts a certificateMemo before the delegating authenticator, which tries the aggregator's
// headers, then the certificate's own user, and then tokens.
func rememberCertificates(config *genericserver.Config) {
	if config.SecureServing.ClientCA != nil {
		config.Authentication.Authenticator = &certificateMemo{standard: config.Authentication.Authenticator, config: config}
	}
}

func (m *certificateMemo) AuthenticateRequest(req *http.Request) (*authenticator.Response, bool, error) {
	room, hasRoom := req.Context().Value(verdictKey{}).(*atomic.Pointer[verdict])
	if !hasRoom || req.TLS == nil || len(req.TLS.PeerCertificates) == 0 {
		return m.standard.AuthenticateRequest(req)
	}
	// Both are read before verifying, so that a change meanwhile makes the verdict void.
	trusted, now := m.trust(), time.Now()
	v := room.Load()
	if v == nil || !v.trust.equal(trusted) || !now.Before(v.until) {
		v = &verdict{trust: trusted, until: nextExpiry(now, req.TLS.PeerCertificates, trusted), identify: m.verify(req)}
		room.Store(v)
	}
	if v.identify != nil {
		if response, ok, err := v.identify.AuthenticateRequest(req); ok && err == nil {
			return response, true, nil
		}
	}
	return m.standard.AuthenticateRequest(req)
}

func (m *certificateMemo) trust() trust {
	t := trust{allAuthorities: m.config.SecureServing.ClientCA.CurrentCABundleContent()}
	if aggregator := m.config.Authentication.RequestHeaderConfig; aggregator != nil {
		t.aggregatorAuthorities = aggregator.CAContentProvider.CurrentCABundleContent()
		t.aggregatorNames = aggregator.AllowedClientNames.Value()
	}
	return t
}

// verify judges a request's certificate alone, and returns a verdict's identify.
func (m *certificateMemo) verify(req *http.Request) authenticator.Request {
	bare := (&http.Request{TLS: req.TLS, URL: &url.URL{}, Header: http.Header{}}).WithContext(req.Context())
	if a := m.config.Authentication.RequestHeaderConfig; a != nil {
		verifier := x509request.NewDynamicCAVerifier(a.CAContentProvider.VerifyOptions, always(nil), a.AllowedClientNames)
		if _, isAggregator, err := verifier.AuthenticateRequest(bare); isAggregator && err == nil {
			return group.NewAuthenticatedGroupAdder(headerrequest.NewDynamic(a.UsernameHeaders, a.UIDHeaders, a.GroupHeaders, a.ExtraHeaderPrefixes))
		}
	}
	response, ok, err := m.standard.AuthenticateRequest(bare)
	if !ok || err != nil || response.User.GetName() == user.Anonymous {
		return nil
	}
	return always(response.User)
}

func always(u user.Info) authenticator.Request {
	return authenticator.RequestFunc(func(*http.Request) (*authenticator.Response, bool, error) {
		return &authenticator.Response{User: u}, true, nil
	})
}

// nextExpiry returns when the first certificate that could be in a client's chain expires, or else when to verify again.
func nextExpiry(now time.Time, presented []*x509.Certificate, trusted trust) time.Time {
	authorities, err := cert.ParseCertsPEM(trusted.allAuthorities)
	if err != nil {
		return now
	}
	until := now.Add(reverifyInterval)
	for _, c := range slices.Concat(presented, authorities) {
		if !c.NotAfter.Before(now) && c.NotAfter.Before(until) {
			until = c.NotAfter
		}
	}
	return until
}
