package search

import (
	"context"
	"errors"
	"iter"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/tidwall/gjson"
	"k8s.io/apimachinery/pkg/api/resource"

	"fleetlens.io/fleetlens/internal/object/quantity"
	"fleetlens.io/fleetlens/internal/object/rawjson"
	searchv1alpha1 "fleetlens.io/fleetlens/pkg/apis/search/v1alpha1"
)

const (
	maxGroups = 250_000
	// maxGroupsPerObject bounds the combinations of the items of an object's lists.
	maxGroupsPerObject = 1000
)

type group struct {
	// key is the JSON of each entry of groupBy, and ranks is their places.
	key   []string
	ranks []rank
	count int64
	sums  []sum // by column
}

// group answers with the counts and sums that gather finds.
func (r *run) group(ctx context.Context, gather func([]key) ([]*group, error)) error {
	var keys []key
	for i, name := range r.GroupBy {
		k, err := r.key(ctx, specPath("groupBy").Index(i), name)
		if err != nil {
			return err
		}
		keys = append(keys, k)
	}
	sort := r.Sort
	if len(sort) == 0 {
		sort = []string{"-count"}
	}
	sort = slices.Concat(sort, r.GroupBy)
	rankers, err := r.groupRankers(sort)
	if err != nil {
		return err
	}
	groups, err := gather(keys)
	if err != nil {
		return err
	}
	var ranks []rank
	for _, g := range groups {
		for _, rankOf := range rankers {
			ranks = append(ranks, rankOf(g))
		}
	}
	r.status.Total = int64(len(groups))
	for _, place := range cut(r.page, order(len(groups), ranks, sort)) {
		if !r.full() {
			r.addGroup(groups[place])
		}
	}
	return nil
}

func (r *run) groupRankers(sort []string) ([]func(*group) rank, error) {
	var rankers []func(*group) rank
	for i, name := range sort {
		name = strings.TrimPrefix(name, "-")
		switch at, column := slices.Index(r.GroupBy, name), r.column(name); {
		case at >= 0:
			rankers = append(rankers, func(g *group) rank { return g.ranks[at] })
		case column >= 0 && len(r.Sort) > 0:
			rankers = append(rankers, func(g *group) rank { return rank{number: g.sums[column].size()} })
		case name == "count":
			rankers = append(rankers, func(g *group) rank { return rank{number: float64(g.count)} })
		default:
			return nil, invalid(specPath("sort").Index(i), "%.70q is not count, a column or an entry of groupBy", name)
		}
	}
	return rankers, nil
}

func (r *run) gather(ctx context.Context, matches iter.Seq[item], keys []key) ([]*group, error) {
	var groups []*group
	byKey := map[string]*group{}
	own := make([]sum, len(r.columns))
	for range matches {
		for i, column := range r.Columns {
			if own[i] = (sum{}); !slices.Contains(r.GroupBy, column.Name) && !own[i].read(gjson.Parse(r.value(ctx, i))) {
				own[i] = sum{}
				r.fail(ctx, r.columns[i], errors.New("it is not in groupBy, and its value is not a number or a quantity to sum"), true)
			}
		}
		combinations, err := r.combine(keys)
		if err != nil {
			return nil, err
		}
		for _, values := range combinations {
			id := strings.Join(values, ",")
			g := byKey[id]
			if g == nil {
				if len(groups) == maxGroups {
					return nil, tooManyGroups()
				}
				g = newGroup(values, keys, len(own))
				groups, byKey[id] = append(groups, g), g
			}
			g.count++
			for i := range own {
				g.sums[i].add(own[i])
			}
		}
	}
	return groups, r.err
}

func tooManyGroups() error {
	return invalid(specPath("groupBy"), "there are more than %d groups: narrow the query", maxGroups)
}

func newGroup(values []string, keys []key, columns int) *group {
	g := &group{key: values, sums: make([]sum, columns)}
	for i, value := range values {
		if value == keys[i].json() {
			g.ranks = append(g.ranks, keys[i].rank())
		} else { // an item of a list
			g.ranks = append(g.ranks, rankOf(gjson.Parse(value), false))
		}
	}
	return g
}

// combine returns the keys of the groups that the subject is in.
func (r *run) combine(keys []key) ([][]string, error) {
	combinations := [][]string{nil}
	for _, k := range keys {
		values := []string{k.json()}
		if values[0][0] == '[' {
			values = distinctItems(values[0])
		}
		if len(values)*len(combinations) > maxGroupsPerObject {
			return nil, invalid(specPath("groupBy"), "an object is in more than %d groups", maxGroupsPerObject)
		}
		var longer [][]string
		for _, start := range combinations {
			for _, value := range values {
				if err := r.evaluator.Spend(1 + len(value)/10); err != nil {
					return nil, invalid(specPath("groupBy"), "%v", err)
				}
				longer = append(longer, append(slices.Clip(start), value))
			}
		}
		combinations = longer
	}
	return combinations, nil
}

// distinctItems returns null for an empty list, so that its object is still in a group.
func distinctItems(list string) []string {
	var items []string
	for _, item := range gjson.Parse(list).ForEach {
		items = append(items, item.Raw)
	}
	if slices.Sort(items); len(items) == 0 {
		return []string{"null"}
	}
	return slices.Compact(items)
}

func (r *run) addGroup(g *group) {
	out := searchv1alpha1.Group{Count: g.count, Key: map[string]searchv1alpha1.Value{}, Sums: map[string]searchv1alpha1.Value{}}
	for i, name := range r.GroupBy {
		out.Key[name] = r.reply(g.key[i])
	}
	for i, column := range r.Columns {
		if !slices.Contains(r.GroupBy, column.Name) {
			out.Sums[column.Name] = r.reply(g.sums[i].json())
		}
	}
	r.status.Groups = append(r.status.Groups, out)
}

// sum adds numbers and quantities.
type sum struct {
	number     float64
	quantity   resource.Quantity
	isQuantity bool
}

// read adds a value, and reports whether it is one that can be added.
func (s *sum) read(value gjson.Result) bool {
	switch {
	case value.IsArray():
		return !slices.ContainsFunc(value.Array(), func(item gjson.Result) bool { return !s.read(item) })
	case value.Type == gjson.String:
		q, ok := quantity.Parse(value.Str)
		s.add(sum{quantity: q, isQuantity: true})
		return ok
	}
	s.number += value.Num
	return value.Type == gjson.Null || value.Type == gjson.Number && math.Abs(value.Num) < 1e100
}

func (s *sum) add(other sum) {
	s.number += other.number
	if other.isQuantity {
		s.quantity.Add(other.quantity)
		s.isQuantity = true
	}
}

func (s *sum) size() float64 { return s.number + s.quantity.AsApproximateFloat64() }

func (s *sum) json() string {
	text := strconv.FormatFloat(s.number, 'f', -1, 64)
	if !s.isQuantity {
		return text
	}
	total := s.quantity.DeepCopy()
	total.Add(resource.MustParse(text))
	return rawjson.Quote(total.String())
}
