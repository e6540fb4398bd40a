package mcp

import (
	"cmp"
	"context"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"fleetlens.io/fleetlens/internal/cli/logs"
	"fleetlens.io/fleetlens/internal/cli/report"
	"fleetlens.io/fleetlens/internal/query/change"
	searchv1alpha1 "fleetlens.io/fleetlens/pkg/apis/search/v1alpha1"
)

const (
	// maxContainers is the most logs that one call reads, and keptLines how many of their newest lines it keeps.
	maxContainers, keptLines = 200, 2000
	// defaultTail is how many lines of each container are read, and grepTail how many are searched.
	defaultTail, grepTail = 50, 2000
)

type logsArgs struct {
	Kind string `json:"kind,omitempty" jsonschema:"pod (default), deploy, sts, ds, rs, job, cronjob or svc"`
	Name string `json:"name,omitempty" jsonschema:"this or labelSelector is needed"`
	filters
	Containers []string `json:"containers,omitempty"`
	Previous   bool     `json:"previous,omitempty" jsonschema:"the run before the last restart"`
	Since      string   `json:"since,omitempty" jsonschema:"a time ago (20m) or RFC 3339"`
	Tail       int64    `json:"tail,omitempty" jsonschema:"lines of each container; default 50, with grep 2000"`
	Grep       string   `json:"grep,omitempty" jsonschema:"RE2"`
}

func (c *call) logs(ctx context.Context, args logsArgs) error {
	request, err := c.logsRequest(args)
	if err != nil {
		return err
	}
	out := &logOutput{call: c, read: map[logs.Source]int64{}}
	if out.grep, err = regexp.Compile(args.Grep); err != nil {
		return &advice{`grep must be a regular expression in RE2 syntax, such as "(?i)error|panic".`, err}
	}
	if args.Name == "" { // Collect would list every pod in full before it counts them
		count, err := c.Create(ctx, &searchv1alpha1.Query{Spec: searchv1alpha1.QuerySpec{
			Kinds: []string{"pods"}, Clusters: request.Clusters, Namespaces: request.Namespaces, LabelSelector: request.LabelSelector, Limit: 1,
		}}, metav1.CreateOptions{})
		if err != nil && !apierrors.IsForbidden(err) { // logs take no right to query
			return err
		} else if err == nil && count.Status.Total > maxContainers {
			return fmt.Errorf("%w: those of %d pods, and the limit is %d", logs.ErrTooMany, count.Status.Total, maxContainers)
		}
	}
	if err := logs.Collect(ctx, c.fleet.Root, request, out); err != nil {
		return err
	}
	out.finish(*request.Tail)
	return nil
}

func (c *call) logsRequest(args logsArgs) (logs.Request, error) {
	spec, err := args.spec()
	if err != nil {
		return logs.Request{}, err
	}
	r := logs.Request{
		Scope: c.scope, Clusters: spec.Clusters, Namespaces: slices.Compact(slices.Sorted(slices.Values(args.Namespaces))), LabelSelector: args.LabelSelector,
		Containers: args.Containers, Previous: args.Previous, MaxContainers: maxContainers,
		Tail: new(cmp.Or(args.Tail, choose[int64](args.Grep == "", defaultTail, grepTail))),
	}
	if args.Name == "" && strings.TrimSpace(args.LabelSelector) == "" || strings.ContainsAny(args.Name, "/@") {
		return r, advise(`Give kind and name, as in "kind": "deploy", "name": "web", or else labelSelector. A cluster goes in clusters.`)
	} else if args.Name == "" && !slices.Contains([]string{"", "po", "pod", "pods"}, strings.ToLower(args.Kind)) {
		return r, advise("labelSelector picks pods by their own labels: leave kind out, or add name.")
	} else if args.Name != "" {
		if r.Subject, _, err = logs.ParseSubject(cmp.Or(args.Kind, "pod") + "/" + args.Name); err != nil {
			return r, &advice{"Correct kind or name, or pick the pods with labelSelector.", err}
		}
	}
	if args.Since != "" {
		if r.Since, err = report.ParseMoment(args.Since, time.Now()); err != nil {
			return r, advise("since: %v.", err)
		}
	}
	r.Clusters.ClusterNames, err = c.confine(args.Clusters)
	return r, err
}

// logOutput keeps the newest lines of a log. Lines and Note touch different fields of the answer, so they need no lock.
type logOutput struct {
	*call
	// grep is applied here, so that it cannot probe a line that is hidden.
	grep *regexp.Regexp
	read map[logs.Source]int64
}

func (o *logOutput) Lines(lines []logs.Line) error {
	for _, l := range lines {
		o.read[l.Source]++
		if text := change.ShownText(l.Text); o.grep.MatchString(text) {
			source := strings.Join([]string{l.Cluster, l.Namespace, l.Pod, l.Container}, "/")
			o.lines = append(o.lines, o.fit(l.Time.UTC().Format(time.RFC3339)+"\t"+report.Plain(source)+"\t"+report.Plain(text)))
		}
	}
	if extra := len(o.lines) - keptLines; extra > 0 {
		o.lines, o.dropped = slices.Delete(o.lines, 0, extra), o.dropped+extra
	}
	return nil
}

func (o *logOutput) Note(note logs.Note) {
	if strings.HasPrefix(note.Text, "waiting for ") { // progress, which is past by the time that the answer is read
		return
	} else if note.IsWarning() {
		o.lack(seeWarnings)
		o.miss("logs missing", note.Clusters...)
		for _, source := range note.Containers {
			o.miss("logs missing", source.Cluster)
		}
	}
	o.notes = append(o.notes, choose(note.IsWarning(), "Warning: ", "Note: ")+note.String())
}

func (o *logOutput) finish(tail int64) {
	slices.Reverse(o.lines)
	o.fromEnd, o.header, o.narrow = true, "TIME\tCLUSTER/NAMESPACE/POD/CONTAINER\tLINE", "narrow it with grep, since, clusters or containers"
	var total int64
	for _, count := range o.read {
		if total += count; count >= tail {
			o.lack("tail has left out what is before the last %s of each container", report.Count(tail, "line"))
		}
	}
	if len(o.lines) == 0 {
		o.notes = append(o.notes, choose(total == 0, "No lines.", "grep matches none of the "+report.Count(total, "line")+" read."))
	}
}
