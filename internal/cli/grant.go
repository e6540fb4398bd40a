package cli

import (
	"errors"
	"fmt"
	"slices"

	"github.com/spf13/cobra"
	"k8s.io/cli-runtime/pkg/genericiooptions"

	"fleetlens.io/fleetlens/internal/cli/onboard"
)

// granter holds the flags that grant and revoke share.
type granter struct {
	*planner
	grant                      onboard.Grant
	clusters                   []string
	allClusters, allNamespaces bool
}

func newGrantCommand(streams genericiooptions.IOStreams) *cobra.Command {
	g := &granter{planner: newPlanner(streams)}
	cmd := &cobra.Command{
		Use:   "grant NAME --role ROLE --cluster CLUSTER (--namespace NAMESPACE | -A)",
		Short: "Let a user or a group use the fleet",
		Long: `Let a user or a group of the host use the fleet's scopes, and bind their fleet identity to a role in members.

It acts with your own rights: in each member through the fleet, or directly with --member-context.`,
		Example: `  fleetlens grant alice --role view --cluster eu-1 --namespace shop

  # A group, everywhere, through the read-only scope alone
  fleetlens grant sre --group --role view --all-clusters -A --scope view

  # Print both halves, and change nothing
  fleetlens grant alice --role edit --cluster eu-1,eu-2 -n shop --dry-run -o yaml`,
		RunE: func(cmd *cobra.Command, args []string) error {
			if cmd.Flags().Changed("scope") && len(g.grant.Scopes) == 0 {
				return errors.New("--scope is empty: leave it out to allow the usual scopes")
			}
			grants, err := g.grants(cmd, args[0])
			if err != nil {
				return err
			}
			var plan onboard.Plan
			for _, grant := range grants {
				part, err := grant.Plan(cmd.Context())
				if err != nil {
					return err
				}
				plan = append(plan, part...)
			}
			return g.write(cmd.Context(), plan, plan.Check, plan.Apply)
		},
	}
	cmd.Flags().StringSliceVar(&g.grant.Scopes, "scope", nil, "The scopes that they may use. The default is all, qualified, view and the member's own.")
	g.addPrintFlags(cmd)
	return g.bind(cmd)
}

func newRevokeCommand(streams genericiooptions.IOStreams) *cobra.Command {
	g := &granter{planner: newPlanner(streams)}
	return g.bind(&cobra.Command{
		Use:   "revoke NAME --role ROLE --cluster CLUSTER (--namespace NAMESPACE | -A)",
		Short: "Undo a grant",
		Long:  "Remove what fleetlens grant made for the same name, role, clusters and namespace. Other grants stay.",
		Example: `  fleetlens revoke alice --role view --cluster eu-1 --namespace shop

  # See what would be deleted
  fleetlens revoke sre --group --role view --all-clusters -A --dry-run`,
		RunE: func(cmd *cobra.Command, args []string) error {
			grants, err := g.grants(cmd, args[0])
			if err != nil {
				return err
			}
			var plan onboard.Plan
			for _, grant := range grants {
				plan = append(plan, grant.Revocation()...)
			}
			found, report := false, g.report("deleted")
			err = plan.Delete(cmd.Context(), g.dryRun != "none", func(s onboard.Step) { found = true; report(s) })
			if err == nil && !found {
				return fmt.Errorf("%q has no such grant: repeat the --group, --role, --cluster and --namespace that it was made with", args[0])
			}
			return err
		},
	})
}

func (g *granter) bind(cmd *cobra.Command) *cobra.Command {
	cmd.Args, cmd.ValidArgsFunction = cobra.ExactArgs(1), cobra.NoFileCompletions
	flags := cmd.Flags()
	flags.BoolVar(&g.grant.Group, "group", false, "NAME is a group, not a user.")
	flags.StringVar(&g.grant.Role, "role", "", "A ClusterRole of the members, such as view or edit.")
	flags.StringSliceVar(&g.clusters, "cluster", nil, "The members.")
	flags.BoolVar(&g.allClusters, "all-clusters", false, "Every member that the fleet has now.")
	flags.BoolVarP(&g.allNamespaces, "all-namespaces", "A", false, "The role holds in the whole of each member.")
	g.planner.bind(cmd).Flags().Lookup("namespace").Usage = "The namespace in which the role holds."
	return cmd
}

// grants returns a grant for each member that the flags name.
func (g *granter) grants(cmd *cobra.Command, subject string) ([]onboard.Grant, error) {
	switch {
	case g.grant.Role == "":
		return nil, errors.New("name a ClusterRole of the members with --role")
	case g.allClusters == (len(g.clusters) > 0) || slices.Contains(g.clusters, ""):
		return nil, errors.New("pass either --cluster with the members' names, or --all-clusters")
	case g.allNamespaces == (*g.Namespace != ""):
		return nil, errors.New("pass either --namespace or --all-namespaces")
	case g.hasMemberContext() && len(g.clusters) != 1:
		return nil, errors.New("--member-context needs exactly one --cluster")
	}
	if g.allClusters {
		members, err := g.listMembers(cmd.Context())
		if err != nil {
			return nil, err
		}
		if len(members) == 0 {
			return nil, errors.New("the fleet has no members")
		}
		for _, m := range members {
			g.clusters = append(g.clusters, m.Name)
		}
	}
	root, _, err := g.root()
	if err != nil {
		return nil, err
	}
	grant := g.grant
	grant.Subject, grant.Namespace = subject, *g.Namespace
	grant.Host, err = onboard.NewHost(root)
	if err != nil {
		return nil, err
	}
	var grants []onboard.Grant
	for _, grant.Cluster = range g.clusters {
		if g.hasMemberContext() {
			grant.Member, err = g.member(grant.Cluster)
			if err == nil {
				err = grant.CheckMember(cmd.Context())
			}
		} else {
			grant.Member, err = onboard.NewMember(grant.Cluster, inScope(root, grant.Cluster))
		}
		if err != nil {
			return nil, err
		}
		grants = append(grants, grant)
	}
	return grants, nil
}
