package cli

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"k8s.io/cli-runtime/pkg/genericiooptions"
	"k8s.io/cli-runtime/pkg/printers"
	"k8s.io/client-go/rest"

	"fleetlens.io/fleetlens/internal/cli/report"
	searchv1alpha1 "fleetlens.io/fleetlens/pkg/apis/search/v1alpha1"
	"fleetlens.io/fleetlens/pkg/generated/clientset/versioned"
)

// question is the flags that the commands which send queries have in common.
type question struct {
	*reader
	spec                           searchv1alpha1.QuerySpec
	clusterSelector, output, color string
	// formats are the values of -o.
	formats []string
}

func newQuestion(streams genericiooptions.IOStreams) *question {
	return &question{reader: newReader(streams), formats: report.Formats, color: "never"}
}

func (q *question) withFilters(cmd *cobra.Command) *cobra.Command {
	fs := cmd.Flags()
	fs.StringSliceVarP(&q.spec.Namespaces, "namespace", "n", nil, "Only these namespaces.")
	fs.BoolP("all-namespaces", "A", false, "All namespaces, which is the default.")
	fs.StringSliceVarP(&q.spec.Clusters.ClusterNames, "cluster", "c", nil, "Only these clusters.")
	fs.StringVar(&q.clusterSelector, "cluster-selector", "", "Only the clusters with these labels, such as env=prod.")
	fs.StringVarP(&q.spec.LabelSelector, "selector", "l", "", "Only the objects with these labels, such as app=web.")
	cmd.MarkFlagsMutuallyExclusive("namespace", "all-namespaces")
	return q.withOutput(cmd)
}

func (q *question) withOutput(cmd *cobra.Command) *cobra.Command {
	cmd.Flags().StringVar(&q.spec.Scope, "scope", "", "The scope to search. The default is the context's, or else view.")
	cmd.Flags().StringVarP(&q.output, "output", "o", q.formats[0], "One of "+strings.Join(q.formats, ", ")+".")
	_ = cmd.RegisterFlagCompletionFunc("output", cobra.FixedCompletions(q.formats, cobra.ShellCompDirectiveNoFileComp)) // it has the flag
	q.Namespace = nil
	return q.bind(cmd)
}

type askFunc func(context.Context, *report.Asker, []string) (*report.Report, error)

// run returns a command's RunE.
func (q *question) run(ask askFunc) func(*cobra.Command, []string) error {
	return func(cmd *cobra.Command, args []string) error { return q.verdict(q.answer(ask)(cmd, args)) }
}

// answer is run without --require-complete's exit code.
func (q *question) answer(ask askFunc) func(*cobra.Command, []string) error {
	return func(cmd *cobra.Command, args []string) error {
		if err := q.checkFlags(); err != nil {
			return err
		}
		return q.connect(cmd, func(ctx context.Context) error {
			asker, err := q.asker()
			if err != nil {
				return err
			}
			answer, err := ask(ctx, asker, args)
			if err != nil || answer == nil { // a watch prints as it goes
				return err
			}
			return answer.Print(q.Out, q.ErrOut, q.output, q.usesColor())
		})
	}
}

// checkFlags refuses bad values, and reads --cluster-selector into the spec.
func (q *question) checkFlags() (err error) {
	if !slices.Contains(q.formats, q.output) {
		return fmt.Errorf("-o must be one of %s, not %q", strings.Join(q.formats, ", "), q.output)
	}
	if !slices.Contains([]string{"auto", "always", "never"}, q.color) {
		return fmt.Errorf("--color must be auto, always or never, not %q", q.color)
	}
	if q.clusterSelector != "" {
		q.spec.Clusters.LabelSelector, err = report.ParseLabelSelector(q.clusterSelector)
		if err != nil {
			return fmt.Errorf("--cluster-selector: %w", err)
		}
	}
	return nil
}

func (q *question) addColorFlag(cmd *cobra.Command) {
	cmd.Flags().StringVar(&q.color, "color", "auto", "Colour the diff: auto, always or never.")
}

func (q *question) usesColor() bool {
	return q.color == "always" || q.color == "auto" && printers.AllowsColorOutput(q.Out)
}

func (q *question) asker() (*report.Asker, error) {
	config, where, err := q.rootAndPlace()
	if err != nil {
		return nil, err
	}
	// An answer has its warnings in full, and the headers only the first few.
	config.WarningHandler, config.QPS, q.spec.Scope = rest.NoWarnings{}, -1, cmp.Or(q.spec.Scope, where.scope)
	config.Wrap(q.progress.afterLogin)
	if q.local != nil {
		config.DisableCompression = true
	}
	fleet, err := versioned.NewForConfig(config)
	if err != nil {
		return nil, err
	}
	return &report.Asker{
		Queries: report.NewQueries(fleet.SearchV1alpha1().RESTClient()), Notes: q.ErrOut, Progress: q.progress, Partial: q.Partial, LabelHint: q.labelHint(),
		At: where.at,
	}, nil
}

func oneArgument(what string) cobra.PositionalArgs {
	return func(cmd *cobra.Command, args []string) error {
		if len(args) != 1 {
			return fmt.Errorf("%s takes %s", cmd.Name(), what)
		}
		return nil
	}
}
