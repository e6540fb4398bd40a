package cache

import (
	"iter"
	"runtime"
)

// Split is Scan for a reader of very many entries. It returns consecutive parts of at most size entries, which may be
// read at the same time.
func (s Snapshot) Split(r Range, size int) (parts []iter.Seq[*Entry]) {
	x := s.index
	for start, end := x.bounds(&r); start < end; start += size {
		first, _ := x.tree.GetAt(start)
		parts = append(parts, x.part(&r, first, min(size, end-start)))
	}
	return parts
}

// bounds returns the places of the first posting that may be in a range, and of the one after the last.
func (x index) bounds(r *Range) (start, end int) {
	within := x.stretchOf(r)
	return x.place(func(p posting) bool { return x.tree.Less(p, within.first) }),
		x.place(func(p posting) bool { return x.tree.Less(p, within.first) || within.reaches(p) })
}

// Count returns how many entries a member has in a namespace, or in all for "", and the first of them. It looks at no others.
func (s Snapshot) Count(cluster, namespace string) (count int, first *Entry) {
	start, end := s.index.bounds(&Range{Cluster: cluster, Namespace: namespace})
	at, _ := s.index.tree.GetAt(start)
	if start == end {
		return 0, nil
	}
	return end - start, at.entry
}

// Parts is a set of the parts of an entry that are outside its JSON.
type Parts uint8

// The parts.
const (
	NamesAndLabels Parts = 1 << iota
	SelectableValues
	Cells
)

const batchSize = 64

// part yields the entries of a range among count postings.
func (x index) part(r *Range, first posting, count int) iter.Seq[*Entry] {
	return func(yield func(*Entry) bool) {
		var room [batchSize]*Entry
		batch, left := room[:0], count
		x.tree.Ascend(first, func(p posting) bool {
			batch, left = append(batch, p.entry), left-1
			if len(batch) < batchSize && left > 0 {
				return true
			}
			preload(batch, r.Preload)
			for _, e := range batch {
				if r.holds(e) && !yield(e) {
					return false
				}
			}
			batch = batch[:0]
			return left > 0
		})
	}
}

// preload brings entries into the processor's cache. Neighbours in key order are far apart in memory, and waiting for
// that is most of a scan's time. Here the waits overlap, since no load depends on the one before.
func preload(batch []*Entry, wanted Parts) {
	const line, most = 64, 256
	var sum byte
	for _, e := range batch {
		sum += byte(e.source.Member) + byte(e.ends[partCells])
	}
	for _, p := range [...]struct {
		Parts
		after, last int
	}{{NamesAndLabels, -1, partLabels}, {SelectableValues, partLabels, partFields}, {Cells, partOwners, partCells}} {
		for i := 0; wanted&p.Parts != 0 && i < len(batch); i++ {
			e, from := batch[i], uint32(0)
			if p.after >= 0 {
				from = e.ends[p.after]
			}
			for at, end := from, min(e.ends[p.last], from+most); at < end; at += line {
				sum += e.blob[at] + e.blob[min(at+line, end)-1]
			}
		}
	}
	runtime.KeepAlive(sum)
}
