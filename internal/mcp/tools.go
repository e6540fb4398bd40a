package mcp

import (
	"cmp"
	"context"
	"errors"
	"time"

	"fleetlens.io/fleetlens/internal/cli/report"
	searchv1alpha1 "fleetlens.io/fleetlens/pkg/apis/search/v1alpha1"
)

// defaultLimit is how many rows, changes or objects are fetched for an answer's pages.
const defaultLimit = 500

func (s *server) addTools(ctx context.Context) error {
	return errors.Join(
		addTool(ctx, s, "members", "List the clusters, with their health, version and labels.", (*call).listMembers),
		addTool(ctx, s, "problems", "Start here. What is broken now, since when and why: a line for each fault, with the last change before it.", (*call).problems),
		addTool(ctx, s, "search", "List, filter, sort or count objects of any kind, events included, in all clusters. Use groupBy to count.", (*call).search),
		addTool(ctx, s, "get", "Read one object as YAML.", (*call).get),
		addTool(ctx, s, "tree", "Show what belongs with one object: owners, pods, Services, nodes, ConfigMaps and warning events.", (*call).tree),
		addTool(ctx, s, "logs", "Read the latest logs of a workload's pods in all clusters, merged by time. For a crash, set previous.", (*call).logs),
		addTool(ctx, s, "changes", "What was changed, when and by whom, newest first, with the command that undoes it.", (*call).changes),
		addTool(ctx, s, "drift", "Compare objects of the same name between clusters, field by field.", (*call).drift),
		addTool(ctx, s, "images", "Which versions of each container image run where.", (*call).images),
		addTool(ctx, s, "capacity", "CPU and memory that pods request, against what nodes can allocate. Not live usage.", (*call).capacity),
		addTool(ctx, s, "check", "What will break later: blockers of an upgrade, insecure pods and expiring certificates, each with a fix.", (*call).check),
	)
}

// filters are the arguments that most tools have. Every description is sent once for each tool, so few have one.
type filters struct {
	Clusters        []string `json:"clusters,omitempty"`
	ClusterSelector string   `json:"clusterSelector,omitempty" jsonschema:"cluster labels: env=prod"`
	Namespaces      []string `json:"namespaces,omitempty"`
	LabelSelector   string   `json:"labelSelector,omitempty"`
}

func (f filters) spec() (spec searchv1alpha1.QuerySpec, err error) {
	spec.Clusters.ClusterNames, spec.Namespaces, spec.LabelSelector = f.Clusters, f.Namespaces, f.LabelSelector
	if f.ClusterSelector != "" {
		if spec.Clusters.LabelSelector, err = report.ParseLabelSelector(f.ClusterSelector); err != nil {
			return spec, &advice{`clusterSelector must be a label selector, such as "env=prod,region in (eu,us)".`, err}
		}
	}
	return spec, nil
}

func choose[T any](condition bool, yes, no T) T {
	if condition {
		return yes
	}
	return no
}

type problemsArgs struct {
	filters
	Since string `json:"since,omitempty" jsonschema:"only those that began within: 30m"`
	Wide  bool   `json:"wide,omitempty" jsonschema:"a line for each affected object"`
}

func (c *call) problems(ctx context.Context, args problemsArgs) error {
	spec, err := args.spec()
	since, sinceErr := parseSpan("since", args.Since)
	if err := cmp.Or(err, sinceErr); err != nil {
		return err
	}
	spec.Problems = &searchv1alpha1.ProblemsSpec{Since: since}
	r, err := c.asker.Problems(ctx, spec)
	if err = c.show(r, choose(args.Wide, "wide", "table"), err); len(c.lines) == 0 && args.LabelSelector != "" {
		c.next = "This is also the answer if no object has those labels. search shows whether any has."
	}
	return err
}

type searchArgs struct {
	Kinds []string `json:"kinds" jsonschema:"as for kubectl: pods, deploy, events"`
	filters
	FieldSelector string                  `json:"fieldSelector,omitempty"`
	Text          string                  `json:"text,omitempty" jsonschema:"words in the name, labels, annotations or images; not an event's message"`
	Where         string                  `json:"where,omitempty" jsonschema:"CEL over object, cells (kubectl's columns), cluster and now: cells.Status != 'Running'"`
	Columns       []searchv1alpha1.Column `json:"columns,omitempty" jsonschema:"CEL values to show, or with groupBy to sum"`
	Sort          []string                `json:"sort,omitempty" jsonschema:"cells, columns, cluster, namespace, name or created; -Restarts descends"`
	GroupBy       []string                `json:"groupBy,omitempty" jsonschema:"count by these, named as for sort"`
	Limit         int32                   `json:"limit,omitempty"`
}

func (c *call) search(ctx context.Context, args searchArgs) error {
	spec, err := args.spec()
	if err != nil {
		return err
	}
	spec.Kinds, spec.FieldSelector, spec.Text, spec.Where = args.Kinds, args.FieldSelector, args.Text, args.Where
	spec.Columns, spec.Sort, spec.GroupBy, spec.Limit = args.Columns, args.Sort, args.GroupBy, cmp.Or(args.Limit, defaultLimit)
	c.narrow = "narrow it with clusters, namespaces, labelSelector or where, count with groupBy, or raise limit"
	r, err := c.asker.Search(ctx, spec)
	return c.show(r, "table", err)
}

