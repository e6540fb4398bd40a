package podplugin

import (
	"context"
	"crypto/hmac"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"net/url"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/go-logr/logr"
	admissionv1 "k8s.io/api/admission/v1"
	coreclient "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/rest"
	"k8s.io/klog/v2"

	"fleetlens.io/fleetlens/internal/member"
	"fleetlens.io/fleetlens/internal/member/access"
	"fleetlens.io/fleetlens/internal/notify"
)

const (
	// callTimeout is how long a member waits for the webhook.
	callTimeout = 10 * time.Second
	// maxReviewBytes has room for the largest pod that a member accepts, 3 MiB.
	maxReviewBytes = 4 << 20
)

// Fleet is what the plugins need of the fleet.
type Fleet interface {
	Configured() bool
	Reconfigured() <-chan struct{}
	Members() []*member.Member
	Transport(access.Identity, *member.Member) http.RoundTripper
}

// Webhook admits the pods of every member.
type Webhook struct {
	fleet       Fleet
	url         *url.URL
	secrets     coreclient.SecretInterface
	plugins     func(*cluster) map[string]Plugin
	credentials atomic.Pointer[credentials]

	// clusters has the members by name while this process leads, and is nil otherwise.
	clusters atomic.Pointer[map[string]*cluster]
	led      notify.Signal
}

// New returns a webhook that has its keys. The options must be valid.
func New(ctx context.Context, options Options, f Fleet, host *rest.Config, namespace string) (*Webhook, error) {
	address, err := url.Parse(options.URL)
	if err != nil {
		return nil, err
	}
	core, err := coreclient.NewForConfig(host)
	if err != nil {
		return nil, err
	}
	registerMetrics()
	w := &Webhook{
		fleet: f, url: address, secrets: core.Secrets(namespace),
		plugins: func(c *cluster) map[string]Plugin { return builtin(c, options.HostPorts) },
	}
	return w, w.renew(ctx)
}

// Lead runs the plugins of every member until ctx ends. Only one process may do so at a time.
func (w *Webhook) Lead(ctx context.Context) {
	var running sync.WaitGroup
	defer running.Wait()
	// A token may have been rotated while another process led. If this fails, the next attempt says why.
	_ = w.renew(ctx)
	running.Go(func() { w.keepCredentials(ctx) })
	var clusters map[string]*cluster
	for ctx.Err() == nil {
		changed := w.fleet.Reconfigured()
		if w.fleet.Configured() {
			next := map[string]*cluster{}
			for _, m := range w.fleet.Members() {
				if next[m.Name] = clusters[m.Name]; next[m.Name] == nil || next[m.Name].member != m {
					next[m.Name] = startCluster(ctx, m, w.fleet.Transport(access.Plugins(), m), w.plugins)
				}
			}
			w.clusters.Store(&next)
			w.led.Notify()
			for name, c := range clusters {
				if next[name] != c {
					running.Go(c.stop)
				}
			}
			clusters = next
		}
		select {
		case <-changed:
		case <-ctx.Done():
		}
	}
	w.clusters.Store(nil)
	for _, c := range clusters {
		running.Go(c.stop)
	}
}

// Serve answers the members until ctx ends.
func (w *Webhook) Serve(ctx context.Context, listen func(*http.Server) error) {
	logger := klog.FromContext(ctx)
	server := &http.Server{
		Handler: w,
		TLSConfig: &tls.Config{MinVersion: tls.VersionTLS12, GetCertificate: func(*tls.ClientHelloInfo) (*tls.Certificate, error) {
			return &w.credentials.Load().certificate, nil
		}},
		ReadTimeout: callTimeout, WriteTimeout: 2 * callTimeout, IdleTimeout: 2 * time.Minute, MaxHeaderBytes: 16 << 10,
		// Anyone may reach the port, and a load balancer's probes fail their handshakes.
		ErrorLog: slog.NewLogLogger(logr.ToSlogHandler(logger.V(2)), slog.LevelInfo),
	}
	defer context.AfterFunc(ctx, func() { _ = server.Close() })()
	if err := listen(server); ctx.Err() == nil {
		logger.Error(err, "The webhook no longer serves")
	}
}

// ServeHTTP answers an AdmissionReview at /MEMBER/TOKEN. The path is a credential, and must never be logged.
func (w *Webhook) ServeHTTP(rw http.ResponseWriter, req *http.Request) {
	clusters := w.awaitClusters(req.Context())
	if clusters == nil {
		http.Error(rw, "the server is starting or stopping", http.StatusServiceUnavailable)
		return
	}
	c := w.authenticate(clusters, req.URL.Path)
	if c == nil {
		refusals.Inc()
		http.Error(rw, "the token is wrong: print the member's registration again with fleetlens webhook-config", http.StatusForbidden)
		return
	}
	var review admissionv1.AdmissionReview
	err := json.NewDecoder(http.MaxBytesReader(rw, req.Body, maxReviewBytes)).Decode(&review)
	if _, tooLarge := errors.AsType[*http.MaxBytesError](err); tooLarge {
		http.Error(rw, fmt.Sprintf("the review is over %d bytes", maxReviewBytes), http.StatusRequestEntityTooLarge)
		return
	}
	if err != nil || review.Request == nil {
		http.Error(rw, "the body is not an AdmissionReview in JSON, with a request", http.StatusBadRequest)
		return
	}
	review.Response, review.Request = c.admit(req.Context(), review.Request), nil
	rw.Header().Set("Content-Type", "application/json")
	_ = json.NewEncoder(rw).Encode(review) // fails only if the member has given up
}

// awaitClusters holds a call that comes just after a start or a takeover, for the time that a hook does not need.
func (w *Webhook) awaitClusters(ctx context.Context) map[string]*cluster {
	ctx, cancel := context.WithTimeout(ctx, callTimeout-hookLimit-lastWord)
	defer cancel()
	for {
		changed := w.led.Changed()
		if clusters := w.clusters.Load(); clusters != nil {
			return *clusters
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return nil
		}
	}
}

// authenticate does the same work for a name that is no member's, so that it does not tell which are.
func (w *Webhook) authenticate(clusters map[string]*cluster, path string) *cluster {
	name, token, _ := strings.Cut(strings.TrimPrefix(path, strings.TrimRight(w.url.Path, "/")+"/"), "/")
	c, spec := clusters[name], &member.Spec{}
	if c != nil {
		spec = c.member.Spec()
	}
	if !hmac.Equal([]byte(token), []byte(w.credentials.Load().keys.token(name, spec.UID))) {
		return nil
	}
	return c
}
