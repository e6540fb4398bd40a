package inventory

import (
	"cmp"
	"fmt"
	"maps"
	"net/url"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/validation"

	"fleetlens.io/fleetlens/internal/cli/doctor"
	"fleetlens.io/fleetlens/internal/source/kubeconfig"
	fleetv1alpha1 "fleetlens.io/fleetlens/pkg/apis/fleet/v1alpha1"
)

// The annotations in which a Cluster records where it came from. A join by hand removes them.
const (
	sourceAnnotation = "fleetlens.io/source"
	entryAnnotation  = "fleetlens.io/source-entry"
	titleAnnotation  = "fleetlens.io/source-title"
	serverAnnotation = "fleetlens.io/source-server"
	placeAnnotation  = "fleetlens.io/source-place"
)

// Action is what is to become of an entry, or of a member that has lost its entry.
type Action string

// A Plan gives Update for every member that it leaves to the inventory. Only the clusters can tell if that is Unchanged.
const (
	Join      Action = "join"
	Update    Action = "update"
	Unchanged Action = "unchanged"
	Skip      Action = "skip"
	Fail      Action = "fail"
	Prune     Action = "prune"
	Keep      Action = "keep"
)

// Item is a line of a plan.
type Item struct {
	Action Action
	// Name is the member's, if there is or will be one. Key is its entry's.
	Name, Key string
	Reason    string
	// The rest is for Join and Update. Member, which Prune has too, is nil for Join.
	*Access
	Labels, Annotations map[string]string
	Warnings            []string
	Member              *fleetv1alpha1.Cluster

	entry *Entry
	id    string
}

// Planner compares an inventory with a fleet.
type Planner struct {
	*Inventory
	Members []fleetv1alpha1.Cluster
	// HostID is the UID of the host's kube-system, if the user may read that.
	HostID, HostServer string

	// Include and Exclude match an entry's key, its title, or the name made from that. Selector matches its labels.
	Include, Exclude kubeconfig.Globs
	Selector         labels.Selector
	// Renames has members' names, by the key or the title of their entries.
	Renames map[string]string
	// Adopt takes over members that something else has joined.
	Adopt, AllowTwin, Prune bool
}

// Pick returns the entries that are to be probed. It refuses a flag that names no entry, which may be mistyped.
func (p *Planner) Pick() (picked []*Entry, _ error) {
	for _, from := range slices.Sorted(maps.Keys(p.Renames)) {
		named := slices.DeleteFunc(slices.Clone(p.Entries), func(e *Entry) bool { return e.Key != from && e.Title != from })
		if len(named) != 1 {
			return nil, fmt.Errorf("--rename: %q must name one entry, and names %d", from, len(named))
		} else if err := kubeconfig.CheckName(p.Renames[from]); err != nil {
			return nil, fmt.Errorf("--rename: %q: %w", p.Renames[from], err)
		}
		named[0].given = p.Renames[from]
	}
	picked = slices.DeleteFunc(slices.Clone(p.Entries), func(e *Entry) bool { return !p.picksEntry(e) })
	if len(picked) == 0 && len(p.gone(nil)) == 0 {
		return nil, fmt.Errorf("--include, --exclude and --from-selector leave none of the %d entries, such as %q", len(p.Entries), p.Entries[0].Key)
	}
	return slices.DeleteFunc(picked, func(e *Entry) bool { return e.skip != "" }), nil
}

func (p *Planner) picks(set map[string]string, names ...string) bool {
	names = slices.DeleteFunc(names, func(name string) bool { return name == "" })
	return (len(p.Include) == 0 || slices.ContainsFunc(names, p.Include.Match)) && !slices.ContainsFunc(names, p.Exclude.Match) &&
		(p.Selector == nil || p.Selector.Matches(labels.Set(set)))
}

func (p *Planner) picksEntry(e *Entry) bool {
	return p.picks(e.Labels, e.Key, e.Title, e.given, spellings(e)[0], nameOf(p.joinedFrom(e, "")))
}

