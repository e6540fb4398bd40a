package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/cli-runtime/pkg/genericiooptions"

	"fleetlens.io/fleetlens/internal/cli/logs"
	"fleetlens.io/fleetlens/internal/cli/report"
	fleetv1alpha1 "fleetlens.io/fleetlens/pkg/apis/fleet/v1alpha1"
)

type logsCommand struct {
	*question
	request    logs.Request
	tail       int64
	timestamps bool
}

func newLogsCommand(streams genericiooptions.IOStreams) *cobra.Command {
	c := &logsCommand{question: newQuestion(streams)}
	c.formats = []string{"text", "json"}
	cmd := &cobra.Command{
		Use:   "logs [KIND/NAME[@CLUSTER]]",
		Short: "Show the logs of a workload's pods in every cluster as one log",
		Long: `Show the logs of every container of the matching pods, in every cluster, merged by time.

KIND is a pod, Deployment, StatefulSet, DaemonSet, ReplicaSet, Job, CronJob or Service. -l picks pods by label, alone or
among the object's. Each line starts with its cluster, pod and container. What cannot be read is named on standard error.

A TIME is a time ago (20m, 2h30m, 3d), a local clock time (14:05), a local date and time, or RFC 3339.`,
		Example: `  # The last ten minutes, and then each new line, from new pods and after restarts too
  fleetlens logs deploy/web -f --since 10m

  # Errors in the clusters with a label
  fleetlens logs -l app=web -n shop --cluster-selector env=prod --grep '(?i)error|panic'

  # What one container wrote before it crashed
  fleetlens logs pod/web-0@m2 -n shop --container app --previous --tail 50`,
		ValidArgsFunction: c.completeObject(true),
		PreRunE:           c.prepare,
		RunE:              c.reading(c.read),
	}
	fs := cmd.Flags()
	fs.BoolVarP(&c.request.Follow, "follow", "f", false, "Go on with each new line, until Ctrl-C.")
	fs.Func("since", "Only the lines from this `TIME` on.", func(text string) (err error) {
		c.request.Since, err = report.ParseMoment(text, time.Now())
		return err
	})
	fs.Int64Var(&c.tail, "tail", -1, "Only this many of the last lines that each container has at the start, or -1 for all.")
	fs.BoolVarP(&c.request.Previous, "previous", "p", false, "Show what each container that has restarted wrote before that.")
	fs.Func("grep", "Only the lines that match this `REGEXP`, in RE2 syntax. It applies after --tail.", func(text string) (err error) {
		c.request.Grep, err = regexp.Compile(text)
		return err
	})
	fs.StringSliceVar(&c.request.Containers, "container", nil, "Only these containers. The default is all, init containers included.")
	fs.BoolVar(&c.timestamps, "timestamps", false, "Start each line with its time, in UTC.")
	fs.IntVar(&c.request.MaxStreams, "max-streams", logs.DefaultMaxStreams, "The most containers to follow at once.")
	return c.withFilters(cmd)
}

// prepare does what takes no server.
func (c *logsCommand) prepare(_ *cobra.Command, args []string) (err error) {
	r := &c.request
	if !r.Since.IsZero() { // as in --since 20m ago
		args = slices.DeleteFunc(slices.Clone(args), func(arg string) bool { return arg == "ago" })
	}
	switch {
	case len(args) > 1:
		return fmt.Errorf("logs takes one object, such as deploy/web, not %q: a container is named with --container", args)
	case len(args) == 0 && strings.TrimSpace(c.spec.LabelSelector) == "":
		return errors.New("logs takes an object, such as deploy/web, or a selector, such as -l app=web")
	case r.Follow && r.Previous:
		return errors.New("--follow does not go with --previous, whose log has ended")
	case c.tail < -1:
		return fmt.Errorf("--tail must be 0 or more, or -1 for all, not %d", c.tail)
	case r.MaxStreams < 1:
		return fmt.Errorf("--max-streams must be 1 or more, not %d", r.MaxStreams)
	case c.tail >= 0:
		r.Tail = &c.tail
	}
	if err := c.checkFlags(); err != nil {
		return err
	}
	r.Clusters, r.LabelSelector, r.Namespaces = c.spec.Clusters, c.spec.LabelSelector, slices.Compact(slices.Sorted(slices.Values(c.spec.Namespaces)))
	if len(args) == 0 {
		return nil
	}
	var cluster string
	if r.Subject, cluster, err = logs.ParseSubject(args[0]); err != nil || cluster == "" {
		return err
	} else if len(r.Clusters.ClusterNames) > 0 {
		return errors.New("name a cluster with @ or with --cluster, not both: a container is named with --container")
	}
	r.Clusters.ClusterNames = []string{cluster}
	return nil
}

func (c *logsCommand) read(ctx context.Context, _ []string) error {
	root, scope, err := c.root()
	if err != nil {
		return err
	}
	c.request.Scope = cmp.Or(c.spec.Scope, scope, fleetv1alpha1.ScopeView)
	err = logs.Collect(ctx, root, c.request, &logs.Printer{
		Out: c.Out, Notes: c.ErrOut, Partial: c.Partial, JSON: c.output == "json", Timestamps: c.timestamps, Namespaces: len(c.request.Namespaces) != 1,
	})
	switch {
	case ctx.Err() != nil && c.request.Follow && c.required && c.partial.Load(): // Ctrl-C is how --follow ends, so the verdict is due
		return nil
	case ctx.Err() != nil:
		return &exitError{code: 130}
	}
	return c.explain(err)
}

// explain adds what to do about the likely mistakes. An error may quote a kubelet, or a container's name.
func (c *logsCommand) explain(err error) error {
	switch {
	case err == nil:
		return nil
	case errors.Is(err, logs.ErrNoCluster) && c.clusterSelector != "":
		return fmt.Errorf("--cluster-selector picks no cluster: %s", c.labelHint())
	case apierrors.IsInvalid(err) && len(c.spec.Clusters.ClusterNames) > 0 && strings.Contains(err.Error(), "has no cluster"):
		return fmt.Errorf("%w\n-c names a cluster here, and --container a container", report.Explain(err))
	case apierrors.IsForbidden(err) && len(c.request.Namespaces) == 0 && strings.Contains(err.Error(), "at the cluster scope"):
		return fmt.Errorf("%w\nIf your rights are in one namespace, name it with -n", report.Explain(err))
	case !errors.As(err, new(*apierrors.StatusError)):
		return errors.New(report.Plain(err.Error()))
	}
	return report.Explain(err)
}
