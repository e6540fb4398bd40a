package cli

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"k8s.io/cli-runtime/pkg/genericiooptions"

	"fleetlens.io/fleetlens/internal/cli/report"
	searchv1alpha1 "fleetlens.io/fleetlens/pkg/apis/search/v1alpha1"
)

// changesToRead is the default limit of the formats that people read.
const changesToRead = 1000

type changesCommand struct {
	*question
	// since and until are as they were typed, and nil for the server's default.
	since, until *string
	follow       bool
}

func newChangesCommand(streams genericiooptions.IOStreams) *cobra.Command {
	c := &changesCommand{question: newQuestion(streams)}
	c.spec.Changes, c.formats = &searchv1alpha1.ChangesSpec{}, report.ChangeFormats
	cmd := &cobra.Command{
		Use:   "changes [KIND[/NAME[@CLUSTER]]]",
		Short: "Show what has changed in any cluster, when, and by whom",
		Long: `Show what people and deployers have changed, and changes of health, newest first.

The table has one line for the same change in several clusters. -o wide lists each change, and -o diff each field.
Where nothing was recording, changes are reconstructed from what the clusters remember, and marked so.

A TIME is a time ago (20m, 2h30m, 3d), a local clock time (14:05), a local date and time, or RFC 3339.`,
		Example: `  # In the last hour
  fleetlens changes

  # One object, field by field
  fleetlens changes deploy/web@m2 -n shop --since 2d -o diff

  # Around an incident, with what controllers did in turn
  fleetlens changes --since 14:00 --until 14:10 --all

  # As they happen
  fleetlens changes --follow --cluster-selector env=prod`,
		ValidArgsFunction: c.completeObject(true),
		PreRunE:           c.prepare,
		RunE:              c.run(c.ask),
	}
	fs := cmd.Flags()
	fs.Func("since", "Look from this `TIME` on. The default is 1h before --until.", func(text string) error { return keepMoment(&c.since, text) })
	fs.Func("until", "Look up to this `TIME`. The default is now.", func(text string) error { return keepMoment(&c.until, text) })
	fs.BoolVarP(&c.follow, "follow", "f", false, "Print the oldest first, and go on with each new change.")
	fs.BoolVar(&c.spec.Changes.All, "all", false, "Also show what controllers did in turn.")
	fs.Int32Var(&c.spec.Limit, "limit", 0, fmt.Sprintf("The most changes to show, or 0 for all. The default is %d for table, wide and diff, or else all.", changesToRead))
	c.addColorFlag(cmd)
	return c.withFilters(cmd)
}

// keepMoment checks a time, and keeps its text. What that means is not known until it is known when the context's now is.
func keepMoment(kept **string, text string) error {
	*kept = &text
	_, err := report.ParseMoment(text, time.Now())
	return err
}

// prepare does what takes no server.
func (c *changesCommand) prepare(cmd *cobra.Command, args []string) error {
	if c.since != nil || c.until != nil { // as in --since 20m ago
		args = slices.DeleteFunc(slices.Clone(args), func(arg string) bool { return arg == "ago" })
	}
	switch {
	case len(args) > 1:
		return fmt.Errorf("changes takes one kind or object, such as deploy or deploy/web, not %q", args)
	case c.follow && c.until != nil:
		return errors.New("--follow does not go with --until")
	case c.spec.Limit < 0:
		return fmt.Errorf("--limit must be 0 or more, not %d", c.spec.Limit)
	case !cmd.Flags().Changed("limit") && slices.Contains([]string{"table", "wide", "diff"}, c.output):
		c.spec.Limit = changesToRead
	}
	if len(args) == 0 {
		return nil
	}
	return pickObjects(&c.spec, args[0])
}

// pickObjects narrows a question about changes to KIND[/NAME[@CLUSTER]].
func pickObjects(spec *searchv1alpha1.QuerySpec, arg string) error {
	kinds, name, isNamed := strings.Cut(arg, "/")
	if at := strings.LastIndex(name, "@"); at >= 0 {
		if len(spec.Clusters.ClusterNames) > 0 {
			return errors.New("name a cluster with @ or with --cluster, not both")
		}
		name, spec.Clusters.ClusterNames = name[:at], []string{name[at+1:]}
	}
	spec.Kinds, spec.Changes.Name = strings.Split(kinds, ","), name
	if isNamed && name == "" || strings.Contains(name, "/") || strings.Contains(kinds, "@") || strings.HasSuffix(arg, "@") || slices.Contains(spec.Kinds, "") {
		return fmt.Errorf("name a kind or an object, such as deploy, deploy/web or deploy/web@m1, not %q", arg)
	}
	return nil
}

func (c *changesCommand) ask(ctx context.Context, a *report.Asker, _ []string) (*report.Report, error) {
	if c.follow && a.At != nil {
		return nil, onlyInThePresent("--follow", a.At)
	}
	if err := a.SetWindow(c.spec.Changes, c.since, c.until); err != nil {
		return nil, err
	}
	if c.follow {
		return nil, a.FollowChanges(ctx, c.spec, c.Out, c.output, c.usesColor())
	}
	return a.Changes(ctx, c.spec, c.output)
}
