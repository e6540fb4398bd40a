package nodepatch

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"net/url"
	"reflect"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	utiljson "k8s.io/apimachinery/pkg/util/json"
	"k8s.io/apimachinery/pkg/util/sets"
	apirequest "k8s.io/apiserver/pkg/endpoints/request"

	"fleetlens.io/fleetlens/internal/cache"
	"fleetlens.io/fleetlens/internal/fleet"
	"fleetlens.io/fleetlens/internal/member"
	"fleetlens.io/fleetlens/internal/object/resourceversion"
	"fleetlens.io/fleetlens/internal/object/rewrite"
	fleetv1alpha1 "fleetlens.io/fleetlens/pkg/apis/fleet/v1alpha1"
)

// guardTries is how often a write is checked again because the node changed meanwhile, before it is a conflict.
const guardTries = 5

var coreRequests = &apirequest.RequestInfoFactory{APIPrefixes: sets.NewString("api"), GrouplessAPIPrefixes: sets.NewString("api")}

// Send is the caller's Send, except that a write to a node must keep to its member's policy.
func Send(caller *fleet.Caller, m *member.Member, req *http.Request) (*http.Response, error) {
	policy := m.Spec().NodeWrites
	if policy == nil || req.Method == http.MethodGet || req.Method == http.MethodHead {
		return caller.Send(m, req)
	}
	info, err := coreRequests.NewRequestInfo(&http.Request{Method: req.Method, URL: &url.URL{Path: req.URL.Path}})
	if err != nil {
		return nil, apierrors.NewBadRequest(err.Error())
	}
	// A proxy request goes to the kubelet, not to the Node.
	if info.Resource != "nodes" || info.Subresource == "proxy" {
		return caller.Send(m, req)
	}
	w := &guardedWrite{Request: req, caller: caller, member: m, policy: policy, name: info.Name}
	if info.Name == "" || req.Method != http.MethodPut && req.Method != http.MethodPatch {
		return nil, w.forbid("lets no node be created or deleted")
	}
	if err := w.readBody(); err != nil {
		return nil, err
	}
	for try := 1; ; try++ {
		if resp, err := w.checkAndSend(); !errors.Is(err, errMoved) {
			return resp, err
		}
		if try == guardTries {
			return nil, apierrors.NewConflict(corev1.Resource("nodes"), w.name, errMoved)
		}
	}
}

var errMoved = errors.New("the node changed while the write was being checked against the cluster's nodeWrites policy: try again")

// guardedWrite is an update or a patch of a node under a policy.
type guardedWrite struct {
	*http.Request
	caller *fleet.Caller
	member *member.Member
	policy *fleetv1alpha1.NodeWrites
	name   string
	// body is decoded, and both the dry run and the write are encoded from it. The caller's own bytes could mean
	// something else to the member, as when a key is there twice.
	body        any
	contentType string
}

func (w *guardedWrite) forbid(why string) error {
	return apierrors.NewForbidden(corev1.Resource("nodes"), w.name, errors.New("the nodeWrites policy of cluster "+w.member.Name+" "+why))
}

func (w *guardedWrite) readBody() error {
	var data []byte
	var err error
	if w.Body != nil {
		if data, err = io.ReadAll(w.Body); err != nil {
			return err
		}
	}
	body, err := rewrite.ParseBody(w.Header.Get("Content-Type"), data)
	if err != nil {
		return err
	}
	if err := utiljson.Unmarshal([]byte(body.JSON), &w.body); err != nil {
		return apierrors.NewBadRequest("the body cannot be read: " + err.Error())
	}
	w.contentType = body.ContentType
	return nil
}

