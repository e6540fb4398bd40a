package search

import (
	"context"
	"encoding/json"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/tidwall/gjson"

	"fleetlens.io/fleetlens/internal/index/opensearch"
	"fleetlens.io/fleetlens/internal/object/rawjson"
	"fleetlens.io/fleetlens/internal/query/change"
)

// maxOffset bounds the documents that a jump passes over, one request for each 10,000.
const maxOffset = 100_000

// shortcut has the index sort or count, if the query names nothing but what the index holds as fields or facts. Otherwise it
// makes sure that there are few enough objects to fetch.
func (x *index) shortcut(ctx context.Context, r *run, kinds []kind) (done bool, err error) {
	var reads []*read
	for _, k := range kinds {
		reads = append(reads, k.reads...)
	}
	filter := filterOf(reads, r.narrowing())
	if len(filter.Slices) == 0 {
		return false, nil
	}
	isExact := filter.Exact() && (!r.Exact && !r.HideSecrets || len(r.words) == 0)
	summing, hasEnoughFacts := summingOf(r.plan)
	isSummable := hasEnoughFacts && isExact && len(kinds) == 1 && opensearch.ResourceName(kinds[0].GVR) == opensearch.Pods
	why := "the selectors or the text"
	switch {
	case r.Drift != nil:
		why = "drift"
	case r.where != nil:
		why = "where"
	case r.HideSecrets && len(r.words) > 0:
		why = "text with hideSecrets"
	case !isExact:
	case len(r.GroupBy) > 0:
		why = "groupBy"
		done, err = x.count(ctx, r, &filter)
	default:
		why = "sort"
		done, err = x.fetchPage(ctx, r, kinds, reads, filter)
	}
	if done || err != nil {
		return done, err
	}
	remedy := advice
	if r.HideSecrets {
		remedy = "narrow it by cluster, namespace, label or field"
	}
	if generations := generationsOf(reads); isSummable && anyHasFacts(generations) {
		return true, x.sumPods(ctx, r, generations, filter, summing)
	} else if isSummable {
		remedy += rebuilding(generations)
	}
	total, err := x.held.Count(ctx, &filter)
	if err == nil && total > maxFetched {
		return false, invalid(specPath("kinds"), "because of its %s, the query has to fetch %d objects from the index, and the limit is %d: %s",
			strings.TrimPrefix(why, "the "), total, maxFetched, remedy)
	}
	return false, x.explain(ctx, err)
}

// orderOf returns the run's order in the index's terms, or nil if it has none there.
func orderOf(ctx context.Context, r *run, kinds []kind, reads []*read) ([]opensearch.Order, error) {
	keys, err := r.sortKeys(ctx)
	if err != nil {
		return nil, err
	}
	var order []opensearch.Order
	add := func(by opensearch.Order) {
		if !slices.ContainsFunc(order, func(other opensearch.Order) bool { return other.Field == by.Field }) && (by.Field != opensearch.Kind || len(kinds) > 1) {
			order = append(order, by)
		}
	}
	for i, k := range keys {
		by := opensearch.Order{Field: opensearch.Field(k.field), Descending: strings.HasPrefix(r.Sort[i], "-")}
		if k.cell == "Age" && agesAreCreated(reads) {
			by = opensearch.Order{Field: opensearch.Created, Descending: !by.Descending}
		} else if k.field == "" {
			return nil, nil
		}
		add(by)
	}
	for i := 1; i < len(kinds); i++ {
		if kinds[i].Kind == kinds[i-1].Kind { // of two groups, which the index orders otherwise
			return nil, nil
		}
	}
	add(opensearch.Order{Field: opensearch.Kind})
	for _, by := range keyOrder {
		add(by)
	}
	return order, nil
}

func agesAreCreated(reads []*read) bool {
	for _, r := range reads {
		for _, g := range r.indexListing.Generations {
			if !g.AgeIsCreated() {
				return false
			}
		}
	}
	return true
}

// fetchPage fetches only the page's objects.
func (x *index) fetchPage(ctx context.Context, r *run, kinds []kind, reads []*read, filter opensearch.Filter) (bool, error) {
	order, err := orderOf(ctx, r, kinds, reads)
	if order == nil {
		return false, err
	}
	search := opensearch.Search{Filter: filter, Order: order, Skip: r.page.Offset, Limit: r.page.limit}
	total := r.page.Total
	if last := r.page.Last; last != nil {
		values := map[opensearch.Field]any{
			opensearch.Cluster: last.Cluster, opensearch.Kind: last.Kind, opensearch.Namespace: last.Namespace,
			opensearch.Name: last.Name, opensearch.Created: last.Created,
		}
		for _, by := range order {
			search.After, search.Skip = append(search.After, values[by.Field]), 0
		}
	} else if total, err = x.held.Count(ctx, &filter); err != nil {
		return false, x.explain(ctx, err)
	}
	r.status.Total, r.status.Matched = total, total
	if int64(r.page.Offset) >= total {
		return true, nil
	}
	if search.Skip > maxOffset {
		return false, invalid(specPath("offset"), "in the index it may be at most %d: use continue, or %s", maxOffset, advice)
	}
	for object, err := range x.fetch(ctx, generationsOf(reads), search) {
		if err != nil {
			return false, err
		}
		if !r.addRow(ctx, object) {
			break
		}
	}
	return true, r.err
}

var errUncountable = errors.New("the index cannot count by that")

// count fetches no objects.
func (x *index) count(ctx context.Context, r *run, filter *opensearch.Filter) (bool, error) {
	if len(r.Columns) > 0 {
		return false, nil
	}
	err := r.group(ctx, func(keys []key) (groups []*group, _ error) {
		var fields []opensearch.Field
		for _, k := range keys {
			if k.cell == "Status" {
				k.field = string(opensearch.Status)
			} else if k.field == "" {
				return nil, errUncountable
			}
			fields = append(fields, opensearch.Field(k.field))
		}
		var matched int64
		for bucket, err := range x.held.Buckets(ctx, filter, fields) {
			if err != nil {
				return nil, x.explain(ctx, err)
			} else if len(groups) == maxGroups {
				return nil, tooManyGroups()
			}
			g := &group{count: bucket.Count}
			for i, value := range bucket.Values {
				if !g.addKey(fields[i], value) || r.HideSecrets && change.Shown("", g.key[i]) != g.key[i] {
					return nil, errUncountable
				}
			}
			groups, matched = append(groups, g), matched+g.count
		}
		r.status.Matched = matched
		return groups, nil
	})
	if errors.Is(err, errUncountable) {
		return false, nil
	}
	return true, err
}

// addKey adds a bucket's value as an object would have it, if it has one.
func (g *group) addKey(field opensearch.Field, raw json.RawMessage) bool {
	value := gjson.ParseBytes(raw)
	text, place := rawjson.Quote(value.Str), rank{class: word, text: value.Str}
	switch field {
	case opensearch.Created:
		text, place = timeJSON(time.Unix(value.Int(), 0)), rank{class: number, number: value.Num}
	case opensearch.Status:
		text, place = value.Str, rankOf(gjson.Parse(value.Str), false)
	}
	g.key, g.ranks = append(g.key, text), append(g.ranks, place)
	return value.Type != gjson.Null
}
