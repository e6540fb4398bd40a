package reconstruct

import (
	"cmp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/tidwall/gjson"

	"fleetlens.io/fleetlens/internal/cache"
	"fleetlens.io/fleetlens/internal/query/snapshot"
)

const (
	deployment, statefulSet, daemonSet = "Deployment.apps", "StatefulSet.apps", "DaemonSet.apps"
	replicaSet, controllerRevision     = "ReplicaSet.apps", "ControllerRevision.apps"
)

// revisionKinds has, for each kind of workload that keeps its past templates, the kind that it keeps them in.
var revisionKinds = map[string]string{deployment: replicaSet, statefulSet: controllerRevision, daemonSet: controllerRevision}

// revisionIndex finds workloads' revisions without opening them. It holds one namespace at a time.
type revisionIndex struct {
	cluster         *snapshot.Cluster
	kind, namespace string
	byOwner         map[string][]*cache.Entry
}

func (x *revisionIndex) of(workload *cache.Entry) []*cache.Entry {
	if x.kind != "" && x.namespace != workload.Namespace() {
		x.namespace, x.byOwner = workload.Namespace(), map[string][]*cache.Entry{}
		for _, e := range x.cluster.Entries(x.kind, x.namespace) {
			for uid := range e.Owners() {
				x.byOwner[uid] = append(x.byOwner[uid], e)
			}
		}
	}
	return x.byOwner[workload.UID()]
}

// step is one time that a workload took a template. A rollback uses an old revision again, so one may have several steps.
type step struct {
	revision *snapshot.Object
	// number is the revision's at the time, or 0 if that is lost.
	number   int64
	template string
	isReuse  bool
	// at is when it happened. Unless isExact, it is only the latest time possible, or zero if none is known.
	at      time.Time
	isExact bool
}

// stepsOf returns the steps that a workload's revisions show, by number.
func stepsOf(workload *object, entries []*cache.Entry) (steps []*step) {
	var revisions []*snapshot.Object
	for _, e := range entries {
		if revision := snapshot.Open(e); revision.Controller().UID == workload.UID() {
			revisions = append(revisions, revision)
		}
	}
	if workload.kind == deployment {
		steps = replicaSetSteps(revisions)
	} else {
		steps = controllerRevisionSteps(revisions)
	}
	slices.SortStableFunc(steps, byNumber)
	return steps
}

func byNumber(a, b *step) int { return cmp.Compare(a.number, b.number) }

// numberedAt returns when the manager that owns a revision's number last wrote to it, or zero.
func numberedAt(revision *snapshot.Object, number string) time.Time {
	for _, w := range writesOf(revision.Get("metadata")) {
		if w.owned.Get(number).Exists() {
			return w.at
		}
	}
	return time.Time{}
}

// replicaSetSteps knows every number, since a ReplicaSet lists its earlier ones. It knows the time of only the first,
// since the controller's entry in the managed fields is renewed by scaling too.
func replicaSetSteps(sets []*snapshot.Object) (steps []*step) {
	annotation := gjson.Escape("deployment.kubernetes.io/revision")
	for _, set := range sets {
		numbers := set.Get("metadata.annotations."+annotation+"-history").Str + "," + set.Get("metadata.annotations."+annotation).Str
		next := step{revision: set, template: set.Get("spec.template").Raw, at: set.Created(), isExact: true}
		for text := range strings.SplitSeq(numbers, ",") {
			if number, err := strconv.ParseInt(text, 10, 64); err == nil && number > 0 {
				s := next
				s.number = number
				steps = append(steps, &s)
				next.isReuse, next.isExact, next.at = true, false, numberedAt(set, "f:metadata.f:annotations.f:"+annotation)
			}
		}
	}
	return steps
}

// controllerRevisionSteps knows the times of a revision's first and last use, since nothing else makes the controller
// write to it. It knows only the last number.
func controllerRevisionSteps(revisions []*snapshot.Object) []*step {
	var steps, firstUses []*step
	for _, revision := range revisions {
		if number := revision.Get("revision").Int(); number > 0 {
			steps = append(steps, &step{revision: revision, number: number, template: revision.Get("data.spec.template").Raw, at: revision.Created(), isExact: true})
		}
	}
	slices.SortStableFunc(steps, byNumber)
	var newest time.Time // of the revisions with lower numbers
	for i, s := range steps {
		created, numbered := s.revision.Created(), numberedAt(s.revision, "f:revision")
		hasLeftGap := s.number > int64(i+1)
		if hasLeftGap && (numbered.After(created) || newest.After(created)) {
			first := *s
			first.number = 0
			firstUses = append(firstUses, &first)
			s.isReuse, s.at, s.isExact = true, numbered, !numbered.IsZero()
		}
		if created.After(newest) {
			newest = created
		}
	}
	slices.SortStableFunc(firstUses, func(a, b *step) int { return a.at.Compare(b.at) })
	if !fillGaps(firstUses, steps, 0) {
		// The oldest have been pruned, but what came after the oldest that is left may still add up.
		if i := slices.IndexFunc(steps, func(s *step) bool { return !s.isReuse }); i >= 0 {
			fillGaps(slices.DeleteFunc(slices.Clone(firstUses), func(s *step) bool { return !s.at.After(steps[i].at) }), steps[i+1:], steps[i].number)
		}
	}
	return append(steps, firstUses...)
}

// fillGaps gives first uses, which are in order of time, the numbers that some steps skip above a floor. It does so
// only if they fit in just one way, and reports whether they did.
func fillGaps(firstUses, steps []*step, floor int64) bool {
	var gaps []int64
	for _, s := range steps {
		for floor++; floor < s.number && len(gaps) <= len(firstUses); floor++ {
			gaps = append(gaps, floor)
		}
	}
	isOrdered := len(slices.CompactFunc(slices.Clone(firstUses), func(a, b *step) bool { return a.at.Equal(b.at) })) == len(firstUses)
	if len(gaps) != len(firstUses) || !isOrdered {
		return false
	}
	for i, s := range firstUses {
		s.number = gaps[i]
	}
	return true
}
