package cli

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"strings"

	"github.com/spf13/cobra"
	"k8s.io/cli-runtime/pkg/genericiooptions"

	"fleetlens.io/fleetlens/internal/cli/report"
	searchv1alpha1 "fleetlens.io/fleetlens/pkg/apis/search/v1alpha1"
)

var columnFlag = regexp.MustCompile(`(?s)^([\w %/-]+)=([^=].*)$`)

func newSearchCommand(streams genericiooptions.IOStreams) *cobra.Command {
	q := newQuestion(streams)
	var columns []string
	cmd := &cobra.Command{
		Use:   "search [TEXT]...",
		Short: "Find, sort and count objects in every cluster",
		Long: `Find, sort and count objects in every cluster and namespace.

Each word of TEXT must be in an object's name, namespace, labels, annotations or images.
Expressions are CEL over object, cells (the object's row in kubectl get -o wide), cluster and now.`,
		Example: `  # Find what runs an image
  fleetlens search nginx 1.25 -k pods,deploy

  # List crashing pods, those with the most restarts first
  fleetlens search -k pods --where "cells.Status == 'CrashLoopBackOff'" --sort -Restarts

  # Count pods, and add up their CPU requests, by node
  fleetlens search -k pods --column "cpu=podRequest(object, 'cpu')" --group-by cluster,Node`,
	}
	cmd.RunE = q.run(func(ctx context.Context, a *report.Asker, words []string) (*report.Report, error) {
		for _, column := range columns {
			parts := columnFlag.FindStringSubmatch(column)
			if parts == nil {
				return nil, fmt.Errorf("--column takes NAME=EXPRESSION, such as node=object.spec.nodeName, not %q", column)
			}
			q.spec.Columns = append(q.spec.Columns, searchv1alpha1.Column{Name: strings.TrimSpace(parts[1]), Expression: parts[2]})
		}
		if q.spec.IncludeObject && q.output != "json" && q.output != "yaml" {
			return nil, errors.New("--include-object needs -o json or -o yaml")
		}
		if q.local != nil && len(q.spec.Kinds) == 0 {
			var err error
			if q.spec.Kinds, err = a.UsualKinds(ctx, q.spec); err != nil {
				return nil, err
			}
		}
		q.spec.Text = strings.Join(words, " ")
		return a.Search(ctx, q.spec)
	})
	fs := cmd.Flags()
	fs.StringSliceVarP(&q.spec.Kinds, "kind", "k", nil, "Kinds to search, as kubectl spells them. The default is all that is cached or, on a kubeconfig, the usual ones.")
	fs.BoolVar(&q.spec.Exact, "exact", false, "Match each word with a whole name, label, annotation or image: tool:1.2 and not tool:1.25.")
	fs.StringVar(&q.spec.FieldSelector, "field-selector", "", "A field selector, such as status.phase=Pending.")
	fs.StringVar(&q.spec.Where, "where", "", "An expression that must be true.")
	fs.StringArrayVar(&columns, "column", nil, "A column to compute, as NAME=EXPRESSION. Repeat it for more.")
	fs.StringSliceVar(&q.spec.Sort, "sort", nil, "Columns, cells, or cluster, kind, namespace, name and created. A leading - descends.")
	fs.StringSliceVar(&q.spec.GroupBy, "group-by", nil, "Count by these, named as for --sort, and add up the other columns.")
	fs.Int32Var(&q.spec.Limit, "limit", 0, "The most rows to show. The default is all.")
	fs.BoolVar(&q.spec.IncludeObject, "include-object", false, "Add the whole objects to JSON or YAML.")
	return q.withFilters(cmd)
}

func newTreeCommand(streams genericiooptions.IOStreams) *cobra.Command {
	q := newQuestion(streams)
	var name searchv1alpha1.ObjectName
	var events bool
	cmd := &cobra.Command{
		Use:   "tree KIND/NAME[@CLUSTER]",
		Short: "Show what belongs with an object",
		Long: `Show an object's owners, what it owns, its Services, nodes, ConfigMaps, Secrets, claims and warnings.

The cluster and the namespace may be left out where only one object has the name.`,
		Example: "  fleetlens tree deploy/web@m1 -n shop",
		Args:    oneArgument("an object, such as deploy/web@m1"),

		ValidArgsFunction: q.completeObject(true),
	}
	cmd.RunE = q.run(func(ctx context.Context, a *report.Asker, args []string) (*report.Report, error) {
		name.Kind, name.Name, _ = strings.Cut(args[0], "/")
		if at := strings.LastIndex(name.Name, "@"); at >= 0 {
			name.Name, name.Cluster = name.Name[:at], name.Name[at+1:]
		}
		if name.Kind == "" || name.Name == "" {
			return nil, fmt.Errorf("name an object as KIND/NAME@CLUSTER, such as deploy/web@m1, not %q", args[0])
		}
		return a.Tree(ctx, q.spec, name, events)
	})
	cmd.Flags().StringVarP(&name.Namespace, "namespace", "n", "", "The object's namespace.")
	cmd.Flags().BoolVar(&events, "events", false, "Show routine events too, and not only warnings.")
	cmd.Flags().Int32Var(&q.spec.Limit, "limit", 1000, "The most objects to show, up to 10000.")
	return q.withOutput(cmd)
}

