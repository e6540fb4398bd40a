package search

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	searchv1alpha1 "fleetlens.io/fleetlens/pkg/apis/search/v1alpha1"
)

const (
	maxGroups = 250_000
	// maxGroupsPerObject bounds the combinations of the items of an object's lists.
	maxGroupsPerObject = 1000
	// keyEnd is a byte that JSON text cannot hold.
	keyEnd = "\x00"
)

type group struct {
	// key is the JSON of each entry of groupBy, ranks is their places, and id is the same text with keyEnd after each.
	key   []string
	ranks []rank
	id    string
	count int64
	sums  []sum // by column, if any is summed
}

// group answers with the counts and sums that gather finds.
func (r *run) group(ctx context.Context, gather func([]key) ([]*group, error)) error {
	keys, err := r.groupKeys(ctx)
	if err != nil {
		return err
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
	ranks := make([]rank, 0, len(groups)*len(rankers))
	for _, g := range groups {
		for _, rankOf := range rankers {
			ranks = append(ranks, rankOf(g))
		}
	}
	r.status.Total = int64(len(groups))
	sorted := r.newResults()
	for _, place := range order(len(groups), ranks, sort) {
		sorted.groups = append(sorted.groups, groups[place])
	}
	return r.reply(ctx, sorted)
}

func (r *run) groupKeys(ctx context.Context) (keys []key, _ error) {
	for i, name := range r.GroupBy {
		k, err := r.key(ctx, specPath("groupBy").Index(i), name)
		if err != nil {
			return nil, err
		}
		keys = append(keys, k)
	}
	return keys, nil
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

// gather counts and sums the matches.
func (r *run) gather(ctx context.Context, segments []segment) ([]*group, error) {
	all := &grouping{byKey: map[string]*group{}}
	err := r.scan(ctx, segments, func(ctx context.Context, w *run) collector {
		g := w.newGrouping(ctx)
		g.repeats = newRepeats(w.plan, g.keys)
		return collector{add: func() { g.add(ctx) }, merge: func() error { return all.merge(g) }}
	})
	return all.groups, err
}

func (r *run) newGrouping(ctx context.Context) *grouping {
	keys, _ := r.groupKeys(ctx) // which has passed in group
	g := &grouping{run: r, keys: keys, byKey: map[string]*group{}, values: make([][]string, len(keys)), single: make([]string, len(keys))}
	for i, column := range r.Columns {
		if !slices.Contains(r.GroupBy, column.Name) {
			g.summed = append(g.summed, i)
		}
	}
	return g
}

// grouping is the groups of some objects, in the order of their first.
type grouping struct {
	groups []*group
	byKey  map[string]*group

	run     *run
	keys    []key
	summed  []int // the columns that are not keys
	repeats *repeats

	// These are the subject's: the values of each key, which is one unless it is a list, and what it adds to the sums.
	values [][]string
	single []string
	own    []*sum
	id     []byte
	joined []*group
}

const notSummable = "it is not in groupBy, and its value is not a number or a quantity to sum"

// add puts the subject in the group of each combination of its keys' values.
func (g *grouping) add(ctx context.Context) {
	r := g.run
	if like := g.repeats.of(r.subject.Entry); like != nil && like.cost <= r.budget.balance {
		r.spend("spec.groupBy", int(like.cost))
		for _, found := range like.groups {
			g.addTo(found, like.sums)
		}
		return
	}
	balance, failures := r.budget.balance, r.failures
	if g.place(ctx); r.err == nil && r.failures == failures {
		g.repeats.note(r.subject.Entry, g.joined, g.own, balance-r.budget.balance)
	}
}

// place is add without shortcuts.
func (g *grouping) place(ctx context.Context) {
	r := g.run
	g.own, g.joined = g.own[:0], g.joined[:0]
	for _, column := range g.summed {
		own, isSummable := r.value(ctx, column).sum()
		if g.own = append(g.own, own); !isSummable {
			r.countFailure(r.columns[column].field, notSummable, 1)
		}
	}
	combinations := 1
	for i := range g.keys {
		g.values[i] = g.valuesOf(i)
		if len(g.values[i])*combinations > maxGroupsPerObject {
			r.err = cmp.Or(r.err, invalid(specPath("groupBy"), "an object is in more than %d groups", maxGroupsPerObject))
			return
		}
		for _, value := range g.values[i] {
			r.spend("spec.groupBy", combinations*(1+len(value)/10))
		}
		combinations *= len(g.values[i])
	}
	for n := 0; n < combinations && r.err == nil; n++ {
		g.count(n, combinations)
	}
}

func (g *grouping) valuesOf(at int) []string {
	k := &g.keys[at]
	if g.single[at] = k.json(); g.single[at][0] != '[' {
		return g.single[at : at+1]
	} else if k.value != nil {
		return k.value().items()
	}
	return distinctItems(g.single[at])
}

// count adds the subject to the nth of its groups.
func (g *grouping) count(n, combinations int) {
	g.id = g.id[:0]
	for _, values := range g.values {
		combinations /= len(values)
		g.id = append(append(g.id, values[n/combinations%len(values)]...), keyEnd...)
	}
	found := g.byKey[string(g.id)]
	if found == nil {
		found = g.newGroup(string(g.id))
		g.run.err = g.insert(found)
	}
	g.joined = append(g.joined, found)
	g.addTo(found, g.own)
}

func (g *grouping) addTo(found *group, sums []*sum) {
	found.count++
	for i, column := range g.summed {
		found.sums[column].add(sums[i])
	}
}

func (g *grouping) newGroup(id string) *group {
	made := &group{id: id, key: strings.Split(strings.TrimSuffix(id, keyEnd), keyEnd), ranks: make([]rank, len(g.keys))}
	if len(g.summed) > 0 {
		made.sums = make([]sum, len(g.run.columns))
	}
	for i, value := range made.key {
		if value == g.single[i] {
			made.ranks[i] = g.keys[i].rank()
		} else { // an item of a list
			made.ranks[i] = rankOf(gjson.Parse(value), false)
		}
	}
	return made
}

func (g *grouping) insert(made *group) error {
	if len(g.groups) == maxGroups {
		return tooManyGroups()
	}
	g.groups, g.byKey[made.id] = append(g.groups, made), made
	return nil
}

// merge adds the groups of objects that come after its own.
func (g *grouping) merge(later *grouping) error {
	for _, other := range later.groups {
		found := g.byKey[other.id]
		if found == nil {
			if err := g.insert(other); err != nil {
				return err
			}
			continue
		}
		found.count += other.count
		for i := range found.sums {
			found.sums[i].add(&other.sums[i])
		}
	}
	return nil
}

func tooManyGroups() error {
	return invalid(specPath("groupBy"), "there are more than %d groups: narrow the query", maxGroups)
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
	out := searchv1alpha1.Group{Count: g.count, Key: map[string]searchv1alpha1.Value{}}
	if g.sums != nil {
		out.Sums = map[string]searchv1alpha1.Value{}
	}
	for i, name := range r.GroupBy {
		out.Key[name] = r.replyValue(g.key[i])
	}
	for i, column := range r.Columns {
		if !slices.Contains(r.GroupBy, column.Name) {
			out.Sums[column.Name] = r.replyValue(g.sums[i].json())
		}
	}
	r.status.Groups = append(r.status.Groups, out)
}
