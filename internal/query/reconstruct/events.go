package reconstruct

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/tidwall/gjson"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"fleetlens.io/fleetlens/internal/cache"
	"fleetlens.io/fleetlens/internal/query/change"
	"fleetlens.io/fleetlens/internal/query/snapshot"
	searchv1alpha1 "fleetlens.io/fleetlens/pkg/apis/search/v1alpha1"
)

const (
	// lull is how long a Warning must have stopped for another with its reason to be news.
	lull = 10 * time.Minute
	// maxQuoted is how many characters of an Event's message a change repeats.
	maxQuoted = 300
)

// nodeTurns are the Events, none of them a Warning, that tell of a node's trouble beginning or ending.
var nodeTurns = map[string]struct {
	trouble string
	begins  bool
}{
	"NodeNotReady": {"NotReady", true}, "NodeReady": {"NotReady", false},
	"NodeHasDiskPressure": {"DiskPressure", true}, "NodeHasNoDiskPressure": {"DiskPressure", false},
	"NodeHasInsufficientMemory": {"MemoryPressure", true}, "NodeHasSufficientMemory": {"MemoryPressure", false},
	"NodeHasInsufficientPID": {"PIDPressure", true}, "NodeHasSufficientPID": {"PIDPressure", false},
}

// subject is the object that an Event is about.
type subject struct {
	searchv1alpha1.ObjectRef
	uid string
}

// sighting is the first or the last time of an Event. Those between are not remembered.
type sighting struct {
	subject
	event    *snapshot.Object
	at, last time.Time
	isRepeat bool
}

func fieldOf(e *cache.Entry, name string) string {
	value, _ := e.Field(name)
	return value
}

// sightingsIn returns those of the Events that a query wants, of any time, by their object.
func sightingsIn(c *snapshot.Cluster, q *Query) map[subject][]sighting {
	found := map[subject][]sighting{}
	for _, e := range c.Entries("Event", "") {
		if _, isTurn := nodeTurns[fieldOf(e, "reason")]; !q.All && !isTurn && fieldOf(e, "type") != "Warning" {
			continue
		}
		about, isWanted := subjectOf(c, q, e)
		if !isWanted {
			continue
		}
		event := snapshot.Open(e)
		first := timeOf(event, e.Created(), "firstTimestamp", "eventTime", "lastTimestamp")
		last := timeOf(event, first, "series.lastObservedTime", "lastTimestamp")
		found[about] = append(found[about], sighting{subject: about, event: event, at: first, last: last})
		if last.After(first) {
			found[about] = append(found[about], sighting{subject: about, event: event, at: last, last: last, isRepeat: true})
		}
	}
	return found
}

func subjectOf(c *snapshot.Cluster, q *Query, event *cache.Entry) (about subject, isWanted bool) {
	about = subject{uid: fieldOf(event, "involvedObject.uid"), ObjectRef: searchv1alpha1.ObjectRef{
		Cluster: c.Name, APIVersion: fieldOf(event, "involvedObject.apiVersion"), Kind: fieldOf(event, "involvedObject.kind"),
		Namespace: fieldOf(event, "involvedObject.namespace"), Name: fieldOf(event, "involvedObject.name"),
	}}
	kind := schema.FromAPIVersionAndKind(about.APIVersion, about.Kind).GroupKind().String()
	if q.Name != "" && about.Name != q.Name || !slices.Contains(q.Kinds, kind) && !slices.Contains(q.EventKinds, kind) {
		return about, false
	}
	if kind == "Node" { // a kubelet leaves out the version, and gives the name for the UID
		about.APIVersion, about.Namespace, about.uid = "v1", "", ""
	}
	if e := c.Find(kind, about.Namespace, about.Name); e != nil && (about.uid == "" || about.uid == e.UID()) {
		return about, q.Selects(e)
	}
	return about, q.SelectsUnseen(about.Namespace)
}

// timeOf returns the first of some fields that is set.
func timeOf(event *snapshot.Object, otherwise time.Time, paths ...string) time.Time {
	for _, path := range paths {
		if at := event.Get(path).Time(); !at.IsZero() {
			return at
		}
	}
	return otherwise
}

// fromEvents returns a change for each sighting of one object. Those with which a trouble begins or ends have its health.
func fromEvents(sightings []sighting) (findings []finding) {
	slices.SortStableFunc(sightings, func(a, b sighting) int { return a.at.Compare(b.at) })
	troubles, warnedUntil := map[string]bool{}, map[string]time.Time{}
	for _, s := range sightings {
		reason, health := fieldOf(s.event.Entry, "reason"), ""
		switch turn, isTurn := nodeTurns[reason]; {
		case isTurn && s.Kind == "Node" && turn.begins:
			if !troubles[turn.trouble] {
				health = turn.trouble
			}
			troubles[turn.trouble] = true
		case isTurn && s.Kind == "Node": // a node that joins says the same, with no trouble before
			if troubles[turn.trouble] && len(troubles) == 1 {
				health = searchv1alpha1.HealthRecovered
			}
			delete(troubles, turn.trouble)
		case fieldOf(s.event.Entry, "type") == "Warning":
			if !s.isRepeat && s.at.After(warnedUntil[reason]) {
				health = cmp.Or(reason, "Warning")
			}
			if until := s.last.Add(lull); until.After(warnedUntil[reason]) {
				warnedUntil[reason] = until
			}
		}
		findings = append(findings, s.tell(reason, health))
	}
	return findings
}

// generatedName matches the name of a workload's pod. The first group is what it was generated from.
var generatedName = regexp.MustCompile(`^(.+-)(?:[bcdfghjklmnpqrstvwxz2456789]{5}|\d+)$`)

func (s sighting) tell(reason, health string) finding {
	scrubbed, _ := change.Scrub("Event", `{"message":`+cmp.Or(s.event.Get("message").Raw, `""`)+`}`)
	text, source := strings.TrimSpace(gjson.Get(scrubbed, "message").Str), "an Event"
	if letters := []rune(text); len(letters) > maxQuoted {
		text = string(letters[:maxQuoted]) + "…"
	}
	if reporter := fieldOf(s.event.Entry, "source"); reporter != "" {
		source += " of " + reporter
	}
	if count := max(s.event.Get("count").Int(), s.event.Get("series.count").Int()); count > 1 && s.isRepeat {
		source += fmt.Sprintf(", the last of %d times", count)
	} else if count > 1 {
		source += fmt.Sprintf(", the first of %d times", count)
	}
	id := change.ID(s.Cluster, s.event.UID(), "seen "+s.at.UTC().Format(time.RFC3339Nano))
	f := newFinding(s.ObjectRef, id, s.at, fmt.Sprintf("%s: %s (from %s)", reason, text, source))
	f.Health, f.isNotable = health, health != ""
	if health == "" {
		f.Group = groupBy(f.Change, "event\x00"+reason)
	} else if parts := generatedName.FindStringSubmatch(s.Name); s.Kind == "Pod" && parts != nil {
		f.Group = change.Group(&f.Change, parts[1])
	} else {
		f.Group = change.Group(&f.Change, "")
	}
	return f
}
