package cli

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/spf13/cobra"
	"k8s.io/cli-runtime/pkg/genericiooptions"

	"fleetlens.io/fleetlens/internal/cli/onboard"
	fleetv1alpha1 "fleetlens.io/fleetlens/pkg/apis/fleet/v1alpha1"
)

func newRotateCommand(streams genericiooptions.IOStreams) *cobra.Command {
	a, rotation := &administrator{planner: newPlanner(streams)}, onboard.Rotation{}
	cmd := &cobra.Command{
		Use:   "rotate (NAME... | --cluster-selector SELECTOR | --all-clusters)",
		Short: "Replace members' tokens, and end the old ones",
		Long: `Replace the two tokens of each member that fleetlens join made, and change nothing else.

It makes new tokens in the member, gives them to the host, and then deletes the old ones. Wherever it stops, the
host has tokens that work, and running it again is safe. One member's failure stops no other.

It reaches a member through the fleet or, where that refuses you, by your own context for it.

Tokens of a join with --token-lifetime end only with their accounts, so those are deleted and made again. That takes
your own context, and the member may be away for a few seconds, or if rotate stops halfway, until it is run again.`,
		Example: `  fleetlens rotate eu-1
  fleetlens rotate --all-clusters`,
		ValidArgsFunction: a.completeMembers,
		RunE: func(cmd *cobra.Command, args []string) (err error) {
			a.names = args
			if err := a.checkPicking("the members' names"); err != nil {
				return err
			} else if rotation.Timeout <= 0 || rotation.Overlap < 0 {
				return errors.New("--timeout must be more than 0, and --overlap 0 or more")
			}
			if rotation.Host, err = a.host(); err != nil {
				return err
			}
			return a.rotate(cmd.Context(), rotation)
		},
	}
	cmd.Flags().DurationVar(&rotation.Timeout, "timeout", time.Minute, "How long to wait for each new token.")
	cmd.Flags().DurationVar(&rotation.Overlap, "overlap", 5*time.Second, "How long the old tokens go on working once the host has the new ones.")
	// Each Cluster names its Secrets' namespace. The flag is taken, so that the line of a join can be reused.
	a.bindWithServerNamespace(cmd).Flags().Lookup("namespace").Hidden = true
	cmd.Flags().Lookup("dry-run").Usage = "Have the clusters try the rotation, and change nothing."
	a.bindPicking(cmd)
	return cmd
}

// rotate carries out a rotation, which lacks only its Cluster, for each picked member.
func (a *administrator) rotate(ctx context.Context, template onboard.Rotation) error {
	clusters, err := a.pick(ctx, false)
	if err != nil {
		return err
	} else if len(clusters) == 0 {
		return errors.New("--cluster-selector picks no member")
	}
	reach, err := a.reach()
	if err != nil {
		return err
	}
	reach.Cautious = true // the tokens of a copy would cut the host off from the member
	rotate := func(r *onboard.Rotation) error {
		if r.Cluster.Spec.Connection == fleetv1alpha1.ConnectionAgent {
			a.say(a.Out, "%s: nothing to replace: the host has no token of it, and its agent renews its own", r.Cluster.Name)
			return nil
		} else if err := r.CheckHost(ctx); err != nil {
			return err
		} else if _, err := reach.Member(ctx, r.Cluster, func(member *onboard.Target) error { return r.CheckMember(ctx, member) }); err != nil {
			return err
		} else if a.dryRun != "none" {
			a.say(a.Out, "%s: tokens replaced (dry run)", r.Cluster.Name)
			return nil
		} else if err := r.Run(ctx); err != nil {
			return err
		}
		a.say(a.Out, "%s: tokens replaced", r.Cluster.Name)
		return nil
	}
	errs := onboard.InEach(len(clusters), func(i int) error {
		r := template
		r.Cluster, r.Warn = clusters[i], func(text string) { a.say(a.ErrOut, "Warning: %s", text) }
		if err := rotate(&r); err != nil {
			return fmt.Errorf("%s: %w", r.Cluster.Name, err)
		}
		return nil
	})
	if err := errors.Join(errs...); err != nil { // with a code of its own, so that Ctrl-C does not hide what is left to do
		return &exitError{code: 1, cause: err}
	}
	return nil
}
