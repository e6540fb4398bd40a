package inventory

import (
	"fmt"
	"slices"

	"fleetlens.io/fleetlens/internal/source/kubeconfig"
	fleetv1alpha1 "fleetlens.io/fleetlens/pkg/apis/fleet/v1alpha1"
)

// spellings returns the names that an entry may get, the shortest first: prod, gke-shop-europe-west1-prod, team-a-prod.
func spellings(e *Entry) [3]string {
	if e.given != "" {
		return [3]string{e.given, e.given, e.given}
	}
	short, whole := kubeconfig.Spellings(e.Title)
	_, key := kubeconfig.Spellings(e.Key)
	return [3]string{short, whole, key}
}

// name gives a new member the first of its spellings that is free, and that no entry for another cluster wants as
// much. Entries that are not picked or not reached count too, so that a name does not depend on who came first.
func (p *Planner) name(item *Item, items []*Item, findings map[*Entry]Finding) {
	e := item.entry
	isRival := func(other *Entry) bool {
		isSame := findings[other].ID == item.id && !p.AllowTwin || sameAddress(other.Server, e.Server)
		return other != e && !isSame && p.joinedFrom(other, "") == nil && (e.given == "" || other.given != "")
	}
	var problem string
	for level, name := range spellings(e) {
		rival := slices.IndexFunc(p.Entries, func(other *Entry) bool { return spellings(other)[level] == name && isRival(other) })
		holder := slices.IndexFunc(p.Members, func(member fleetv1alpha1.Cluster) bool { return member.Name == name })
		switch err := kubeconfig.CheckName(name); {
		case err != nil:
			problem = fmt.Sprintf("it cannot be called %q, since %v", name, err)
		case holder >= 0 && idOf(&p.Members[holder]) == "":
			// Under a longer name, this could be that cluster a second time.
			item.Action, item.Reason = Fail, fmt.Sprintf("the member %s was written by hand, and may be this cluster: if it is not, pass --rename %s=NAME", name, e.Key)
			return
		case holder >= 0 || slices.ContainsFunc(items, func(other *Item) bool { return other.Name == name }):
			problem = fmt.Sprintf("the member %s is another cluster", name)
		case rival >= 0:
			problem = fmt.Sprintf("%s would be called %s too", p.Entries[rival].Key, name)
		default:
			item.Name = name
			return
		}
	}
	item.Action, item.Reason = Fail, fmt.Sprintf("%s: pass --rename %s=NAME", problem, e.Key)
}
