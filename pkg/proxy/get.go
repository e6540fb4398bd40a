package proxy

import (
	"context"
	"fmt"
	"net/http"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"fleetlens.io/fleetlens/internal/fleet"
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
	if err != nil {
		return err
	}
	if r.query.Get("resourceVersion") != "" {
		if err := r.getCached(w, f, object, ""); err == nil || apierrors.IsNotFound(err) || apierrors.IsForbidden(err) {
			return err
		}
	}
	r.query.Del("resourceVersion")
	return r.getLive(w, f, object)
}

func (r *request) getLive(w http.ResponseWriter, f format, object *fleet.Object) error {
	ctx, cancel := context.WithCancel(r.Context())
	defer cancel()
	req, replies := r.outgoing(ctx, object, f, "", nil), make(chan *reply, 1)
	go func() { replies <- r.roundTrip(object, req) }()

	var rp *reply
	select {
	case rp = <-replies:
	case <-time.After(liveGetPatience):
		if r.getCached(w, f, object, fmt.Sprintf("cluster %s has not answered within %s", object.Member.Name, liveGetPatience)) == nil {
			return nil
		}
		rp = <-replies
	}
	fleet.Warn(r.Context(), rp.warnings...)
	if rp.err == nil {
		return r.sendReply(w, f, object, rp)
	}
	if statusOf(rp.err).Code >= http.StatusInternalServerError && r.getCached(w, f, object, rp.err.Error()) == nil {
		return nil
	}
	return rp.err
}

// getCached answers from the cache, or returns an error without answering. instead says why the owner does not.
func (r *request) getCached(w http.ResponseWriter, f format, object *fleet.Object, instead string) error {
	if r.info.Subresource != "" {
		return fmt.Errorf("the cache has no %s", r.info.Subresource)
	}
	e, version, err := object.FromCache(r.Context())
	if err != nil {
		return err
	}
	if instead != "" {
		fleet.Warn(r.Context(), "this answer is from the cache: "+instead)
	}
	r.sendEntry(w, http.StatusOK, f, object, e, version)
	return nil
}
