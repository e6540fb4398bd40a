package cli

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"k8s.io/cli-runtime/pkg/genericclioptions"
	"k8s.io/cli-runtime/pkg/genericiooptions"
	"k8s.io/client-go/rest"

	"fleetlens.io/fleetlens/internal/cli/onboard"
	"fleetlens.io/fleetlens/internal/cli/report"
)

// planner is what the commands that write to both the host and members share.
type planner struct {
	*client
	memberContext, memberKubeconfig string
	dryRun                          string
	// print and only are for commands that make objects.
	print *genericclioptions.PrintFlags
	only  string
}

func newPlanner(streams genericiooptions.IOStreams) *planner {
	return &planner{client: newClient(streams), print: genericclioptions.NewPrintFlags("")}
}

func (p *planner) addMemberFlags(cmd *cobra.Command) {
	cmd.Flags().StringVar(&p.memberContext, "member-context", "", "The kubeconfig context that reaches the member directly.")
	cmd.Flags().StringVar(&p.memberKubeconfig, "member-kubeconfig", "", "The kubeconfig that reaches the member directly, if not the host's.")
}

func (p *planner) bind(cmd *cobra.Command) *cobra.Command {
	flags := cmd.Flags()
	p.addMemberFlags(cmd)
	flags.StringVar(&p.dryRun, "dry-run", "none", `Change nothing: "client" or "server". With "server", the clusters also try each object that would be made.`)
	flags.Lookup("dry-run").NoOptDefVal = "client"
	cmd.PreRunE = func(*cobra.Command, []string) error {
		switch {
		case !slices.Contains([]string{"none", "client", "server"}, p.dryRun):
			return fmt.Errorf("--dry-run is %q, and must be none, client or server", p.dryRun)
		case !slices.Contains([]string{"", "host", "member"}, p.only):
			return fmt.Errorf("--only is %q, and must be host or member", p.only)
		case p.dryRun == "none" && (asksForObjects(p.print) || p.only != ""):
			return errors.New("--output and --only need --dry-run")
		}
		_, err := p.print.ToPrinter()
		return err
	}
	return p.bindHost(cmd)
}

func (p *planner) addPrintFlags(cmd *cobra.Command) {
	p.print.AddFlags(cmd)
	cmd.Flags().StringVar(&p.only, "only", "", `With --dry-run, print only the objects of the "host", or of the "member".`)
}

func (p *planner) host() (*onboard.Target, error) {
	config, _, err := p.root()
	if err != nil {
		return nil, err
	}
	return onboard.NewHost(config)
}

func (p *planner) hasMemberContext() bool { return p.memberContext+p.memberKubeconfig != "" }

// member returns the cluster of --member-context.
func (p *planner) member(name string) (*onboard.Target, error) {
	config, err := p.memberConfig(p.memberContext)
	if err != nil {
		return nil, err
	}
	return onboard.NewMember(name, config)
}

// memberClient has a context of the members' kubeconfig. The host's credential flags must not reach it.
func (p *planner) memberClient(context string) *client {
	direct := newClient(p.IOStreams)
	direct.KubeConfig, direct.Context, direct.Timeout = p.KubeConfig, &context, p.Timeout
	if p.memberKubeconfig != "" {
		direct.KubeConfig = &p.memberKubeconfig
	}
	return direct
}

func (p *planner) memberConfig(context string) (*rest.Config, error) {
	config, scope, err := p.memberClient(context).root()
	if err != nil {
		return nil, fmt.Errorf("the member's kubeconfig: %w", err)
	}
	if scope != "" {
		return nil, fmt.Errorf("the member's context is the fleet's scope %s: name one that reaches the cluster directly", scope)
	}
	return config, nil
}

func (p *planner) warn(text string) { fmt.Fprintln(p.ErrOut, "Warning:", report.Plain(text)) }

// report returns a function that prints a line for each step.
func (p *planner) report(what string) func(onboard.Step) {
	if p.dryRun != "none" {
		what += " (dry run)"
	}
	return func(s onboard.Step) { fmt.Fprintln(p.Out, s, what) }
}

// write checks a plan and runs it, or stops short and prints it, as --dry-run says.
func (p *planner) write(ctx context.Context, plan onboard.Plan, check func(context.Context) error, run func(context.Context, func(onboard.Step)) error) error {
	if p.dryRun != "client" {
		if err := check(ctx); err != nil {
			return err
		}
	}
	if p.dryRun == "none" {
		return run(ctx, p.report("applied"))
	}
	printer, err := p.print.ToPrinter()
	if err != nil {
		return err
	}
	for _, s := range plan {
		switch {
		case !strings.HasPrefix(s.Target.Name, p.only):
		case !asksForObjects(p.print):
			p.report("applied")(s)
		default:
			if err := printer.PrintObj(s.Object, p.Out); err != nil {
				return err
			}
		}
	}
	return nil
}
