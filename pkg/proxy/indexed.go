package proxy

import (
	"context"
	"encoding/json"
	"io"
	"net/http"
	"net/url"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/watch"

	"fleetlens.io/fleetlens/internal/cache"
	"fleetlens.io/fleetlens/internal/fleet"
	"fleetlens.io/fleetlens/internal/member"
	"fleetlens.io/fleetlens/internal/member/listwatch"
	"fleetlens.io/fleetlens/internal/object/rawjson"
	"fleetlens.io/fleetlens/internal/object/resourceversion"
	"fleetlens.io/fleetlens/internal/object/table"
)

// A kind in the index has no lists or watches, but kubectl delete, wait and rollout status use both to follow one
// name@cluster. Its member answers those, as the caller.

// maxIndexedWatch is how long such a watch outlasts a change of the caller's rights, or of the scope.
const maxIndexedWatch = 5 * time.Minute

// indexedObject returns the one object that a list or a watch of a kind in the index asks for, or nil.
func (r *request) indexedObject(o *listOptions) *fleet.Object {
	name, byName := o.Selection.Common.Exactly(cache.FieldName)
	if !byName || o.Selection.Pinned == "" || r.resource.Namespaced && o.Namespace == "" || len(r.caller.Placement(o.Read).Indexed) == 0 {
		return nil
	}
	return r.caller.Object(r.caller.Member(o.Selection.Pinned), r.resource, o.Namespace, name)
}

// listIndexed answers with the object's own version as the list's, which is all that a watch can resume from.
func (p *proxy) listIndexed(w http.ResponseWriter, r *request, o *listOptions) error {
	if o.Continue != "" || o.ResourceVersionMatch == metav1.ResourceVersionMatchExact {
		return fleet.Errorf(http.StatusBadRequest, "%s are kept in OpenSearch, so the fleet has no versions of them to page through or go back to", r.resource)
	}
	visibility, entries, version, err := p.present(r, o)
	if err != nil {
		return err
	}
	rd := r.newRenderer(o.format, r.qualifiesList(o, nil), visibility.Columns)
	r.sendList(w, visibility, rd, version, "", slices.Values(entries), p.fleet.Cache.Collection(r.resource.GVR).Number)
	return nil
}

// present lists the name in its member. The version is 0 if nothing has it.
func (p *proxy) present(r *request, o *listOptions) (_ *fleet.Visibility, _ []*cache.Entry, version int64, _ error) {
	visibility, entries, err := r.caller.ListLive(r.Context(), o.Read, o.format.form == tableRow)
	for _, e := range entries {
		version = max(version, p.fleet.Cache.Collection(r.resource.GVR).Number(e))
	}
	return visibility, entries, version, err
}

func (p *proxy) watchIndexed(w http.ResponseWriter, r *request, o *listOptions, object *fleet.Object, initial bool) error {
	timeout := maxIndexedWatch
	if o.TimeoutSeconds != nil && *o.TimeoutSeconds > 0 && *o.TimeoutSeconds < int64(timeout.Seconds()) {
		timeout = time.Duration(*o.TimeoutSeconds) * time.Second
	}
	watching, cancel := context.WithTimeout(r.Context(), timeout)
	defer cancel()
	// The member's watch is opened before the list, so that nothing falls between them.
	req := member.NewRequest(watching, http.MethodGet, r.resource.Path(o.Namespace), url.Values{
		"watch": {"true"}, "includeObject": {string(metav1.IncludeObject)},
		"labelSelector": {o.Selection.Common.LabelSelector()}, "fieldSelector": {o.Selection.Common.FieldSelector()},
	}, nil)
	if o.format.form == tableRow {
		req.Header.Set("Accept", listwatch.AcceptTable)
	}
	resp, err := member.OnlySuccess(r.caller.Send(object.Member, req)) //nolint:bodyclose // closed below, or by OnlySuccess
	if err != nil {
		return err
	}
	defer resp.Body.Close()
	visibility, entries, version, err := p.present(r, o)
	if err != nil {
		return err
	}
	r.auditMembers(object.Member.Name)
	r.serveEvents(w, func(ctx context.Context, out eventSink) {
		defer context.AfterFunc(ctx, cancel)()
		if !initial && o.version != 0 && o.version != version {
			sendError(out, fleet.Errorf(http.StatusGone, "too old resource version: %s have no history in the fleet: list again", r.resource))
			return
		}
		s := &indexedWatch{
			watchSession: watchSession{listOptions: o, out: out, rd: r.newRenderer(o.format, r.qualifiesList(o, nil), visibility.Columns)},
			object:       object, collection: p.fleet.Cache.Collection(r.resource.GVR), listed: entries,
		}
		if initial {
			s.sendListed(r.caller.Version())
		}
		s.relay(resp.Body)
	})
	return nil
}

type indexedWatch struct {
	watchSession
	object     *fleet.Object
	collection *cache.Collection
	listed     []*cache.Entry
}

func (s *indexedWatch) send(kind watch.EventType, e *cache.Entry) {
	if s.rd.columns != nil && !s.sentColumns {
		s.rd.columns = table.Merge([]*table.Layout{e.Source().Layout})
	}
	s.out.send(func(dst []byte) []byte {
		return s.appendChange(dst, fleet.Change{Type: kind, Entry: e, Version: s.collection.Number(e)})
	})
}

func (s *indexedWatch) sendListed(version int64) {
	for _, e := range s.listed {
		s.send(watch.Added, e)
		version = s.collection.Number(e)
	}
	if s.SendInitialEvents != nil {
		s.sendBookmark(version, true)
	}
}

// relay passes on the events that came after the list, until either side ends.
func (s *indexedWatch) relay(body io.Reader) {
	var source *cache.Source
	for events := json.NewDecoder(io.LimitReader(body, member.MaxReplyBytes)); s.out.flush(); {
		var event metav1.WatchEvent
		if events.Decode(&event) != nil {
			return
		}
		if event.Type == string(watch.Error) {
			var failure apierrors.StatusError
			_ = json.Unmarshal(event.Object.Raw, &failure.ErrStatus) // at worst, a failure without a cause
			sendError(s.out, &failure)
			return
		}
		single, err := table.ReadSingle(rawjson.View(event.Object.Raw))
		if source == nil {
			source = fleet.LiveSource(s.object.Member, s.object.Resource, single.Columns)
		}
		var e *cache.Entry
		if err == nil {
			e, err = source.LiveEntry(rawjson.Bytes(single.Object), rawjson.Bytes(single.Cells))
		}
		if err != nil {
			sendError(s.out, fleet.Errorf(http.StatusBadGateway, "cluster %s sent an event that cannot be read: %v", s.object.Member.Name, err))
			return
		}
		if len(s.listed) == 0 || resourceversion.Newer(e.MemberVersion(), s.listed[0].MemberVersion()) {
			s.send(watch.EventType(event.Type), e)
		}
	}
}
