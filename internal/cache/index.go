package cache

import (
	"hash/maphash"
	"iter"
	"slices"
	"sort"

	"github.com/tidwall/btree"
	"k8s.io/apimachinery/pkg/selection"
)

// A term is the hash of something that entries are looked up by. Two that collide only make a scan look at more
// entries, since whoever scans checks each one.
type term uint64

// everything is the term that every entry has.
const everything term = 0

func termOf(kind byte, key, value string) term {
	return term(maphash.Comparable(seed, struct {
		kind       byte
		key, value string
	}{kind, key, value}) | 1)
}

func labelTerm(key, value string) term  { return termOf('l', key, value) }
func fieldTerm(name, value string) term { return termOf('f', name, value) }
func clusterTerm(name string) term      { return termOf('c', "", name) }
func ownerTerm(uid string) term         { return termOf('o', "", uid) }

func isIndexed(field string) bool {
	return field == FieldNode || field == "involvedObject.uid" || field == "regarding.uid"
}

func appendTerms(terms []term, e *Entry) []term {
	if e == nil {
		return terms
	}
	terms = append(terms, everything, clusterTerm(e.Cluster()))
	for key, value := range e.Labels().All {
		terms = append(terms, labelTerm(key, value))
	}
	for uid := range e.Owners() {
		terms = append(terms, ownerTerm(uid))
	}
	for _, field := range e.source.Fields {
		if isIndexed(field.Name) {
			value, _ := e.Field(field.Name)
			terms = append(terms, fieldTerm(field.Name, value))
		}
	}
	return terms
}

type posting struct {
	term  term
	entry *Entry
}

// index holds each entry once under each of its terms, in key order. Being one copy-on-write tree, it gives a
// snapshot of the entries and of all their indexes at no cost.
type index struct {
	tree *btree.BTreeG[posting]
}

func newIndex() index {
	return index{btree.NewBTreeGOptions(func(a, b posting) bool {
		if a.term != b.term {
			return a.term < b.term
		}
		return a.entry.Key().Compare(b.entry.Key()) < 0
	}, btree.Options{NoLocks: true})}
}

// clone writes to the tree that it copies, so it needs the lock that guards writes.
func (x index) clone() index { return index{x.tree.Copy()} }

func (x index) get(like *Entry) *Entry {
	found, _ := x.tree.Get(posting{everything, like})
	return found.entry
}

// hints has, for an entry's first few terms, where the last entry went in the tree. In a list, the next is close by.
type hints [8]btree.PathHint

// swap replaces one entry by another of the same key. Either may be nil, and so may near.
func (x index) swap(before, after *Entry, near *hints) {
	var room [2][16]term
	kept := appendTerms(room[0][:0], after)
	for _, t := range appendTerms(room[1][:0], before) {
		if !slices.Contains(kept, t) {
			x.tree.Delete(posting{t, before})
		}
	}
	for i, t := range kept {
		var hint *btree.PathHint
		if near != nil && i < len(near) {
			hint = &near[i]
		}
		x.tree.SetHint(posting{t, after}, hint)
	}
}

// Range says which entries a scan wants. Every part is optional.
type Range struct {
	Namespace string
	Cluster   string
	// Owner is the UID of an owner.
	Owner  string
	Filter Filter
	// FilterIsHint lets a scan yield entries that do not meet Filter, for a reader who checks that anyway.
	FilterIsHint bool
	// After skips the keys up to and including this one.
	After Key
	// Preload tells Split what the reader will look at of each entry.
	Preload Parts
}

func (r *Range) terms() []term {
	var terms []term
	if r.Cluster != "" {
		terms = append(terms, clusterTerm(r.Cluster))
	}
	if r.Owner != "" {
		terms = append(terms, ownerTerm(r.Owner))
	}
	for _, want := range r.Filter.Fields {
		if want.Operator != selection.NotEquals && isIndexed(want.Field) {
			terms = append(terms, fieldTerm(want.Field, want.Value))
		}
	}
	for _, want := range r.Filter.Labels {
		if value, ok := OnlyValue(&want); ok {
			terms = append(terms, labelTerm(want.Key(), value))
		}
	}
	return terms
}

func (r *Range) holds(e *Entry) bool {
	return (r.Cluster == "" || e.Cluster() == r.Cluster) && (r.FilterIsHint || r.Filter.Matches(e)) && (r.After.Name == "" || e.Key() != r.After) &&
		(r.Owner == "" || slices.Contains(slices.Collect(e.Owners()), r.Owner))
}

// place returns how many postings are before the first that is not before.
func (x index) place(before func(posting) bool) int {
	return sort.Search(x.tree.Len(), func(i int) bool {
		at, _ := x.tree.GetAt(i)
		return !before(at)
	})
}

// rarest returns the term with the fewest entries.
func (x index) rarest(terms []term) term {
	if len(terms) == 1 {
		return terms[0]
	}
	best, fewest := everything, x.tree.Len()
	for _, t := range terms {
		if count := x.place(func(p posting) bool { return p.term <= t }) - x.place(func(p posting) bool { return p.term < t }); count < fewest {
			best, fewest = t, count
		}
	}
	return best
}

// stretch is the postings in which all of a range's entries are.
type stretch struct {
	first posting
	// namespace and name are those of every entry, if they are set.
	namespace, name string
	byNamespace     bool
}

func (x index) stretchOf(r *Range) stretch {
	s := stretch{namespace: r.Namespace, byNamespace: r.Namespace != ""}
	if namespace, ok := r.Filter.Exactly(FieldNamespace); ok && !s.byNamespace {
		s.namespace, s.byNamespace = namespace, true
	}
	if name, ok := r.Filter.Exactly(FieldName); ok && s.byNamespace {
		s.name = name
	}
	from := Key{Namespace: s.namespace, Name: s.name}
	if r.After.Compare(from) > 0 {
		from = r.After
	}
	s.first = posting{x.rarest(r.terms()), probe(from)}
	return s
}

// reaches reports whether a posting that is not before the stretch is in it.
func (s *stretch) reaches(p posting) bool {
	return p.term == s.first.term && (!s.byNamespace || p.entry.Namespace() == s.namespace) && (s.name == "" || p.entry.Name() == s.name)
}

func (x index) scan(r Range) iter.Seq[*Entry] {
	return func(yield func(*Entry) bool) {
		s := x.stretchOf(&r)
		x.tree.Ascend(s.first, func(p posting) bool {
			return s.reaches(p) && (!r.holds(p.entry) || yield(p.entry))
		})
	}
}
