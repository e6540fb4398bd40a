package opensearch

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"fleetlens.io/fleetlens/internal/cache"
	"fleetlens.io/fleetlens/internal/member"
	"fleetlens.io/fleetlens/internal/object/table"
)

const recordsPerPage = 2000

// ErrSuperseded says that a record is no longer as its writer left it: another worker has it, or it was lost.
var ErrSuperseded = errors.New("its record in the index was changed or lost")

// Stream names one resource of one member, in one namespace or in all.
type Stream struct {
	Cluster string `json:"cluster"`
	// Resource is a ResourceName.
	Resource  string `json:"resource"`
	Namespace string `json:"namespace,omitempty"`
}

// GVR is the reverse of ResourceName.
func (s Stream) GVR() schema.GroupVersionResource {
	at := strings.LastIndexByte(s.Resource, '/')
	gv, _ := schema.ParseGroupVersion(s.Resource[:max(at, 0)])
	return gv.WithResource(s.Resource[at+1:])
}

func (s Stream) id() string {
	return fmt.Sprintf("record-%.16x", sha256.Sum256([]byte(s.Cluster+" "+s.Resource+" "+s.Namespace)))
}

// Shape is what it takes to make entries of a generation's objects.
type Shape struct {
	Kind             string                         `json:"kind"`
	Columns          []metav1.TableColumnDefinition `json:"columns,omitempty"`
	DatePaths        map[string]string              `json:"datePaths,omitempty"`
	SelectableFields []string                       `json:"selectableFields,omitempty"`
	// HasFacts is set if the objects are pods that were all written with their facts. A worker from before there were
	// facts drops it when it takes the record.
	HasFacts bool `json:"hasFacts,omitempty"`
}

// Record says which documents are a stream's objects, and how fresh they are. It lives in the index that it
// describes, so the two are lost together, and a point in time holds both.
type Record struct {
	Stream
	Shape
	// Target is TargetOf the member.
	Target string `json:"target"`
	// Generation is the one that counts, and all of its list is searchable. It is empty until the first list is.
	Generation string `json:"generation,omitempty"`
	// Building is the generation whose list is being written. One that no record names is never named again.
	Building string `json:"building,omitempty"`
	// Position is the member's version up to which every change is in Generation, and Objects is their number then.
	Position string `json:"position,omitempty"`
	Objects  int64  `json:"objects"`

	// Worker wrote the record at Heartbeat, and will again before Expires unless it is gone.
	Worker    string    `json:"worker"`
	Heartbeat time.Time `json:"heartbeat"`
	Expires   time.Time `json:"expires"`
	// Problem says why the stream is not current, which Generation last was at StaleSince.
	Problem    string    `json:"problem,omitempty"`
	StaleSince time.Time `json:"staleSince,omitzero"`
	// Detail is the rest of Problem. It may quote an object, so it is not for those who may see only some.
	Detail string `json:"detail,omitempty"`

	revision revision
}

// revision is a stored state of a record. PrimaryTerm is 0 for a record that is not stored.
type revision struct {
	SeqNo       int64 `json:"_seq_no"`
	PrimaryTerm int64 `json:"_primary_term"`
}

type recordHit struct {
	revision
	ID     string `json:"_id"`
	Source struct {
		Record *Record
	} `json:"_source"`
}

func (h *recordHit) record() *Record {
	if h.Source.Record != nil {
		h.Source.Record.revision = h.revision
	}
	return h.Source.Record
}

// TargetOf tells a member from another cluster that had its name before.
func TargetOf(spec *member.Spec) string {
	return fmt.Sprintf("%.16x", sha256.Sum256([]byte(spec.Target)))
}

// Of reports whether the record is of this very member.
func (r *Record) Of(m *member.Member) bool {
	return r.Cluster == m.Name && r.Target == TargetOf(m.Spec())
}

// Synced reports whether the stream has objects to serve.
func (r *Record) Synced() bool { return r.Generation != "" }

// Stale returns why the stream is not current and when it last was, or "" if it is current.
func (r *Record) Stale(now time.Time) (since time.Time, why string) {
	if now.After(r.Expires) {
		return cmp.Or(r.StaleSince, r.Heartbeat), "its index worker is gone, or cannot write"
	}
	return r.StaleSince, r.Problem
}

