package harness

import (
	"crypto/tls"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httputil"
	"net/url"
	"strconv"
	"strings"
	"sync/atomic"
	"time"
)

// GatewayOptions says how a Gateway differs from the member behind it.
type GatewayOptions struct {
	// PathPrefix, such as /clusters/m1, must start every path.
	PathPrefix string
	// DropImpersonation removes the Impersonate-* headers.
	DropImpersonation bool
}

// Gateway is an HTTPS reverse proxy before a member's relay. Use it with Join(ctx, Via(gateway.URL)).
type Gateway struct {
	// URL includes the path prefix. The certificate is from the member's own authority.
	URL string

	watches   *valve
	shedding  atomic.Bool
	server    *http.Server
	transport *http.Transport
}

// NewGateway runs a gateway until it, or the fleet, is closed.
func (m *Member) NewGateway(options GatewayOptions) (*Gateway, error) {
	g := &Gateway{
		watches: newValve(),
		// A transport with its own TLS config speaks HTTP/1.1, which upgrades need.
		transport: &http.Transport{TLSClientConfig: &tls.Config{RootCAs: m.CA.Pool()}, DisableCompression: true},
	}
	proxy := &httputil.ReverseProxy{
		Rewrite: func(r *httputil.ProxyRequest) {
			r.SetURL(&url.URL{Scheme: "https", Host: m.Relay.address})
			for name := range r.Out.Header {
				if options.DropImpersonation && strings.HasPrefix(name, "Impersonate-") {
					r.Out.Header.Del(name)
				}
			}
		},
		ModifyResponse: g.delayWatch,
		Transport:      g.transport,
		FlushInterval:  -1,
		ErrorLog:       log.New(io.Discard, "", 0),
	}
	config := &tls.Config{Certificates: []tls.Certificate{m.CA.Serving(m.ServerName()).TLS()}}
	server, addr, err := serveLoopback(config, http.StripPrefix(options.PathPrefix, http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
		if g.shedding.Load() {
			http.Error(w, "busy", http.StatusTooManyRequests)
			return
		}
		proxy.ServeHTTP(w, req)
	})))
	if err != nil {
		return nil, err
	}
	g.server, g.URL = server, "https://"+addr+options.PathPrefix
	m.fleet.onClose(g.Close)
	return g, nil
}

// DelayWatches makes the events of every watch late, open watches included, and nothing else. Zero ends that.
func (g *Gateway) DelayWatches(delay time.Duration) {
	g.watches.set(delay)
}

// Shed answers new requests with a 429, or ends that. Open watches go on.
func (g *Gateway) Shed(on bool) { g.shedding.Store(on) }

func (g *Gateway) delayWatch(response *http.Response) error {
	if watch, _ := strconv.ParseBool(response.Request.URL.Query().Get("watch")); !watch || response.StatusCode != http.StatusOK {
		return nil
	}
	ctx, body := response.Request.Context(), response.Body
	reader, writer := io.Pipe()
	response.Body = reader
	go func() {
		defer body.Close()
		writer.CloseWithError(g.watches.pass(ctx, writer, body))
	}()
	return nil
}

// Close stops the gateway.
func (g *Gateway) Close() {
	g.server.Close()
	g.transport.CloseIdleConnections()
}

// ConnectProxy is an HTTP CONNECT proxy that leads to one member's relay, whatever address it is asked for. So a
// Cluster whose endpoint is EndpointBehind works only if the proxy is used.
type ConnectProxy struct {
	// URL is for Cluster.spec.proxyURL.
	URL string
	// EndpointBehind is a URL on loopback at which nothing listens.
	EndpointBehind string

	server  *http.Server
	tunnels atomic.Int64
}

// NewConnectProxy runs a proxy until it, or the fleet, is closed.
func (m *Member) NewConnectProxy() (*ConnectProxy, error) {
	unused, err := m.fleet.ports.next()
	if err != nil {
		return nil, err
	}
	p := &ConnectProxy{EndpointBehind: "https://" + address(unused)}
	server, addr, err := serveLoopback(nil, tunnel(func(string) (net.Conn, error) {
		p.tunnels.Add(1)
		return net.Dial("tcp", m.Relay.address)
	}))
	if err != nil {
		return nil, err
	}
	p.server, p.URL = server, "http://"+addr
	m.fleet.onClose(p.Close)
	return p, nil
}

// Tunnels counts the CONNECT requests so far.
func (p *ConnectProxy) Tunnels() int {
	return int(p.tunnels.Load())
}

// Close refuses new tunnels. Cutting the member's relay ends those that are open.
func (p *ConnectProxy) Close() {
	p.server.Close()
}
