package cli

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"k8s.io/cli-runtime/pkg/genericiooptions"

	"fleetlens.io/fleetlens/internal/cli/report"
	"fleetlens.io/fleetlens/internal/cli/rollout"
	"fleetlens.io/fleetlens/internal/query/change"
	searchv1alpha1 "fleetlens.io/fleetlens/pkg/apis/search/v1alpha1"
)

func newRevertCommand(streams genericiooptions.IOStreams) *cobra.Command {
	c := newRolloutCommand(streams)
	cmd := &cobra.Command{
		Use:   "revert ID...",
		Short: "Undo changes that fleetlens changes shows",
		Long: `Undo changes that fleetlens changes shows, as yourself.

An ID stands for its whole line, in every cluster that had the change, unless -c or --cluster-selector picks some.
That holds even if fleetlens changes was asked for fewer clusters. The exit code is 1 if some of a change has to be left.
Only the fields that it changed are put back, and only where they still have that value. A deleted object is made again.
The preview, the question and the waves are those of fleetlens apply.`,
		Example: `  fleetlens revert 5f0c2a9d41e7b386

  # In one cluster first, and in the others once that is healthy
  fleetlens revert 5f0c2a9d41e7b386 --waves 1,100%`,
		RunE: func(cmd *cobra.Command, args []string) error {
			ids, err := changeIDs(args)
			if err = errors.Join(err, c.checkRun(cmd)); err != nil {
				return err
			}
			return c.carryOut(cmd, func(ctx context.Context, a *report.Asker, members []*rollout.Member) (*rollout.Plan, error) {
				var picked []string
				for _, m := range members {
					picked = append(picked, m.Name)
				}
				var changes []searchv1alpha1.Change
				var reaches []string
				for _, id := range ids {
					if slices.ContainsFunc(changes, func(known searchv1alpha1.Change) bool { return known.ID == id }) {
						continue
					}
					line, err := a.ChangesOfLine(ctx, c.spec.Scope, c.spec.Namespaces, picked, id)
					if err != nil {
						return nil, err
					}
					changes, reaches = append(changes, line...), append(reaches, rollout.Reach(id, line))
				}
				p, err := rollout.Revert(members, changes, c.run)
				if err == nil && len(c.spec.Clusters.ClusterNames) == 0 {
					p.Warn(reaches...)
				}
				return p, err
			})
		},
	}
	cmd.Flags().StringSliceVarP(&c.spec.Namespaces, "namespace", "n", nil, "Look for the IDs only in these namespaces, as you must if you may not list in all.")
	c.Namespace = nil
	return c.bindRun(cmd)
}

// othersOfLine is what follows the ID of a line that stands for several changes, as in "5f0c2a9d41e7b386 +11".
var othersOfLine = regexp.MustCompile(`^\+\d+$`)

func changeIDs(args []string) (ids []string, _ error) {
	for word := range strings.FieldsSeq(strings.Join(args, " ")) {
		if len(ids) > 0 && othersOfLine.MatchString(word) {
			continue
		} else if _, err := change.ParseID(word); err != nil {
			return nil, fmt.Errorf("%w: fleetlens changes lists the IDs", err)
		}
		ids = append(ids, word)
	}
	if len(ids) == 0 {
		return nil, errors.New("revert takes the ID of a change: fleetlens changes lists them")
	}
	return ids, nil
}
