package cli

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/spf13/cobra"
	"k8s.io/cli-runtime/pkg/genericiooptions"

	"fleetlens.io/fleetlens/internal/api/apiservice"
	"fleetlens.io/fleetlens/internal/cli/onboard"
	"fleetlens.io/fleetlens/internal/cli/report"
	fleetv1alpha1 "fleetlens.io/fleetlens/pkg/apis/fleet/v1alpha1"
)

func newJoinCommand(streams genericiooptions.IOStreams) *cobra.Command {
	p, yes := newPlanner(streams), false
	join := &onboard.Join{Warn: p.warn}
	var agent *agentFlags
	cmd := &cobra.Command{
		Use:   "join NAME --member-context CONTEXT",
		Short: "Add a cluster to the fleet",
		Long: `Add a cluster to the fleet, and wait until it is ready.

In the member it makes two service accounts: one that may list and watch, and one that may impersonate.
On the host, which is the current context, it makes their Secrets and the Cluster.
With --agent it installs an agent in the member instead, which connects to the host and keeps the credentials to itself.

It can be run again. Each run states the whole configuration, so repeat the flags that narrow it. One that would
widen rights or drop labels lists that first and, on a terminal, asks. To replace the tokens, use fleetlens rotate.`,
		Example: `  # Join a cluster, and let yourself read it through the fleet
  fleetlens join eu-1 --member-context eu-1 --grant view --labels env=prod

  # Let the fleet cache only some resources, and act only for some people
  fleetlens join pci --member-context pci --resources pods,deployments.apps \
    --impersonate-users alice,bob --impersonate-groups sre

  # Join a cluster that the host cannot reach, or should have no credential of
  fleetlens join edge-1 --member-context edge-1 --agent --image registry.example.com/fleetlens:v1

  # Print the member's half, for GitOps
  fleetlens join eu-1 --member-context eu-1 --dry-run -o yaml --only member`,
		Args:              cobra.ExactArgs(1),
		ValidArgsFunction: p.completeMembers,
		RunE: func(cmd *cobra.Command, args []string) (err error) {
			if err := agent.complete(cmd.Flags(), join); err != nil {
				return err
			}
			if err := checkJoinFlags(cmd, p, join); err != nil {
				return err
			}
			join.Name, join.Namespace = args[0], *p.Namespace
			join.Host, err = p.host()
			if err != nil {
				return err
			}
			if !p.hasMemberContext() {
				join.Member = onboard.UnreachedMember(join.Name)
			} else if join.Member, err = p.member(join.Name); err != nil {
				return err
			}
			plan, err := join.Plan(cmd.Context())
			if err != nil {
				return err
			}
			if advice := join.TokenAdvice(); advice != "" && asksForObjects(p.print) && p.only != "host" {
				fmt.Fprintln(p.ErrOut, advice)
			}
			if p.dryRun == "client" && p.hasMemberContext() {
				p.previewJoin(cmd.Context(), join, plan)
			}
			return p.write(cmd.Context(), plan, func(ctx context.Context) error { return p.checkJoin(ctx, join, plan, yes) },
				func(ctx context.Context, done func(onboard.Step)) error {
					if err := join.Run(ctx, plan, done, p.report("deleted")); err != nil {
						return err
					}
					_, err := fmt.Fprintln(p.Out, join.Name, "is ready")
					return err
				})
		},
	}
	flags := cmd.Flags()
	flags.StringVar(&join.Role, "grant", "", "A ClusterRole of the member to bind to your own fleet identity, such as view.")
	flags.StringSliceVar(&join.Resources, "resources", nil, "The only resources that may be cached. They get a registry of their own.")
	flags.StringSliceVar(&join.Users, "impersonate-users", nil, "The only users of the host that the fleet may act as.")
	flags.StringSliceVar(&join.Groups, "impersonate-groups", nil, "The only groups of the host that the fleet may act as.")
	flags.StringSliceVar(&join.VirtualNodeNamespaces, "virtual-node-namespaces", nil,
		"Namespaces of the member in which the host's service accounts of that namespace may run pods, through a VirtualNode.")
	flags.BoolVar(&join.PodPlugins, "pod-plugins", false, "Register the pod plugins' webhook in the member, and give them their rights.")
	flags.StringToStringVar(&join.Labels, "labels", nil, "The Cluster's labels.")
	flags.StringVar((*string)(&join.Spec.Identity), "identity", string(fleetv1alpha1.IdentityPrefixed),
		"What callers are called in the member: Prefixed, or Shared if it has the host's identity provider.")
	flags.StringVar((*string)(&join.Spec.Writes), "writes", string(fleetv1alpha1.WritesAny), "Which writes may reach the member: Any, Named or None.")
	flags.StringVar(&join.Spec.APIEndpoint, "endpoint", "", "The URL at which the server reaches the member, if not its context's.")
	flags.StringVar(&join.CAFile, "member-ca-file", "", "The authority of the member's certificate, if not its context's.")
	flags.StringVar(&join.Spec.TLSServerName, "member-tls-server-name", "", "The name in the member's certificate, if not its context's.")
	flags.StringVar(&join.Spec.ProxyURL, "member-proxy-url", "", "A proxy through which the server reaches the member.")
	flags.StringVar(&join.MemberNamespace, "member-namespace", "",
		"The member's namespace for the service accounts. The default is where they are, or else "+onboard.AccountsNamespace+".")
	flags.BoolVarP(&yes, "yes", "y", false, "Do not ask before widening rights or dropping labels.")
	flags.BoolVar(&join.AllowTwin, "allow-twin", false, "Join a cluster that looks like another member, as a copy made from its backup does.")
	flags.DurationVar(&join.Timeout, "timeout", time.Minute, "How long to wait for each token, for the agent, and for the member to be ready.")
	agent = addAgentFlags(flags, join)
	addJoinFrom(cmd, p, join, agent, &yes)
	p.addPrintFlags(cmd)
	return p.bindWithServerNamespace(cmd)
}

