package proxy

import (
	"bytes"
	"context"
	"encoding/json"
	"io"
	"maps"
	"net/http"
	"strconv"
	"strings"

	"github.com/tidwall/gjson"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	utilnet "k8s.io/apimachinery/pkg/util/net"

	"fleetlens.io/fleetlens/internal/cache"
	"fleetlens.io/fleetlens/internal/fleet"
	"fleetlens.io/fleetlens/internal/member"
	"fleetlens.io/fleetlens/internal/member/listwatch"
	"fleetlens.io/fleetlens/internal/object/rawjson"
	"fleetlens.io/fleetlens/internal/object/table"
)

// reply is a member's answer about one object.
type reply struct {
	code        int
	contentType string
	body        []byte
	warnings    []string
	// err is set if the member failed or refused.
	err error
	// object and entry are set if the body is an object, and status if it is a Status.
	object string
	entry  *cache.Entry
	status *metav1.Status
	// version is the entry's fleet resourceVersion, if that is known already.
	version int64
}

// outgoing returns the request as it goes to an object's member, with the caller's query.
func (r *request) outgoing(ctx context.Context, object *fleet.Object, f format, contentType string, body []byte) *http.Request {
	path := object.Path()
	if r.info.Subresource != "" {
		path = object.Path(r.info.Subresource)
	}
	query := maps.Clone(r.query)
	query.Del("pretty")
	var reader io.Reader
	if body != nil {
		reader = bytes.NewReader(body)
	}
	if f.form == tableRow {
		query.Set("includeObject", string(metav1.IncludeObject))
	}
	method := r.Method
	if method == http.MethodHead || method == http.MethodGet {
		method = http.MethodGet
		query.Del("resourceVersion") // it is the fleet's, and the member's present is never older
	}
	req := member.NewRequest(ctx, method, path, query, reader)
	// The user agent is the default field manager.
	for _, name := range []string{"User-Agent", "Kubectl-Command", "Kubectl-Session"} {
		if value := r.Header.Get(name); value != "" {
			req.Header.Set(name, value)
		}
	}
	if body != nil {
		req.Header.Set("Content-Type", contentType)
	}
	if f.form == tableRow {
		req.Header.Set("Accept", listwatch.AcceptTable)
	}
	return req
}

// roundTrip sends a request to an object's member and reads the answer. It leaves the caller's own reply alone, so
// it may run beside the handler.
func (r *request) roundTrip(object *fleet.Object, req *http.Request) *reply {
	resp, err := r.options.Send(object.Caller, object.Member, req) //nolint:bodyclose // ErrorFrom or ReadAll closes it
	if err != nil {
		return &reply{err: err}
	}
	rp := &reply{code: resp.StatusCode, contentType: resp.Header.Get("Content-Type")}
	warnings, _ := utilnet.ParseWarningHeaders(resp.Header.Values("Warning"))
	for _, warning := range warnings {
		rp.warnings = append(rp.warnings, warning.Text)
	}
	if resp.StatusCode/100 != 2 {
		rp.err = memberError(object, member.ErrorFrom(resp))
		return rp
	}
	rp.body, err = member.ReadAll(resp)
	if err != nil {
		rp.err = fleet.Unanswered(object.Member, req.Method, err)
		return rp
	}
	if err := rp.open(object); err != nil {
		rp.err = fleet.Errorf(http.StatusBadGateway, "cluster %s answered %s, with a body that cannot be read: %v", object.Member.Name, resp.Status, err)
	}
	return rp
}

func (rp *reply) open(object *fleet.Object) error {
	if !strings.HasPrefix(rp.contentType, runtime.ContentTypeJSON) || len(rp.body) == 0 {
		return nil
	}
	if !gjson.ValidBytes(rp.body) {
		return json.Unmarshal(rp.body, new(struct{}))
	}
	single, err := table.ReadSingle(rawjson.View(rp.body))
	switch {
	case err != nil:
		return err
	case gjson.Get(single.Object, "kind").Str == "Status" && object.Resource.Kind != "Status":
		rp.status = &metav1.Status{}
		return json.Unmarshal(rawjson.Bytes(single.Object), rp.status)
	case gjson.Get(single.Object, "metadata").IsObject():
		rp.object = single.Object
		source := fleet.LiveSource(object.Member, object.Resource, single.Columns)
		rp.entry, err = source.LiveEntry(rawjson.Bytes(single.Object), rawjson.Bytes(single.Cells))
	}
	return err
}

// memberError passes a member's error on, with the name as it was asked for.
func memberError(object *fleet.Object, err *apierrors.StatusError) error {
	status := &err.ErrStatus
	useAskedName(object, status)
	switch {
	case status.Code < http.StatusBadRequest: // a redirect, which the aggregator would not pass on
		status.Code = http.StatusBadGateway
		fallthrough
	case status.Code >= http.StatusInternalServerError:
		status.Message = "cluster " + object.Member.Name + ": " + status.Message
	}
	return err
}

func useAskedName(object *fleet.Object, status *metav1.Status) {
	if object.Named && status.Details != nil && status.Details.Name == object.Name && object.Name != "" {
		status.Details.Name = object.AskedName()
		status.Message = strings.Replace(status.Message, strconv.Quote(object.Name), strconv.Quote(object.AskedName()), 1)
	}
}

// sendReply answers with what a member answered, in the fleet's terms.
func (r *request) sendReply(w http.ResponseWriter, f format, object *fleet.Object, rp *reply) error {
	switch {
	case rp.version != 0:
		r.sendEntry(w, rp.code, f, object, rp.entry, rp.version)
	case rp.entry != nil:
		r.sendEntry(w, rp.code, f, object, rp.entry, object.Version(r.Context(), rp.entry))
	case rp.status != nil:
		useAskedName(object, rp.status)
		return r.respond(w, rp.code, runtime.ContentTypeJSON, rp.status)
	default: // an aggregated API's subresource may answer with anything
		out := r.newOutput(w, rp.code, rp.contentType)
		out.buffer = append(out.buffer, rp.body...)
		out.finish()
	}
	return nil
}

func (r *request) sendEntry(w http.ResponseWriter, code int, f format, object *fleet.Object, e *cache.Entry, version int64) {
	rd := r.newRenderer(f, r.qualifies(object), func() *table.Merged { return table.Merge([]*table.Layout{e.Source().Layout}) })
	out := r.newOutput(w, code, runtime.ContentTypeJSON)
	if r.flag("pretty") {
		out.buffer = r.appendIndented(out.buffer, rd.appendSingle(nil, e, version, true))
	} else {
		out.buffer = append(rd.appendSingle(out.buffer, e, version, true), '\n')
	}
	out.finish()
}
