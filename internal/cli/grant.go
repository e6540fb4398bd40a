package cli

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/spf13/cobra"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/cli-runtime/pkg/genericiooptions"

	"fleetlens.io/fleetlens/internal/cli/onboard"
	fleetv1alpha1 "fleetlens.io/fleetlens/pkg/apis/fleet/v1alpha1"
)

// granter holds the flags that grant and revoke share.
type granter struct {
	*administrator
	grant         onboard.Grant
	allNamespaces bool
}

func newGranter(streams genericiooptions.IOStreams) *granter {
	return &granter{administrator: &administrator{planner: newPlanner(streams)}}
}

func newGrantCommand(streams genericiooptions.IOStreams) *cobra.Command {
	g := newGranter(streams)
	cmd := &cobra.Command{
		Use:   "grant NAME --role ROLE (--cluster CLUSTER | --cluster-selector SELECTOR) (--namespace NAMESPACE | -A)",
		Short: "Let a user or a group use the fleet",
		Long: `Let a user or a group of the host use the fleet's scopes, and bind their fleet identity to a role in members.

It acts with your own rights: in each member through the fleet or, where that refuses you, by your own context for it.
A grant by selector reaches the members that have the labels now. fleetlens grants shows those that have come since.`,
		Example: `  fleetlens grant alice --role view --cluster eu-1 --namespace shop

  # A group, in production, through the read-only scope alone
  fleetlens grant sre --group --role view --cluster-selector env=prod -A --scope view

  # Print both halves, and change nothing
  fleetlens grant alice --role edit --cluster eu-1,eu-2 -n shop --dry-run -o yaml`,
		RunE: func(cmd *cobra.Command, args []string) error {
			if cmd.Flags().Changed("scope") && len(g.grant.Scopes) == 0 {
				return errors.New("--scope is empty: leave it out to allow the usual scopes")
			}
			if err := g.prepare(args[0]); err != nil {
				return err
			} else if err := g.grant.Check(g.warn); err != nil {
				return err
			}
			return g.give(cmd.Context())
		},
	}
	cmd.Flags().StringSliceVar(&g.grant.Scopes, "scope", nil, "The scopes that they may use. The default is all, qualified, view and the member's own.")
	g.addPrintFlags(cmd)
	return g.bind(cmd)
}

func newRevokeCommand(streams genericiooptions.IOStreams) *cobra.Command {
	g := newGranter(streams)
	return g.bind(&cobra.Command{
		Use:   "revoke NAME --role ROLE (--cluster CLUSTER | --cluster-selector SELECTOR) (--namespace NAMESPACE | -A)",
		Short: "Undo a grant",
		Long: `Remove what fleetlens grant made for the same name, role, clusters and namespace. Other grants stay.

A selector also covers the members that a grant by that selector has reached, whatever their labels are now.
It skips those that the same grant by another selector has reached and still picks.`,
		Example: `  fleetlens revoke alice --role view --cluster eu-1 --namespace shop

  # See what would be deleted
  fleetlens revoke sre --group --role view --all-clusters -A --dry-run`,
		RunE: func(cmd *cobra.Command, args []string) error {
			if err := g.prepare(args[0]); err != nil {
				return err
			}
			return g.takeBack(cmd.Context())
		},
	})
}

func (g *granter) bind(cmd *cobra.Command) *cobra.Command {
	cmd.Args, cmd.ValidArgsFunction = cobra.ExactArgs(1), cobra.NoFileCompletions
	flags := cmd.Flags()
	flags.BoolVar(&g.grant.Group, "group", false, "NAME is a group, not a user.")
	flags.StringVar(&g.grant.Role, "role", "", "A ClusterRole of the members, such as view or edit.")
	flags.StringSliceVar(&g.names, "cluster", nil, "The members.")
	flags.BoolVarP(&g.allNamespaces, "all-namespaces", "A", false, "The role holds in the whole of each member.")
	g.planner.bind(cmd).Flags().Lookup("namespace").Usage = "The namespace in which the role holds."
	g.bindPicking(cmd)
	return cmd
}

