package proxy

import (
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	apirequest "k8s.io/apiserver/pkg/endpoints/request"

	"fleetlens.io/fleetlens/internal/fleet"
	"fleetlens.io/fleetlens/internal/member"
	"fleetlens.io/fleetlens/internal/member/discovery"
	"fleetlens.io/fleetlens/internal/object/rewrite"
	searchv1alpha1 "fleetlens.io/fleetlens/pkg/apis/search/v1alpha1"
)

// request is one request to a scope, and what has been worked out about it so far.
type request struct {
	*http.Request
	options *Options
	large   *largeObjects
	// lane is set for a list or a watch, which take turns.
	lane   *lane
	caller *fleet.Caller
	// info describes the request inside the scope. Its Path is the part after proxying/SCOPE/proxy.
	info     *apirequest.RequestInfo
	query    url.Values
	resource *discovery.Resource
	// namespaceIn is the member that the namespace's suffix names, if it has one.
	namespaceIn string
	// code is the status code of the reply.
	code int
}

// splitPath returns a URL's scope and the path inside it. It refuses whatever some server might resolve to a path
// outside the scope, or read as another one than was authorized.
func splitPath(u *url.URL) (scope, inner string, err error) {
	rest, ok := strings.CutPrefix(u.Path, strings.TrimSuffix(searchv1alpha1.ScopePath(""), "/proxy"))
	scope, _, _ = strings.Cut(rest, "/")
	inner, isProxy := strings.CutPrefix(rest, scope+"/proxy")
	if !ok || !isProxy || scope == "" || inner != "" && inner[0] != '/' {
		return "", "", fleet.Errorf(http.StatusNotFound, "a scope's API is at %s", searchv1alpha1.ScopePath("SCOPE"))
	}
	segments := strings.Split(strings.TrimSuffix(rest, "/"), "/")
	if slices.ContainsFunc(segments, func(s string) bool { return s == "" || s == "." || s == ".." }) ||
		strings.Contains(strings.ToLower(u.EscapedPath()), "%2f") {
		return "", "", apierrors.NewBadRequest(`the path must not contain "..", ".", "//" or "%2F"`)
	}
	if inner == "" {
		inner = "/"
	}
	return scope, inner, nil
}

func (r *request) parse(f *fleet.Fleet) error {
	scope, inner, err := splitPath(r.URL)
	if err != nil {
		return err
	}
	r.caller, err = f.Open(r.Context(), scope)
	if err != nil {
		return err
	}
	if inner, err = r.lookBack(inner); err != nil {
		return err
	}
	r.query, err = url.ParseQuery(r.URL.RawQuery)
	if err != nil {
		return apierrors.NewBadRequest("the query cannot be read: " + err.Error())
	}
	info, err := fleet.ParseRequest(r.Method, inner)
	if err != nil {
		return err
	}
	r.info = info
	if info.Verb == "list" && r.flag("watch") {
		info.Verb = "watch"
	}
	// A GET of the old /watch/ paths is the only method that may be called a watch.
	if info.IsResourceRequest && (info.Verb == "" || info.Verb == "proxy" || info.Verb == "watch" && r.Method != http.MethodGet) && !r.isConnection() {
		return fleet.Errorf(http.StatusMethodNotAllowed, "%s is not allowed on %s", r.Method, inner)
	}
	return nil
}

// lookBack turns the caller to the time that a path starts with, if it does, and returns the rest of it.
func (r *request) lookBack(path string) (string, error) {
	rest, isPast := strings.CutPrefix(path, searchv1alpha1.PastPrefix)
	if !isPast {
		return path, nil
	}
	text, rest, _ := strings.Cut(rest, "/")
	at, err := time.Parse(time.RFC3339Nano, text)
	if err != nil {
		return "", fleet.Errorf(http.StatusBadRequest, "%.64q is not a time in RFC 3339, such as 2026-01-02T15:04:05Z", text)
	}
	return "/" + rest, r.caller.LookBack(at)
}

