package search

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync/atomic"

	"github.com/tidwall/gjson"
	corev1 "k8s.io/api/core/v1"

	"fleetlens.io/fleetlens/internal/cache"
	"fleetlens.io/fleetlens/internal/fleet"
	"fleetlens.io/fleetlens/internal/index/opensearch"
	"fleetlens.io/fleetlens/internal/object/podfacts"
	"fleetlens.io/fleetlens/internal/object/rawjson"
	searchv1alpha1 "fleetlens.io/fleetlens/pkg/apis/search/v1alpha1"
)

// Indexed pods are grouped without being fetched. OpenSearch puts those that agree in all that the query reads into
// batches, and adds up their requests. The query is then evaluated as always, on one stand-in for each batch.

const (
	// maxBatches bounds the batches of one query. Several may make one group.
	maxBatches = 2 * maxGroups
	// membersPerSum have about as many nodes as one page of an aggregation has room for.
	membersPerSum = 10
)

// batch is pods on which a query's conditions and keys have the same values.
type batch struct {
	// standIn has what the query reads of them.
	standIn item
	first   cache.Key
	count   int64
	// requests is nil if the stand-in is the only pod itself, or none are summed.
	requests *podfacts.Requests
}

var (
	inStandIn     = rawjson.NewProjection(cache.FieldNamespace, cache.FieldNode)
	onlyNode      = rawjson.NewProjection(cache.FieldNode)
	onlyNamespace = rawjson.NewProjection(cache.FieldNamespace)
)

// summingOf returns what the index has to tell pods apart by, if its facts are enough for a plan that groups them.
func summingOf(p *plan) (s opensearch.Summing, isEnough bool) {
	by := map[opensearch.Field]bool{opensearch.Cluster: true}
	evaluated := []*expression{p.where}
	for _, name := range p.GroupBy {
		switch column := p.column(name); {
		case column >= 0:
			evaluated = append(evaluated, p.columns[column])
		case name == "namespace":
			by[opensearch.Namespace] = true
		case name != "cluster" && name != "kind":
			return s, false
		}
	}
	for _, e := range evaluated {
		if e == nil {
			continue
		}
		if cells, onlyThose := e.Reads.Cells.Keys(); len(cells) > 0 || !onlyThose || len(e.Reads.Requests) > 0 || !inStandIn.Covers(&e.Reads.Object) {
			return s, false
		}
		by[opensearch.Namespace] = by[opensearch.Namespace] || !onlyNode.Covers(&e.Reads.Object)
		by[opensearch.Node] = by[opensearch.Node] || !onlyNamespace.Covers(&e.Reads.Object)
		by[opensearch.Images] = by[opensearch.Images] || e.Reads.Images
	}
	for i, column := range p.Columns {
		if reads := p.columns[i].Reads; slices.Contains(p.GroupBy, column.Name) {
			continue
		} else if !reads.IsRequest || new(podfacts.Requests).Of(reads.Requests[0]) == nil {
			return s, false
		}
		s.Requests = true
	}
	maps.DeleteFunc(by, func(_ opensearch.Field, isRead bool) bool { return !isRead })
	s.By = slices.Sorted(maps.Keys(by))
	return s, len(p.GroupBy) > 0
}

// sumPods answers a query that groups pods, and fetches only those that have no facts to sum.
func (x *index) sumPods(ctx context.Context, r *run, generations map[string]fleet.Generation, filter opensearch.Filter, summing opensearch.Summing) error {
	return r.group(ctx, func([]key) ([]*group, error) {
		census, err := x.held.Census(ctx, &filter)
		if err != nil {
			return nil, x.explain(ctx, err)
		} else if census.Unsummable > maxFetched {
			return nil, invalid(specPath("kinds"), "the query has to fetch %d pods from the index, and the limit is %d: %s%s",
				census.Unsummable, maxFetched, advice, rebuilding(generations))
		}
		// A sum is written in the format of its first pod's request.
		summing.First = summing.Requests && (census.MixesFormats || census.Unsummable > 0)
		batches, err := x.batches(ctx, generations, filter, summing)
		if err != nil {
			return nil, err
		}
		for pod, err := range x.fetch(ctx, generations, opensearch.Search{Filter: filter.Unsummable(), Order: keyOrder, Limit: int(census.Unsummable)}) {
			if err = cmp.Or(err, x.checkBytes()); err != nil {
				return nil, err
			}
			batches = append(batches, batch{standIn: pod, first: pod.Key(), count: 1})
		}
		if summing.First {
			slices.SortFunc(batches, func(a, b batch) int { return a.first.Compare(b.first) })
		}
		return r.gatherBatches(ctx, batches)
	})
}

