// Package health decides what is broken, why, and what follows from what. It is the only home of that judgement:
// the commands and the dashboard show it. It does no I/O.
package health

import (
	"cmp"
	"context"
	"fmt"
	"hash/fnv"
	"maps"
	"regexp"
	"slices"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"fleetlens.io/fleetlens/internal/cache"
	"fleetlens.io/fleetlens/internal/query/snapshot"
	searchv1alpha1 "fleetlens.io/fleetlens/pkg/apis/search/v1alpha1"
)

const (
	critical, warning = searchv1alpha1.SeverityCritical, searchv1alpha1.SeverityWarning
	// grace is how long something may take to start, or to go, if nothing says that it has failed.
	grace = 5 * time.Minute
	// maxCauseLength bounds, in characters, what is quoted of an object.
	maxCauseLength = 500
)

// problem is what is wrong with one object.
type problem struct {
	entry    *cache.Entry
	severity searchv1alpha1.Severity
	since    time.Time
	reason   string
	// cause is a sentence without the object's own numbers, which go before and after it in the message.
	cause, before, after string
	// under is the problem that this one follows from.
	under *problem
}

func (p *problem) root() *problem {
	for p.under != nil {
		p = p.under
	}
	return p
}

// follow puts a problem under another, if there is one, unless that would make a circle.
func (p *problem) follow(other *problem) {
	for above := other; above != nil; above = above.under {
		if above == p {
			return
		}
	}
	p.under = cmp.Or(other, p.under)
}

// judge is one judgement of one cluster.
type judge struct {
	*snapshot.Cluster
	// shown gives what may be said of a text from an object.
	shown    func(string) string
	problems map[*cache.Entry]*problem
	pods     pods
	// runs are by their owner's UID, and templates by namespace.
	runs      map[string]runs
	templates map[string][]template
	// now is the time of the kind that is being judged.
	now time.Time
	// blockingQuotas has, by namespace and name, the cause for each quota that a workload complains of.
	blockingQuotas map[[2]string]string
	// events has the latest Warning about each UID, and the latest event of each UID and reason. It is made when needed.
	events map[[2]string]*snapshot.Object
}

// Result is the judgement of one cluster.
type Result struct {
	Problems []searchv1alpha1.Problem
	Pods     searchv1alpha1.PodCount
}

// Judge returns the problems of a cluster that wanted picks, and the roots that those follow from. If shown is
// not nil, each text from an object passes it while it is still whole.
func Judge(ctx context.Context, c *snapshot.Cluster, wanted func(e *cache.Entry, since time.Time) bool, shown func(string) string) (Result, error) {
	j := &judge{Cluster: c, shown: shown, problems: map[*cache.Entry]*problem{}, templates: map[string][]template{}}
	for _, kind := range Catalogue() {
		if j.now = c.TimeOf(kind.Kind); kind.prepare != nil {
			kind.prepare(ctx, j)
		}
		if kind.judge != nil {
			j.each(ctx, kind.Kind, kind.judge)
		}
	}
	for _, kind := range c.Kinds() {
		if j.now = c.TimeOf(kind); isCustom(kind) {
			j.each(ctx, kind, judgeCustom)
		}
	}
	j.link()
	return Result{j.export(wanted), j.countPods()}, ctx.Err()
}

// each judges the objects of a kind. One that is being deleted is judged by that alone.
func (j *judge) each(ctx context.Context, kind string, judge func(*judge, *snapshot.Object) *problem) {
	for o := range j.Each(kind, "") {
		if ctx.Err() != nil {
			return
		} else if o.Deleting() {
			j.note(o, j.stuckInDeletion(o))
		} else {
			j.note(o, judge(j, o))
		}
	}
}

func (j *judge) note(o *snapshot.Object, p *problem) {
	if p != nil {
		p.entry, j.problems[o.Entry] = o.Entry, p
		p.since, p.severity = firstTime(p.since, o.Created()), cmp.Or(p.severity, critical)
		// These are copies, so that the object's JSON can be freed.
		p.reason, p.cause = fmt.Sprintf("%.80s", p.reason), j.quote(strings.TrimSpace(p.cause))
	}
}

