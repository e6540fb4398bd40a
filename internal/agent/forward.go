package agent

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"maps"
	"net"
	"net/http"
	"net/http/httputil"
	"net/url"
	"strings"
	"sync"
	"time"

	"k8s.io/client-go/rest"
	"k8s.io/client-go/transport"
	"k8s.io/klog/v2"
	"k8s.io/streaming/pkg/httpstream"

	"fleetlens.io/fleetlens/internal/agent/tunnel"
	"fleetlens.io/fleetlens/internal/fleet"
	"fleetlens.io/fleetlens/internal/member"
	"fleetlens.io/fleetlens/internal/member/access"
)

// newForwarder returns a handler that sends what the limits allow to the member's API server, with the agent's credentials.
func newForwarder(own *rest.Config, limits Limits) (http.Handler, error) {
	server, _, err := rest.DefaultServerUrlFor(own)
	if err != nil {
		return nil, err
	}
	requests, err := newTransport(own, true)
	if err != nil {
		return nil, err
	}
	upgrades, err := newTransport(own, false)
	if err != nil {
		return nil, err
	}
	proxy := &httputil.ReverseProxy{
		// The request is made anew from the parts that were checked, so that no header can take another away.
		Rewrite: func(r *httputil.ProxyRequest) {
			r.Out.URL = &url.URL{Scheme: server.Scheme, Host: server.Host, Path: strings.TrimSuffix(server.Path, "/") + r.In.URL.Path, RawQuery: r.In.URL.RawQuery}
			r.Out.Host, r.Out.Header, r.Out.Trailer = "", access.AllowedHeaders(r.In), nil
			maps.Copy(r.Out.Header, impersonation(r.In.Header))
		},
		Transport: member.RoundTripper(func(req *http.Request) (*http.Response, error) {
			if httpstream.IsUpgradeRequest(req) {
				return upgrades.RoundTrip(req)
			}
			return requests.RoundTrip(req)
		}),
		ModifyResponse: func(resp *http.Response) error {
			resp.Header.Del(tunnel.FailureHeader) // a pod's reply to a proxy request could have it
			return nil
		},
		ErrorHandler: reportFailure, BufferPool: &buffers{}, ErrorLog: log.New(io.Discard, "", 0),
	}
	return http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
		if err := limits.check(req); err != nil {
			klog.FromContext(req.Context()).Info("Refused the host", "method", fmt.Sprintf("%.20s", req.Method), "path", fmt.Sprintf("%.200s", req.URL.Path), "cause", err)
			tunnel.WriteStatus(w, fleet.Errorf(http.StatusForbidden, "the cluster's agent refuses: %v", err))
			return
		}
		proxy.ServeHTTP(w, req)
	}), nil
}

// newTransport never uses a proxy: HTTPS_PROXY is for the way to the host.
func newTransport(own *rest.Config, http2 bool) (http.RoundTripper, error) {
	settings, err := own.TransportConfig()
	if err != nil {
		return nil, err
	}
	tlsConfig, err := transport.TLSConfigFor(settings)
	if err != nil {
		return nil, err
	}
	pool := &http.Transport{
		DialContext:     (&net.Dialer{Timeout: 4 * time.Second}).DialContext, // within one try of the server's probe
		TLSClientConfig: tlsConfig, TLSHandshakeTimeout: 10 * time.Second, IdleConnTimeout: 90 * time.Second,
		DisableCompression: true, ForceAttemptHTTP2: http2,
		// The buffer bounds what a reply that the host has stopped reading leaves in the agent's memory.
		HTTP2: &http.HTTP2Config{SendPingTimeout: 15 * time.Second, PingTimeout: 10 * time.Second, MaxReceiveBufferPerStream: 256 << 10},
	}
	if !http2 { // nothing would notice that an idle connection leads to an API server that has gone
		pool.MaxIdleConnsPerHost = -1
	}
	return transport.HTTPWrappersForConfig(settings, pool)
}

func reportFailure(w http.ResponseWriter, req *http.Request, err error) {
	if errors.Is(req.Context().Err(), context.Canceled) {
		panic(http.ErrAbortHandler) // nobody is waiting
	}
	failure := tunnel.FailureUnanswered
	if dial, ok := errors.AsType[*net.OpError](err); ok && dial.Op == "dial" {
		failure = tunnel.FailureNotSent
	}
	w.Header().Set(tunnel.FailureHeader, failure)
	tunnel.WriteStatus(w, fleet.Errorf(http.StatusBadGateway, "its API server does not answer the agent: %v", err))
}

// buffers spares each request the allocation of a buffer to copy its reply with.
type buffers struct{ pool sync.Pool }

type buffer = [32 << 10]byte

func (b *buffers) Get() []byte {
	if used, ok := b.pool.Get().(*buffer); ok {
		return used[:]
	}
	return new(buffer)[:]
}

func (b *buffers) Put(used []byte) { b.pool.Put((*buffer)(used)) }
