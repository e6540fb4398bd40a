package fleet

import (
	"bytes"
	"cmp"
	"context"
	"io"
	"net/http"
	"strings"
	"time"

	"github.com/tidwall/gjson"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	apirequest "k8s.io/apiserver/pkg/endpoints/request"

	"fleetlens.io/fleetlens/internal/history"
	"fleetlens.io/fleetlens/internal/member"
	"fleetlens.io/fleetlens/internal/object/rewrite"
	"fleetlens.io/fleetlens/internal/query/change"
)

// maxAttributedBytes bounds the reply that is looked into for the change that a write has made.
const maxAttributedBytes = 4 << 20

// attributing returns a sender that tells the history which change the caller's write has made. A member's reply names
// the object's new version, and that is what the change is known by when the stream brings it.
func (c *Caller) attributing(info *apirequest.RequestInfo, send sender) sender {
	recorder := c.fleet.options.Ingester.History
	return func(m *member.Member, req *http.Request) (*http.Response, error) {
		// A node policy reads the node through this sender too.
		if recorder == nil || req.Method == http.MethodGet || IsConnection(info, req) || req.URL.Query().Has("dryRun") {
			return send(m, req)
		}
		user := c.userIn(req.Context(), m)
		if user == "" {
			return send(m, req)
		}
		options := &bytes.Buffer{}
		if req.Method == http.MethodDelete && req.Body != nil && req.Body != http.NoBody {
			req.Body = peek(req.Body, options)
		}
		write := history.Write{Began: time.Now(), User: user, IsNotable: info.Subresource != "status"}
		resp, err := send(m, req)
		// A deletion's options are in its body. That one word is in no other option, in any format.
		if err != nil || resp.StatusCode/100 != 2 || bytes.Contains(options.Bytes(), []byte(metav1.DryRunAll)) {
			return resp, err
		}
		reply := &bytes.Buffer{}
		resp.Body = peek(resp.Body, reply)
		body, unreadable := rewrite.ParseBody(resp.Header.Get("Content-Type"), reply.Bytes())
		if unreadable != nil {
			return resp, nil
		}
		object := gjson.Parse(body.JSON)
		if object.Get("kind").Str == "Table" {
			object = object.Get("rows.0.object")
		}
		uid, version := cmp.Or(object.Get("metadata.uid").Str, object.Get("details.uid").Str), object.Get("metadata.resourceVersion").Str
		if write.ID = change.ID(m.Name, uid, version); uid != "" && version != "" {
			recorder.Attribute(write)
		}
		if write.ID = change.ID(m.Name, uid, ""); uid != "" && req.Method == http.MethodDelete {
			recorder.Attribute(write)
		}
		return resp, nil
	}
}

// userIn returns the name by which the caller's writes to a member are recorded, or "". A person's own credentials are
// known by the name that the member gives them, unless there are several of which any may be the one that writes.
func (c *Caller) userIn(ctx context.Context, m *member.Member) string {
	if !c.IsPersonal() {
		return c.Identity.GetName()
	} else if len(m.Spec().Alternates) > 0 {
		return ""
	}
	key := [2]uint64{m.ID, m.IdentityEpoch()}
	if name, isKnown := c.fleet.ownNames.Load(key); isKnown {
		return name.(string)
	}
	req := member.NewRequest(ctx, http.MethodPost, "/apis/authentication.k8s.io/v1/selfsubjectreviews", nil, strings.NewReader("{}"))
	req.Header.Set("Content-Type", runtime.ContentTypeJSON)
	resp, err := member.OnlySuccess(c.Send(m, req)) //nolint:bodyclose // ReadAll closes it
	if err != nil {
		return ""
	}
	body, err := member.ReadAll(resp)
	name := gjson.GetBytes(body, "status.userInfo.username").Str
	if err == nil {
		c.fleet.ownNames.Store(key, name)
	}
	return name
}

// peek reads the start of a body into a buffer, and returns a body that is whole again. An error comes again after that start.
func peek(body io.ReadCloser, start *bytes.Buffer) io.ReadCloser {
	rest := io.Reader(body)
	if _, err := start.ReadFrom(io.LimitReader(body, maxAttributedBytes)); err != nil {
		rest = failedReader{err}
	}
	return struct {
		io.Reader
		io.Closer
	}{io.MultiReader(bytes.NewReader(start.Bytes()), rest), body}
}

type failedReader struct{ err error }

func (r failedReader) Read([]byte) (int, error) { return 0, r.err }
