package proxy

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime"

	"fleetlens.io/fleetlens/internal/fleet"
	"fleetlens.io/fleetlens/internal/object/table"
)

// liveGetPatience is how long a get waits for the owner before the cache answers instead.
const liveGetPatience = 2 * time.Second

// get reads an object in its owner, since apply, cordon and taint decide what to write from what they read.
func (p *proxy) get(w http.ResponseWriter, r *request) error {
	f, err := r.format()
	if err != nil {
		return err
	}
	version, err := fleet.ParseVersion(r.query.Get("resourceVersion"))
	if err != nil {
		return err
	}
	if err := p.fleet.RefuseFuture(version); err != nil {
		return err
	}
	object, err := r.locate(r.info.Name)
	if ambiguous, ok := errors.AsType[fleet.AmbiguousError](err); ok && f.form == tableRow {
		return r.getEveryCopy(w, f, ambiguous.Clusters)
	} else if err != nil {
		return err
	}
	if r.kubectlCommand() == "apply" && len(object.Lacking) > 0 { // it writes nothing if the one copy is as the file says
		r.warnOfOwner(object)
	}
	rp := r.read(f, object)
	if rp.err != nil {
		return rp.err
	}
	return r.sendReply(w, f, object, rp)
}

// getEveryCopy answers with a Table that has a row for each member's copy of a name.
func (r *request) getEveryCopy(w http.ResponseWriter, f format, clusters []string) error {
	r.auditMembers(clusters...)
	replies := make([]*reply, len(clusters))
	var reading sync.WaitGroup
	for i, cluster := range clusters {
		reading.Go(func() {
			object := r.caller.Object(r.caller.Member(cluster), r.resource, r.info.Namespace, r.info.Name)
			replies[i] = r.read(f, object)
			if rp := replies[i]; rp.entry != nil && rp.version == 0 {
				rp.version = object.Version(r.Context(), rp.entry)
			} else if rp.err == nil && rp.entry == nil {
				rp.err = fleet.Errorf(http.StatusBadGateway, "cluster %s answered with no object", cluster)
			}
		})
	}
	reading.Wait()
	var rows []fleet.Change
	var layouts []*table.Layout
	var warnings []string
	var failure error
	for i, rp := range replies {
		switch {
		case rp.err == nil:
			rows, layouts = append(rows, fleet.Change{Entry: rp.entry, Version: rp.version}), append(layouts, rp.entry.Source().Layout)
		case !apierrors.IsNotFound(rp.err):
			failure, warnings = rp.err, append(warnings, fmt.Sprintf("cluster %s is left out: %v", clusters[i], rp.err))
		}
	}
	if len(rows) == 0 {
		return cmp.Or(failure, replies[0].err)
	}
	r.caller.WarnPartial(r.Context(), warnings...)
	rd := r.newRenderer(f, r.caller.Scope.QualifiedNames, func() *table.Merged { return table.Merge(layouts) })
	out := r.newOutput(w, http.StatusOK, runtime.ContentTypeJSON)
	out.buffer = r.appendIndented(out.buffer, rd.appendRows(nil, rows))
	out.finish()
	return nil
}

// read gets an object from its member, or from the cache if the request allows that or the member does not answer.
func (r *request) read(f format, object *fleet.Object) *reply {
	if r.caller.IsPast() && r.info.Subresource == "" {
		return r.readCache(object, "")
	} else if r.query.Get("resourceVersion") != "" {
		if rp := r.readCache(object, ""); rp.err == nil || apierrors.IsNotFound(rp.err) || apierrors.IsForbidden(rp.err) {
			return rp
		}
	}
	ctx, cancel := context.WithCancel(r.Context())
	defer cancel()
	req, replies := r.outgoing(ctx, object, f, "", nil), make(chan *reply, 1)
	go func() { replies <- r.roundTrip(object, req) }()

	var rp *reply
	select {
	case rp = <-replies:
	case <-time.After(liveGetPatience):
		if cached := r.readCache(object, fmt.Sprintf("cluster %s has not answered within %s", object.Member.Name, liveGetPatience)); cached.err == nil {
			return cached
		}
		rp = <-replies
	}
	fleet.Warn(r.Context(), rp.warnings...)
	if rp.err != nil && statusOf(rp.err).Code >= http.StatusInternalServerError {
		if cached := r.readCache(object, rp.err.Error()); cached.err == nil {
			return cached
		}
	}
	return rp
}

// readCache gets an object from the cache. instead says why not from its owner.
func (r *request) readCache(object *fleet.Object, instead string) *reply {
	if r.info.Subresource != "" {
		return &reply{err: fmt.Errorf("the cache has no %s", r.info.Subresource)}
	}
	e, version, err := object.FromCache(r.Context())
	if err == nil && instead != "" {
		r.caller.WarnPartial(r.Context(), "this answer is from the cache: "+instead)
	}
	return &reply{code: http.StatusOK, entry: e, version: version, err: err}
}
