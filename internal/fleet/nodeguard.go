package fleet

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

	"fleetlens.io/fleetlens/internal/cache"
	"fleetlens.io/fleetlens/internal/member"
	"fleetlens.io/fleetlens/internal/object/resourceversion"
	"fleetlens.io/fleetlens/internal/object/rewrite"
	fleetv1alpha1 "fleetlens.io/fleetlens/pkg/apis/fleet/v1alpha1"
)

// guardTries is how often a write is checked again because the node changed meanwhile, before it is a conflict.
const guardTries = 5

// sendToNode sends a write to a Node, if it keeps to the member's nodeWrites policy.
func (c *Caller) sendToNode(m *member.Member, req *http.Request, name string, policy *fleetv1alpha1.NodeWrites, send sender) (*http.Response, error) {
	w := &guardedWrite{Request: req, caller: c, member: m, send: send, policy: policy, name: name}
	if name == "" || req.Method != http.MethodPut && req.Method != http.MethodPatch {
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
	caller *Caller
	member *member.Member
	send   sender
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
	live, err := w.node(member.NewRequest(w.Context(), http.MethodGet, "/api/v1/nodes/"+w.name, nil, nil))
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
	resp, err := w.send(w.member, w.outgoing(w.URL.Query(), w.pinnedBody(version, metadataOf(live, "uid"))))
	switch {
	case err != nil:
		return nil, err
	case resp.StatusCode == http.StatusConflict: // one of the caller's own making shows in the next dry run
		_ = resp.Body.Close()
		return nil, errMoved
	case resp.StatusCode == http.StatusOK && w.caller.Direct != nil && !w.URL.Query().Has("dryRun") && !reflect.DeepEqual(live, result):
		// Other scopes wait for the cache by themselves.
		w.caller.AwaitNode(w.Context(), w.member, w.name, func(cached string) bool { return resourceversion.Newer(cached, version) })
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
func (w *guardedWrite) node(req *http.Request) (jsonObject, error) {
	resp, err := member.OnlySuccess(w.send(w.member, req)) //nolint:bodyclose // ReadAll closes it
	var data []byte
	if err == nil {
		data, err = member.ReadAll(resp)
	}
	var node jsonObject
	if err == nil {
		err = utiljson.Unmarshal(data, &node)
	}
	if _, refused := errors.AsType[*apierrors.StatusError](err); err != nil && !refused {
		return nil, Errorf(http.StatusServiceUnavailable, "cluster %s did not answer, and nothing was changed", w.member.Name)
	}
	return node, err
}

func metadataOf(node jsonObject, key string) string {
	metadata, _ := node["metadata"].(jsonObject)
	value, _ := metadata[key].(string)
	return value
}

// pinnedBody has the last word on the body's version. The UID keeps an apply from creating a node that has just gone.
func (w *guardedWrite) pinnedBody(version, uid string) any {
	if operations, isJSONPatch := w.body.([]any); isJSONPatch {
		return append(slices.Clip(operations), jsonObject{"op": "add", "path": "/metadata/resourceVersion", "value": version})
	}
	pins := jsonObject{"resourceVersion": version}
	if w.contentType == string(types.ApplyYAMLPatchType) {
		pins["uid"] = uid
	}
	return rewrite.WithMetadata(w.body.(jsonObject), pins)
}

// AwaitNode waits until the cached node has a version, in the member's terms, that done accepts.
func (c *Caller) AwaitNode(ctx context.Context, m *member.Member, name string, done func(version string) bool) {
	if nodes := c.CatalogOf(m).Lookup(corev1.SchemeGroupVersion.WithResource("nodes")); nodes != nil {
		c.Object(m, nodes, "", name).Await(ctx, Outcome{Holds: func(e *cache.Entry) bool { return e != nil && done(e.MemberVersion()) }})
	}
}