// batches asks about a few members at a time, since each page of an aggregation passes over all that its filter picks.
func (x *index) batches(ctx context.Context, generations map[string]fleet.Generation, filter opensearch.Filter, summing opensearch.Summing) ([]batch, error) {
	type part struct {
		members []*memberPods
		batches []batch
	}
	var parts []*part
	for members := range slices.Chunk(podsByMember(filter.Slices, generations), membersPerSum) {
		parts = append(parts, &part{members: members})
	}
	var total atomic.Int64
	err := askSideBySide(ctx, parts, func(ctx context.Context, p *part) error {
		own, sources := filter, map[string]*cache.Source{}
		own.Slices = nil
		for _, m := range p.members {
			own.Slices, sources[m.source.Cluster] = append(own.Slices, m.filter.Slices...), m.source
		}
		for sum, err := range x.held.Sums(ctx, own, summing) {
			if err != nil {
				return x.explain(ctx, err)
			} else if total.Add(1) > maxBatches {
				return invalid(specPath("groupBy"), "the pods differ in more than %d ways in what the query reads: %s", maxBatches, advice)
			}
			b, err := x.batchOf(sum, summing, sources)
			if err != nil {
				return x.explain(ctx, err)
			}
			if x.bytes.Add(int64(b.standIn.JSONSize())); x.checkBytes() != nil {
				return x.checkBytes()
			}
			p.batches = append(p.batches, b)
		}
		return nil
	})
	var all []batch
	for _, p := range parts {
		all = append(all, p.batches...)
	}
	return all, err
}

func (x *index) batchOf(sum opensearch.Sum, summing opensearch.Summing, sources map[string]*cache.Source) (_ batch, err error) {
	values := map[opensearch.Field]string{}
	for i, field := range summing.By {
		values[field] = gjson.ParseBytes(sum.Values[i]).Str
	}
	source := sources[values[opensearch.Cluster]]
	if source == nil {
		return batch{}, errors.New("OpenSearch counted documents that were not asked for")
	}
	b := batch{standIn: item{collection: x.scratch.Collection(corev1.SchemeGroupVersion.WithResource("pods"))}, first: sum.First, count: sum.Count}
	if summing.Requests {
		b.requests = new(sum.Requests)
	}
	b.standIn.Entry, err = b.standIn.collection.NewEntry(source, standInOf(values), nil)
	return b, err
}

// standInOf returns the JSON of a pod that has the values of some fields.
func standInOf(values map[opensearch.Field]string) []byte {
	pod := fmt.Appendf(nil, `{"metadata":{"name":"-","namespace":%s},"spec":{"containers":[{}`, rawjson.Quote(values[opensearch.Namespace]))
	for _, image := range gjson.Parse(values[opensearch.Images]).Array() {
		pod = fmt.Appendf(pod, `,{"image":%s}`, rawjson.Quote(image.Str))
	}
	if pod = append(pod, ']'); values[opensearch.Node] != "" {
		pod = rawjson.AppendString(rawjson.AppendKey(pod, `"nodeName"`), values[opensearch.Node])
	}
	return append(pod, "}}"...)
}

// gatherBatches is gather for batches. Whatever a stand-in counts or costs, it does for each of its pods.
func (r *run) gatherBatches(ctx context.Context, batches []batch) ([]*group, error) {
	withoutText := *r.plan // which the index has applied
	withoutText.words = nil
	w := newRun(&withoutText, &searchv1alpha1.QueryStatus{Kinds: r.status.Kinds})
	all, one := &grouping{byKey: map[string]*group{}}, w.newGrouping(ctx)
	for _, b := range batches {
		one.groups, w.status.Unevaluated, w.budget = nil, nil, newBudget(r.budget.balance)
		if clear(one.byKey); w.turn(ctx, b.standIn) && w.meets(ctx) {
			r.status.Matched += b.count
			one.add(ctx)
		}
		for _, u := range w.status.Unevaluated {
			r.countFailure(u.Field, u.Message, u.Objects*b.count)
		}
		for _, g := range one.groups {
			g.count = b.count
			for _, column := range one.summed {
				if total := b.requests.Of(r.columns[column].Reads.Requests[0]); total != nil {
					g.sums[column] = sum{quantity: total.DeepCopy(), isQuantity: true}
				}
			}
		}
		r.spend("spec.groupBy", int(b.count*(w.budget.opening-w.budget.balance))) // less what each adds to the budget
		if err := cmp.Or(w.err, r.err, all.merge(one)); err != nil {
			return nil, err
		}
	}
	return all.groups, nil
}
