// Package proxy serves each scope of a fleet as a Kubernetes API. Lists and watches come from the cache. Gets,
// writes and connections go to the member that owns the object, as the caller.
package proxy

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"strconv"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apiserver/pkg/audit"
	"k8s.io/apiserver/pkg/endpoints/filters"
	"k8s.io/klog/v2"

	"fleetlens.io/fleetlens/internal/fleet"
	"fleetlens.io/fleetlens/internal/member"
)

// requestTimeout bounds a get or a write. The host sets no limit on anything below a proxy subresource.
const requestTimeout = time.Minute

// Options are a proxy's limits. One that is 0 has its default.
type Options struct {
	// Send, if set, is called in place of the caller's Send, which it may wrap. The write policies do not depend on it.
	Send func(*fleet.Caller, *member.Member, *http.Request) (*http.Response, error)
	// MaxBodyBytes bounds the body of a write.
	MaxBodyBytes int64
	// MaxSelectorBytes bounds a label selector, and a field selector.
	MaxSelectorBytes int
	// MaxRequestsPerUser bounds one user's requests in flight, other than streams.
	MaxRequestsPerUser int
	// MaxStreamsPerUser bounds one user's open watches, logs and connections.
	MaxStreamsPerUser int
}

// WithDefaults returns the options with the default of each limit that is 0.
func (o Options) WithDefaults() Options {
	o.MaxBodyBytes, o.MaxSelectorBytes = cmp.Or(o.MaxBodyBytes, 3<<20), cmp.Or(o.MaxSelectorBytes, 16<<10)
	o.MaxRequestsPerUser, o.MaxStreamsPerUser = cmp.Or(o.MaxRequestsPerUser, 200), cmp.Or(o.MaxStreamsPerUser, 2000)
	return o
}

type proxy struct {
	fleet   *fleet.Fleet
	options Options
	// serving ends when streams are to be closed.
	serving           context.Context
	requests, streams *quota
	events            eventMemo
	large             largeObjects
	turns             turns
}

// New returns the handler of every path below proxying/SCOPE/proxy. It expects a request whose user is in its
// context, and is allowed to use the scope. When ctx ends it closes its streams, and goes on serving the rest.
func New(ctx context.Context, f *fleet.Fleet, options Options) http.Handler {
	registerMetrics()
	options = options.WithDefaults()
	if options.Send == nil {
		options.Send = (*fleet.Caller).Send
	}
	// Outside k8s.io/apiserver's filters nothing else would send the Warnings that say that an answer is partial.
	return filters.WithWarningRecorder(&proxy{
		fleet: f, options: options, serving: ctx,
		large: largeObjects{texts: map[largeKey]*largeText{}}, turns: turns{lanes: map[string]*lane{}},
		requests: newQuota(options.MaxRequestsPerUser, "requests in flight", "--max-requests-per-user"),
		streams:  newQuota(options.MaxStreamsPerUser, "open streams", "--max-streams-per-user"),
	})
}

func (p *proxy) ServeHTTP(w http.ResponseWriter, req *http.Request) {
	r := &request{Request: req, options: &p.options, large: &p.large, code: http.StatusOK}
	defer r.observe(time.Now())
	// An HTTP/2 connection that was still shaking hands when the shutdown began is never told to go, and would
	// hold the server up for a minute.
	if p.serving.Err() != nil {
		w.Header().Set("Connection", "close")
	}
	if err := p.serve(w, r); err != nil {
		r.fail(w, err)
	}
}

func (p *proxy) serve(w http.ResponseWriter, r *request) error {
	if err := r.parse(p.fleet); err != nil {
		return err
	}
	r.auditRequest()
	if err := r.reach(); err != nil {
		return err
	}
	release, err := p.admit(r)
	if err != nil {
		return err
	}
	defer release()

	switch gr := (schema.GroupResource{Group: r.info.APIGroup, Resource: r.info.Resource}); {
	case r.caller.Direct != nil:
		return p.passThrough(w, r)
	case !r.info.IsResourceRequest:
		return p.describe(w, r)
	case fleet.IsSelfReview(gr):
		return p.review(w, r)
	}
	if err := r.findResource(); err != nil {
		return err
	}
	switch {
	case r.isConnection():
		return p.connect(w, r)
	case r.info.Verb == "get":
		return p.get(w, r)
	case r.info.Verb == "list":
		return p.list(w, r)
	case r.info.Verb == "watch":
		return p.watch(w, r)
	}
	return p.write(w, r)
}

func (r *request) auditRequest() {
	audit.AddAuditAnnotations(r.Context(), "fleetlens.io/verb", r.info.Verb)
	resource := schema.GroupResource{Group: r.info.APIGroup, Resource: r.info.Resource}.String()
	if r.info.Subresource != "" {
		resource += "/" + r.info.Subresource
	}
	for _, annotation := range [][2]string{{"resource", resource}, {"namespace", r.info.Namespace}, {"name", r.info.Name}} {
		if annotation[1] != "" {
			audit.AddAuditAnnotation(r.Context(), "fleetlens.io/"+annotation[0], annotation[1])
		}
	}
}

func (r *request) auditMembers(names ...string) {
	audit.AddAuditAnnotation(r.Context(), "fleetlens.io/members", strings.Join(names, ","))
}

// statusOf turns any error into a Status.
func statusOf(err error) *metav1.Status {
	var known apierrors.APIStatus
	var tooLarge *http.MaxBytesError
	switch {
	case errors.As(err, &known):
	case errors.As(err, &tooLarge):
		known = bodyTooLarge(tooLarge.Limit)
	case errors.Is(err, context.DeadlineExceeded), errors.Is(err, context.Canceled):
		known = apierrors.NewTimeoutError("the request ended before it was answered", 0)
	default:
		klog.ErrorS(err, "Request failed")
		known = apierrors.NewInternalError(err)
	}
	status := known.Status()
	status.TypeMeta = metav1.TypeMeta{Kind: "Status", APIVersion: "v1"}
	return &status
}

func (r *request) fail(w http.ResponseWriter, err error) {
	status := statusOf(err)
	if status.Code == http.StatusServiceUnavailable && r.info != nil && !r.changes() {
		r.caller.NotePartial()
	}
	if status.Details != nil && status.Details.RetryAfterSeconds > 0 {
		w.Header().Set("Retry-After", strconv.Itoa(int(status.Details.RetryAfterSeconds)))
	}
	_ = r.respond(w, int(status.Code), runtime.ContentTypeJSON, status)
}

// respond sends a small value as JSON.
func (r *request) respond(w http.ResponseWriter, code int, contentType string, value any) error {
	body, err := json.Marshal(value)
	if err != nil {
		return err
	}
	out := r.newOutput(w, code, contentType)
	out.buffer = r.appendIndented(out.buffer, body)
	out.finish()
	return nil
}
