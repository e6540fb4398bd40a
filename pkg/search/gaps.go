package search

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"fleetlens.io/fleetlens/internal/fleet"
	searchv1alpha1 "fleetlens.io/fleetlens/pkg/apis/search/v1alpha1"
)

// gaps collects what an answer has not looked at: for each member and reason, the resources. The zero value is empty.
type gaps map[[2]string][]string

// add notes a resource, or everything for "".
func (g *gaps) add(cluster, what, why string) {
	if *g == nil {
		*g = gaps{}
	}
	key := [2]string{cluster, why}
	(*g)[key] = append((*g)[key], what)
}

func (g gaps) has(cluster string) bool {
	return slices.ContainsFunc(slices.Collect(maps.Keys(g)), func(key [2]string) bool { return key[0] == cluster })
}

// list puts together the members that lack the same for the same reason.
func (g gaps) list() (all []searchv1alpha1.Unchecked) {
	places := map[string]int{}
	for _, key := range slices.SortedFunc(maps.Keys(g), func(a, b [2]string) int { return cmp.Or(strings.Compare(a[1], b[1]), strings.Compare(a[0], b[0])) }) {
		what := slices.DeleteFunc(slices.Compact(slices.Sorted(slices.Values(g[key]))), isEmpty)
		// Those that people miss most come first, since a warning names only some.
		slices.SortStableFunc(what, func(a, b string) int { return strings.Count(a, ".") - strings.Count(b, ".") })
		same := fmt.Sprint(key[1], what)
		if _, known := places[same]; !known {
			places[same], all = len(all), append(all, searchv1alpha1.Unchecked{What: what, Why: key[1]})
		}
		all[places[same]].Clusters = append(all[places[same]].Clusters, key[0])
	}
	return all
}

// maxNamedGaps is how many resources a warning names. The status has them all.
const maxNamedGaps = 20

// describeGap words a gap in an answer about some number of members.
func describeGap(u searchv1alpha1.Unchecked, members int) string {
	if len(u.What) == 0 {
		return fmt.Sprintf("the answer is partial for %s: %s", strings.Join(u.Clusters, ", "), u.Why)
	}
	what, where := strings.Join(u.What[:min(len(u.What), maxNamedGaps)], ", "), ""
	if len(u.What) > maxNamedGaps {
		what += fmt.Sprintf(" and %d more", len(u.What)-maxNamedGaps)
	}
	if len(u.Clusters) < members {
		where = " in " + fleet.Some(u.Clusters)
	}
	return fmt.Sprintf("%s are left unchecked%s: %s", what, where, u.Why)
}
