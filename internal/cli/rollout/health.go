package rollout

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/tidwall/gjson"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"fleetlens.io/fleetlens/internal/query/change"
	judgement "fleetlens.io/fleetlens/internal/query/health"
	"fleetlens.io/fleetlens/internal/query/snapshot"
	searchv1alpha1 "fleetlens.io/fleetlens/pkg/apis/search/v1alpha1"
)

// queriesAtOnce keeps a large wave within a server's limit on one user's queries.
const queriesAtOnce = 4

// stalePatience is how long a stale cluster gets to become current. A change to any CRD ends the watches of its kind, so a
// sound cluster is stale until that kind has been listed again, or for up to 5 s if the version is no longer served.
const stalePatience = 6 * time.Second

const healthy = "rolled out and healthy"

// health is what is known of how a cluster is doing.
type health struct {
	// verdict is healthy, or why not. It is empty until the cluster has been judged.
	verdict string
	isStuck bool
	// known has what was critical before the cluster was written to.
	known map[Ref]bool
}

// judge returns why a cluster has not rolled out or is not healthy, or "". What cannot be seen is not healthy.
func (p *Plan) judge(ctx context.Context, c *cluster) (cause string, isStuck bool) {
	var pending, blocked string
	for _, s := range c.steps {
		rollout, err := s.rollout(ctx)
		if err != nil {
			return fmt.Sprintf("%s cannot be read: %s", s.Ref, textOf(err)), false
		} else if rollout.Pending != "" && (pending == "" || rollout.IsStuck && !isStuck) {
			pending, isStuck = fmt.Sprintf("%s: %s", s.Ref, rollout.Pending), rollout.IsStuck
		}
		if rollout.Pending != "" && !rollout.IsStuck && blocked == "" {
			blocked = s.blockedRollout(ctx)
		}
	}
	if blocked != "" && !isStuck { // it says what to do, which the pod's problem does not
		return blocked, false
	}
	problems, err := p.problems(ctx, c)
	if err != nil {
		return cmp.Or(pending, fmt.Sprintf("its health cannot be judged: %v", err)), isStuck
	}
	for _, problem := range problems { // a problem says why a rollout is pending, so it goes first
		if c.counts(ctx, problem) {
			return fmt.Sprintf("%s: %s: %s", refIn(problem.ObjectRef), problem.Reason, problem.Message), isStuck
		}
	}
	return pending, isStuck
}

// rollout says how far the cluster has come with a step's object.
func (s *step) rollout(ctx context.Context) (judgement.Rollout, error) {
	wanted := s.planned
	if s.outcome == RolledBack || s.outcome == NotChanged {
		wanted = s.seen
	}
	isDeleted := s.outcome == Changed && s.action == Delete
	if wanted == nil && !isDeleted {
		return judgement.Rollout{}, nil
	}
	resource, isOtherVersion := s.resource, s.needs != nil && s.needs.outcome == RolledBack && s.served != nil && s.served != s.resource
	if isOtherVersion { // the step's own version has gone with the rollback of its CRD
		resource = s.served
	}
	live, err := get(ctx, resource, s.Name)
	if err == nil && live == nil && !isDeleted && s.kind() == jobKind { // a Job may be deleted as soon as it has ended
		return s.vanishedJob(ctx), nil
	}
	switch {
	case err != nil:
		return judgement.Rollout{}, err
	case isDeleted && live != nil && live.GetUID() == s.before.GetUID():
		return judgement.Rollout{Pending: "it is still being deleted"}, nil
	case isDeleted:
		return judgement.Rollout{}, nil
	case live == nil:
		return judgement.Rollout{Pending: "it has been deleted", IsStuck: true}, nil
	}
	if who := s.overrider(live); who != "" && !isOtherVersion { // health proves nothing of a change that is no longer there
		return judgement.Rollout{Pending: "it no longer has the change: " + who, IsStuck: true}, nil
	}
	s.judged = live
	return judgement.RolloutOf(s.kind(), change.JSON(live.Object)), nil
}

