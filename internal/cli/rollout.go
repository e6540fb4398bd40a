package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"k8s.io/cli-runtime/pkg/genericiooptions"

	"fleetlens.io/fleetlens/internal/cli/report"
	"fleetlens.io/fleetlens/internal/cli/rollout"
)

// rolloutCommand is what diff, apply and revert share: picking clusters, the preview, the question and the run.
type rolloutCommand struct {
	*question
	allClusters bool
	run         rollout.Options

	yes, dryRun, skipUnavailable bool
	// usesStdin is set if the manifests come from there, so that the answer cannot.
	usesStdin bool
}

func newRolloutCommand(streams genericiooptions.IOStreams) *rolloutCommand {
	c := &rolloutCommand{question: newQuestion(streams)}
	c.formats = []string{"text", "json", "yaml"}
	return c
}

func (c *rolloutCommand) bindPreview(cmd *cobra.Command) *cobra.Command {
	fs := cmd.Flags()
	fs.StringSliceVarP(&c.spec.Clusters.ClusterNames, "cluster", "c", nil, "These clusters, in this order.")
	fs.StringVar(&c.clusterSelector, "cluster-selector", "", "The clusters with these labels, such as env=prod.")
	fs.BoolVar(&c.allClusters, "all-clusters", false, "Every cluster of the fleet, or of the context's scope.")
	fs.StringVar(&c.run.FieldManager, "field-manager", "fleetlens", "The name under which the clusters note who manages the fields.")
	fs.StringVarP(&c.output, "output", "o", "text", "One of text, json, yaml. The last two have each object of each cluster.")
	c.addColorFlag(cmd)
	return c.bind(cmd)
}

func (c *rolloutCommand) bindRun(cmd *cobra.Command) *cobra.Command {
	fs := cmd.Flags()
	fs.BoolVarP(&c.yes, "yes", "y", false, "Write without asking.")
	fs.BoolVar(&c.dryRun, "dry-run", false, "Show the preview, and write nothing.")
	fs.BoolVar(&c.skipUnavailable, "skip-unavailable", false, "Leave out the clusters that are away or fail the preview, and write to the others.")
	fs.Var(&c.run.Waves, "waves", "The waves, such as 1,25%,100%: a count is that many more clusters, and a percentage how much of them all is then done.")
	fs.DurationVar(&c.run.Timeout, "timeout", 5*time.Minute, "How long a wave has to roll out and become healthy.")
	fs.DurationVar(&c.run.Soak, "soak", 5*time.Second, "How long a wave must then stay healthy.")
	fs.BoolVar(&c.run.Rollback, "rollback", false, "If a wave fails, put back what this run has changed, in every wave.")
	return c.bindPreview(cmd)
}

// checkRun refuses what takes no cluster to see, and works out whether the run waits for health.
func (c *rolloutCommand) checkRun(cmd *cobra.Command) error {
	c.run.Wait = c.run.Rollback || slices.ContainsFunc([]string{"waves", "timeout", "soak"}, cmd.Flags().Changed)
	switch {
	case c.run.Timeout <= 0:
		return fmt.Errorf("--timeout must be more than 0, not %s", c.run.Timeout)
	case c.run.Soak < 0:
		return fmt.Errorf("--soak must be 0 or more, not %s", c.run.Soak)
	}
	return nil
}

// planFunc makes a plan for the picked members.
type planFunc func(context.Context, *report.Asker, []*rollout.Member) (*rollout.Plan, error)

