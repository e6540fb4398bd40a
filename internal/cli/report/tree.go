package report

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/kubernetes/scheme"

	searchv1alpha1 "fleetlens.io/fleetlens/pkg/apis/search/v1alpha1"
)

// Tree reports what belongs with an object. Its cluster and namespace may be left out where only one object fits.
// Without allEvents, it draws only the events that are warnings.
func (a *Asker) Tree(ctx context.Context, spec searchv1alpha1.QuerySpec, name searchv1alpha1.ObjectName, allEvents bool) (*Report, error) {
	if name.Cluster == "" || name.Namespace == "" {
		if _, err := a.Locate(ctx, spec.Scope, &name, false); err != nil {
			return nil, err
		}
	}
	spec.Related, spec.AllKinds = &name, true
	status, err := a.ask(ctx, spec)
	if err != nil {
		return nil, err
	}
	t := &tree{
		Report: &Report{header: []string{"object", "cluster", "namespace", "age", "status"}, wide: map[int]bool{1: true, 2: status.Rows[0].Namespace != ""}, data: status},
		root:   status.Rows[0].UID, objects: map[string]searchv1alpha1.Row{}, edges: map[string][]searchv1alpha1.Edge{}, drawn: map[string]bool{},
		opened: map[branch]bool{}, now: a.Now(),
	}
	var hidden int
	for i, row := range status.Rows {
		if i > 0 && row.Kind == "Event" && !allEvents && parsed(row.Cells["Type"]).Str != "Warning" {
			hidden++
		} else {
			t.objects[row.UID], t.names = row, append(t.names, qualifiedName(row))
		}
	}
	if hidden > 0 {
		a.note("%s not shown: see them with --events.", Count(hidden, "routine event"))
	}
	for _, u := range status.Unchecked {
		a.note("Did not look for what it owns among %s: %s.", Some(u.What, 5), u.Why)
	}
	// What built-in controllers own is known, and was looked for in any case.
	if len(status.Unchecked) > 0 && !scheme.Scheme.Recognizes(schema.FromAPIVersionAndKind(status.Rows[0].APIVersion, status.Rows[0].Kind)) {
		a.notePartial()
	}
	for _, e := range status.Edges {
		if _, isShown := t.objects[e.To]; !isShown {
			continue
		}
		t.edges[e.From], t.edges[e.To] = append(t.edges[e.From], e), append(t.edges[e.To], e)
		t.hoist(e)
	}
	t.add(branch{uid: t.root}, "", "", nil)
	return t.Report, nil
}

// ErrAmbiguous is in the error for a name that several objects have.
var ErrAmbiguous = errors.New("objects have that name")

// Locate fills in the cluster and the namespace of the one object that fits a name, and returns its row.
func (a *Asker) Locate(ctx context.Context, scope string, name *searchv1alpha1.ObjectName, includeObject bool) (*searchv1alpha1.Row, error) {
	spec := searchv1alpha1.QuerySpec{
		Scope: scope, Kinds: []string{name.Kind}, FieldSelector: fields.OneTermEqualSelector("metadata.name", name.Name).String(), Limit: 10,
		Namespaces: strings.Fields(name.Namespace), IncludeObject: includeObject,
	}
	spec.Clusters.ClusterNames = strings.Fields(name.Cluster)
	status, err := a.ask(ctx, spec)
	if err != nil {
		return nil, err
	}
	var choices []string
	for _, row := range status.Rows {
		choice := name.Kind + "/" + row.Name + "@" + row.Cluster
		name.Cluster, name.Namespace = row.Cluster, row.Namespace
		if row.Namespace != "" {
			choice += " -n " + row.Namespace
		}
		choices = append(choices, Plain(choice))
	}
	switch len(choices) {
	case 0:
		return nil, fmt.Errorf("%s/%s is not in any cluster and namespace that was searched", name.Kind, name.Name)
	case 1:
		return &status.Rows[0], nil
	}
	return nil, fmt.Errorf("%d %w: use one, such as\n  %s", status.Total, ErrAmbiguous, strings.Join(choices, "\n  "))
}

// tree draws a graph from its root. What pods share is drawn once, below the root.
type tree struct {
	*Report
	root    string
	now     time.Time
	objects map[string]searchv1alpha1.Row
	edges   map[string][]searchv1alpha1.Edge // by each end
	shared  []branch
	drawn   map[string]bool
	// opened marks the branches that have been drawn with what is below them.
	opened map[branch]bool
}

type branch struct {
	uid, label string
	// aside is set for an owner or a node, whose other objects do not belong here.
	aside bool
}

func (t *tree) hoist(e searchv1alpha1.Edge) {
	b, shared := map[searchv1alpha1.EdgeType]branch{
		searchv1alpha1.EdgeUses: {e.To, "uses ", true}, searchv1alpha1.EdgeSelects: {e.From, "selected by ", true},
	}[e.Type]
	if shared && b.uid != t.root && !slices.Contains(t.shared, b) {
		t.shared = append(t.shared, b)
	}
}

func (t *tree) branches(from branch, path []string) (all []branch) {
	isRoot := from.uid == t.root
	for _, e := range t.edges[from.uid] {
		var b branch
		switch forward := e.From == from.uid; {
		case e.Type == searchv1alpha1.EdgeOwns && forward && !from.aside && !t.drawn[e.To],
			e.Type == searchv1alpha1.EdgeReports && forward && !t.drawn[e.To]:
			b = branch{uid: e.To}
		case e.Type == searchv1alpha1.EdgeOwns && !forward && len(path) < maxDepth:
			b = branch{e.From, "owned by ", true}
		case e.Type == searchv1alpha1.EdgeRunsOn && forward:
			b = branch{e.To, "runs on ", true}
		case !isRoot:
		case e.Type == searchv1alpha1.EdgeSelects && forward:
			b = branch{uid: e.To, label: "selects "}
		case e.Type == searchv1alpha1.EdgeRunsOn:
			b = branch{uid: e.From, label: "runs "}
		case e.Type == searchv1alpha1.EdgeUses && !forward:
			b = branch{uid: e.From, label: "used by "}
		case e.Type == searchv1alpha1.EdgeReports && !forward:
			b = branch{e.From, "about ", true}
		}
		if b.uid != "" && !slices.Contains(path, b.uid) {
			all = append(all, b)
		}
	}
	if isRoot {
		all = append(all, t.shared...)
	}
	return all
}

// maxDepth bounds the owners that are drawn above an object. They are drawn again for each, and anyone can make many.
const maxDepth = 5

// linesPerObject bounds repetition: in a longer drawing, what is below a branch is drawn only the first time.
const linesPerObject = 10

func (t *tree) add(b branch, lead, indent string, path []string) {
	row := t.objects[b.uid]
	name, status := kindName(row.APIVersion, row.Kind)+"/"+row.Name, summary(row)
	if b.uid == t.root {
		name = qualifiedName(row)
	} else if row.Kind == "Event" {
		name, status = "event", cmp.Or(status, "-")+": "+shown(parsed(row.Cells["Message"]))
	}
	t.rows = append(t.rows, []string{lead + b.label + name, row.Cluster, row.Namespace, age(row, t.now), status})
	t.drawn[b.uid], path = true, append(path, b.uid)
	if t.opened[b] && len(t.rows) > linesPerObject*len(t.objects) {
		return
	}
	t.opened[b] = true
	below := t.branches(b, path)
	for i, next := range below {
		if i < len(below)-1 {
			t.add(next, indent+"├─ ", indent+"│  ", path)
		} else {
			t.add(next, indent+"└─ ", indent+"   ", path)
		}
	}
}
