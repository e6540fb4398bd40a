package search

import (
	"cmp"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"hash/fnv"
	"net/http"
	"time"

	"fleetlens.io/fleetlens/internal/cache"
	"fleetlens.io/fleetlens/internal/fleet"
	"fleetlens.io/fleetlens/internal/object/resourceversion"
	searchv1alpha1 "fleetlens.io/fleetlens/pkg/apis/search/v1alpha1"
)

// token is where a page starts. Each page is worked out from the same snapshot and the same now, and with the
// caller's rights checked again. So a forged token gains nothing.
type token struct {
	Version int64
	Now     time.Time
	Offset  int
	// Spec and View are hashes of the question, and of which members answered it.
	Spec, View uint64

	// Point is the handle of a remote store's snapshot.
	Point string `json:",omitempty"`

	// Change is where a page of changes has ended.
	Change *changeCursor `json:",omitempty"`

	// The rest spares a page of rows from going through the other pages' objects. Failures are those of where.
	Last     *lastRow                    `json:",omitempty"`
	Total    int64                       `json:",omitempty"`
	Failures *searchv1alpha1.Unevaluated `json:",omitempty"`
}

type lastRow struct {
	cache.Key
	APIVersion, Kind string
	Created          int64
}

type page struct {
	token
	limit int
}

func newPage(spec searchv1alpha1.QuerySpec) (page, error) {
	p, given := page{limit: int(cmp.Or(spec.Limit, defaultLimit))}, spec.Continue
	p.Offset, p.Now = int(spec.Offset), time.Now()
	spec.Limit, spec.Offset, spec.Continue = 0, 0, ""
	hash := fnv.New64a()
	if err := json.NewEncoder(hash).Encode(spec); err != nil {
		return p, err
	}
	p.Spec = hash.Sum64()
	if given == "" {
		return p, nil
	}
	text, err := base64.RawURLEncoding.DecodeString(given)
	switch {
	case err != nil || json.Unmarshal(text, &p.token) != nil || p.Version < resourceversion.Min || p.Offset < 0:
		return p, invalid(specPath("continue"), "it is not the status.continue of a query")
	case p.Spec != hash.Sum64():
		return p, invalid(specPath("continue"), "it belongs to another query: only limit may change between pages")
	}
	return p, nil
}

// holds reports whether the result at a place is on the page.
func (p page) holds(place int) bool { return place >= p.Offset && place-p.Offset < p.limit }

func cut[T any](p page, all []T) []T {
	rest := all[min(p.Offset, len(all)):]
	return rest[:min(p.limit, len(rest))]
}

// resume refuses a later page whose places no longer mean what they did.
func (p page) resume(v *view) error {
	if p.Version != 0 && p.View != v.hash() {
		return fleet.Errorf(http.StatusGone, "the clusters that answer have changed since the first page: start again")
	}
	return nil
}

// next returns the token for the page after a reply, if there is one.
func (p page) next(v *view, status *searchv1alpha1.QueryStatus) *token {
	next := p.token
	next.Offset += len(status.Rows) + len(status.Groups) + len(status.Drift)
	if int64(next.Offset) >= status.Total || next.Offset == p.Offset {
		return nil
	}
	next.Version, next.View = cmp.Or(v.version, v.caller.Version()), v.hash()
	next.Point = v.stores.handle()
	if len(status.Rows) > 0 {
		row := status.Rows[len(status.Rows)-1]
		next.Last = &lastRow{cache.Key{Namespace: row.Namespace, Name: row.Name, Cluster: row.Cluster}, row.APIVersion, row.Kind, row.Created.Unix()}
		next.Total = status.Total
		if len(status.Unevaluated) > 0 && status.Unevaluated[0].Field == specPath("where").String() {
			next.Failures = &status.Unevaluated[0]
		}
	}
	for _, r := range v.reads {
		// A table that jumps does not come back for its snapshots, and must not push out those of others.
		if r.listing != nil && (p.Version != 0 || p.Offset == 0) {
			r.listing.Keep()
		}
	}
	return &next
}

func (t *token) String() string {
	text, _ := json.Marshal(t)
	return base64.RawURLEncoding.EncodeToString(text)
}

func (v *view) hash() uint64 {
	hash := fnv.New64a()
	for _, r := range v.reads {
		if r.visibility != nil {
			fmt.Fprintln(hash, r.resource.GVR, r.namespace, r.visibility.Clusters(), r.isRemote())
		}
		if v.comparing {
			for _, part := range r.parts {
				fmt.Fprintln(hash, part.Name, part.State)
			}
		}
	}
	return hash.Sum64()
}