// preview shows what a plan would do, and then calls use. A plan that is going to write is refused in a read-only scope, and
// is shown briefly, so that its warnings and its question are not lost in it.
func (c *rolloutCommand) preview(cmd *cobra.Command, writes bool, plan planFunc, use func(context.Context, *rollout.Plan) error) error {
	switch names := c.spec.Clusters.ClusterNames; {
	case c.run.FieldManager == "":
		return errors.New("--field-manager must not be empty")
	case cmd.Flags().Changed("cluster-selector") && strings.TrimSpace(c.clusterSelector) == "", cmd.Flags().Changed("cluster") && len(names) == 0:
		// That is what a script's variable gives when it is not set.
		return errors.New("--cluster and --cluster-selector must not be empty: --all-clusters picks every cluster")
	case c.allClusters && (len(names) > 0 || c.clusterSelector != ""):
		return errors.New("--all-clusters does not go with --cluster or --cluster-selector")
	}
	return c.answer(func(ctx context.Context, a *report.Asker, _ []string) (*report.Report, error) {
		members, err := c.pick(ctx, writes)
		if err != nil {
			return nil, err
		}
		c.run.Queries = a.Queries
		p, err := plan(ctx, a, members)
		if err != nil {
			return nil, err
		} else if err := p.Preview(ctx); err != nil {
			return nil, err
		}
		p.PrintDiff(c.prose(), c.usesColor() && c.output == "text", writes)
		p.PrintFindings(c.ErrOut, writes)
		err = use(ctx, p)
		if c.output != "text" {
			err = errors.Join(err, p.Account().Print(c.Out, c.ErrOut, c.output, false))
		}
		return nil, err
	})(cmd, nil)
}

// prose is where the text for people goes, which must not get into JSON or YAML.
func (c *rolloutCommand) prose() io.Writer {
	if c.output != "text" {
		return c.ErrOut
	}
	return c.Out
}

// carryOut previews a plan, asks, and runs it.
func (c *rolloutCommand) carryOut(cmd *cobra.Command, plan planFunc) error {
	hasRun := false
	err := c.preview(cmd, !c.dryRun, plan, func(ctx context.Context, p *rollout.Plan) error {
		unfit := unfitClusters(p)
		switch {
		case unfit != "" && len(p.Fit()) == 0:
			return fmt.Errorf("nothing was written, since %s", unfit)
		case unfit != "" && !c.skipUnavailable:
			return fmt.Errorf("nothing was written, since %s; --skip-unavailable writes to the others", unfit)
		case len(p.Changing()) == 0 && len(p.Leaving()) > 0:
			return fmt.Errorf("nothing was written, since what is left to revert in %s has been changed again", strings.Join(p.Leaving(), ", "))
		case unfit != "":
			c.Partial()
		}
		fmt.Fprintln(c.prose(), p.Summary())
		isChanging := len(p.Changing()) > 0
		if p.PrintWaves(c.prose()); !c.dryRun && (isChanging || c.run.Wait) {
			if isChanging {
				if err := c.confirm(ctx); err != nil {
					return err
				}
			}
			hasRun = true
			if err := c.runPlan(ctx, p); err != nil {
				return err
			}
		}
		if refusing := p.Refusing(); len(refusing) > 0 {
			return fmt.Errorf("the preview has failed in %s, where nothing was written", strings.Join(refusing, ", "))
		} else if away := p.Away(); len(away) > 0 {
			fmt.Fprintf(c.ErrOut, "Warning: nothing was written to %s: run this again when it is back\n", strings.Join(away, ", "))
		}
		if leaving := p.Leaving(); len(leaving) > 0 {
			return fmt.Errorf("the revert is not complete in %s, where some of the change has been changed again", strings.Join(leaving, ", "))
		}
		return nil
	})
	if errors.Is(err, context.Canceled) && !hasRun {
		fmt.Fprintln(c.ErrOut, "Interrupted. This run has written nothing.")
	}
	return c.verdict(err)
}

// runPlan ends with the account, however the run ends.
func (c *rolloutCommand) runPlan(ctx context.Context, p *rollout.Plan) error {
	err := p.Run(ctx, c.prose())
	fmt.Fprintln(c.prose())
	err = errors.Join(err, p.Account().Print(c.prose(), c.ErrOut, "table", false))
	if ctx.Err() == nil {
		return err
	}
	fmt.Fprintln(c.ErrOut, p.AfterInterrupt(err))
	return ctx.Err()
}

// unfitClusters says where a preview has not passed, or is empty.
func unfitClusters(p *rollout.Plan) string {
	var parts []string
	if refusing := p.Refusing(); len(refusing) > 0 {
		parts = append(parts, "the dry run has failed in "+strings.Join(refusing, ", "))
	}
	if away := p.Away(); len(away) > 0 {
		parts = append(parts, strings.Join(away, ", ")+" cannot be reached")
	}
	return strings.Join(parts, ", and ")
}