// Plan decides on each entry, given the findings for those from Pick. It lists the members that have lost theirs last.
func (p *Planner) Plan(findings map[*Entry]Finding) []*Item {
	// Of several entries for one cluster the first gets it: the one that has it already, or else the most able.
	rank := func(e *Entry) int {
		f, member := findings[e], p.joinedFrom(e, findings[e].ID)
		return slices.Index([]bool{member != nil && idOf(member) == f.ID, e.given != "" && f.IsAdmin, f.IsAdmin, f.ID != "", true}, true)
	}
	entries := slices.DeleteFunc(slices.Clone(p.Entries), func(e *Entry) bool { return !p.picksEntry(e) })
	slices.SortFunc(entries, func(a, b *Entry) int { return cmp.Or(rank(a)-rank(b), strings.Compare(a.Key, b.Key)) })
	var items []*Item
	for _, e := range entries {
		items = append(items, p.decide(e, findings, items))
	}
	for _, item := range items {
		if item.Action == Join {
			p.name(item, items, findings)
		}
		if item.Action == Join || item.Action == Update {
			p.describe(item)
		}
	}
	slices.SortFunc(items, func(a, b *Item) int { return strings.Compare(a.Key, b.Key) })
	return append(items, p.prune(items)...)
}

func (p *Planner) decide(e *Entry, findings map[*Entry]Finding, earlier []*Item) *Item {
	f, recorded := findings[e], p.joinedFrom(e, findings[e].ID)
	item := &Item{Key: e.Key, Access: f.Access, entry: e, id: f.ID}
	end := func(action Action, member *fleetv1alpha1.Cluster, format string, args ...any) *Item {
		item.Action, item.Member, item.Name, item.Reason = action, member, nameOf(member), fmt.Sprintf(format, args...)
		return item
	}
	isItsOwn := recorded != nil && idOf(recorded) == f.ID
	twin := slices.IndexFunc(earlier, func(other *Item) bool {
		hasAddress := sameAddress(other.entry.Server, e.Server)
		return other.id != "" && !isItsOwn && (other.id == f.ID && (hasAddress || !p.AllowTwin) || f.Err != nil && hasAddress && recorded == nil)
	})
	switch {
	case e.skip != "":
		return end(Skip, recorded, "%s", e.skip)
	case recorded == nil && (f.ID != "" && f.ID == p.HostID || (f.ID == "" || p.HostID == "") && sameAddress(e.Server, p.HostServer)):
		return end(Skip, nil, "it is the host, which only a join by hand makes a member")
	case twin >= 0 && f.Err != nil:
		return end(Skip, nil, "it has the address of %s, and does not work: %v", earlier[twin].Key, f.Err)
	case twin >= 0:
		return end(Skip, nil, "it is the same cluster as %s", earlier[twin].Key)
	case f.Err != nil:
		return end(Fail, recorded, "%v", f.Err)
	}
	member := recorded
	if !isItsOwn {
		member = p.memberAt(f, earlier)
	}
	switch holder := p.entryOf(member); {
	case member == nil && recorded != nil && !slices.ContainsFunc(p.Entries, func(other *Entry) bool { return findings[other].ID == idOf(recorded) }):
		return end(Fail, recorded, "it is another cluster than the one that joined: if it was rebuilt, run fleetlens unjoin %s --host-only", recorded.Name)
	case member == nil:
		return end(Join, nil, "")
	case !p.Owns(member) && !p.Adopt:
		return end(Skip, member, "it was joined %s: --adopt takes it over", origin(member))
	case holder != nil && holder != e && findings[holder].ID == "":
		return end(Skip, member, "it was joined as %s", holder.Key)
	case e.given != "" && e.given != member.Name:
		return end(Fail, member, "a member cannot be renamed: to call it %s, run fleetlens unjoin %s first", e.given, member.Name)
	}
	return end(Update, member, "")
}

