package cli

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/spf13/cobra"
	"k8s.io/cli-runtime/pkg/genericiooptions"
	"k8s.io/cli-runtime/pkg/resource"

	"fleetlens.io/fleetlens/internal/cli/report"
	"fleetlens.io/fleetlens/internal/cli/rollout"
)

// applyCommand is diff or apply.
type applyCommand struct {
	*rolloutCommand
	files resource.FilenameOptions
	force bool
}

func newApplyCommand(streams genericiooptions.IOStreams) *cobra.Command {
	c := &applyCommand{rolloutCommand: newRolloutCommand(streams)}
	cmd := &cobra.Command{
		Use:   "apply (-f FILE | -k FOLDER) (-c CLUSTER,... | --cluster-selector SELECTOR | --all-clusters)",
		Short: "Apply manifests to many clusters, in waves",
		Long: `Apply manifests to many clusters, as yourself, by server-side apply.

It shows what would change, and asks. If a dry run fails, or a cluster is away, nothing is written anywhere.
With --waves, --timeout, --soak or --rollback, each wave must roll out and be healthy before the next starts.
Nobody's change is overwritten, nothing is pruned, and running it again finishes the job.`,
		Example: `  # Give every production cluster a ConfigMap
  fleetlens apply -f cm.yaml --cluster-selector env=prod

  # One cluster, then a quarter, then the rest; put it all back if one falls ill
  fleetlens apply -f app/ --cluster-selector env=prod --waves 1,25%,100% --rollback`,
		Args: noArguments,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if err := c.checkRun(cmd); err != nil {
				return err
			}
			plan, err := c.read()
			if err != nil {
				return err
			}
			return c.carryOut(cmd, plan)
		},
	}
	c.addInputFlags(cmd)
	return c.bindRun(cmd)
}

// exitTrouble is diff's code for an error, since 1 says that there are changes.
const exitTrouble = 2

func newDiffCommand(streams genericiooptions.IOStreams) *cobra.Command {
	c := &applyCommand{rolloutCommand: newRolloutCommand(streams)}
	cmd := &cobra.Command{
		Use:   "diff (-f FILE | -k FOLDER) (-c CLUSTER,... | --cluster-selector SELECTOR | --all-clusters)",
		Short: "Show what applying manifests would change in many clusters",
		Long: `Show what fleetlens apply would change, by a dry run in each cluster.

Clusters with the same difference are shown once, and a Secret's values never.
The exit code is 0 for no change, 1 for changes, and 2 for an error or a cluster that was not compared.`,
		Example: "  fleetlens diff -f cm.yaml --cluster-selector env=prod",
		Args:    cobra.ArbitraryArgs, // they are refused below, with the right exit code
		RunE: func(cmd *cobra.Command, args []string) error {
			var isChanging bool
			err := noArguments(cmd, args)
			if err == nil {
				isChanging, err = c.diff(cmd)
			}
			switch {
			case cmd.Context().Err() != nil:
				return cmd.Context().Err()
			case err != nil:
				err = &exitError{code: exitTrouble, cause: err}
			case isChanging:
				err = &exitError{code: 1}
			}
			return c.verdict(err)
		},
	}
	cmd.SetFlagErrorFunc(func(cmd *cobra.Command, err error) error {
		return &exitError{code: exitTrouble, cause: cmd.Root().FlagErrorFunc()(cmd, err)}
	})
	c.addInputFlags(cmd)
	return c.bindPreview(cmd)
}

func (c *applyCommand) diff(cmd *cobra.Command) (isChanging bool, _ error) {
	plan, err := c.read()
	if err != nil {
		return false, err
	}
	err = c.preview(cmd, false, plan, func(_ context.Context, p *rollout.Plan) error {
		if isChanging = len(p.Changing()) > 0; len(p.Fit()) > 0 {
			fmt.Fprintln(c.ErrOut, p.Summary())
		}
		if unfit := unfitClusters(p); unfit != "" {
			c.Partial()
			return fmt.Errorf("not every cluster was compared: %s", unfit)
		}
		return nil
	})
	return isChanging, err
}

func noArguments(cmd *cobra.Command, args []string) error {
	if len(args) > 0 {
		return fmt.Errorf("%s takes no argument such as %q: name a file with -f, and a cluster with -c", cmd.Name(), args[0])
	}
	return nil
}

func (c *applyCommand) addInputFlags(cmd *cobra.Command) {
	fs := cmd.Flags()
	fs.StringSliceVarP(&c.files.Filenames, "filename", "f", nil, "A file, a folder or a URL with manifests, or - for standard input.")
	fs.StringVarP(&c.files.Kustomize, "kustomize", "k", "", "A folder with a kustomization.")
	fs.BoolVarP(&c.files.Recursive, "recursive", "R", false, "Read the folders below a folder too.")
	fs.BoolVar(&c.force, "force-conflicts", false, "Take over the fields that other managers own.")
}

// read reads the manifests before any cluster is asked, and returns what makes their plan.
func (c *applyCommand) read() (planFunc, error) {
	if len(c.spec.Clusters.ClusterNames) == 0 && c.clusterSelector == "" && !c.allClusters {
		return nil, errors.New("name the clusters, with -c, --cluster-selector or --all-clusters")
	}
	c.usesStdin = slices.Contains(c.files.Filenames, "-")
	manifests, err := rollout.ReadManifests(c.files, c.In)
	return func(_ context.Context, _ *report.Asker, members []*rollout.Member) (*rollout.Plan, error) {
		namespace, err := c.namespace()
		if err != nil {
			return nil, err
		}
		warn := func(text string) { fmt.Fprintln(c.ErrOut, "Warning:", report.Plain(text)) }
		placed, err := rollout.InNamespace(manifests, namespace, *c.Namespace != "", warn)
		return rollout.Apply(members, placed, c.force, c.run), err
	}, err
}
