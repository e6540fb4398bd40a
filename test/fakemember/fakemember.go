// Package fakemember is a member cluster in memory, for unit tests that run under testing/synctest, where minutes
// pass at once. It speaks HTTP over pipes, and serves ConfigMaps and Nodes: discovery, paged lists, watches, gets and
// access reviews. It accepts writes and stores none. What depends on the details of a real kube-apiserver belongs in
// test/e2e.
package fakemember

import (
	"context"
	"encoding/json"
	"errors"
	"net"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	authenticationv1 "k8s.io/api/authentication/v1"
	authorizationv1 "k8s.io/api/authorization/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/version"
	"k8s.io/apiserver/pkg/endpoints/request"
	"k8s.io/client-go/rest"

	"fleetlens.io/fleetlens/internal/member"
	"fleetlens.io/fleetlens/internal/notify"
	fleetv1alpha1 "fleetlens.io/fleetlens/pkg/apis/fleet/v1alpha1"
)

// Member is one fake cluster. Its methods may be called while it serves.
type Member struct {
	Name string

	changed notify.Signal

	mu sync.Mutex
	// changes holds every change that was ever made. The version of changes[i] is firstVersion+i.
	changes []change
	exists  map[string]bool
	// compacted is the oldest version that a watch or a continue token can start from.
	compacted          int
	bookmarks          time.Duration
	cutAfter, perEvent time.Duration
	stalled            bool
	endless            bool
	authorize          func(user string, attributes authorizationv1.ResourceAttributes) bool
	intercept          func(Request) error
	requests           []Request
}

// Request is a request that has reached a member.
type Request struct {
	*request.RequestInfo
	Query url.Values
	// User is the one who is impersonated, or "".
	User string
}

// New returns a member that has no objects, allows everything, and sends a bookmark every minute.
func New(name string) *Member {
	return &Member{Name: name, bookmarks: time.Minute, exists: map[string]bool{}}
}

// Serve serves the member until the test ends, and returns the spec by which a fleet reaches it.
func (m *Member) Serve(t *testing.T) member.Spec {
	listener := &pipeListener{conns: make(chan net.Conn), ctx: t.Context()}
	server := &http.Server{Handler: m}
	go func() { _ = server.Serve(listener) }()
	t.Cleanup(func() { _ = server.Close() })
	config := &rest.Config{
		Host: "http://" + m.Name + ".invalid", Dial: listener.dial,
		Proxy: func(*http.Request) (*url.URL, error) { return nil, nil },
	}
	return member.Spec{Name: m.Name, Reader: config, Actor: config, Identity: fleetv1alpha1.IdentityPrefixed}
}

// Authorize sets who may do what, for access reviews. Nil allows everything.
func (m *Member) Authorize(allows func(user string, attributes authorizationv1.ResourceAttributes) bool) {
	m.locked(func() { m.authorize = allows })
}

// Intercept calls a function before each request is served. It may sleep. If it returns an error, that is the reply.
func (m *Member) Intercept(before func(Request) error) { m.locked(func() { m.intercept = before }) }

// Count returns how many of the requests so far had a verb and a resource.
func (m *Member) Count(verb, resource string) int {
	return len(slices.DeleteFunc(m.Requests(), func(r Request) bool { return r.Verb != verb || r.Resource != resource }))
}

// Requests returns the requests so far.
func (m *Member) Requests() (requests []Request) {
	m.locked(func() { requests = slices.Clone(m.requests) })
	return requests
}

func (m *Member) locked(do func()) {
	m.mu.Lock()
	defer m.mu.Unlock()
	do()
}

var infos = &request.RequestInfoFactory{APIPrefixes: sets.NewString("api", "apis"), GrouplessAPIPrefixes: sets.NewString("api")}

