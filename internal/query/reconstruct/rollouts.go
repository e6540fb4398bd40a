package reconstruct

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/tidwall/gjson"
	appsv1 "k8s.io/api/apps/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	utiljson "k8s.io/apimachinery/pkg/util/json"

	"fleetlens.io/fleetlens/internal/cache"
	"fleetlens.io/fleetlens/internal/query/change"
	"fleetlens.io/fleetlens/internal/query/drift"
	"fleetlens.io/fleetlens/internal/query/snapshot"
	searchv1alpha1 "fleetlens.io/fleetlens/pkg/apis/search/v1alpha1"
)

// reaction is how soon after a write a controller's answer must come to be put down to it by time alone.
const reaction = 2 * time.Second

// rollout is a step, with what its neighbours tell of it.
type rollout struct {
	*step
	// previous is nil if the revision before is not known, and then there are no fields.
	previous *step
	fields   []change.Field
	// earliest is the last exact time before it.
	earliest time.Time
	author   *write
}

// rollouts returns the changes of a workload's template, oldest first.
func (o *object) rollouts(revisions []*cache.Entry) (findings []finding) {
	steps := stepsOf(o, revisions)
	if len(steps) == 0 {
		return nil
	}
	rollouts, earliest := make([]rollout, len(steps)), o.Created()
	for i, s := range steps {
		rollouts[i] = rollout{step: s, earliest: earliest}
		if i > 0 && s.number > 1 && steps[i-1].number == s.number-1 {
			rollouts[i].previous, rollouts[i].fields = steps[i-1], o.templateFields(steps[i-1].template, s.template)
		}
		if s.isExact && s.number > 0 && s.at.After(earliest) {
			earliest = s.at
		}
	}
	workload := snapshot.Open(o.Entry)
	o.findAuthors(rollouts, workload)
	narrowTimes(rollouts, workload)
	for _, r := range rollouts {
		if !r.at.IsZero() && !o.beganWith(r.step) {
			findings = append(findings, o.tell(r))
		}
	}
	return findings
}

// beganWith reports whether a step is part of the workload's creation: its first revision, or one that it adopted.
func (o *object) beganWith(s *step) bool {
	isEarly := !s.at.After(o.Created().Add(reaction))
	return s.number == 1 || isEarly && (s.number == 0 || s.revision.Created().Before(o.Created()))
}

// templateFields returns the fields in which two templates differ, but for what controllers add to their copies.
func (o *object) templateFields(before, after string) []change.Field {
	if before == "" || after == "" {
		return nil
	}
	inWorkload := func(template string) string { return `{"spec":{"template":` + template + `}}` }
	return slices.DeleteFunc(change.ScrubbedFields(o.kind, inWorkload(before), inWorkload(after)), func(f change.Field) bool {
		return slices.Equal(f.Path[2:], drift.Path{"metadata", "labels", appsv1.DefaultDeploymentUniqueLabelKey}) || slices.Equal(f.Path[2:], drift.Path{"$patch"})
	})
}

// findAuthors names the owner of the fields that a rollout set, if nothing has changed them since. Failing that, it
// names the one manager of the template that wrote just before.
func (o *object) findAuthors(rollouts []rollout, workload *snapshot.Object) {
	changedSince := o.templateFields(rollouts[len(rollouts)-1].template, workload.Get("spec.template").Raw)
	isAllKnownSince := true
	for i := range slices.Backward(rollouts) {
		r := &rollouts[i]
		lasting := slices.DeleteFunc(slices.Clone(r.fields), func(f change.Field) bool {
			return !isAllKnownSince || f.After == "" || slices.ContainsFunc(changedSince, f.Overlaps)
		})
		r.author = o.onlyWrite(func(w *write) bool {
			return !w.at.Before(r.earliest) && slices.ContainsFunc(lasting, func(f change.Field) bool { return change.Owns(w.owned, f.Path) })
		})
		if r.author == nil && r.isExact {
			r.author = o.onlyWrite(func(w *write) bool {
				return w.at.After(r.earliest) && !w.at.After(r.at) && r.at.Sub(w.at) <= reaction && change.Owns(w.owned, drift.Path{"spec", "template"})
			})
		}
		changedSince, isAllKnownSince = append(changedSince, r.fields...), isAllKnownSince && r.previous != nil
	}
}

