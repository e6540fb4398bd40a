package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/client-go/rest"

	"fleetlens.io/fleetlens/internal/cli/inventory"
	"fleetlens.io/fleetlens/internal/cli/onboard"
	"fleetlens.io/fleetlens/internal/cli/report"
	fleetv1alpha1 "fleetlens.io/fleetlens/pkg/apis/fleet/v1alpha1"
)

// joinTask is a line of the plan, with what carries it out.
type joinTask struct {
	*inventory.Item
	join      onboard.Join
	plan      onboard.Plan
	widenings []string
}

func (t *joinTask) writes() bool {
	return t.Action == inventory.Join || t.Action == inventory.Update || t.Action == inventory.Prune
}

func (j *joinFrom) run(ctx context.Context) error {
	tasks, err := j.makePlan(ctx)
	if err != nil {
		return err
	}
	if err := j.showPlan(ctx, tasks); err != nil {
		return err
	}
	if writing := slices.DeleteFunc(slices.Clone(tasks), func(t *joinTask) bool { return !t.writes() }); len(writing) > 0 && j.dryRun == "none" {
		if !*j.yes && isTerminal(j.In) {
			if isAgreed, err := askYesOrNo(ctx, j.In, j.ErrOut, "Carry out this plan?"); err != nil || !isAgreed {
				return cmp.Or(err, errors.New("nothing was changed"))
			}
		}
		fmt.Fprintln(j.Out)
		onboard.InEach(len(writing), func(i int) error {
			if err := j.carryOut(ctx, writing[i]); err != nil {
				writing[i].Action = inventory.Fail
				j.say(j.ErrOut, "%s has failed: %s", writing[i].Name, oneLine(err.Error()))
			}
			return nil
		})
	}
	return j.sumUp(tasks)
}

// makePlan changes nothing. Both sides try every object of each join.
func (j *joinFrom) makePlan(ctx context.Context) (tasks []*joinTask, err error) {
	if err := j.readFleet(ctx); err != nil {
		return nil, err
	}
	if j.choice.Inventory, err = j.readInventory(ctx); err != nil {
		return nil, err
	}
	j.choice.AllowTwin = j.template.AllowTwin
	entries, err := j.choice.Pick()
	if err != nil {
		return nil, err
	}
	findings := map[*inventory.Entry]inventory.Finding{}
	onboard.InEach(len(entries), func(i int) error {
		finding := entries[i].Probe(ctx, j.template.CAFile, j.template.Timeout)
		j.mu.Lock()
		defer j.mu.Unlock()
		findings[entries[i]] = finding
		return nil
	})
	for _, item := range j.choice.Plan(findings) {
		tasks = append(tasks, &joinTask{Item: item})
	}
	onboard.InEach(len(tasks), func(i int) error {
		if t := tasks[i]; t.Action == inventory.Join || t.Action == inventory.Update {
			if err := j.prepare(ctx, t); err != nil {
				t.Action, t.Reason = inventory.Fail, err.Error()
			}
		}
		return nil
	})
	return tasks, ctx.Err()
}

// joinFor returns the join of one cluster.
func (j *joinFrom) joinFor(t *joinTask) (join onboard.Join, err error) {
	join = *j.template
	join.Name, join.Namespace, join.Labels, join.CAFile = t.Name, *j.Namespace, labels.Merge(t.Labels, j.template.Labels), "" // the probe has read that file
	join.Warn = func(text string) { t.Warnings = append(t.Warnings, text) }
	if t.Config.Proxy != nil && join.Spec.ProxyURL == "" && join.Spec.Connection != fleetv1alpha1.ConnectionAgent {
		if join.Spec.ProxyURL = t.ServerProxy; t.ServerProxy == "" {
			join.Warn("its proxy is used for the join, but not given to the server: if that needs one, pass --member-proxy-url")
		}
	}
	config := rest.CopyConfig(t.Config)
	config.Timeout = join.Timeout // a cluster that stops answering must not keep its place from the others
	config.WarningHandler = rest.NewWarningWriter(j.ErrOut, rest.WarningWriterOptions{Deduplicate: true})
	if join.Member, err = onboard.NewMember(t.Name, config); err != nil {
		return join, err
	}
	j.mu.Lock() // the flags' loader is not made for several goroutines
	defer j.mu.Unlock()
	join.Host, err = j.host() // a client for each, so that they share no rate limit
	return join, err
}

