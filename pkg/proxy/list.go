package proxy

import (
	"iter"
	"net/http"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"fleetlens.io/fleetlens/internal/cache"
	"fleetlens.io/fleetlens/internal/fleet"
)

func (p *proxy) list(w http.ResponseWriter, r *request) error {
	o, err := r.listOptions()
	if err != nil {
		return err
	}
	at, err := p.startOfPage(r, o)
	if err != nil {
		return err
	}
	listing, err := r.caller.List(r.Context(), o.Read, at.Version)
	if err != nil {
		return err
	}
	if o.Continue == "" {
		at.Qualified = r.qualifiesList(o, func() bool { return r.caller.Pinned(r.Context(), listing) })
		if err := r.guardCopies(o, listing, at.Qualified); err != nil {
			return err
		}
	}
	items, next := listing.After(at.After), ""
	if o.Limit > 0 && listing.HasPages() && !r.wantsAllPages(o) { // one page for all is allowed, and there is no snapshot to come back to
		page, more := firstOf(items, o.Limit)
		if items = slices.Values(page); more {
			listing.Keep()
			next = cursor{listing.Version(), at.Resource, page[len(page)-1].Key(), at.Qualified}.String()
		}
	}
	rd := r.newRenderer(o.format, at.Qualified, listing.Columns)
	r.sendList(w, listing, rd, next, items)
	return nil
}

// startOfPage returns where a list starts. Its version is 0 for the present.
func (p *proxy) startOfPage(r *request, o *listOptions) (cursor, error) {
	resource := r.resource.String()
	switch {
	case o.Continue != "" && o.version != 0:
		return cursor{}, apierrors.NewBadRequest("specifying resource version is not allowed when using continue")
	case o.Continue != "":
		return parseCursor(o.Continue, resource)
	case o.ResourceVersionMatch == metav1.ResourceVersionMatchExact:
		return cursor{Version: o.version, Resource: resource}, p.fleet.RefuseFuture(o.version)
	}
	return cursor{Resource: resource}, p.fleet.RefuseFuture(o.version)
}

func firstOf(items iter.Seq[*cache.Entry], limit int64) (page []*cache.Entry, more bool) {
	for e := range items {
		if int64(len(page)) == limit {
			return page, true
		}
		page = append(page, e)
	}
	return page, false
}

func (r *request) sendList(w http.ResponseWriter, listing *fleet.Listing, rd *renderer, next string, items iter.Seq[*cache.Entry]) {
	r.caller.WarnPartial(r.Context(), listing.Warnings...)
	r.auditMembers(listing.Clusters()...)
	out := r.newOutput(w, http.StatusOK, runtime.ContentTypeJSON)
	defer out.finish()
	out.buffer = rd.appendListStart(out.buffer, listing.Version(), next, true)
	pretty, separator := r.flag("pretty"), ""
	if !pretty {
		rd.out = out
	}
	for e := range items {
		out.buffer = append(out.buffer, separator...)
		if pretty {
			out.buffer = r.appendIndented(out.buffer, rd.appendItem(nil, e, listing.VersionOf(e)))
		} else {
			out.buffer = rd.appendItem(out.buffer, e, listing.VersionOf(e))
		}
		if separator = ","; !out.spill() {
			return
		}
	}
	out.buffer = append(out.buffer, "]}\n"...)
}
