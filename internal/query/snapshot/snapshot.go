// Package snapshot holds what one caller may see of one member at one moment, for judgements that look from one object
// to another. It does no I/O.
package snapshot

import (
	"cmp"
	"iter"
	"maps"
	"slices"
	"sort"
	"strings"
	"time"

	"github.com/tidwall/gjson"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"fleetlens.io/fleetlens/internal/cache"
	"fleetlens.io/fleetlens/internal/object/rawjson"
)

// Cluster is one member's objects. A kind is written Kind or Kind.group, as in Pod and Deployment.apps.
type Cluster struct {
	Name string
	// Counted is the pods that are known to be well, and are not among the objects.
	Counted Counted

	now time.Time
	// stale has the time that the objects of a kind are from, if that is not now.
	stale   map[string]time.Time
	entries map[string][]*cache.Entry
	// known has the namespaces in which all of a kind is there. "" stands for all.
	known map[[2]string]bool
}

// Counted is pods of which little more than the number is known.
type Counted struct {
	Steady, Succeeded int64
	// StandIns has, by namespace, one entry for all steady pods with the same labels and names of ports.
	StandIns map[string][]*cache.Entry
}

// New returns a cluster of which nothing is known.
func New(name string, now time.Time) *Cluster {
	return &Cluster{Name: name, now: now, stale: map[string]time.Time{}, entries: map[string][]*cache.Entry{}, known: map[[2]string]bool{}}
}

// Set gives the cluster its objects of a kind, in key order, and says in which namespaces those are all that there are.
func (c *Cluster) Set(kind string, entries []*cache.Entry, namespaces ...string) {
	c.entries[kind] = entries
	for _, namespace := range namespaces {
		c.known[[2]string{kind, namespace}] = true
	}
}

// Forget undoes Set.
func (c *Cluster) Forget(kind string) {
	delete(c.entries, kind)
	maps.DeleteFunc(c.known, func(key [2]string, _ bool) bool { return key[0] == kind })
}

// SetStale says that the objects of a kind are as they were at an earlier time.
func (c *Cluster) SetStale(kind string, since time.Time) { c.stale[kind] = since }

// TimeOf returns the time to judge a kind at. What was starting when it was last seen has not been seen to take too long.
func (c *Cluster) TimeOf(kind string) time.Time {
	if since, isStale := c.stale[kind]; isStale {
		return since
	}
	return c.now
}

// Knows reports whether an object of a kind that is not here does not exist.
func (c *Cluster) Knows(kind, namespace string) bool {
	return c.known[[2]string{kind, ""}] || c.known[[2]string{kind, namespace}]
}

// Kinds returns the kinds that have been set, in order.
func (c *Cluster) Kinds() (kinds []string) {
	for kind := range c.entries {
		kinds = append(kinds, kind)
	}
	slices.Sort(kinds)
	return kinds
}

// Entries returns the objects of a kind, unopened: those of a namespace, or all for "".
func (c *Cluster) Entries(kind, namespace string) []*cache.Entry {
	all := c.entries[kind]
	if namespace == "" {
		return all
	}
	all = all[sort.Search(len(all), func(i int) bool { return all[i].Namespace() >= namespace }):]
	return all[:sort.Search(len(all), func(i int) bool { return all[i].Namespace() > namespace })]
}

// Each opens the objects of a kind in turn.
func (c *Cluster) Each(kind, namespace string) iter.Seq[*Object] {
	return func(yield func(*Object) bool) {
		for _, e := range c.Entries(kind, namespace) {
			if !yield(Open(e)) {
				return
			}
		}
	}
}

// Find returns an object's entry, or nil. A kind without namespaces is found from any.
func (c *Cluster) Find(kind, namespace, name string) *cache.Entry {
	all := c.entries[kind]
	if len(all) > 0 && all[0].Namespace() == "" {
		namespace = ""
	}
	at, found := sort.Find(len(all), func(i int) int {
		return cmp.Or(strings.Compare(namespace, all[i].Namespace()), strings.Compare(name, all[i].Name()))
	})
	if !found {
		return nil
	}
	return all[at]
}