// checkAndSend lets the member work out what the write would do, since only it knows its patch types, defaults and
// admission. Then it sends the write pinned to the state that was compared.
func (w *guardedWrite) checkAndSend() (*http.Response, error) {
	live, err := w.node(member.NewRequest(w.Context(), http.MethodGet, nodesPath+"/"+w.name, nil, nil))
	if apierrors.IsNotFound(err) && w.contentType == string(types.ApplyYAMLPatchType) {
		return nil, w.forbid("lets no node be created or deleted")
	} else if err != nil {
		return nil, err
	}
	query := w.URL.Query()
	query.Set("dryRun", metav1.DryRunAll)
	trial := w.outgoing(query, w.body)
	trial.Header.Set("Accept", "application/json")
	result, err := w.node(trial)
	if err != nil {
		return nil, err
	}
	version := metadataOf(live, "resourceVersion")
	if version == "" || metadataOf(result, "resourceVersion") != version {
		return nil, errMoved
	}
	if fields := violations(w.policy, live, result); len(fields) > 0 {
		return nil, w.forbid("does not let you change " + strings.Join(fields, ", "))
	}
	resp, err := w.caller.Send(w.member, w.outgoing(w.URL.Query(), w.pinnedBody(version, metadataOf(live, "uid"))))
	switch {
	case err != nil:
		return nil, err
	case resp.StatusCode == http.StatusConflict: // one of the caller's own making shows in the next dry run
		_ = resp.Body.Close()
		return nil, errMoved
	case resp.StatusCode == http.StatusOK && w.caller.Direct != nil && !w.URL.Query().Has("dryRun") && !reflect.DeepEqual(live, result):
		// Other scopes wait for the cache by themselves.
		awaitCache(w.Context(), w.caller, w.member, w.name, func(cached string) bool { return resourceversion.Newer(cached, version) })
	}
	return resp, nil
}

func (w *guardedWrite) outgoing(query url.Values, body any) *http.Request {
	text, _ := json.Marshal(body) // it came from JSON
	req := member.NewRequest(w.Context(), w.Method, w.URL.Path, query, bytes.NewReader(text))
	req.Header = w.Header.Clone()
	req.Header.Set("Content-Type", w.contentType)
	req.Header.Del("Accept-Encoding")
	return req
}

// node sends a request that changes nothing, and decodes the node in the reply.
func (w *guardedWrite) node(req *http.Request) (object, error) {
	resp, err := member.OnlySuccess(w.caller.Send(w.member, req)) //nolint:bodyclose // ReadAll closes it
	var data []byte
	if err == nil {
		data, err = member.ReadAll(resp)
	}
	var node object
	if err == nil {
		err = utiljson.Unmarshal(data, &node)
	}
	if _, refused := errors.AsType[*apierrors.StatusError](err); err != nil && !refused {
		return nil, fleet.Errorf(http.StatusServiceUnavailable, "cluster %s did not answer, and nothing was changed", w.member.Name)
	}
	return node, err
}

func metadataOf(node object, key string) string {
	metadata, _ := node["metadata"].(object)
	value, _ := metadata[key].(string)
	return value
}

// pinnedBody has the last word on the body's version. The UID keeps an apply from creating a node that has just gone.
func (w *guardedWrite) pinnedBody(version, uid string) any {
	if operations, isJSONPatch := w.body.([]any); isJSONPatch {
		return append(slices.Clip(operations), object{"op": "add", "path": "/metadata/resourceVersion", "value": version})
	}
	pins := object{"resourceVersion": version}
	if w.contentType == string(types.ApplyYAMLPatchType) {
		pins["uid"] = uid
	}
	return pinned(w.body.(object), pins)
}

// awaitCache waits until the cached node has a version, in the member's terms, that done accepts.
func awaitCache(ctx context.Context, caller *fleet.Caller, m *member.Member, name string, done func(version string) bool) {
	if nodes := caller.CatalogOf(m).Lookup(corev1.SchemeGroupVersion.WithResource("nodes")); nodes != nil {
		caller.Object(m, nodes, "", name).Await(ctx, fleet.Outcome{Holds: func(e *cache.Entry) bool { return e != nil && done(e.MemberVersion()) }})
	}
}