type changesArgs struct {
	Kinds []string `json:"kinds,omitempty"`
	Name  string   `json:"name,omitempty"`
	filters
	Since *string `json:"since,omitempty" jsonschema:"a time ago (20m, 3d) or RFC 3339; default 1h"`
	Until *string `json:"until,omitempty"`
	All   bool    `json:"all,omitempty" jsonschema:"also what controllers did"`
	Diff  bool    `json:"diff,omitempty" jsonschema:"show every changed field"`
	Limit int32   `json:"limit,omitempty"`
}

func (c *call) changes(ctx context.Context, args changesArgs) error {
	spec, err := args.spec()
	if err != nil {
		return err
	}
	spec.Kinds, spec.Limit, spec.Changes = args.Kinds, cmp.Or(args.Limit, defaultLimit), &searchv1alpha1.ChangesSpec{Name: args.Name, All: args.All}
	if err := c.asker.SetWindow(spec.Changes, args.Since, args.Until); err != nil {
		return advise("%s.", inToolTerms.Replace(err.Error()))
	}
	c.narrow = "narrow it with since, until, kinds, name, namespaces or clusters"
	format := choose(args.Diff, "diff", "table")
	r, err := c.asker.Changes(ctx, spec, format)
	if err = c.show(r, format, err); len(c.lines) > 0 {
		c.next = "It is now " + time.Now().Format(time.DateTime+" -07:00") + ". " + c.howToRevert(ctx, args.filters)
	}
	return err
}

type driftArgs struct {
	Kinds []string `json:"kinds" jsonschema:"as for kubectl: deploy, cm"`
	Name  string   `json:"name,omitempty"`
	filters
	Baseline string   `json:"baseline,omitempty" jsonschema:"the cluster to compare with; default the majority"`
	Fields   []string `json:"fields,omitempty" jsonschema:"only these paths: spec.template.spec.containers[*].image"`
	Ignore   []string `json:"ignore,omitempty"`
}

func (c *call) drift(ctx context.Context, args driftArgs) error {
	spec, err := args.spec()
	if err != nil {
		return err
	}
	spec.Kinds, spec.Limit, spec.Drift = args.Kinds, defaultLimit, &searchv1alpha1.DriftSpec{Baseline: args.Baseline, Fields: args.Fields, Ignore: args.Ignore}
	c.narrow = "narrow it with name, namespaces, fields or ignore"
	r, status, err := c.asker.Drift(ctx, spec, args.Name)
	if err == nil && int64(len(status.Drift)) < status.Total {
		c.noteLimit(status.Total)
	}
	return c.show(r, "table", err)
}

type imagesArgs struct {
	Text string `json:"text,omitempty" jsonschema:"part of an image, or exactly nginx:1.25"`
	filters
	Workloads bool `json:"workloads,omitempty" jsonschema:"list the workloads that use each"`
}

func (c *call) images(ctx context.Context, args imagesArgs) error {
	spec, err := args.spec()
	if err != nil {
		return err
	}
	c.narrow = "narrow it with text, clusters or namespaces"
	r, err := choose(args.Workloads, c.asker.Workloads, c.asker.Images)(ctx, spec, args.Text)
	return c.show(r, "table", err)
}

type capacityArgs struct {
	By string `json:"by,omitempty"`
	filters
}

func (c *call) capacity(ctx context.Context, args capacityArgs) error {
	spec, err := args.spec()
	if err != nil {
		return err
	}
	r, err := c.asker.Capacity(ctx, spec, cmp.Or(args.By, "cluster"))
	return c.show(r, "table", err)
}

type checkArgs struct {
	Set string `json:"set,omitempty" jsonschema:"default all three"`
	filters
	To     string `json:"to,omitempty" jsonschema:"upgrade: 1.35; default the next minor"`
	Level  string `json:"level,omitempty" jsonschema:"security"`
	Within string `json:"within,omitempty" jsonschema:"certificates; default 30d"`
}

func (c *call) check(ctx context.Context, args checkArgs) error {
	spec, err := args.spec()
	within, withinErr := parseSpan("within", args.Within)
	if err := cmp.Or(err, withinErr); err != nil {
		return err
	}
	wants := func(set string) bool { return args.Set == "" || args.Set == set }
	if args.To != "" && !wants("upgrade") || args.Level != "" && !wants("security") || within != nil && !wants("certificates") {
		return advise("to is for the set upgrade, level for security, and within for certificates. Leave out the one that does not fit, or set.")
	}
	spec.Check = &searchv1alpha1.CheckSpec{
		Upgrade:      choose(wants("upgrade"), &searchv1alpha1.UpgradeCheck{To: args.To}, nil),
		Security:     choose(wants("security"), &searchv1alpha1.SecurityCheck{Level: args.Level}, nil),
		Certificates: choose(wants("certificates"), &searchv1alpha1.CertificatesCheck{Within: within}, nil),
	}
	c.narrow = "narrow it with set, clusters or namespaces"
	r, _, err := c.asker.Check(ctx, spec, nil)
	return c.show(r, "table", err)
}