// reach contacts the members that a request picks. One that names a member which has been merged into another is
// refused, since "not found" would be untrue.
func (r *request) reach() error {
	if !r.caller.IsPersonal() {
		return nil
	}
	picks := r.picks()
	if err := r.caller.Reach(r.Context(), func(m *member.Member) bool { return picks(m.Name) }); err != nil {
		return err
	}
	for alias, name := range r.caller.Aliases() {
		if picks(alias) && !picks(name) {
			return fleet.Errorf(http.StatusBadRequest, "%s is the same cluster as %s: use that name", alias, name)
		}
	}
	return nil
}

// picks returns which members, by name, the request could concern, as far as its URL says.
func (r *request) picks() func(string) bool {
	all := func(string) bool { return true }
	if r.caller.Direct != nil {
		return all
	}
	names := rewrite.Members(func(name string) bool { return r.caller.Member(name) != nil || r.caller.Aliases()[name] != "" })
	for _, name := range []string{r.info.Name, r.info.Namespace} {
		if _, cluster := names.Split(name); cluster != "" {
			return func(name string) bool { return name == cluster }
		}
	}
	if labels, fields := r.query.Get("labelSelector"), r.query.Get("fieldSelector"); r.info.Name == "" && len(labels)+len(fields) <= r.options.MaxSelectorBytes {
		if selection, err := fleet.ParseSelection(labels, fields, names); err == nil {
			return func(name string) bool { return selection.In(name) != nil }
		}
	}
	return all
}

// flag reads a boolean parameter as kube-apiserver does.
func (r *request) flag(name string) bool {
	values, set := r.query[name], false
	_ = runtime.Convert_Slice_string_To_bool(&values, &set, nil)
	return set
}

func (r *request) findResource() error {
	info := r.info
	gvr := schema.GroupVersionResource{Group: info.APIGroup, Version: info.APIVersion, Resource: info.Resource}
	var err error
	r.resource, err = r.caller.Resource(r.Context(), gvr)
	if err != nil {
		if gvr != corev1.SchemeGroupVersion.WithResource("namespaces") || info.Verb != "get" || !apierrors.IsNotFound(err) {
			return err
		}
		// kubectl gets the Namespace after any 404, to choose its message, so that works without a registry.
		r.resource = &discovery.Resource{GVR: gvr, APIResource: metav1.APIResource{Name: gvr.Resource, Kind: "Namespace"}}
	}
	if fleet.IsNamespaces(r.resource) && info.Namespace == info.Name {
		info.Namespace = ""
	}
	if info.Namespace != "" && !r.resource.Namespaced || info.Namespace == "" && r.resource.Namespaced && info.Name != "" ||
		len(info.Parts) > 3 && !r.isConnection() {
		return r.noSuchPath()
	}
	info.Namespace, r.namespaceIn = r.caller.Names().Split(info.Namespace)
	if r.namespaceIn != "" && info.Name != "" {
		switch _, cluster := r.caller.Names().Split(info.Name); cluster {
		case "":
			info.Name = rewrite.Join(info.Name, r.namespaceIn)
		case r.namespaceIn:
		default:
			return fleet.Errorf(http.StatusBadRequest, "the name ends in @%s, but the namespace in @%s", cluster, r.namespaceIn)
		}
	}
	return nil
}

func (r *request) noSuchPath() error {
	return fleet.Errorf(http.StatusNotFound, "the server could not find the requested resource: scope %q has no %s", r.caller.Scope.Name, r.info.Path)
}

func (r *request) isConnection() bool { return fleet.IsConnection(r.info, r.Request) }
func (r *request) changes() bool      { return fleet.Changes(r.info, r.Request) }

func (r *request) intent() fleet.Intent {
	if r.changes() {
		return fleet.ToChange
	}
	return fleet.ToRead
}

// locate finds the owner of the object that a name in the request stands for.
func (r *request) locate(name string) (*fleet.Object, error) {
	object, err := r.caller.Locate(r.Context(), r.resource, r.info.Namespace, name, r.intent())
	if err == nil {
		r.auditMembers(object.Member.Name)
	}
	return object, err
}

// qualifies reports whether the reply about an object uses its qualified name.
func (r *request) qualifies(object *fleet.Object) bool {
	return object.Named || r.caller.Scope.QualifiedNames && !fleet.IsNamespaces(r.resource)
}