// Get opens an object, or returns nil.
func (c *Cluster) Get(kind, namespace, name string) *Object {
	if e := c.Find(kind, namespace, name); e != nil {
		return Open(e)
	}
	return nil
}

// Object is an entry that has been opened.
type Object struct {
	*cache.Entry
	JSON string
}

// Open decompresses an entry.
func Open(e *cache.Entry) *Object {
	return &Object{e, rawjson.View(e.AppendJSON(make([]byte, 0, e.JSONSize()+64), 0))}
}

// KindOf returns an entry's kind.
func KindOf(e *cache.Entry) string { return e.Source().Kind.GroupKind().String() }

// Get returns a field by its gjson path.
func (o *Object) Get(path string) gjson.Result { return gjson.Get(o.JSON, path) }

// Owner is an object's controller, whether or not it can be seen.
type Owner struct{ APIVersion, Kind, Name, UID string }

// GroupKind spells the owner's kind as a Cluster does.
func (o Owner) GroupKind() string {
	return schema.FromAPIVersionAndKind(o.APIVersion, o.Kind).GroupKind().String()
}

// Controller returns the object's controller, or else its first owner. It is zero if there is none.
func (o *Object) Controller() Owner {
	references := o.Get("metadata.ownerReferences")
	found := references.Get("#(controller==true)")
	if !found.Exists() {
		found = references.Get("0")
	}
	return Owner{found.Get("apiVersion").Str, found.Get("kind").Str, found.Get("name").Str, found.Get("uid").Str}
}

// Workload returns what people know a pod or another object by: its controller or, above a revision, that one's.
func (c *Cluster) Workload(o *Object) Owner {
	owner := o.Controller()
	if !IsRevision(owner.GroupKind()) {
		return owner
	}
	if set := c.Get(owner.GroupKind(), o.Namespace(), owner.Name); set != nil {
		return cmp.Or(set.Controller(), owner)
	}
	if name, found := strings.CutSuffix(owner.Name, "-"+o.Labels().Get("pod-template-hash")); found {
		return Owner{APIVersion: "apps/v1", Kind: "Deployment", Name: name}
	}
	return owner
}

// IsRevision reports whether a kind's objects, if they have an owner, are each one revision of that.
func IsRevision(kind string) bool {
	return kind == "ReplicaSet.apps" || kind == "ReplicationController"
}

// PodTemplates has, for each built-in kind of workload and two common others, where its pod template is.
var PodTemplates = map[string]string{
	"Deployment.apps": "spec.template", "StatefulSet.apps": "spec.template", "DaemonSet.apps": "spec.template", "ReplicaSet.apps": "spec.template",
	"ReplicationController": "spec.template", "Job.batch": "spec.template", "CronJob.batch": "spec.jobTemplate.spec.template",
	"Rollout.argoproj.io": "spec.template", "DeploymentConfig.apps.openshift.io": "spec.template",
}

// Condition returns an object's condition of a type. It does not exist if there is none.
func (o *Object) Condition(conditionType string) Condition {
	return Condition{o.Get(`status.conditions.#(type=="` + conditionType + `")`)}
}

// Condition is an item of status.conditions.
type Condition struct{ gjson.Result }

// Is reports whether the condition has a status, such as "True".
func (c Condition) Is(status string) bool { return c.Get("status").Str == status }

// Reason returns the condition's reason.
func (c Condition) Reason() string { return c.Get("reason").Str }

// Message returns the condition's message, or else its reason.
func (c Condition) Message() string { return cmp.Or(c.Get("message").Str, c.Reason()) }

// Since returns when the condition last changed, or zero.
func (c Condition) Since() time.Time { return c.Get("lastTransitionTime").Time() }
