package cli

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/spf13/cobra"
	"k8s.io/cli-runtime/pkg/genericiooptions"
	"k8s.io/cli-runtime/pkg/printers"

	"fleetlens.io/fleetlens/internal/cli/doctor"
	"fleetlens.io/fleetlens/internal/cli/report"
	fleetv1alpha1 "fleetlens.io/fleetlens/pkg/apis/fleet/v1alpha1"
)

// doctorPatience bounds each request, since a link that hangs is one to report.
const doctorPatience = 15 * time.Second

func newDoctorCommand(streams genericiooptions.IOStreams) *cobra.Command {
	c, scope := newReader(streams), ""
	c.wantsHost = true // that Fleetlens is not installed in it is then the finding
	cmd := &cobra.Command{
		Use:   "doctor [CLUSTER...]",
		Short: "Find the first broken link between you and each member",
		Long: `Follow a request through the host, the APIService, the server and a scope to each member, and say how to fix
the first link that is broken. The request is to list pods in the namespace.

A member that only refuses the request counts as broken if it is named, or if all refuse.`,
		Example: `  fleetlens doctor

  # Examine the clusters of your kubeconfig, without a host
  fleetlens doctor --contexts '*'

  # Why does alice see nothing of eu-1?
  fleetlens doctor eu-1 --as alice --as-group dev -n shop`,
		ValidArgsFunction: c.completeClusters,
		RunE: c.reading(func(ctx context.Context, members []string) error {
			root, current, err := c.root()
			if err != nil {
				return err
			}
			namespace, err := c.namespace()
			if err != nil {
				return err
			}
			patience := doctorPatience
			if c.local != nil { // which waits for its members before it answers
				patience += max(loginPatience, c.options.Wait)
			}
			root.Timeout, scope = cmp.Or(root.Timeout, patience), cmp.Or(scope, current, fleetv1alpha1.ScopeAll)
			findings, err := doctor.Examine(ctx, doctor.Options{
				Caller: c.withoutAs(root), Root: root, InScope: report.ScopeConfig(root, scope), Scope: scope, Namespace: namespace, Members: members,
				Hostless: c.local != nil, Checked: c.checkMembers,
			})
			if err != nil {
				return err
			}
			table := printers.GetNewTabWriter(c.Out)
			for _, f := range findings {
				fmt.Fprintf(table, "%s\t%s\t%s\n", f.Verdict, f.Link, printers.EscapeTerminal(f.Detail))
			}
			if err := table.Flush(); err != nil {
				return err
			}
			for _, f := range findings {
				if f.Verdict == doctor.Note && f.Fix != "" {
					fmt.Fprintf(c.Out, "\n%s\n", printers.EscapeTerminal(f.Fix))
				}
			}
			if i := slices.IndexFunc(findings, func(f doctor.Finding) bool { return f.Verdict == doctor.Broken }); i >= 0 {
				return fmt.Errorf("the first broken link is %s\n%s", findings[i].Link, printers.EscapeTerminal(findings[i].Fix))
			}
			return nil
		}),
	}
	cmd.Flags().StringVar(&scope, "scope", "", "The scope to go through. The default is the context's, or all.")
	return c.bind(cmd)
}