// overrider says who has since given another value to a field of the step's, or is empty. That can be a person, a
// deployer, or the controller that owns the object.
func (s *step) overrider(live *unstructured.Unstructured) string {
	written := s.after
	if s.outcome == Unchanged {
		written = s.planned
	} else if s.outcome != Changed {
		return ""
	}
	since := slices.DeleteFunc(change.Fields(intentOf(written), intentOf(live)), func(f change.Field) bool { return !s.sets(written, f) })
	if who, hasRival := rivalOf(s.kind(), written, live); hasRival && len(since) > 0 {
		return who
	}
	since = slices.DeleteFunc(since, func(f change.Field) bool { return f.Path.String() == "spec.replicas" }) // an autoscaler may change that
	if owner := metav1.GetControllerOf(live); owner != nil && len(since) > 0 {
		return fmt.Sprintf("%s/%s controls it, and %s has changed", strings.ToLower(owner.Kind), owner.Name, since[0].Path)
	}
	return ""
}

// sets reports whether a field is one that the step has updated. If the step has created its object, or found it as wanted,
// its fields are those that the run's manager owns.
func (s *step) sets(written *unstructured.Unstructured, f change.Field) bool {
	if s.action == Update {
		return slices.ContainsFunc(s.fields, f.Overlaps)
	}
	return f.Before != "" && s.owns(written, f)
}

// owns reports whether the run's manager manages a field of an object.
func (s *step) owns(object *unstructured.Unstructured, f change.Field) bool {
	return slices.ContainsFunc(s.ownEntries(object), func(entry metav1.ManagedFieldsEntry) bool {
		return entry.FieldsV1 != nil && change.Owns(gjson.Parse(change.JSON(entry.FieldsV1)), f.Path)
	})
}

// ownEntries returns those of an object's managed fields that are the run's manager's.
func (s *step) ownEntries(object *unstructured.Unstructured) []metav1.ManagedFieldsEntry {
	return slices.DeleteFunc(ownersOf(object), func(entry metav1.ManagedFieldsEntry) bool { return entry.Manager != s.cluster.options.FieldManager })
}

func refIn(ref searchv1alpha1.ObjectRef) Ref {
	return Ref{schema.FromAPIVersionAndKind(ref.APIVersion, ref.Kind), ref.Namespace, ref.Name}
}

// counts reports whether a problem holds a wave up: it is one of the plan's objects, uses one, or is critical and new
// in one of their namespaces.
func (c *cluster) counts(ctx context.Context, problem searchv1alpha1.Problem) bool {
	ref := refIn(problem.ObjectRef)
	switch {
	case c.has(func(s *step) bool { return s.is(ref) }):
		return true
	case ref.kind() == "Pod" && problem.Root != nil, !slices.Contains(c.namespaces(), ref.Namespace): // its workload stands for a pod
		return false
	case problem.Severity == searchv1alpha1.SeverityCritical && !c.health.known[ref]:
		return true
	}
	return c.isConsumer(ctx, ref)
}

// isConsumer reports whether a pod or a workload uses one of the plan's ConfigMaps, Secrets or claims, or might.
func (c *cluster) isConsumer(ctx context.Context, ref Ref) bool {
	mayBeUsed := func(s *step) bool {
		return s.Namespace == ref.Namespace && slices.Contains(snapshot.UsedKinds, s.kind())
	}
	if _, isWorkload := snapshot.PodTemplates[ref.kind()]; !isWorkload && ref.kind() != "Pod" || !c.has(mayBeUsed) {
		return false
	}
	resource, err := c.resourceOf(ctx, ref.GroupVersionKind)
	if err != nil {
		return true
	}
	object, err := get(ctx, c.objects.Resource(ref.GroupVersion().WithResource(resource.Name)).Namespace(ref.Namespace), ref.Name)
	spec := snapshot.PodSpec(ref.kind(), change.JSON(contentOf(object)))
	return err != nil || c.has(func(s *step) bool { return mayBeUsed(s) && slices.Contains(snapshot.NamesIn(spec, s.kind()), s.Name) })
}

func (p *Plan) noteKnownProblems(ctx context.Context, c *cluster) error {
	problems, err := p.problems(ctx, c)
	c.health.known = map[Ref]bool{}
	for _, problem := range problems {
		c.health.known[refIn(problem.ObjectRef)] = problem.Severity == searchv1alpha1.SeverityCritical && !c.followsEarlierRun(problem.Since.Time)
	}
	return err
}