// Source describes the entries of the record's generation.
func (r *Record) Source(m *member.Member) *cache.Source {
	gvr := r.GVR()
	return &cache.Source{
		Cluster: m.Name, Member: m.ID, Kind: gvr.GroupVersion().WithKind(r.Kind),
		Layout: table.NewLayout(gvr.GroupResource(), r.Columns, r.DatePaths),
		Fields: cache.SelectableFields(gvr.GroupResource(), r.SelectableFields),
	}
}

// Records returns the records of some resources, or of all: as of a point in time, or with "" as of the last
// refresh. Without an index there are none.
func (c *Client) Records(ctx context.Context, pointInTime string, resources ...string) ([]*Record, error) {
	type object = map[string]any
	body := object{
		"size": recordsPerPage, "sort": []string{"recordID"}, "seq_no_primary_term": true, "track_total_hits": false,
		"query": object{"exists": object{"field": "recordOf"}},
	}
	if len(resources) > 0 {
		body["query"] = object{"terms": object{"recordOf": resources}}
	}
	path := "/_search?allow_partial_search_results=false"
	if pointInTime == "" {
		path = "/" + c.Index() + path
	} else {
		body["pit"] = object{"id": pointInTime}
	}
	var records []*Record
	for {
		var reply struct {
			shards
			Hits struct{ Hits []recordHit }
		}
		if err := c.Do(ctx, http.MethodPost, path, body, &reply); IsMissing(err) && pointInTime == "" {
			return nil, nil
		} else if err = cmp.Or(err, reply.err()); err != nil { // a sweeper would delete what a missing record names
			return nil, err
		}
		for _, hit := range reply.Hits.Hits {
			if r := hit.record(); r != nil {
				records = append(records, r)
			}
			body["search_after"] = []string{hit.ID}
		}
		if len(reply.Hits.Hits) < recordsPerPage {
			return records, nil
		}
	}
}

// Record returns a stream's very latest record, or else a new one.
func (c *Client) Record(ctx context.Context, stream Stream) (*Record, error) {
	// Unlike a get, this tells a missing document from a 404 of something before OpenSearch.
	var reply struct {
		Docs []struct {
			recordHit
			Error *Error
		}
	}
	if err := c.Do(ctx, http.MethodPost, "/"+c.Index()+"/_mget?preference=_primary", map[string][]string{"ids": {stream.id()}}, &reply); err != nil {
		return nil, err
	}
	if len(reply.Docs) != 1 {
		return nil, errors.New("OpenSearch did not answer for the record")
	}
	if failure := reply.Docs[0].Error; failure != nil {
		failure.Status = http.StatusServiceUnavailable
		return nil, failure
	}
	return cmp.Or(reply.Docs[0].record(), &Record{Stream: stream}), nil
}

// PutRecord stores a record, unless it is superseded.
func (c *Client) PutRecord(ctx context.Context, r *Record) error {
	query := url.Values{"op_type": {"create"}}
	if r.revision.PrimaryTerm != 0 {
		query = r.revision.condition()
	}
	query.Set("require_alias", "true")
	document := map[string]any{"recordOf": r.Resource, "recordID": r.id(), "record": r}
	return superseded(c.Do(ctx, http.MethodPut, "/"+c.Index()+"/_doc/"+r.id()+"?"+query.Encode(), document, &r.revision))
}

// DeleteRecord deletes a stored record, unless it is superseded. From then on none of the stream's objects count.
func (c *Client) DeleteRecord(ctx context.Context, r *Record) error {
	return superseded(c.Do(ctx, http.MethodDelete, "/"+c.Index()+"/_doc/"+r.id()+"?"+r.revision.condition().Encode(), nil, nil))
}

func (r revision) condition() url.Values {
	return url.Values{"if_seq_no": {fmt.Sprint(r.SeqNo)}, "if_primary_term": {fmt.Sprint(r.PrimaryTerm)}}
}

func superseded(err error) error {
	if IsMissing(err) || HasStatus(err, http.StatusConflict) {
		return ErrSuperseded
	}
	return err
}