// prepare checks the flags, and fills in all of the grant but its member.
func (g *granter) prepare(subject string) (err error) {
	if g.grant.Role == "" {
		return errors.New("name a ClusterRole of the members with --role")
	} else if err := g.checkPicking("--cluster with the members' names"); err != nil {
		return err
	} else if g.allNamespaces == (*g.Namespace != "") {
		return errors.New("pass either --namespace or --all-namespaces")
	}
	g.grant.Subject, g.grant.Namespace = subject, *g.Namespace
	g.grant.Host, err = g.host()
	return err
}

func (g *granter) grantIn(cluster string, member *onboard.Target) onboard.Grant {
	grant := g.grant
	grant.Cluster, grant.Member = cluster, member
	return grant
}

// records returns the host's records of this grant by selector: that of --cluster-selector, or with --all-clusters any.
func (g *granter) records(ctx context.Context) ([]onboard.SelectorGrant, error) {
	if len(g.names) > 0 {
		return nil, nil
	}
	all, err := g.grant.Host.SelectorGrants(ctx)
	if g.allClusters && apierrors.IsForbidden(err) { // then the caller has made none
		return nil, nil
	}
	return slices.DeleteFunc(all, func(s onboard.SelectorGrant) bool {
		return !s.IsFor(g.grant) || !g.allClusters && s.Selector != g.clusterSelector
	}), err
}

// give makes the grant. With members that are named it is all or nothing. A selector passes over those that it cannot
// reach, since its record shows what is left to do.
func (g *granter) give(ctx context.Context) error {
	clusters, err := g.pick(ctx, false)
	if err != nil {
		return err
	}
	reach, err := g.reach()
	if err != nil {
		return err
	}
	parts := make([]onboard.Plan, len(clusters))
	errs := onboard.InEach(len(clusters), func(i int) error {
		_, err := reach.Member(ctx, clusters[i], func(member *onboard.Target) error {
			part, err := g.grantIn(clusters[i].Name, member).Plan(ctx, clusters[i])
			if err == nil && g.dryRun != "client" {
				err = part[len(part)-1:].Check(ctx)
			}
			if err == nil {
				parts[i] = part
			}
			return err
		})
		return err
	})
	plan, unreached := slices.Concat(parts...), errors.Join(errs...)
	if unreached != nil && (g.clusterSelector == "" || len(plan) == 0) {
		return unreached
	}
	if g.clusterSelector != "" {
		record := onboard.SelectorGrant{
			Subject: g.grant.Subject, Group: g.grant.Group, Role: g.grant.Role, Namespace: g.grant.Namespace, Scopes: g.grant.Scopes, Selector: g.clusterSelector,
		}
		earlier, err := g.records(ctx)
		if err != nil {
			return err
		} else if len(earlier) > 0 {
			record.Clusters = earlier[0].Clusters
		}
		for i, cluster := range clusters {
			if errs[i] == nil {
				record.Clusters = append(record.Clusters, cluster.Name)
			}
		}
		// The record goes first, so that whatever this run makes can be revoked by the selector.
		if plan = slices.Insert(plan, 0, record.Step(g.grant.Host)); len(clusters) == 0 {
			g.warn("--cluster-selector picks no member yet: fleetlens grants will show those that come")
		}
	}
	if err := g.write(ctx, plan, plan.Check, plan.Apply); err != nil || unreached == nil {
		return err
	}
	return fmt.Errorf("not every member was reached, so run this again:\n%w", unreached)
}