// memberAt returns the member that a cluster is already. Of twins, that is the one with its address.
func (p *Planner) memberAt(f Finding, earlier []*Item) (found *fleetv1alpha1.Cluster) {
	own := &fleetv1alpha1.Cluster{Spec: fleetv1alpha1.ClusterSpec{APIEndpoint: f.Config.Host, TLSServerName: f.Config.ServerName, ProxyURL: f.ServerProxy}}
	own.Annotations = map[string]string{doctor.MemberIDAnnotation: f.ID}
	for i := range p.Members {
		switch member := &p.Members[i]; {
		case !doctor.IsSameCluster(own, member):
		case slices.ContainsFunc(earlier, func(item *Item) bool { return item.Member == member && item.id == f.ID }): // a twin has it
		case sameAddress(addressOf(member), f.Config.Host):
			return member
		case found == nil && (!p.AllowTwin || addressOf(member) == ""):
			found = member
		}
	}
	return found
}

// describe gives an item its labels, and the record of its source.
func (p *Planner) describe(item *Item) {
	item.Annotations = map[string]string{
		sourceAnnotation: p.Source, entryAnnotation: item.Key, titleAnnotation: item.entry.Title, serverAnnotation: item.Config.Host,
	}
	if item.entry.Place != "" {
		item.Annotations[placeAnnotation] = item.entry.Place
	}
	item.Labels = map[string]string{}
	for _, key := range slices.Sorted(maps.Keys(item.entry.Labels)) {
		if value := item.entry.Labels[key]; len(validation.IsQualifiedName(key))+len(validation.IsValidLabelValue(value)) > 0 {
			item.Warnings = append(item.Warnings, fmt.Sprintf("%q cannot be a label, and is left out", key+"="+value))
		} else if !isBookkeeping(key) {
			item.Labels[key] = value
		}
	}
}

// Owns reports whether this inventory has joined a member, and nothing else has since.
func (i *Inventory) Owns(member interface{ GetAnnotations() map[string]string }) bool {
	return member.GetAnnotations()[sourceAnnotation] == i.Source
}

func (p *Planner) isFrom(member *fleetv1alpha1.Cluster, e *Entry) bool {
	return p.Owns(member) && member.Annotations[entryAnnotation] == e.Key && member.Annotations[placeAnnotation] == e.Place
}

// joinedFrom returns the member that an entry has made, or nil. Of several, it prefers the one with the given ID.
func (p *Planner) joinedFrom(e *Entry, id string) (found *fleetv1alpha1.Cluster) {
	for i := range p.Members {
		if member := &p.Members[i]; p.isFrom(member, e) && (found == nil || idOf(member) == id) {
			found = member
		}
	}
	return found
}

// entryOf returns the entry that has made a member, or nil.
func (p *Planner) entryOf(member *fleetv1alpha1.Cluster) *Entry {
	for _, e := range p.Entries {
		if member != nil && p.isFrom(member, e) {
			return e
		}
	}
	return nil
}

func idOf(member *fleetv1alpha1.Cluster) string { return member.Annotations[doctor.MemberIDAnnotation] }

// addressOf is empty for a member with an agent that was joined by hand.
func addressOf(member *fleetv1alpha1.Cluster) string {
	return cmp.Or(member.Spec.APIEndpoint, member.Annotations[serverAnnotation])
}

func nameOf(member *fleetv1alpha1.Cluster) string {
	if member == nil {
		return ""
	}
	return member.Name
}

func origin(member *fleetv1alpha1.Cluster) string {
	if source := member.Annotations[sourceAnnotation]; source != "" {
		return "from " + source
	}
	return "by hand"
}

func sameAddress(one, other string) bool {
	plain := func(server string) string {
		address, err := url.Parse(server)
		if err != nil {
			return server
		}
		return strings.ToLower(address.Hostname()) + ":" + cmp.Or(address.Port(), "443") + strings.TrimRight(address.Path, "/")
	}
	return one != "" && other != "" && plain(one) == plain(other)
}
