package inventory

import (
	"cmp"
	"fmt"
	"slices"

	"fleetlens.io/fleetlens/internal/source/kubeconfig"
	fleetv1alpha1 "fleetlens.io/fleetlens/pkg/apis/fleet/v1alpha1"
)

// gone returns the picked members that this inventory has joined, and that none of its entries stands for now. An entry
// whose cluster has not said who it is stands for the members with its key or its address.
func (p *Planner) gone(items []*Item) (members []*fleetv1alpha1.Cluster) {
	unasked := slices.DeleteFunc(slices.Clone(p.Entries), func(e *Entry) bool {
		return slices.ContainsFunc(items, func(item *Item) bool { return item.entry == e && item.id != "" })
	})
	for i := range p.Members {
		member := &p.Members[i]
		key, title := member.Annotations[entryAnnotation], member.Annotations[titleAnnotation]
		short, _ := kubeconfig.Spellings(title)
		isListed := slices.ContainsFunc(items, func(item *Item) bool { return item.Member == member }) ||
			slices.ContainsFunc(unasked, func(e *Entry) bool { return e.Key == key || sameAddress(e.Server, addressOf(member)) })
		if p.Owns(member) && !isListed && p.picks(member.Labels, key, title, short, member.Name) {
			members = append(members, member)
		}
	}
	return members
}

// prune returns an item for each member that has lost its entry.
func (p *Planner) prune(items []*Item) (lost []*Item) {
	unknown := slices.IndexFunc(items, func(item *Item) bool {
		return item.Member == nil && (item.Action == Fail && item.id == "" || item.entry.isPending && item.entry.Server == "")
	})
	for _, member := range p.gone(items) {
		item := &Item{Action: Keep, Name: member.Name, Key: member.Annotations[entryAnnotation], Member: member}
		switch place := member.Annotations[placeAnnotation]; {
		case !p.covers(place) && !p.Prune:
			continue
		case !p.covers(place):
			item.Reason = fmt.Sprintf("its entry was in %s, which is empty or was not read in full", cmp.Or(place, "this inventory"))
		case p.entryOf(member) != nil:
			item.Reason = fmt.Sprintf("its entry now leads to another cluster: if this one has gone, run fleetlens unjoin %s --host-only", member.Name)
		case !p.Prune:
			item.Reason = "its entry has gone: --prune removes it"
		case unknown >= 0:
			item.Reason = fmt.Sprintf("its entry has gone, but %s has failed or is not ready, and may be it under a new name: mend or --exclude that one", items[unknown].Key)
		default:
			item.Action, item.Reason = Prune, "its entry has gone"
		}
		lost = append(lost, item)
	}
	return lost
}