// quote returns a copy of as much of a text as a problem has room for.
func (j *judge) quote(text string) string {
	if j.shown != nil {
		text = j.shown(text)
	}
	return fmt.Sprintf("%.*s", maxCauseLength, text)
}

func (j *judge) problemOf(kind, namespace, name string) *problem {
	return j.problems[j.Find(kind, namespace, name)]
}

func (j *judge) isOlder(since time.Time, than time.Duration) bool { return j.now.Sub(since) > than }

func firstTime(times ...time.Time) time.Time {
	return times[max(slices.IndexFunc(times, func(t time.Time) bool { return !t.IsZero() }), 0)]
}

// stuckInDeletion goes by the deletionTimestamp, which is already past the object's grace period.
func (j *judge) stuckInDeletion(o *snapshot.Object) *problem {
	since := o.Get("metadata.deletionTimestamp").Time()
	if !j.isOlder(since, grace) {
		return nil
	}
	var finalizers, remaining []string
	for _, name := range o.Get("metadata.finalizers").Array() {
		finalizers = append(finalizers, name.Str)
	}
	for _, c := range o.Get(`status.conditions.#(status=="True")#`).Array() {
		if strings.HasPrefix(c.Get("type").Str, "Namespace") {
			remaining = append(remaining, c.Get("message").Str)
		}
	}
	p := &problem{severity: warning, since: since, reason: "StuckTerminating", cause: "its deletion has not finished"}
	switch {
	case len(remaining) > 0:
		p.cause = strings.Join(remaining, "; ")
	case len(finalizers) > 0:
		p.cause = "its deletion waits for the finalizers " + strings.Join(finalizers, ", ")
	case o.Get("spec.nodeName").Str != "":
		p.cause = "node " + o.Get("spec.nodeName").Str + " has not confirmed its end"
	}
	return p
}

// event returns the latest event about an object that has a reason, or for "" its latest Warning. It may be nil.
func (j *judge) event(o *snapshot.Object, reason string) *snapshot.Object {
	if j.events == nil {
		j.events = map[[2]string]*snapshot.Object{}
		for _, e := range j.Entries("Event", "") {
			uid, _ := e.Field("involvedObject.uid")
			reason, _ := e.Field("reason")
			if kind, _ := e.Field("type"); kind == "Warning" {
				j.keepEvent(snapshot.Open(e), [2]string{uid, reason}, [2]string{uid, ""})
			} else if reason == scaleUpEvent || reason == nominatedEvent || reason == firstConsumerEvent {
				j.keepEvent(snapshot.Open(e), [2]string{uid, reason})
			}
		}
	}
	return j.events[[2]string{o.UID(), reason}]
}

// The events that are no Warning, and say that something is waited for.
const scaleUpEvent, nominatedEvent, firstConsumerEvent = "TriggeredScaleUp", "Nominated", "WaitForFirstConsumer"

func (j *judge) keepEvent(event *snapshot.Object, keys ...[2]string) {
	for _, key := range keys {
		if other := j.events[key]; other == nil || lastSeen(event).After(lastSeen(other)) {
			j.events[key] = event
		}
	}
}

func lastSeen(event *snapshot.Object) time.Time {
	return firstTime(event.Get("series.lastObservedTime").Time(), event.Get("lastTimestamp").Time(), event.Get("eventTime").Time(), event.Created())
}

func firstSeen(event *snapshot.Object) time.Time {
	return firstTime(event.Get("firstTimestamp").Time(), event.Get("eventTime").Time(), event.Created())
}

func (j *judge) export(wanted func(*cache.Entry, time.Time) bool) (out []searchv1alpha1.Problem) {
	shown := map[*problem]bool{}
	for e, p := range j.problems {
		root := p.root()
		if p.severity == critical {
			root.severity = critical
		}
		if wanted(e, p.since) {
			shown[p], shown[root] = true, true
		}
	}
	for p := range shown {
		one := searchv1alpha1.Problem{
			ObjectRef: refOf(p.entry), Severity: p.severity, Since: metav1.NewTime(p.since), Reason: p.reason,
			Cause: p.cause, Message: p.before + p.cause + p.after, Group: p.root().fault(),
		}
		if p.under != nil {
			one.Root = new(refOf(p.root().entry))
		}
		out = append(out, one)
	}
	return out
}

