package report

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	searchv1alpha1 "fleetlens.io/fleetlens/pkg/apis/search/v1alpha1"
)

// longestPause is how far apart two changes may be, and still count as one thing that happened.
const longestPause = time.Hour

// entry is a line of the timeline: changes of one group, oldest first.
type entry []*searchv1alpha1.Change

// timeline gathers changes into entries. Both are newest first.
func timeline(changes []searchv1alpha1.Change) (entries []entry) {
	type key struct {
		group         string
		reconstructed bool
	}
	open := map[key]int{} // each group's latest entry
	for i := range slices.Backward(changes) {
		c := &changes[i]
		k := key{cmp.Or(c.Group, c.ID), c.Reconstructed}
		var next entry
		if at, isOpen := open[k]; isOpen && c.Time.Sub(entries[at].last().Time.Time) <= longestPause {
			repeated := -1
			if c.Health == "" {
				repeated = slices.IndexFunc(entries[at], func(other *searchv1alpha1.Change) bool { return other.Cluster == c.Cluster })
			}
			if entries[at] = append(entries[at], c); repeated < 0 {
				continue
			}
			entries[at], next = entries[at].splitAfter(repeated)
		} else {
			next = entry{c}
		}
		open[k], entries = len(entries), append(entries, next)
	}
	slices.SortStableFunc(entries, func(a, b entry) int { return a.time().Compare(b.time()) })
	slices.Reverse(entries)
	return entries
}

// splitAfter parts two rounds of the same change, at the longest pause after a change of the first. Clusters that
// only one round has reached then stay with it.
func (e entry) splitAfter(first int) (earlier, later entry) {
	pause := func(before int) time.Duration { return e[before].Time.Sub(e[before-1].Time.Time) }
	at := first + 1
	for i := at + 1; i < len(e); i++ {
		if pause(i) >= pause(at) {
			at = i
		}
	}
	return slices.Clip(e[:at]), e[at:]
}

func (e entry) last() *searchv1alpha1.Change { return e[len(e)-1] }

// time places an entry. A rollout is where it began, so that it is before its effects. A change of health is where it
// last happened, so that nothing looks recovered that has failed again.
func (e entry) time() time.Time {
	if e[0].Health != "" {
		return e.last().Time.Time
	}
	return e[0].Time.Time
}

func (e entry) when() string {
	from, to, isUncertain := e[0].Time.Time, e.last().Time.Time, false
	for _, c := range e {
		if c.Since != nil && c.Since.Time.Before(from) {
			from, isUncertain = c.Since.Time, true
		}
	}
	if isUncertain || to.Sub(from) >= time.Minute {
		return interval(from, to)
	}
	return clock(e.time())
}

// distinct returns, in order, the values that an entry's changes have.
func (e entry) distinct(value func(*searchv1alpha1.Change) string) []string {
	values := make([]string, len(e))
	for i, c := range e {
		values[i] = value(c)
	}
	slices.Sort(values)
	return slices.Compact(values)
}

func author(c *searchv1alpha1.Change) string { return cmp.Or(c.User, c.Manager) }

func (e entry) row() []string {
	clusters := e.distinct(func(c *searchv1alpha1.Change) string { return c.Cluster })
	names := e.distinct(func(c *searchv1alpha1.Change) string { return c.Name })
	authors := e.distinct(author)
	if len(authors) > 1 && authors[0] == "" { // or the others would seem to have done it all
		authors = append(authors[1:], "unknown")
	}
	ids := e[0].ID
	if len(e) > 1 {
		ids += fmt.Sprintf(" +%d", len(e)-1)
	}
	return []string{e.when(), listed(clusters, 4), e[0].Namespace, strings.ToLower(e[0].Kind) + "/" + listed(names, 1), listed(authors, 2), e.account(), ids}
}

// listed is Some for a table's cell.
func listed(names []string, few int) string {
	if len(names) > few {
		return fmt.Sprintf("%s +%d more", strings.Join(names[:few], ","), len(names)-few)
	}
	return strings.Join(names, ",")
}
