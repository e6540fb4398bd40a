package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/client-go/rest"

	"fleetlens.io/fleetlens/internal/cli/report"
	"fleetlens.io/fleetlens/internal/cli/rollout"
	"fleetlens.io/fleetlens/internal/cli/shell"
	fleetv1alpha1 "fleetlens.io/fleetlens/pkg/apis/fleet/v1alpha1"
	searchv1alpha1 "fleetlens.io/fleetlens/pkg/apis/search/v1alpha1"
	"fleetlens.io/fleetlens/pkg/generated/clientset/versioned"
)

// pick returns the members that the flags name, in the order of -c or else by name. The context's scope bounds them,
// although the writes do not go through it.
func (c *rolloutCommand) pick(ctx context.Context, writes bool) ([]*rollout.Member, error) {
	root, scope, err := c.root()
	if err != nil {
		return nil, err
	}
	root.Wrap(c.progress.afterLogin)
	found, err := c.findMembers(ctx, root, scope)
	if err != nil {
		return nil, err
	}
	if writes && scope != "" && scope != found[0].Name {
		if err := rollout.CheckWritable(ctx, scope, report.ScopeConfig(root, scope)); errors.Is(err, rollout.ErrReadOnlyScope) {
			return nil, fmt.Errorf("the current context leads to the scope %q, which is read-only", scope)
		} else if err != nil {
			return nil, err
		}
	}
	root.Timeout = cmp.Or(root.Timeout, rollout.RequestPatience)
	var members []*rollout.Member
	for _, one := range found {
		m, err := rollout.NewMember(one.Name, report.ScopeConfig(root, one.Name))
		if err != nil {
			return nil, err
		}
		m.Kubectl = c.kubectlFor(root, one.Name)
		if ready := meta.FindStatusCondition(one.Status.Conditions, fleetv1alpha1.ConditionReady); ready != nil && ready.Status != metav1.ConditionTrue {
			m.Away = errors.New(cmp.Or(ready.Message, ready.Reason))
		}
		members = append(members, m)
	}
	if c.local != nil && len(c.spec.Clusters.ClusterNames) == 0 {
		for _, context := range c.local.First.Contexts {
			if context.Broken { // it is no member, so nothing says whether its labels would have picked it
				members = append(members, &rollout.Member{Name: context.Name, Away: errors.New(context.Skipped)})
			}
		}
	}
	return members, nil
}

// kubectlFor returns kubectl with the flags that lead from the user's kubeconfig to a member.
func (c *rolloutCommand) kubectlFor(root *rest.Config, member string) string {
	context, server := *c.Context, report.ScopeConfig(root, member).Host
	if c.local != nil { // this fleet ends with the command
		context, server = member, ""
		for _, one := range c.local.First.Contexts {
			if one.Skipped == "" && one.Member.Name == member {
				context = one.Name
			}
		}
	}
	command := "kubectl"
	for _, flag := range [][2]string{{"--kubeconfig", *c.KubeConfig}, {"--context", context}, {"--server", server}} {
		if flag[1] != "" {
			command += " " + shell.Command(flag[:]...)
		}
	}
	return command
}

// findMembers returns at least one.
func (c *rolloutCommand) findMembers(ctx context.Context, root *rest.Config, scope string) ([]searchv1alpha1.Member, error) {
	fleet, err := versioned.NewForConfig(root)
	if err != nil {
		return nil, err
	}
	isOutside := func(m searchv1alpha1.Member) bool {
		return scope != "" && !report.IsInScope(m, scope)
	}
	var names []string
	for _, name := range c.spec.Clusters.ClusterNames {
		if !slices.Contains(names, name) {
			names = append(names, name)
		}
	}
	if len(names) == 0 {
		list, err := fleet.SearchV1alpha1().Members().List(ctx, metav1.ListOptions{LabelSelector: c.clusterSelector})
		if err != nil {
			return nil, membersError(err)
		}
		found := slices.DeleteFunc(list.Items, isOutside)
		slices.SortFunc(found, func(a, b searchv1alpha1.Member) int { return strings.Compare(a.Name, b.Name) })
		return found, c.checkSome(found)
	}
	// Each is asked for by its name, so that a kubeconfig's other contexts are not contacted.
	found := make([]searchv1alpha1.Member, len(names))
	var getting errgroup.Group
	getting.SetLimit(16)
	for i, name := range names {
		getting.Go(func() error {
			m, err := fleet.SearchV1alpha1().Members().Get(ctx, name, metav1.GetOptions{})
			switch {
			case name == "" || apierrors.IsNotFound(err) && !apierrors.IsUnexpectedServerError(err):
				return fmt.Errorf("the fleet has no cluster %q: fleetlens status lists them", name)
			case err != nil:
				return membersError(err)
			case isOutside(*m):
				return fmt.Errorf("cluster %s is not in the scope %q, which the current context leads to", name, scope)
			}
			found[i] = *m
			return nil
		})
	}
	if err := getting.Wait(); err != nil {
		return nil, err
	}
	selector, err := labels.Parse(c.clusterSelector)
	if err != nil {
		return nil, err
	}
	found = slices.DeleteFunc(found, func(m searchv1alpha1.Member) bool { return !selector.Matches(labels.Set(m.Labels)) })
	return found, c.checkSome(found)
}

func (c *rolloutCommand) checkSome(members []searchv1alpha1.Member) error {
	switch {
	case len(members) > 0:
		return nil
	case c.clusterSelector != "":
		return fmt.Errorf("--cluster-selector picks no cluster: %s", c.labelHint())
	}
	return errors.New("the current context has no clusters")
}
