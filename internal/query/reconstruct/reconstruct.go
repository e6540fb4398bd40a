// Package reconstruct works out past changes from what one member still remembers: creation times, managed fields,
// the revisions of workloads, and Events. It says only what those show, so it misses much that a record has. It does no I/O.
package reconstruct

import (
	"context"
	"slices"
	"time"

	"github.com/tidwall/gjson"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"fleetlens.io/fleetlens/internal/cache"
	"fleetlens.io/fleetlens/internal/object/rawjson"
	"fleetlens.io/fleetlens/internal/query/change"
	"fleetlens.io/fleetlens/internal/query/snapshot"
	searchv1alpha1 "fleetlens.io/fleetlens/pkg/apis/search/v1alpha1"
)

// Query says which changes are wanted. Kinds are spelled as in package snapshot.
type Query struct {
	// Kinds are those whose objects are read, and EventKinds those of which only the Events are.
	Kinds, EventKinds []string
	// Name keeps only the objects of one name, if it is set.
	Name string
	// All adds what controllers did in turn, and routine Events.
	All bool
	// IDs, if there are any, keeps only those changes, and adds the states of rollouts.
	IDs []string
	// A change is wanted if it is after Since and not after Until.
	Since, Until time.Time
	// Selects reports whether an object is wanted.
	Selects func(*cache.Entry) bool
	// SelectsUnseen is Selects for an object that is known only from an Event, which does not have its labels.
	SelectsUnseen func(namespace string) bool
}

// DefaultKinds returns the Kinds and EventKinds of a query that names none.
func DefaultKinds() (kinds, eventKinds []string) {
	return []string{deployment, statefulSet, daemonSet, "Job.batch", "CronJob.batch", "Service", "Ingress.networking.k8s.io", "ConfigMap", "Node"},
		[]string{"Pod", replicaSet}
}

// Sources returns the kinds that a cluster should have besides those of the query.
func (q *Query) Sources() []string {
	sources := []string{"Event"}
	for _, kind := range q.Kinds {
		if source := revisionKinds[kind]; source != "" {
			sources = append(sources, source)
		}
	}
	return sources
}

func (q *Query) covers(at time.Time) bool { return at.After(q.Since) && !at.After(q.Until) }

// finding is a change, and whether it is shown without All.
type finding struct {
	searchv1alpha1.Change
	isNotable bool
	// templates are those before and after a rollout, if both are known.
	templates []string
}

// Changes passes each change that is wanted to keep, in no order, until keep fails or the context ends.
func Changes(ctx context.Context, c *snapshot.Cluster, q *Query, keep func(searchv1alpha1.Change) error) error {
	keepWanted := func(findings []finding) error {
		for _, f := range findings {
			if !q.All && !f.isNotable || !q.covers(f.Time.Time) || len(q.IDs) > 0 && !slices.Contains(q.IDs, f.ID) {
				continue
			}
			if len(q.IDs) > 0 && f.templates != nil {
				f.States = &searchv1alpha1.ChangeStates{Before: asState(f.templates[0]), After: asState(f.templates[1])}
			}
			if err := keep(f.Change); err != nil {
				return err
			}
		}
		return ctx.Err()
	}
	var buffer []byte
	for _, kind := range q.Kinds {
		index := revisionIndex{cluster: c, kind: revisionKinds[kind]}
		for _, e := range c.Entries(kind, "") {
			if q.Name != "" && e.Name() != q.Name || e.Created().After(q.Until) || !q.Selects(e) {
				continue
			}
			buffer = e.AppendMetadata(buffer[:0], 0)
			revisions := index.of(e)
			isNew := func(e *cache.Entry) bool { return e.Created().After(q.Since) }
			if !isNew(e) && !e.Deleting() && !isWrittenAfter(rawjson.View(buffer), q.Since) && !slices.ContainsFunc(revisions, isNew) {
				continue
			}
			if err := keepWanted(pastOf(e, string(buffer), revisions)); err != nil {
				return err
			}
		}
	}
	for _, sightings := range sightingsIn(c, q) {
		if err := keepWanted(fromEvents(sightings)); err != nil {
			return err
		}
	}
	return nil
}

// Latest returns the last thing that a person or a deployer is known to have done to a workload or a pod, or to those
// of its ConfigMaps that the cluster has. It is nil if nothing is known. A StatefulSet's or DaemonSet's has fields only
// if the cluster has its ControllerRevisions.
func Latest(c *snapshot.Cluster, workload *cache.Entry) (latest *searchv1alpha1.Change) {
	consider := func(e *cache.Entry) {
		index := revisionIndex{cluster: c, kind: revisionKinds[snapshot.KindOf(e)]}
		for _, f := range pastOf(e, string(e.AppendMetadata(nil, 0)), index.of(e)) {
			if f.isNotable && (latest == nil || !f.Time.Before(&latest.Time)) {
				latest = &f.Change
			}
		}
	}
	for _, name := range snapshot.Open(workload).Uses("ConfigMap") {
		if e := c.Find("ConfigMap", workload.Namespace(), name); e != nil {
			consider(e)
		}
	}
	consider(workload) // last, so that a rollout wins over what was applied with it
	return latest
}

// object is one whose past is being worked out.
type object struct {
	*cache.Entry
	kind     string
	metadata gjson.Result
	writes   []*write
}

// pastOf returns all that an object and its revisions remember: its creation first, and its rollouts last and in order.
func pastOf(e *cache.Entry, metadata string, revisions []*cache.Entry) []finding {
	o := &object{Entry: e, kind: snapshot.KindOf(e), metadata: gjson.Parse(metadata)}
	o.writes = writesOf(o.metadata)
	// These two come first, since they account for some of the writes.
	rollouts, creation := o.rollouts(revisions), o.creation()
	return slices.Concat([]finding{creation}, o.otherWrites(), o.deletion(), rollouts)
}

// isDeliberate is the judgement of package change on what a manager did to the object.
func (o *object) isDeliberate(manager string) bool {
	return change.IsDeliberate(o.kind, o.metadata.Get("ownerReferences.#(controller==true)").Exists(), manager)
}

// found returns an update of the object. key tells it from the object's other changes.
func (o *object) found(key string, at time.Time, message string) finding {
	ref := searchv1alpha1.ObjectRef{Cluster: o.Cluster(), Namespace: o.Namespace(), Name: o.Name()}
	ref.APIVersion, ref.Kind = o.Source().Kind.ToAPIVersionAndKind()
	return newFinding(ref, change.ID(o.Cluster(), o.UID(), key), at, message)
}

func newFinding(ref searchv1alpha1.ObjectRef, id uint64, at time.Time, message string) finding {
	return finding{Change: searchv1alpha1.Change{
		ID: change.FormatID(id), Time: metav1.NewMicroTime(at.UTC()), ObjectRef: ref, Type: searchv1alpha1.ChangeUpdated,
		Fields: []searchv1alpha1.ChangedField{}, Reconstructed: true, Message: message,
	}}
}

// groupBy returns the group of a change whose fields are not known, so that only those with the same evidence share it.
func groupBy(c searchv1alpha1.Change, evidence string) string {
	c.Fields = []searchv1alpha1.ChangedField{{Path: evidence}}
	return change.Group(&c, "")
}
