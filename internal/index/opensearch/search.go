package opensearch

import (
	"context"
	"encoding/json"
	"iter"
	"slices"
	"strconv"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes/scheme"

	"fleetlens.io/fleetlens/internal/cache"
)

const (
	// window is the default of index.max_result_window, and well below that of search.max_buckets.
	window = 10_000
	// Objects have from 100 bytes to megabytes, so a batch is sized by the one before it.
	firstBatch, batchBytes = 100, 8 << 20
)

// Field is one that documents can be sorted or counted by.
type Field string

// The fields. All are text but Created, which is Unix seconds, and Status, which is JSON and only to count by.
const (
	Cluster   Field = "cluster"
	Kind      Field = "kind"
	Namespace Field = "namespace"
	Name      Field = "name"
	Created   Field = "created"
	Status    Field = "status"
)

// StatusOf returns a document's Status: the JSON of the cell of that name. It returns "" for a cell that the index
// cannot count by, since it tells time, is a list or is long.
func StatusOf(e *cache.Entry) string {
	switch cell := string(e.Row().Cell("Status")); {
	case cell == "":
		return "null"
	case cell[0] == '[' || len(cell) > maxTermBytes || !json.Valid([]byte(cell)):
		return ""
	default:
		return cell
	}
}

// AgeIsCreated reports whether the objects have a cell Age that counts from their creation.
func (r *Record) AgeIsCreated() bool {
	return r.DatePaths["Age"] == ".metadata.creationTimestamp" || scheme.Scheme.Recognizes(r.GVR().GroupVersion().WithKind(r.Kind)) &&
		slices.ContainsFunc(r.Columns, func(column metav1.TableColumnDefinition) bool { return column.Name == "Age" })
}

// Order is one key of an order.
type Order struct {
	Field      Field
	Descending bool
}

// Search is a run of documents.
type Search struct {
	Filter
	// Order must tell any two documents apart.
	Order []Order
	// After has a value for each of Order, to start after. Then Skip documents are passed over.
	After []any
	Skip  int
	// Limit is the most documents to yield.
	Limit int
}

// Hit is an object and its Table cells, as the member sent them.
type Hit struct {
	Generation    string
	Object, Cells []byte
}

type hits struct {
	shards
	Hits struct {
		Total struct{ Value int64 }
		Hits  []struct {
			Sort   []json.RawMessage
			Source struct {
				Generation string
				Payload    []byte
			} `json:"_source"`
		}
	}
}

// Count returns the number of documents that a filter picks.
func (p Point) Count(ctx context.Context, filter *Filter) (int64, error) {
	var reply hits
	err := p.search(ctx, filter, clause{"size": 0, "track_total_hits": true}, &reply)
	return reply.Hits.Total.Value, err
}

// Scan yields documents in order, and ends with the first error.
func (p Point) Scan(ctx context.Context, s Search) iter.Seq2[Hit, error] {
	return func(yield func(Hit, error) bool) {
		var order []clause
		for _, by := range s.Order {
			order = append(order, clause{string(by.Field): map[bool]string{false: "asc", true: "desc"}[by.Descending]})
		}
		body := clause{"sort": order, "track_total_hits": false}
		if s.After != nil {
			body["search_after"] = s.After
		}
		for skip, left, batch := s.Skip, s.Limit, firstBatch; left > 0; {
			size := min(batch, left)
			if delete(body, "stored_fields"); skip > 0 {
				size, body["stored_fields"] = min(skip, window), "_none_"
			} else {
				body["_source"] = []string{"generation", "payload"}
			}
			var reply hits
			body["size"] = size
			if err := p.search(ctx, &s.Filter, body, &reply); err != nil {
				yield(Hit{}, err)
				return
			}
			found := reply.Hits.Hits
			if skip > 0 {
				skip -= size
			} else {
				bytes := 1
				for _, hit := range found {
					object, cells, err := Unpack(hit.Source.Payload)
					if bytes += len(hit.Source.Payload); !yield(Hit{hit.Source.Generation, object, cells}, err) || err != nil {
						return
					}
				}
				left, batch = left-size, min(max(size*batchBytes/bytes, 1), 5*size, window)
			}
			if len(found) < size {
				return
			}
			body["search_after"] = found[size-1].Sort
		}
	}
}

// Bucket is the documents that agree in some fields.
type Bucket struct {
	// Values has the JSON of each field's value, or null where the documents lack it.
	Values []json.RawMessage
	Count  int64

	measures measures
}

// Buckets yields the counts of documents by fields, and ends with the first error.
func (p Point) Buckets(ctx context.Context, filter *Filter, fields []Field) iter.Seq2[Bucket, error] {
	return p.buckets(ctx, filter, fields, nil)
}

// buckets is Buckets with aggregations within each.
func (p Point) buckets(ctx context.Context, filter *Filter, fields []Field, within clause) iter.Seq2[Bucket, error] {
	return func(yield func(Bucket, error) bool) {
		var sources []clause
		for i, field := range fields {
			sources = append(sources, clause{strconv.Itoa(i): clause{"terms": clause{"field": field, "missing_bucket": field == Status || field == Node || field == formats}}})
		}
		composite := clause{"sources": sources, "size": window}
		aggregation := clause{"composite": composite}
		if len(within) > 0 {
			aggregation["aggs"] = within
		}
		for {
			var reply struct {
				shards
				Aggregations struct {
					Groups struct {
						AfterKey json.RawMessage `json:"after_key"`
						Buckets  []struct {
							Key   map[string]json.RawMessage
							Count int64 `json:"doc_count"`
							measures
						}
					}
				}
			}
			body := clause{"size": 0, "track_total_hits": false, "aggs": clause{"groups": aggregation}}
			if err := p.search(ctx, filter, body, &reply); err != nil {
				yield(Bucket{}, err)
				return
			}
			groups := reply.Aggregations.Groups
			for _, found := range groups.Buckets {
				bucket := Bucket{Count: found.Count, measures: found.measures}
				for i := range fields {
					bucket.Values = append(bucket.Values, found.Key[strconv.Itoa(i)])
				}
				if !yield(bucket, nil) {
					return
				}
			}
			if composite["after"] = groups.AfterKey; len(groups.Buckets) < window {
				return
			}
		}
	}
}
