package opensearch

import (
	"context"
	"errors"
	"iter"
	"slices"

	"github.com/tidwall/gjson"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/util/sets"

	"fleetlens.io/fleetlens/internal/cache"
	"fleetlens.io/fleetlens/internal/object/podfacts"
)

var summable = clause{"exists": clause{"field": formats}}

// Unsummable returns a filter for those of its pods that Sums leaves out.
func (f Filter) Unsummable() Filter { return f.and(not(summable)) }

// Census is what has to be known of some pods before they are summed.
type Census struct {
	Unsummable int64
	// MixesFormats is set if the others' requests of one resource are written in several ways, as 1Gi and 1G are.
	MixesFormats bool
}

// Census looks over the pods that a filter picks.
func (p Point) Census(ctx context.Context, filter *Filter) (census Census, _ error) {
	cpus, memories := sets.New[resource.Format](), sets.New[resource.Format]()
	for b, err := range p.buckets(ctx, filter, []Field{formats}, nil) {
		if err != nil {
			return Census{}, err
		}
		both := gjson.ParseBytes(b.Values[0])
		if both.Type == gjson.Null {
			census.Unsummable = b.Count
		}
		cpu, memory := splitFormats(both.Str)
		cpus.Insert(cpu)
		memories.Insert(memory)
	}
	census.MixesFormats = cpus.Delete("").Len() > 1 || memories.Delete("").Len() > 1
	return census, nil
}

// Summing says what is wanted of pods.
type Summing struct {
	By []Field
	// Requests and First ask for those fields of a Sum. Each takes time.
	Requests, First bool
}

// Sum is the pods that agree in some fields. If their requests are summed, they agree in the formats of those too.
type Sum struct {
	Bucket
	Requests podfacts.Requests
	// First is the least of their keys.
	First cache.Key
}

// measures are the results of the aggregations within a bucket.
type measures struct {
	CPUHigh, CPULow, MemoryHigh, MemoryLow struct{ Value float64 }
	First                                  struct {
		Hits struct{ Hits []struct{ Sort [3]string } }
	}
}

// Sums yields the sums of the pods that a filter picks, but for the Unsummable, and ends with the first error.
func (p Point) Sums(ctx context.Context, filter Filter, s Summing) iter.Seq2[Sum, error] {
	fields, within := s.By, clause{}
	if s.Requests {
		fields = append(slices.Clip(fields), formats)
		for _, half := range []string{"cpuHigh", "cpuLow", "memoryHigh", "memoryLow"} {
			within[half] = clause{"sum": clause{"field": "pod." + half}}
		}
	}
	if s.First {
		within["first"] = clause{"top_hits": clause{"size": 1, "stored_fields": "_none_", "sort": []Field{Namespace, Name, Cluster}}}
	}
	return func(yield func(Sum, error) bool) {
		for b, err := range p.buckets(ctx, new(filter.and(summable)), fields, within) {
			sum := Sum{Bucket: b}
			if err == nil && s.Requests {
				sum.Requests, err = b.measures.requests(gjson.ParseBytes(b.Values[len(s.By)]).Str)
			}
			for _, hit := range b.measures.First.Hits.Hits {
				sum.First = cache.Key{Namespace: hit.Sort[0], Name: hit.Sort[1], Cluster: hit.Sort[2]}
			}
			if !yield(sum, err) || err != nil {
				return
			}
		}
	}
}

func (m *measures) requests(bothFormats string) (podfacts.Requests, error) {
	cpuFormat, memoryFormat := splitFormats(bothFormats)
	cpu, cpuIsExact := joinHalves(m.CPUHigh.Value, m.CPULow.Value, cpuFormat)
	memory, memoryIsExact := joinHalves(m.MemoryHigh.Value, m.MemoryLow.Value, memoryFormat)
	if !cpuIsExact || !memoryIsExact {
		return podfacts.Requests{}, errors.New("a group has too many pods for OpenSearch to sum exactly")
	}
	return podfacts.Requests{CPU: cpu, Memory: memory}, nil
}
