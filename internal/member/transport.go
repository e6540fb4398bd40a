package member

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	utilnet "k8s.io/apimachinery/pkg/util/net"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/transport"
	"k8s.io/client-go/util/connrotation"
)

// transports are a member's long-lived connections. The reader has its own, so that a large list delays no caller.
type transports struct {
	server                  *url.URL
	reader, actor, upgrader http.RoundTripper
	pools                   []*http.Transport
	// plugin is set if the credentials come from an exec plugin.
	plugin *PluginGuard
	// alternates are those of the spec's Alternates.
	alternates []*transports
}

func viaReader(t *transports) http.RoundTripper   { return t.reader }
func viaActor(t *transports) http.RoundTripper    { return t.actor }
func viaUpgrader(t *transports) http.RoundTripper { return t.upgrader }

func (m *Member) newTransports(spec *Spec) (*transports, error) {
	server, _, err := rest.DefaultServerUrlFor(spec.Reader)
	if err != nil {
		return nil, err
	}
	t := &transports{server: server}
	if plugin := spec.Reader.ExecProvider; plugin != nil {
		t.plugin = NewPluginGuard(plugin.Command)
		t.plugin.unstuck = m.Recheck
	}
	var errs [3]error
	t.reader, errs[0] = t.add(spec.Reader, m.requests, true)
	t.actor, errs[1] = t.add(spec.Actor, m.requests, true)
	t.upgrader, errs[2] = t.add(spec.Actor, m.upgrades, false)
	for _, err := range errs {
		if err != nil {
			return nil, err
		}
	}
	for _, config := range spec.Alternates {
		alternate, err := m.newTransports(&Spec{Reader: config, Actor: config})
		if err != nil {
			return nil, err
		}
		t.alternates, t.pools = append(t.alternates, alternate), append(t.pools, alternate.pools...)
	}
	return t, nil
}

// add builds a transport by hand, because client-go's are shared between clusters and can never be closed.
func (t *transports) add(config *rest.Config, tracker *connrotation.ConnectionTracker, http2 bool) (http.RoundTripper, error) {
	config = rest.AddUserAgent(rest.CopyConfig(config), "fleet")
	settings, err := config.TransportConfig()
	if err != nil {
		return nil, err
	}
	tlsConfig, err := transport.TLSConfigFor(settings)
	if err != nil {
		return nil, err
	}
	dial := (&net.Dialer{Timeout: probeTimeout, KeepAlive: 15 * time.Second}).DialContext
	if settings.DialHolder != nil { // an exec plugin's, which closes connections when its certificate is renewed
		dial = settings.DialHolder.Dial
	}
	pool := &http.Transport{
		Proxy:               settings.Proxy,
		DialContext:         connrotation.NewDialerWithTracker(dial, tracker).DialContext,
		TLSClientConfig:     tlsConfig,
		TLSHandshakeTimeout: probeTimeout,
		IdleConnTimeout:     90 * time.Second,
		MaxIdleConnsPerHost: 16,
		DisableCompression:  config.DisableCompression,
		ForceAttemptHTTP2:   http2,
		// Without pings, a dead peer looks like a quiet watch.
		// The buffer bounds what a caller who has stopped reading can leave in memory.
		HTTP2: &http.HTTP2Config{SendPingTimeout: 15 * time.Second, PingTimeout: probeTimeout, MaxReceiveBufferPerStream: 1 << 20},
	}
	if !http2 { // nothing would notice that an idle connection leads to a frozen member
		pool.MaxIdleConnsPerHost = -1
	}
	if pool.Proxy == nil {
		pool.Proxy = utilnet.NewProxierWithNoProxyCIDR(http.ProxyFromEnvironment)
	}
	t.pools = append(t.pools, pool)
	if t.plugin != nil {
		return t.plugin.Transport(settings, pool)
	}
	return transport.HTTPWrappersForConfig(settings, pool)
}

func (t *transports) closeIdle() {
	if t != nil {
		for _, pool := range t.pools {
			pool.CloseIdleConnections()
		}
	}
}

// send completes a request whose URL is only a path and a query. It never follows a redirect, so credentials go
// to the member's own address alone.
func (t *transports) send(via http.RoundTripper, req *http.Request) (*http.Response, error) {
	// Names come from callers. A member, or a gateway, would resolve "pods/.." to the Namespace that holds them.
	for segment := range strings.SplitSeq(req.URL.Path, "/") {
		if segment == "." || segment == ".." {
			return nil, apierrors.NewBadRequest(fmt.Sprintf("%q is not a valid name", segment))
		}
	}
	out := *req
	out.Host, out.RequestURI = "", ""
	out.URL = &url.URL{
		Scheme: t.server.Scheme, Host: t.server.Host,
		Path: strings.TrimSuffix(t.server.Path, "/") + req.URL.Path, RawQuery: req.URL.RawQuery,
	}
	return via.RoundTrip(&out)
}

