package cli

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/prometheus/common/model"
	"github.com/spf13/cobra"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/cli-runtime/pkg/genericiooptions"

	"fleetlens.io/fleetlens/internal/cli/report"
	searchv1alpha1 "fleetlens.io/fleetlens/pkg/apis/search/v1alpha1"
)

func newProblemsCommand(streams genericiooptions.IOStreams) *cobra.Command {
	q := newQuestion(streams)
	var since model.Duration
	var watch bool
	cmd := &cobra.Command{
		Use:   "problems",
		Short: "Show what is broken in any cluster, since when, and why",
		Long: `Show what is broken in any cluster, since when, and why.

The table has a line for each fault, with the clusters that have it and what it affects. -o wide lists each object.
LAST CHANGE is the latest thing that was done to a broken workload, or to a ConfigMap that it uses.
What is starting, paused, scaled to zero or has been made good is no problem.`,
		Example: `  # In every cluster
  fleetlens problems

  # What broke in the last hour, in some contexts of your kubeconfig
  fleetlens problems --since 1h --contexts 'prod-*'

  # Follow the clusters with a label, from fleetlens join or your configuration file
  fleetlens problems --watch --cluster-selector env=prod`,
		Args: cobra.NoArgs,
	}
	cmd.RunE = q.run(func(ctx context.Context, a *report.Asker, _ []string) (*report.Report, error) {
		q.spec.Problems = &searchv1alpha1.ProblemsSpec{}
		if cmd.Flags().Changed("since") {
			q.spec.Problems.Since = &metav1.Duration{Duration: time.Duration(since)}
		}
		if !watch {
			return a.Problems(ctx, q.spec)
		} else if a.At != nil {
			return nil, onlyInThePresent("--watch", a.At)
		} else if !slices.Contains([]string{"table", "wide", "json"}, q.output) {
			return nil, errors.New("--watch needs -o table, wide or json")
		}
		return nil, a.WatchProblems(ctx, q.spec, q.Out, q.output)
	})
	cmd.Flags().Var(&since, "since", "Only the problems that began within this time, such as 30m or 2d.")
	cmd.Flags().BoolVarP(&watch, "watch", "w", false, "Go on, and print each problem that comes or goes.")
	return q.withFilters(cmd)
}
