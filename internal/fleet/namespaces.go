package fleet

import (
	"iter"
	"slices"
	"strings"

	"fleetlens.io/fleetlens/internal/cache"
)

// namespaceCopies holds, by name, the copies of each Namespace that a watcher sees. The first stands for all.
type namespaceCopies map[string][]*cache.Entry

func newNamespaceCopies(entries iter.Seq[*cache.Entry]) namespaceCopies {
	copies := namespaceCopies{}
	for e := range entries {
		copies[e.Name()] = append(copies[e.Name()], e)
	}
	return copies
}

// apply replaces one member's copy, or removes it if e is nil. It returns what stood for all before and after.
func (n namespaceCopies) apply(key cache.Key, e *cache.Entry) (before, after *cache.Entry) {
	copies := n[key.Name]
	if len(copies) > 0 {
		before = copies[0]
	}
	copies = slices.DeleteFunc(copies, func(other *cache.Entry) bool { return other.Cluster() == key.Cluster })
	if e != nil {
		copies = append(copies, e)
		slices.SortFunc(copies, func(a, b *cache.Entry) int { return strings.Compare(a.Cluster(), b.Cluster()) })
	}
	if len(copies) == 0 {
		delete(n, key.Name)
		return before, nil
	}
	n[key.Name] = copies
	return before, copies[0]
}