// checkJoin has the clusters try a join, and shows what it would take back of an earlier one. Without a terminal it then
// goes on, since a script states the whole configuration on purpose.
func (p *planner) checkJoin(ctx context.Context, join *onboard.Join, plan onboard.Plan, yes bool) error {
	if err := join.Check(ctx, plan); err != nil {
		return err
	}
	widenings, err := join.Widenings(ctx, plan)
	if err != nil || len(widenings) == 0 {
		return err
	}
	p.showWidenings(join, widenings)
	if yes || p.dryRun != "none" || !isTerminal(p.In) {
		return nil
	} else if isAgreed, err := askYesOrNo(ctx, p.In, p.ErrOut, "Join with these changes?"); err != nil || isAgreed {
		return err
	}
	return errors.New("nothing was changed")
}

// previewJoin only warns of what checkJoin would find: whoever prints the objects may have few rights, or no way to the host.
func (p *planner) previewJoin(ctx context.Context, join *onboard.Join, plan onboard.Plan) {
	ctx, cancel := context.WithTimeout(ctx, min(join.Timeout, 15*time.Second))
	defer cancel()
	if err := join.CheckName(ctx); err != nil {
		p.warn("without --dry-run, this would fail: " + oneLine(err.Error()))
	}
	widenings, err := join.Widenings(ctx, plan)
	if len(widenings) > 0 {
		p.showWidenings(join, widenings)
	}
	if err != nil {
		p.warn("not all that this would change of an earlier join is checked: " + oneLine(err.Error()))
	}
}

func (p *planner) showWidenings(join *onboard.Join, widenings []string) {
	p.warn(join.Name + " has joined before, and this join changes it:")
	for _, widening := range widenings {
		fmt.Fprintln(p.ErrOut, "  "+report.Plain(widening))
	}
	fmt.Fprintf(p.ErrOut, "Repeat the earlier flags to keep what they set. To replace only the tokens, run fleetlens rotate %s.\n", join.Name)
}

func checkJoinFlags(cmd *cobra.Command, p *planner, join *onboard.Join) error {
	// An empty shell variable must not widen what was meant to be narrow.
	for flag, values := range map[string][]string{"resources": join.Resources, "impersonate-users": join.Users, "impersonate-groups": join.Groups} {
		if cmd.Flags().Changed(flag) && len(values) == 0 {
			return fmt.Errorf("--%s is empty: leave it out to allow all", flag)
		}
	}
	hasMember := p.hasMemberContext() || cmd.Flags().Changed("from")
	switch identity, writes := join.Spec.Identity, join.Spec.Writes; {
	case !hasMember && join.Spec.Connection == fleetv1alpha1.ConnectionAgent && p.dryRun != "client":
		return errors.New("name the cluster to join with --member-context or --member-kubeconfig, or print its objects with --dry-run -o yaml")
	case !hasMember && join.Spec.Connection != fleetv1alpha1.ConnectionAgent:
		return errors.New("name the cluster to join with --member-context or --member-kubeconfig")
	case identity != fleetv1alpha1.IdentityPrefixed && identity != fleetv1alpha1.IdentityShared:
		return fmt.Errorf("--identity is %q, and must be Prefixed or Shared", identity)
	case writes != fleetv1alpha1.WritesAny && writes != fleetv1alpha1.WritesNamed && writes != fleetv1alpha1.WritesNone:
		return fmt.Errorf("--writes is %q, and must be Any, Named or None", writes)
	case join.PodPlugins && writes == fleetv1alpha1.WritesNone:
		return errors.New("--pod-plugins writes to the member, and cannot be used with --writes None")
	case join.Timeout <= 0:
		return errors.New("--timeout must be more than 0")
	}
	return nil
}

func newUnjoinCommand(streams genericiooptions.IOStreams) *cobra.Command {
	p, hostOnly := newPlanner(streams), false
	cmd := &cobra.Command{
		Use:   "unjoin NAME (--member-context CONTEXT | --host-only)",
		Short: "Remove a cluster from the fleet",
		Long:  "Remove what fleetlens join made, on the host and in the member. What fleetlens grant made stays, and so does the accounts' namespace.",
		Example: `  fleetlens unjoin eu-1 --member-context eu-1

  # The cluster no longer exists
  fleetlens unjoin eu-1 --host-only`,
		Args:              cobra.ExactArgs(1),
		ValidArgsFunction: p.completeMembers,
		RunE: func(cmd *cobra.Command, args []string) error {
			if hostOnly == p.hasMemberContext() {
				return errors.New("pass either --member-context, to remove the member's service accounts too, or --host-only")
			}
			host, err := p.host()
			if err != nil {
				return err
			}
			var member *onboard.Target
			if !hostOnly {
				if member, err = p.member(args[0]); err != nil {
					return err
				}
			}
			plan, err := onboard.Joined(cmd.Context(), args[0], *p.Namespace, host, member)
			if err != nil {
				return err
			}
			return plan.Delete(cmd.Context(), p.dryRun != "none", p.report("deleted"))
		},
	}
	cmd.Flags().BoolVar(&hostOnly, "host-only", false, "Leave the member alone, with its service accounts and their tokens.")
	return p.bindWithServerNamespace(cmd)
}

func (p *planner) bindWithServerNamespace(cmd *cobra.Command) *cobra.Command {
	*p.Namespace = apiservice.DefaultNamespace
	p.bind(cmd).Flags().Lookup("namespace").Usage = "The server's namespace on the host."
	return cmd
}