// onlyWrite returns the write that passes a test, if just one does.
func (o *object) onlyWrite(passes func(*write) bool) (only *write) {
	for _, w := range o.writes {
		if w.subresource != "" || !passes(w) {
			continue
		} else if only != nil {
			return nil
		}
		only = w
	}
	return only
}

// narrowTimes gives each rollout without an exact time the earliest of the times that are known to be after it.
func narrowTimes(rollouts []rollout, workload *snapshot.Object) {
	for i := range slices.Backward(rollouts) {
		r := &rollouts[i]
		if r.isExact {
			continue
		}
		var bounds []time.Time
		if r.author != nil {
			bounds = append(bounds, r.author.at)
		}
		if i+1 < len(rollouts) && rollouts[i+1].at.After(r.earliest) {
			bounds = append(bounds, rollouts[i+1].at.Add(-time.Microsecond)) // so that the two are listed in order
		} else if i+1 < len(rollouts) {
			bounds = append(bounds, rollouts[i+1].at)
		} else if progress := workload.Condition("Progressing"); strings.Contains(progress.Message(), strconv.Quote(r.revision.Name())) {
			bounds = append(bounds, progress.Get("lastUpdateTime").Time()) // unlike the ReplicaSet's entry, scaling leaves this alone
		}
		for _, bound := range bounds {
			if !bound.Before(r.earliest) && (r.at.IsZero() || bound.Before(r.at)) {
				r.at = bound
			}
		}
	}
}

func (o *object) tell(r rollout) finding {
	key, message := "first use of "+r.revision.UID(), "rolled out a revision"
	if r.number > 0 {
		message = fmt.Sprintf("rolled out revision %d", r.number)
	}
	if r.isReuse {
		key, message = fmt.Sprint("revision ", r.number), fmt.Sprintf("went back to an earlier template as revision %d", r.number)
	}
	isBetween := !r.isExact && r.at.After(r.earliest)
	if isBetween {
		message += ", at this time or before"
	}
	images := imagesOf(r.template)
	if r.previous == nil {
		message += " with " + images + "; the revision before it is not known"
	}
	f := o.found(key, r.at, fmt.Sprintf("%s (from %s %s)", message, r.revision.Source().Kind.Kind, r.revision.Name()))
	if isBetween {
		f.Since = &metav1.MicroTime{Time: r.earliest.UTC()}
	}
	if r.author != nil {
		f.Manager, r.author.isTold = r.author.manager, r.author.isTold || !r.author.at.After(r.at)
	}
	f.isNotable = true // even an operator's rollout replaces the pods
	if len(r.fields) == 0 {
		f.Group = groupBy(f.Change, "rollout\x00"+images)
		return f
	}
	fields, more := change.Listed(r.fields)
	f.Fields, f.MoreFields, f.templates = fields, int32(more), []string{r.previous.template, r.template}
	f.Group = change.Group(&f.Change, "")
	return f
}

func imagesOf(template string) string {
	var images []string
	for _, image := range gjson.Get(template, "spec.containers.#.image").ForEach {
		images = append(images, image.Str)
	}
	return strings.Join(images, ", ")
}

// asState returns a workload that has nothing but a revision's template, without what controllers add to their copies.
func asState(revisionTemplate string) searchv1alpha1.Value {
	var template map[string]any
	_ = utiljson.Unmarshal([]byte(revisionTemplate), &template) // a member has encoded it
	unstructured.RemoveNestedField(template, "metadata", "labels", appsv1.DefaultDeploymentUniqueLabelKey)
	delete(template, "$patch")
	workload, _ := utiljson.Marshal(map[string]any{"spec": map[string]any{"template": template}})
	scrubbed, _ := change.Scrub("", string(workload))
	return searchv1alpha1.Value{Raw: []byte(scrubbed)}
}
