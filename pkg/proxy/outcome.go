package proxy

import (
	"cmp"
	"net/http"

	"github.com/tidwall/gjson"

	"fleetlens.io/fleetlens/internal/cache"
	"fleetlens.io/fleetlens/internal/fleet"
	"fleetlens.io/fleetlens/internal/object/rewrite"
)

// outcomeOf says what the cache will show after a write that succeeded, if the write stored anything. uid is the
// cached object's from before the write.
func (r *request) outcomeOf(body rewrite.Body, rp *reply, uid string) (_ fleet.Outcome, stored bool) {
	if r.isDryRun(body) {
		return fleet.Outcome{}, false
	}
	if rp.status != nil && rp.status.Details != nil {
		uid = cmp.Or(string(rp.status.Details.UID), uid)
	}
	if rp.entry != nil {
		uid = rp.entry.UID()
	}
	gone := func(e *cache.Entry) bool { return e == nil || e.UID() != uid }

	switch {
	case r.info.Subresource == "eviction":
		return fleet.Outcome{Holds: func(e *cache.Entry) bool { return gone(e) || e.Deleting() }}, true
	case r.info.Subresource == "binding":
		return fleet.Outcome{Holds: func(e *cache.Entry) bool {
			if gone(e) {
				return true
			}
			node, _ := e.Field(cache.FieldNode)
			return node != ""
		}}, true
	case rp.entry == nil || rp.entry.MemberVersion() == "":
		return fleet.Outcome{Holds: gone}, r.Method == http.MethodDelete
	case r.Method == http.MethodDelete && !rp.entry.Deleting(), rp.entry.Deleting() && nothingHoldsBack(rp.object):
		return fleet.Outcome{Reply: rp.entry, Holds: gone}, true
	}
	return fleet.Outcome{Reply: rp.entry}, true
}

// isDryRun goes by the body alone for a delete that has one, as kube-apiserver does.
func (r *request) isDryRun(body rewrite.Body) bool {
	if r.Method == http.MethodDelete && body.JSON != "" {
		return gjson.Get(body.JSON, "dryRun.0").Exists()
	}
	return r.query.Has("dryRun") || r.info.Subresource == "eviction" && gjson.Get(body.JSON, "deleteOptions.dryRun.0").Exists()
}

// nothingHoldsBack reports whether an object that is being deleted goes at once.
func nothingHoldsBack(object string) bool {
	held := gjson.GetMany(object, "metadata.finalizers.0", "spec.finalizers.0", "metadata.deletionGracePeriodSeconds")
	return !held[0].Exists() && !held[1].Exists() && held[2].Int() == 0
}