// spareCovered returns the members to revoke in. Grants of one role by two selectors share their objects in a member, so a
// selector leaves it to the other. A member that is named loses the role in any case, with a warning.
func (g *granter) spareCovered(ctx context.Context, clusters []*fleetv1alpha1.Cluster, revoked []onboard.SelectorGrant) (rest []*fleetv1alpha1.Cluster, _ error) {
	if g.allClusters { // every record goes
		return clusters, nil
	}
	records, err := g.grant.Host.SelectorGrants(ctx)
	if err != nil && len(g.names) == 0 {
		return nil, err
	} else if err != nil && !apierrors.IsForbidden(err) { // a warning is all that they are needed for
		g.warn("it is not checked whether a grant by selector picks these members: " + err.Error())
	}
	for _, cluster := range clusters {
		others := slices.DeleteFunc(slices.Clone(records), func(s onboard.SelectorGrant) bool {
			picks, _ := s.Picks(cluster) // a selector that cannot be read keeps no right alive
			return !picks || cluster.UID == "" || !s.IsFor(g.grant) || len(g.names) == 0 && s.Selector == g.clusterSelector
		})
		at := slices.IndexFunc(others, func(s onboard.SelectorGrant) bool { return slices.Contains(s.Clusters, cluster.Name) })
		if at >= 0 && len(g.names) == 0 {
			g.say(g.ErrOut, "Skipping %s, which the grant by the selector %s still covers", cluster.Name, others[at].Selector)
			if len(revoked) > 0 && !sets.New(revoked[0].Scopes...).Equal(sets.New(others[at].Scopes...)) {
				g.warn(fmt.Sprintf("the two grants differ in --scope, and %s has that of the later one: run the grant by %s again", cluster.Name, others[at].Selector))
			}
			continue
		}
		for _, other := range others {
			g.warn(fmt.Sprintf("the grant by the selector %s still picks %s, and gives it the role when it is run again", other.Selector, cluster.Name))
		}
		rest = append(rest, cluster)
	}
	return rest, nil
}

// takeBack revokes the grant. A member that cannot be reached does not keep the rest of it alive.
func (g *granter) takeBack(ctx context.Context) error {
	records, err := g.records(ctx)
	if err != nil {
		return err
	}
	var reached []string
	for _, record := range records {
		reached = append(reached, record.Clusters...)
	}
	clusters, err := g.pick(ctx, true, reached...)
	if err != nil {
		return err
	}
	if clusters, err = g.spareCovered(ctx, clusters, records); err != nil {
		return err
	}
	reach, err := g.reach()
	if err != nil {
		return err
	}
	parts := make([]onboard.Plan, len(clusters))
	errs := onboard.InEach(len(clusters), func(i int) error {
		name := clusters[i].Name
		member, err := reach.Member(ctx, clusters[i], func(member *onboard.Target) error {
			return g.grantIn(name, member).Revocation()[:1].Delete(ctx, true, func(onboard.Step) {})
		})
		switch hasLeft := clusters[i].UID == "" && !slices.Contains(g.names, name); {
		case err == nil:
			parts[i] = g.grantIn(name, member).Revocation()
		case errors.Is(err, onboard.ErrOtherCluster):
		case hasLeft: // or the record could never go
			g.say(g.ErrOut, "Warning: %s has left the fleet, and keeps its binding: remove that with --cluster %[1]s --member-context CONTEXT", name)
			err = nil
			fallthrough
		default:
			parts[i] = g.grantIn(name, &onboard.Target{}).Revocation()[1:]
		}
		return err
	})
	found, report := false, g.report("deleted")
	deleted := func(s onboard.Step) { found = true; report(s) }
	err = errors.Join(append(errs, slices.Concat(parts...).Delete(ctx, g.dryRun != "none", deleted))...)
	for i := 0; i < len(records) && err == nil; i++ { // a record stays for as long as there is something left to revoke by it
		err = onboard.Plan{records[i].Step(g.grant.Host)}.Delete(ctx, g.dryRun != "none", deleted)
	}
	if err == nil && !found {
		return fmt.Errorf("%q has no such grant: repeat the --group, --role, --cluster and --namespace that it was made with, which fleetlens grants lists. "+
			"What join --grant has bound stays until unjoin", g.grant.Subject)
	} else if errors.Join(errs...) != nil {
		return fmt.Errorf("the role stays in the members that were not reached, so run this again:\n%w", err)
	}
	return err
}