// prepare plans and checks one join, and finds out what it would change of an earlier one.
func (j *joinFrom) prepare(ctx context.Context, t *joinTask) (err error) {
	if t.join, err = j.joinFor(t); err != nil {
		return err
	}
	if t.plan, err = t.join.Plan(ctx); err != nil {
		return err
	}
	cluster := t.plan.Cluster()
	annotations := cluster.GetAnnotations()
	maps.Copy(annotations, t.Annotations)
	cluster.SetAnnotations(annotations)
	if err := t.join.Check(ctx, t.plan); err != nil {
		return err
	}
	if t.widenings, err = t.join.Widenings(ctx, t.plan); err != nil || t.Action == inventory.Join {
		return err
	}
	changes, err := t.join.Changes(ctx, t.plan)
	var kinds []string
	for _, s := range changes {
		kinds = append(kinds, s.Object.GetKind())
	}
	switch {
	case err != nil:
		return err
	case len(kinds) > 0:
		t.Reason = "it changes: " + strings.Join(slices.Compact(slices.Sorted(slices.Values(kinds))), ", ")
		for _, key := range slices.Sorted(maps.Keys(t.join.Labels)) { // labels decide which scopes have the member
			if was, had := t.Member.Labels[key]; had && was != t.join.Labels[key] {
				t.Reason += fmt.Sprintf("; %s was %s", key, was)
			}
		}
	case !meta.IsStatusConditionTrue(t.Member.Status.Conditions, fleetv1alpha1.ConditionReady):
		t.Reason = "it is not ready, so it is joined again"
	case t.join.IsRenewed() && !meta.IsStatusConditionTrue(t.Member.Status.Conditions, fleetv1alpha1.ConditionRenewing):
		t.Reason = "its tokens are not being renewed, so it is joined again"
	default:
		t.Action = inventory.Unchanged
	}
	return nil
}

func (j *joinFrom) showPlan(ctx context.Context, tasks []*joinTask) error {
	var rows [][]string
	var objects onboard.Plan
	for _, t := range tasks {
		rows = append(rows, []string{t.Key, t.Name, string(t.Action), labels.Set(t.join.Labels).String(), oneLine(t.Reason)})
		if t.Action != inventory.Fail {
			objects = append(objects, t.plan...)
		}
	}
	out, printsObjects := j.Out, asksForObjects(j.print) || j.only != ""
	if printsObjects {
		out = j.ErrOut
	}
	if err := report.NewTable([]string{"entry", "member", "action", "labels", "note"}, rows, nil).Print(out, j.ErrOut, "table", false); err != nil {
		return err
	}
	for _, t := range tasks {
		for _, warning := range t.Warnings {
			j.warn(t.Name + ": " + warning)
		}
		if len(t.widenings) > 0 {
			j.warn(t.Name + " has joined before, and this join changes it:")
		}
		for _, widening := range t.widenings {
			j.say(j.ErrOut, "  %s", widening)
		}
		if advice := t.join.TokenAdvice(); advice != "" && printsObjects && j.only != "host" && t.Action == inventory.Join {
			fmt.Fprintln(j.ErrOut, advice)
		}
		t.join.Warn = func(text string) { j.say(j.ErrOut, "Warning: %s: %s", t.Name, text) }
	}
	if !printsObjects {
		return nil
	}
	return j.write(ctx, objects, func(context.Context) error { return nil }, nil)
}

func (j *joinFrom) carryOut(ctx context.Context, t *joinTask) error {
	quiet := func(onboard.Step) {}
	if t.Action != inventory.Prune {
		if err := t.join.Run(ctx, t.plan, quiet, quiet); err != nil {
			return err
		}
		j.say(j.Out, "%s is ready", t.Name)
		return nil
	}
	j.mu.Lock()
	host, err := j.host()
	j.mu.Unlock()
	if err != nil {
		return err
	}
	made, err := onboard.Joined(ctx, t.Name, *j.Namespace, host, nil)
	if err != nil {
		return err
	}
	// The question may have waited for a long time.
	if cluster := made.Cluster(); cluster == nil || cluster.GetUID() != t.Member.UID || !j.choice.Owns(cluster) {
		return errors.New("something else has joined or removed it since the plan was made")
	}
	if err := made.Delete(ctx, false, quiet); err != nil {
		return err
	}
	j.say(j.Out, "%s is removed. If the cluster still exists, end its accounts with fleetlens unjoin %[1]s --member-context CONTEXT", t.Name)
	return nil
}

// sumUp counts the outcomes, and returns an error if any is a failure.
func (j *joinFrom) sumUp(tasks []*joinTask) error {
	counts := map[inventory.Action]int{}
	var failed, parts []string
	for _, t := range tasks {
		if counts[t.Action]++; t.Action == inventory.Fail {
			failed = append(failed, cmp.Or(t.Name, t.Key))
		}
	}
	for _, outcome := range []struct {
		action inventory.Action
		word   string
	}{
		{inventory.Join, "joined"}, {inventory.Update, "updated"}, {inventory.Prune, "removed"}, {inventory.Unchanged, "unchanged"},
		{inventory.Keep, "kept"}, {inventory.Skip, "skipped"}, {inventory.Fail, "failed"},
	} {
		if count := counts[outcome.action]; count > 0 {
			parts = append(parts, fmt.Sprint(count, " ", outcome.word))
		}
	}
	summary := strings.Join(parts, ", ")
	if j.dryRun != "none" {
		summary += " (dry run)"
	}
	fmt.Fprintln(j.ErrOut, summary)
	if len(failed) > 0 { // with a code of its own, so that Ctrl-C does not hide what is left to do
		return &exitError{code: 1, cause: fmt.Errorf("these have failed: %s", report.Plain(strings.Join(failed, ", ")))}
	}
	return nil
}

func oneLine(text string) string {
	return strings.Join(strings.FieldsFunc(text, func(r rune) bool { return r == '\n' }), ". ")
}
