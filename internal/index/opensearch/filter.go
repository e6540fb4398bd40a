package opensearch

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/selection"

	"fleetlens.io/fleetlens/internal/cache"
	"fleetlens.io/fleetlens/internal/query/fulltext"
)

const (
	// maxTerms is the default of index.max_terms_count.
	maxTerms = 65_536
	// maxWords bounds the passes over the index's terms that one text takes.
	maxWords = 16
)

// clause is a part of a request. Users' text is only ever a value in one, and never query syntax.
type clause = map[string]any

// Slice is the documents of one generation that meet selectors.
type Slice struct {
	Generation string
	// Namespace is "" for all.
	Namespace string
	Selectors *cache.Filter
}

// Filter picks documents. Without slices it picks none.
type Filter struct {
	// Slices are all that a request may touch.
	Slices []Slice
	// Owner is the UID of an owner.
	Owner     string
	Selectors cache.Filter
	// Words are from fulltext.Words.
	Words []string

	// also are further conditions, on pods' facts.
	also []clause
}

func (f Filter) and(more ...clause) Filter {
	f.also = slices.Concat(f.also, more)
	return f
}

// Exact reports whether every document that the index picks meets the filter. It picks more if a label is compared
// with a number, or if words are very long or many.
func (f *Filter) Exact() bool {
	compares := func(selectors *cache.Filter) bool {
		for _, want := range selectors.Labels {
			if want.Operator() == selection.GreaterThan || want.Operator() == selection.LessThan {
				return true
			}
		}
		return false
	}
	return !compares(&f.Selectors) && !slices.ContainsFunc(f.Slices, func(s Slice) bool { return compares(s.Selectors) }) &&
		len(f.Words) <= maxWords && !slices.ContainsFunc(f.Words, func(word string) bool { return len(word) > fulltext.MaxWordBytes })
}

var wildcards = strings.NewReplacer(`\`, `\\`, `*`, `\*`, `?`, `\?`)

func (f *Filter) query() clause {
	all := append(selectorClauses(&f.Selectors), sliceClause(f.Slices))
	if f.Owner != "" {
		all = append(all, oneOf("owners", Bounded(f.Owner)))
	}
	for _, word := range f.Words[:min(len(f.Words), maxWords)] {
		word = strings.ToValidUTF8(word[:min(len(word), fulltext.MaxWordBytes)], "")
		all = append(all, clause{"wildcard": clause{"text": clause{"value": "*" + wildcards.Replace(word) + "*"}}})
	}
	return allOf(append(all, f.also...))
}

// sliceClause joins the generations that are read alike, since a request may have only 1,024 clauses.
func sliceClause(all []Slice) clause {
	type reading struct{ generation, selectors string }
	texts, selectors, namespaces := map[*cache.Filter]string{}, map[string]*cache.Filter{}, map[reading][]string{}
	for _, s := range all {
		text, known := texts[s.Selectors]
		if !known {
			text = s.Selectors.LabelSelector() + "\n" + s.Selectors.FieldSelector()
			texts[s.Selectors], selectors[text] = text, s.Selectors
		}
		key := reading{s.Generation, text}
		namespaces[key] = append(namespaces[key], s.Namespace)
	}
	generations := map[[2]string][]string{}
	for key, list := range namespaces {
		if slices.Sort(list); list[0] == "" {
			list = nil
		}
		alike := [2]string{strings.Join(list, " "), key.selectors}
		generations[alike] = append(generations[alike], key.generation)
	}
	// The order is fixed so that OpenSearch's query cache knows a request again.
	var choices []clause
	for _, alike := range slices.SortedFunc(maps.Keys(generations), func(a, b [2]string) int { return slices.Compare(a[:], b[:]) }) {
		within := selectorClauses(selectors[alike[1]])
		if alike[0] != "" {
			within = append(within, oneOf("namespace", strings.Fields(alike[0])...))
		}
		for some := range slices.Chunk(slices.Sorted(slices.Values(generations[alike])), maxTerms) {
			choices = append(choices, allOf(append(slices.Clip(within), oneOf("generation", some...))))
		}
	}
	return anyOf(choices)
}

func anyOf(choices []clause) clause {
	if len(choices) == 0 { // a bool without clauses would match everything
		return clause{"match_none": clause{}}
	}
	return clause{"bool": clause{"should": choices, "minimum_should_match": 1}}
}

func selectorClauses(f *cache.Filter) (all []clause) {
	add := func(operator selection.Operator, c clause) {
		if operator == selection.NotEquals || operator == selection.NotIn || operator == selection.DoesNotExist {
			c = not(c)
		}
		all = append(all, c)
	}
	for _, want := range f.Labels {
		switch want.Operator() {
		case selection.Exists, selection.DoesNotExist, selection.GreaterThan, selection.LessThan:
			add(want.Operator(), oneOf("labelKeys", Bounded(want.Key())))
		default:
			var terms []string
			for _, value := range want.Values().List() {
				terms = append(terms, Term(want.Key(), value))
			}
			add(want.Operator(), oneOf("labels", terms...))
		}
	}
	for _, want := range f.Fields {
		field, value := map[string]string{cache.FieldName: "name", cache.FieldNamespace: "namespace"}[want.Field], want.Value
		if field == "" {
			value = Term(want.Field, value)
		}
		add(want.Operator, oneOf(cmp.Or(field, "fields"), value))
	}
	return all
}

func oneOf(field string, values ...string) clause { return clause{"terms": clause{field: values}} }

// anyTerm is oneOf for any number of values.
func anyTerm(field string, values []string) clause {
	var choices []clause
	for some := range slices.Chunk(values, maxTerms) {
		choices = append(choices, oneOf(field, some...))
	}
	return anyOf(choices)
}

func not(c clause) clause { return clause{"bool": clause{"must_not": c}} }

func allOf(clauses []clause) clause { return clause{"bool": clause{"filter": clauses}} }