func newDriftCommand(streams genericiooptions.IOStreams) *cobra.Command {
	q := newQuestion(streams)
	q.spec.Drift = &searchv1alpha1.DriftSpec{}
	var exitCode bool
	var status *searchv1alpha1.QueryStatus
	compare := q.answer(func(ctx context.Context, a *report.Asker, args []string) (answer *report.Report, err error) {
		kinds, name, _ := strings.Cut(args[0], "/")
		q.spec.Kinds = strings.Split(kinds, ",")
		answer, status, err = a.Drift(ctx, q.spec, name)
		return answer, err
	})
	cmd := &cobra.Command{
		Use:   "drift KIND[/NAME]",
		Short: "Show where clusters differ",
		Long: `Compare the objects of one kind, namespace and name across clusters.

Status, and what a cluster allocates, are ignored. A line with - has the baseline's value.`,
		Example: `  # Compare every Deployment in a namespace
  fleetlens drift deploy -n shop

  # Fail if a cluster runs other images than m1
  fleetlens drift deploy --baseline m1 --field 'spec.template.spec.containers[*].image' --exit-code`,
		Args: oneArgument("a kind, such as deploy or deploy/web"),

		ValidArgsFunction: q.completeObject(false),
		RunE: func(cmd *cobra.Command, args []string) error {
			err := compare(cmd, args)
			switch {
			case !exitCode:
			case err != nil:
				err = &exitError{code: 2, cause: err}
			case status.Total > 0:
				err = &exitError{code: 1}
			case !status.Complete || q.partial.Load():
				err = &exitError{code: 2, cause: errors.New("not every cluster could be compared")}
			}
			return q.verdict(err)
		},
	}
	fs := cmd.Flags()
	fs.StringVar(&q.spec.Drift.Baseline, "baseline", "", "The cluster to hold the others against. The default is what most have.")
	fs.StringSliceVar(&q.spec.Drift.Fields, "field", nil, "Compare only these paths, such as spec.replicas.")
	fs.StringSliceVar(&q.spec.Drift.Ignore, "ignore", nil, "Leave out these paths.")
	fs.BoolVar(&exitCode, "exit-code", false, "Exit with 1 if there is drift, else with 2 if not all could be compared.")
	q.addColorFlag(cmd)
	return q.withFilters(cmd)
}

func newImagesCommand(streams genericiooptions.IOStreams) *cobra.Command {
	q := newQuestion(streams)
	var workloads bool
	cmd := q.withFilters(&cobra.Command{
		Use:   "images [TEXT | REFERENCE]",
		Short: "Show which versions of each image run where",
		Long: `Show which versions of each image run where, in containers of every kind.

A reference with a tag or a digest matches exactly, however it is spelled. Other text matches any part of an image.`,
		Example: `  fleetlens images nginx

  # What uses exactly this one, even if it has no pod now?
  fleetlens images redis:7.2 --workloads`,
		Args: cobra.MaximumNArgs(1),
		RunE: q.run(func(ctx context.Context, a *report.Asker, args []string) (*report.Report, error) {
			if workloads {
				return a.Workloads(ctx, q.spec, strings.Join(args, ""))
			}
			return a.Images(ctx, q.spec, strings.Join(args, ""))
		}),
	})
	cmd.Flags().BoolVar(&workloads, "workloads", false, "List the workloads that use each image, those without pods too.")
	return cmd
}

func newReleasesCommand(streams genericiooptions.IOStreams) *cobra.Command {
	q := newQuestion(streams)
	return q.withFilters(&cobra.Command{
		Use:   "releases [TEXT]",
		Short: "List the Helm releases of every cluster",
		Long: `List the Helm releases of every cluster, or those with TEXT in their name or their chart's.

It takes the right to list Secrets, where Helm keeps them. Their values are never shown.`,
		Example: "  fleetlens releases ingress",
		Args:    cobra.MaximumNArgs(1),
		RunE: q.run(func(ctx context.Context, a *report.Asker, args []string) (*report.Report, error) {
			if a.At != nil { // they are in Secrets, whose values are never recorded
				return nil, onlyInThePresent("releases", a.At)
			}
			return a.Releases(ctx, q.spec, strings.Join(args, ""))
		}),
	})
}

func newCapacityCommand(streams genericiooptions.IOStreams) *cobra.Command {
	q := newQuestion(streams)
	var by string
	cmd := q.withFilters(&cobra.Command{
		Use:     "capacity",
		Short:   "Show the CPU and memory that pods request, against what nodes can allocate",
		Example: "  fleetlens capacity --by namespace",
		Args:    cobra.NoArgs,
		RunE: q.run(func(ctx context.Context, a *report.Asker, _ []string) (*report.Report, error) {
			return a.Capacity(ctx, q.spec, by)
		}),
	})
	cmd.Flags().StringVar(&by, "by", "cluster", "One line for each cluster, namespace or node.")
	return cmd
}
