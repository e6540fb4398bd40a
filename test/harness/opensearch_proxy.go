package harness

import (
	"crypto/rand"
	"crypto/tls"
	"net/http"
	"net/http/httputil"
	"net/url"
	"sync/atomic"
	"testing"

	"fleetlens.io/fleetlens/internal/config"
)

// OpenSearchUser is the one user that the proxy before OpenSearch knows.
const OpenSearchUser = "fleetlens"

// Interceptor answers a request that has passed authentication, or hands it to next.
type Interceptor func(w http.ResponseWriter, r *http.Request, next http.Handler)

// openSearchProxy takes the user's password, the same text as a bearer token, or a certificate of its authority.
type openSearchProxy struct {
	next        http.Handler
	password    atomic.Pointer[string]
	interceptor atomic.Pointer[Interceptor]
}

func (o *OpenSearch) startProxy() error {
	next := httputil.NewSingleHostReverseProxy(must(url.Parse(o.DirectURL)))
	next.Transport = &http.Transport{MaxIdleConnsPerHost: 32, DisableCompression: true}
	next.ErrorHandler = func(w http.ResponseWriter, _ *http.Request, _ error) { w.WriteHeader(http.StatusBadGateway) }
	o.openSearchProxy = &openSearchProxy{next: next}
	o.ChangePassword()
	server, target, err := serveLoopback(&tls.Config{
		Certificates: []tls.Certificate{o.CA.Serving().TLS()}, ClientCAs: o.CA.Pool(), ClientAuth: tls.VerifyClientCertIfGiven,
	}, o.openSearchProxy)
	if err != nil {
		return err
	}
	o.fleet.onClose(func() { server.Close() })
	o.Relay, err = o.fleet.newRelay(target)
	return err
}

// Config reaches OpenSearch as the server and the workers do.
func (o *OpenSearch) Config() *config.Store {
	return &config.Store{Addresses: []string{o.Relay.URL()}, CABundle: o.CA.Bundle, Username: OpenSearchUser, Password: o.Password()}
}

func (p *openSearchProxy) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	user, password, _ := r.BasicAuth()
	if (user != OpenSearchUser || password != p.Password()) && r.Header.Get("Authorization") != "Bearer "+p.Password() && len(r.TLS.VerifiedChains) == 0 {
		http.Error(w, "Unauthorized", http.StatusUnauthorized)
	} else if intercept := p.interceptor.Load(); intercept != nil {
		(*intercept)(w, r, p.next)
	} else {
		p.next.ServeHTTP(w, r)
	}
}

// Password is the one that the proxy takes.
func (p *openSearchProxy) Password() string { return *p.password.Load() }

// ChangePassword makes the proxy take a new password alone. The Secret has the old one until WriteSecret.
func (p *openSearchProxy) ChangePassword() {
	password := rand.Text()
	p.password.Store(&password)
}

// Intercept passes every request through a function, until the test ends or calls stop.
func (p *openSearchProxy) Intercept(t testing.TB, intercept Interceptor) (stop func()) {
	p.interceptor.Store(&intercept)
	stop = func() { p.interceptor.CompareAndSwap(&intercept, nil) }
	t.Cleanup(stop)
	return stop
}

// Refuse answers every request with a status, such as 429 or 503, until the test ends or calls stop.
func (p *openSearchProxy) Refuse(t testing.TB, status int) (stop func()) {
	return p.Intercept(t, func(w http.ResponseWriter, _ *http.Request, _ http.Handler) { w.WriteHeader(status) })
}
