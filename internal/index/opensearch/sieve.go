package opensearch

import (
	"context"
	"iter"
	"maps"
	"slices"

	"github.com/tidwall/gjson"

	"fleetlens.io/fleetlens/internal/cache"
	"fleetlens.io/fleetlens/internal/query/health"
)

// passing returns the clauses for the steady pods and the succeeded ones that pass through a sieve. Times are rounded
// down, which holds back a few more.
func passing(s *health.Sieve) (steadyPods, succeededPods clause) {
	var nodes []string
	for _, name := range s.Nodes {
		nodes = append(nodes, Term(cache.FieldNode, name))
	}
	notNew := not(allOf([]clause{anyTerm("namespace", s.Namespaces), {"range": clause{"created": clause{"gte": s.CreatedSince.Unix()}}}}))
	settled := clause{"range": clause{"pod.restarted": clause{"lt": s.RestartedSince.Unix()}}}
	return allOf([]clause{oneOf("pod.state", steady), settled, not(anyTerm("fields", nodes)), notNew}), allOf([]clause{oneOf("pod.state", succeeded), notNew})
}

// HeldBy returns a filter for those of its pods that have to be opened.
func (f Filter) HeldBy(s *health.Sieve) Filter {
	steadyPods, succeededPods := passing(s)
	return f.and(not(steadyPods), not(succeededPods))
}

// Sifted counts the pods that a sieve holds back, and those that pass.
type Sifted struct{ Held, Steady, Succeeded int64 }

// Sift counts the pods of one member.
func (p Point) Sift(ctx context.Context, filter *Filter, s *health.Sieve) (Sifted, error) {
	var reply struct {
		hits
		Aggregations struct {
			Steady, Succeeded struct {
				Count int64 `json:"doc_count"`
			}
		}
	}
	steadyPods, succeededPods := passing(s)
	err := p.search(ctx, filter, clause{
		"size": 0, "track_total_hits": true, "aggs": clause{steady: clause{"filter": steadyPods}, succeeded: clause{"filter": succeededPods}},
	}, &reply)
	sifted := Sifted{Steady: reply.Aggregations.Steady.Count, Succeeded: reply.Aggregations.Succeeded.Count}
	sifted.Held = reply.Hits.Total.Value - sifted.Steady - sifted.Succeeded
	return sifted, err
}

// Backends yields each distinct health.BackendProjection of the steady pods that pass through a sieve. It leaves out
// most of those that none of the sieve's selectors match, and ends with the first error.
func (p Point) Backends(ctx context.Context, filter Filter, s *health.Sieve) iter.Seq2[string, error] {
	var labels []string
	for _, selector := range s.Selectors {
		key := slices.Min(slices.Collect(maps.Keys(selector))) // any one will do, and a request has few clauses to spare
		labels = append(labels, Term(key, selector[key]))
	}
	slices.Sort(labels)
	steadyPods, _ := passing(s)
	filter = filter.and(steadyPods, anyTerm("labels", slices.Compact(labels)))
	return func(yield func(string, error) bool) {
		for b, err := range p.buckets(ctx, &filter, []Field{"pod.backend"}, nil) {
			if err != nil {
				yield("", err)
				return
			} else if !yield(gjson.ParseBytes(b.Values[0]).Str, nil) {
				return
			}
		}
	}
}