func refOf(e *cache.Entry) searchv1alpha1.ObjectRef {
	ref := searchv1alpha1.ObjectRef{Cluster: e.Cluster(), Namespace: e.Namespace(), Name: e.Name()}
	ref.APIVersion, ref.Kind = e.Source().Kind.ToAPIVersionAndKind()
	return ref
}

// fault is equal for roots of one name that are broken for one cause. A reason is left out, since a kubelet's flips
// between two words for one fault.
func (p *problem) fault() string {
	hash := fnv.New64a()
	fmt.Fprintf(hash, "%q", []string{snapshot.KindOf(p.entry), p.entry.Namespace(), p.entry.Name(), p.cause})
	return fmt.Sprintf("%016x", hash.Sum64())
}

var (
	failedWebhook = regexp.MustCompile(`failed calling webhook "([^"]+)"`)
	exceededQuota = regexp.MustCompile(`exceeded quota: ([^,]+),`)
)

// link puts problems under those that were judged after them: a quota, a webhook, an operator's resource, or a Namespace.
func (j *judge) link() {
	kinds := map[*cache.Source]string{}
	for e := range j.problems {
		kinds[e.Source()] = snapshot.KindOf(e)
	}
	for _, e := range slices.SortedFunc(maps.Keys(j.problems), func(a, b *cache.Entry) int { // so that the answer is the same each time
		return cmp.Or(strings.Compare(kinds[a.Source()], kinds[b.Source()]), a.Key().Compare(b.Key()))
	}) {
		if p := j.problems[e]; p.under == nil {
			p.follow(j.causeOf(p))
		}
	}
	for _, e := range j.Entries("Namespace", "") {
		if p := j.problems[e]; p != nil {
			for other, stuck := range j.problems {
				if other.Namespace() == e.Name() && other.Deleting() && stuck.under == nil {
					stuck.follow(p)
				}
			}
		}
	}
}

func (j *judge) causeOf(p *problem) *problem {
	if quota := exceededQuota.FindStringSubmatch(p.cause); quota != nil {
		return j.problemOf("ResourceQuota", p.entry.Namespace(), quota[1])
	} else if hook := failedWebhook.FindStringSubmatch(p.cause); hook != nil {
		return j.webhookProblem(hook[1])
	}
	o := snapshot.Open(p.entry)
	owner, kind := o.Controller(), snapshot.KindOf(p.entry)
	above := j.problemOf(owner.GroupKind(), o.Namespace(), owner.Name)
	if above == nil || !isCustom(owner.GroupKind()) {
		return nil
	} else if isCustom(kind) || o.Deleting() {
		return above
	}
	// An operator's resource usually says no more than that its workload is not ready, which knows why.
	if above.under == nil && (snapshot.PodTemplates[kind] != "" || kind == "Pod" || kind == "PersistentVolumeClaim") {
		above.follow(p)
	} else if above.under != nil && kind == "Pod" && above.under.cause == p.cause {
		return above.under
	}
	return nil
}

// Compare orders problems: roots first, and then by severity, namespace, kind, name and cluster.
func Compare(a, b searchv1alpha1.Problem) int {
	rank := func(p searchv1alpha1.Problem) int {
		return slices.Index([]bool{p.Root == nil && p.Severity == critical, p.Root == nil, p.Kind != "Pod", true}, true)
	}
	return cmp.Or(rank(a)-rank(b), strings.Compare(a.Namespace, b.Namespace), strings.Compare(a.Kind, b.Kind), strings.Compare(a.Name, b.Name),
		strings.Compare(a.Cluster, b.Cluster), strings.Compare(a.APIVersion, b.APIVersion))
}

func count(n int64, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}
