package search

// ranking keeps the first few of many objects in some order, without sorting them all. Ties keep the order of arrival.
type ranking struct {
	sort []string
	keep int

	items []item
	ranks []rank // one for each of sort, for each item
	// isFull is set once the first keep items are sorted, so that what does not beat the last of them can be refused.
	isFull bool
}

func (k *ranking) add(object item, ranks []rank) {
	if k.isFull && compareRanks(ranks, k.ranksOf(k.keep-1), k.sort) >= 0 {
		return
	}
	k.items, k.ranks = append(k.items, object), append(k.ranks, ranks...)
	if len(k.items)/2 >= k.keep {
		k.trim()
	}
}

func (k *ranking) ranksOf(place int) []rank { return k.ranks[place*len(k.sort):][:len(k.sort)] }

// merge adds objects that come after its own.
func (k *ranking) merge(later *ranking) {
	for i, object := range later.items {
		k.add(object, later.ranksOf(i))
	}
}

// trim sorts the items, and drops those that are too many.
func (k *ranking) trim() {
	places := order(len(k.items), k.ranks, k.sort)
	places = places[:min(len(places), k.keep)]
	items, ranks := make([]item, 0, len(places)), make([]rank, 0, len(places)*len(k.sort))
	for _, place := range places {
		items, ranks = append(items, k.items[place]), append(ranks, k.ranksOf(place)...)
	}
	k.items, k.ranks, k.isFull = items, ranks, len(items) == k.keep
}