// NewRequest returns a request for a path of a member's API.
func NewRequest(ctx context.Context, method, path string, query url.Values, body io.Reader) *http.Request {
	req, err := http.NewRequestWithContext(ctx, method, "/", body)
	if err != nil {
		panic(err) // only for a malformed method
	}
	req.URL = &url.URL{Path: path, RawQuery: query.Encode()}
	req.Header.Set("Accept", "application/json")
	if body != nil {
		req.Header.Set("Content-Type", "application/json")
	}
	return req
}

// ReaderTransport sends requests with the credentials that fill the cache. Only a request's path and query count.
func (m *Member) ReaderTransport() http.RoundTripper { return readerTransport{m} }

type readerTransport struct{ m *Member }

func (t readerTransport) RoundTrip(req *http.Request) (*http.Response, error) {
	s := t.m.settings.Load()
	if s.problem != nil {
		return nil, s.problem
	} else if req.Method != http.MethodGet { // a kubeconfig's credentials could write, and would pass no policy
		return nil, fmt.Errorf("the reader sends no %s (%w)", req.Method, ErrNotSent)
	}
	return t.m.noticeFailure(s.transports.sendAsAny(viaReader, req))
}

// Read sends a request with the credentials that fill the cache. Any answer but 200 is an error.
func (m *Member) Read(req *http.Request) (*http.Response, error) {
	return OnlySuccess(m.ReaderTransport().RoundTrip(req))
}

// ErrNotSent marks the errors of requests that are known not to have reached the member.
var ErrNotSent = errors.New("nothing was sent")

// Act sends a caller's request, which already says who it is for. It refuses unless the present credentials
// have passed the probe: behind a gateway that drops those headers, it would run as the impersonator.
func (m *Member) Act(req *http.Request) (*http.Response, error) {
	ctx, cancel := context.WithTimeout(req.Context(), probeTimeout)
	defer cancel()
	var s *settings
	var health *Health
	m.Wait(ctx, func() bool { // new credentials take a moment to be checked
		s, health = m.settings.Load(), m.Health()
		return !health.Ready() || health.checked == s.transports
	})
	switch {
	case !health.Ready():
		return nil, fmt.Errorf("%w (%w)", health.Problem, ErrNotSent)
	case health.checked != s.transports:
		return nil, fmt.Errorf("its new credentials have not been checked yet (%w)", ErrNotSent)
	case req.Header.Get("Upgrade") != "":
		return m.noticeFailure(s.transports.sendAsAny(viaUpgrader, req))
	}
	return m.noticeFailure(s.transports.sendAsAny(viaActor, req))
}

func (m *Member) noticeFailure(resp *http.Response, err error) (*http.Response, error) {
	if err != nil && !errors.Is(err, context.Canceled) || err == nil && resp.StatusCode == http.StatusUnauthorized {
		m.Recheck()
	}
	return resp, err
}

// OnlySuccess turns a reply other than 2xx into its Status error, and closes it.
func OnlySuccess(resp *http.Response, err error) (*http.Response, error) {
	if err != nil || resp.StatusCode/100 == 2 {
		return resp, err
	}
	return nil, ErrorFrom(resp)
}

// ErrorFrom reads and closes a reply that reports a failure.
func ErrorFrom(resp *http.Response) *apierrors.StatusError {
	defer func() { _ = resp.Body.Close() }()
	body, _ := io.ReadAll(io.LimitReader(resp.Body, 1<<20))
	var status metav1.Status
	if json.Unmarshal(body, &status) != nil || status.Kind != "Status" {
		status = metav1.Status{
			Status:  metav1.StatusFailure,
			Message: fmt.Sprintf("the reply was %s: %.200q", resp.Status, strings.TrimSpace(string(body))),
		}
	}
	status.Code = int32(resp.StatusCode)
	if seconds, err := strconv.ParseInt(resp.Header.Get("Retry-After"), 10, 32); err == nil && seconds > 0 {
		if status.Details == nil {
			status.Details = &metav1.StatusDetails{}
		}
		status.Details.RetryAfterSeconds = int32(seconds)
	}
	return &apierrors.StatusError{ErrStatus: status}
}

// MaxReplyBytes bounds one object, or one reply that is read whole, from a member.
const MaxReplyBytes = 32 << 20

// ReadAll reads and closes a reply.
func ReadAll(resp *http.Response) ([]byte, error) {
	defer func() { _ = resp.Body.Close() }()
	return io.ReadAll(http.MaxBytesReader(nil, resp.Body, MaxReplyBytes))
}

// Decode sends a request and decodes a successful JSON reply into out.
func Decode(send func(*http.Request) (*http.Response, error), req *http.Request, out any) error {
	resp, err := OnlySuccess(send(req)) //nolint:bodyclose // ReadAll closes it
	if err != nil {
		return err
	}
	body, err := ReadAll(resp)
	if err != nil {
		return err
	}
	return json.Unmarshal(body, out)
}