// followsEarlierRun reports whether a problem began while an earlier run was waiting for what it had written of this plan.
// Such a problem may be what stopped that run, so it is as new to this one.
func (c *cluster) followsEarlierRun(began time.Time) bool {
	return c.has(func(s *step) bool {
		return s.outcome == Unchanged && s.seen != nil && slices.ContainsFunc(s.ownEntries(s.seen), func(entry metav1.ManagedFieldsEntry) bool {
			return entry.Time != nil && !began.Before(entry.Time.Time) && began.Sub(entry.Time.Time) <= c.options.Timeout+c.options.Soak
		})
	})
}

// namespaces returns those of the cluster's steps.
func (c *cluster) namespaces() (namespaces []string) {
	for _, s := range c.steps {
		if s.Namespace != "" && !slices.Contains(namespaces, s.Namespace) {
			namespaces = append(namespaces, s.Namespace)
		}
	}
	return namespaces
}

// hasHealth reports whether problems judges a step's object by more than its deletion.
func hasHealth(s *step) bool {
	return judgement.JudgesByConditions(s.GroupKind()) || s.kind() != namespaceKind &&
		slices.ContainsFunc(judgement.Catalogue(), func(k judgement.Kind) bool { return k.Kind == s.kind() && !k.Aid })
}

// problems asks what is broken around a cluster's steps. An answer that is stale or lacks the pods is an error.
func (p *Plan) problems(ctx context.Context, c *cluster) ([]searchv1alpha1.Problem, error) {
	spec := searchv1alpha1.QuerySpec{Scope: c.Name, Problems: &searchv1alpha1.ProblemsSpec{}}
	if !c.has(func(s *step) bool { return s.Namespace == "" && hasHealth(s) }) {
		if spec.Namespaces = c.namespaces(); spec.Namespaces == nil {
			return nil, nil
		}
	}
	status, err := p.askUntilCurrent(ctx, spec)
	if err != nil {
		return nil, err
	} else if status.Total > int64(len(status.Problems)) {
		return nil, fmt.Errorf("it has %d problems, which is more than one answer holds", status.Total)
	}
	for _, u := range status.Unchecked {
		if len(u.What) == 0 {
			return nil, errors.New(u.Why)
		} else if slices.Contains(u.What, "pods") {
			return nil, errors.New("pods are left unchecked: " + u.Why)
		}
		for _, s := range c.steps {
			if c.isPreviewing && hasHealth(s) && slices.Contains(u.What, s.resourceName) {
				s.warn(fmt.Sprintf("only its rollout is waited for, since problems leaves %s unchecked: %s", s.resourceName, u.Why))
			}
		}
	}
	return status.Problems, nil
}

// askUntilCurrent returns the first answer about a cluster that is not stale. After stalePatience, staleness is an error.
func (p *Plan) askUntilCurrent(ctx context.Context, spec searchv1alpha1.QuerySpec) (*searchv1alpha1.QueryStatus, error) {
	for deadline := time.Now().Add(stalePatience); ; {
		status, err := p.ask(ctx, spec)
		if err != nil {
			return nil, err
		}
		stale := stalenessOf(status)
		if stale == nil {
			return status, nil
		} else if !time.Now().Before(deadline) {
			return nil, stale
		}
		select {
		case <-time.After(lookInterval):
		case <-ctx.Done():
			return nil, stale
		}
	}
}

func (p *Plan) ask(ctx context.Context, spec searchv1alpha1.QuerySpec) (*searchv1alpha1.QueryStatus, error) {
	select {
	case p.judging <- struct{}{}:
		defer func() { <-p.judging }()
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	reply, err := p.options.Queries.Create(ctx, &searchv1alpha1.Query{Spec: spec}, metav1.CreateOptions{FieldValidation: metav1.FieldValidationStrict})
	if err != nil {
		return nil, err
	}
	return &reply.Status, nil
}

// stalenessOf says why an answer about one cluster is stale, or is nil.
func stalenessOf(status *searchv1alpha1.QueryStatus) error {
	// A member's state is its worst, so one that refuses some kind may be stale too.
	if at := slices.IndexFunc(status.Warnings, func(text string) bool { return strings.HasPrefix(text, "the data of cluster") }); at >= 0 {
		return errors.New(status.Warnings[at])
	} else if len(status.Members) == 1 && status.Members[0].State == searchv1alpha1.MemberStale {
		return errors.New(status.Members[0].Message)
	}
	return nil
}
