package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/spf13/cobra"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/cli-runtime/pkg/genericclioptions"
	"k8s.io/cli-runtime/pkg/genericiooptions"
	"k8s.io/cli-runtime/pkg/printers"

	"fleetlens.io/fleetlens/internal/cli/report"
	searchv1alpha1 "fleetlens.io/fleetlens/pkg/apis/search/v1alpha1"
	"fleetlens.io/fleetlens/pkg/generated/clientset/versioned"
	searchclient "fleetlens.io/fleetlens/pkg/generated/clientset/versioned/typed/search/v1alpha1"
)

// nodeBatch is how many nodes go in one request. Small ones show progress, and each ends within the server's limit.
const nodeBatch = 40

func newNodesCommand(streams genericiooptions.IOStreams) *cobra.Command {
	c, flags := newClient(streams), &nodePatchFlags{}
	var dryRun bool
	var output string
	patch := &cobra.Command{
		Use:   "patch (-l SELECTOR | --all | NODE@CLUSTER...) CHANGE...",
		Short: "Label, taint, cordon or resize nodes in many clusters",
		Long: `Label, taint, cordon or resize nodes in many clusters, as yourself.

Nobody else's change is lost, and running it again is safe. It fails unless every node ends as Patched,
Unchanged or Skipped.`,
		Example: `  # Reserve the GPU pool in every production cluster
  fleetlens nodes patch -l pool=gpu --cluster-selector env=prod --taint team=ml:NoSchedule --label team=ml

  # Undo that
  fleetlens nodes patch -l pool=gpu --cluster-selector env=prod --taint team- --label team-

  # See what cordoning two nodes would do
  fleetlens nodes patch n1@m1 n4@m2 --cordon --dry-run`,
		RunE: func(cmd *cobra.Command, args []string) error {
			spec, err := flags.spec(cmd, args)
			if err != nil {
				return err
			}
			var printer printers.ResourcePrinter
			if output != "" {
				if printer, err = genericclioptions.NewJSONYamlPrintFlags().ToPrinter(output); err != nil {
					return err
				}
			}
			config, scope, err := c.root()
			if err != nil {
				return err
			}
			clientset, err := versioned.NewForConfig(config)
			if err != nil {
				return err
			}
			spec.Scope = cmp.Or(spec.Scope, scope)
			run := &nodePatchRun{IOStreams: streams, api: clientset.SearchV1alpha1().NodePatches(), spec: spec, printer: printer}
			return run.run(cmd.Context(), dryRun)
		},
	}
	flags.add(patch)
	patch.Flags().BoolVar(&dryRun, "dry-run", false, "Have the clusters say what would happen, and change nothing.")
	patch.Flags().StringVarP(&output, "output", "o", "", "Print the NodePatch with its results at the end: json or yaml.")
	c.Namespace = nil // nodes have none
	c.bindHost(patch)

	nodes := &cobra.Command{Use: "nodes", Short: "Operate nodes across the fleet"}
	nodes.AddCommand(patch)
	return nodes
}

type nodePatchRun struct {
	genericiooptions.IOStreams
	api     searchclient.NodePatchInterface
	spec    searchv1alpha1.NodePatchSpec
	printer printers.ResourcePrinter

	planned, results []searchv1alpha1.NodeResult
}

// run finds the nodes by a dry run, and then patches, in batches, those that it would change.
func (r *nodePatchRun) run(ctx context.Context, dryRun bool) error {
	plan, err := r.api.Create(ctx, &searchv1alpha1.NodePatch{Spec: r.spec}, metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}})
	if err != nil {
		return err
	}
	r.planned = plan.Status.Results
	if len(r.planned) == 0 {
		return errors.New("there is nothing to patch")
	}
	var todo []searchv1alpha1.NodeReference
	for _, result := range r.planned {
		switch outcome := result.Outcome; {
		case !dryRun && (outcome == searchv1alpha1.NodePatched || outcome == searchv1alpha1.NodePartial || outcome == searchv1alpha1.NodeNotAttempted):
			todo = append(todo, searchv1alpha1.NodeReference{Cluster: result.Cluster, Name: result.Name, UID: result.UID})
		default:
			r.report(result)
		}
	}
	for batch := range slices.Chunk(todo, nodeBatch) {
		r.send(ctx, batch)
	}
	return r.finish(dryRun)
}

func (r *nodePatchRun) send(ctx context.Context, batch []searchv1alpha1.NodeReference) {
	spec := r.spec
	spec.Nodes = batch
	outcome, err := searchv1alpha1.NodeNotAttempted, ctx.Err()
	if err == nil {
		var reply *searchv1alpha1.NodePatch
		if reply, err = r.api.Create(ctx, &searchv1alpha1.NodePatch{Spec: spec}, metav1.CreateOptions{}); err == nil {
			r.report(reply.Status.Results...)
			return
		}
		if outcome = searchv1alpha1.NodeUnknown; apierrors.IsForbidden(err) || apierrors.IsInvalid(err) {
			outcome = searchv1alpha1.NodeFailed
		}
	}
	for _, node := range batch {
		r.report(searchv1alpha1.NodeResult{Cluster: node.Cluster, Name: node.Name, UID: node.UID, Outcome: outcome, Message: err.Error()})
	}
}

func (r *nodePatchRun) report(results ...searchv1alpha1.NodeResult) {
	out := r.Out
	if r.printer != nil {
		out = r.ErrOut
	}
	for _, result := range results {
		r.results = append(r.results, result)
		line := fmt.Sprintf("[%d/%d] %s@%s %s", len(r.results), len(r.planned), cmp.Or(result.Name, "*"), result.Cluster, result.Outcome)
		if result.Message != "" {
			line += ": " + result.Message
		}
		_, _ = fmt.Fprintln(out, report.Plain(line))
	}
}

func (r *nodePatchRun) finish(dryRun bool) error {
	if r.printer != nil {
		whole := &searchv1alpha1.NodePatch{Spec: r.spec, Status: searchv1alpha1.NodePatchStatus{Results: r.results}}
		whole.SetGroupVersionKind(searchv1alpha1.SchemeGroupVersion.WithKind("NodePatch"))
		if err := r.printer.PrintObj(whole, r.Out); err != nil {
			return err
		}
	}
	if dryRun {
		_, _ = fmt.Fprintln(r.ErrOut, "This was a dry run: nothing was changed.")
	}
	bad := slices.DeleteFunc(slices.Clone(r.results), func(result searchv1alpha1.NodeResult) bool {
		return result.Outcome == searchv1alpha1.NodePatched || result.Outcome == searchv1alpha1.NodeUnchanged || result.Outcome == searchv1alpha1.NodeSkipped
	})
	if len(bad) > 0 {
		return fmt.Errorf("%d of %d did not end well; it is safe to run this again", len(bad), len(r.results))
	}
	return nil
}