func (m *Member) ServeHTTP(w http.ResponseWriter, req *http.Request) {
	info, err := infos.NewRequestInfo(req)
	r := Request{info, req.URL.Query(), req.Header.Get(authenticationv1.ImpersonateUserHeader)}
	var before func(Request) error
	m.locked(func() { m.requests, before = append(m.requests, r), m.intercept })
	if err == nil && before != nil {
		err = before(r)
	}
	w.Header().Set("Content-Type", "application/json")
	var reply any
	switch {
	case errors.Is(err, ErrCutShort):
		reply, _ = m.list(r)
		text, _ := json.Marshal(reply)
		_, _ = w.Write(text[:len(text)-2])
		return
	case err != nil:
	case r.Verb == "watch":
		m.watch(req.Context(), w, r)
		return
	case r.Verb == "list":
		reply, err = m.list(r)
	case r.IsResourceRequest && r.Verb == "get":
		reply, err = m.get(r)
	case r.IsResourceRequest:
		reply, err = m.write(r, json.NewDecoder(req.Body))
	default:
		w.Header().Set("ETag", `"1"`)
		reply = descriptions[r.Path]
	}
	if err != nil {
		status := statusOf(err)
		w.WriteHeader(int(status.Code))
		reply = status
	}
	_ = json.NewEncoder(w).Encode(reply)
}

func statusOf(err error) metav1.Status {
	status := apierrors.NewInternalError(err).Status()
	if known, ok := errors.AsType[*apierrors.StatusError](err); ok {
		status = known.Status()
	}
	status.TypeMeta = metav1.TypeMeta{APIVersion: "v1", Kind: "Status"}
	return status
}

// ErrCutShort is an error for Intercept that has a list sent without its last bytes.
var ErrCutShort = errors.New("cut short")

// Refusal returns an error for Intercept that has any status code.
func Refusal(code int) error {
	return apierrors.NewGenericServerResponse(code, "get", schema.GroupResource{}, "", strings.ToLower(http.StatusText(code)), 0, false)
}

var verbs = []string{"get", "list", "watch", "create", "update", "patch", "delete"}

var descriptions = map[string]any{
	"/version": version.Info{GitVersion: "v1.34.0"},
	"/api":     metav1.APIVersions{Versions: []string{"v1"}},
	"/apis":    metav1.APIGroupList{},
	"/api/v1": metav1.APIResourceList{GroupVersion: "v1", APIResources: []metav1.APIResource{
		{Name: "configmaps", Kind: "ConfigMap", Namespaced: true, Verbs: verbs},
		{Name: "nodes", Kind: "Node", Verbs: verbs},
	}},
}

func (m *Member) write(r Request, body *json.Decoder) (any, error) {
	switch r.Resource {
	case "selfsubjectreviews":
		return authenticationv1.SelfSubjectReview{Status: authenticationv1.SelfSubjectReviewStatus{UserInfo: authenticationv1.UserInfo{Username: r.User}}}, nil
	case "selfsubjectaccessreviews":
		var review authorizationv1.SelfSubjectAccessReview
		if err := body.Decode(&review); err != nil {
			return nil, err
		}
		m.locked(func() {
			review.Status.Allowed = m.authorize == nil || m.authorize(r.User, *review.Spec.ResourceAttributes)
		})
		return review, nil
	}
	return metav1.Status{TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "Status"}, Status: metav1.StatusSuccess}, nil
}

// pipeListener is a network without sockets, since synctest's clock stands still while a goroutine waits on one.
type pipeListener struct {
	conns chan net.Conn
	ctx   context.Context
}

func (l *pipeListener) dial(context.Context, string, string) (net.Conn, error) {
	client, server := net.Pipe()
	select {
	case l.conns <- server:
		return client, nil
	case <-l.ctx.Done():
		return nil, net.ErrClosed
	}
}

func (l *pipeListener) Accept() (net.Conn, error) {
	select {
	case conn := <-l.conns:
		return conn, nil
	case <-l.ctx.Done():
		return nil, net.ErrClosed
	}
}

func (*pipeListener) Close() error   { return nil }
func (*pipeListener) Addr() net.Addr { return &net.UnixAddr{Net: "pipe"} }
