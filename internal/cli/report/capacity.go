package report

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/api/resource"

	"fleetlens.io/fleetlens/internal/object/quantity"
	searchv1alpha1 "fleetlens.io/fleetlens/pkg/apis/search/v1alpha1"
)

// usage is one line of a capacity report. What is not known is nil, never zero.
type usage struct {
	Cluster     string   `json:"cluster"`
	Namespace   string   `json:"namespace,omitempty"`
	Node        string   `json:"node,omitempty"`
	Pods        *int64   `json:"pods,omitempty"`
	Requested   *amounts `json:"requested,omitempty"`
	Allocatable *amounts `json:"allocatable,omitempty"`
}

type amounts struct {
	CPU    resource.Quantity `json:"cpu"`
	Memory resource.Quantity `json:"memory"`
}

// tally is the groups of a query, by cluster and then by namespace or node.
type tally struct {
	groups map[[2]string]*searchv1alpha1.Group
	// whole marks the clusters in which no group means none.
	whole map[string]bool
}

// Capacity reports what scheduled pods request against what nodes can allocate, by cluster, namespace or node. A
// namespace is held against its whole cluster.
func (a *Asker) Capacity(ctx context.Context, spec searchv1alpha1.QuerySpec, by string) (*Report, error) {
	parts, known := map[string][2]string{
		"cluster": {"''", "''"}, "namespace": {"object.metadata.namespace", "''"}, "node": {"object.spec.nodeName", "object.metadata.name"},
	}[by]
	if !known {
		return nil, fmt.Errorf("--by must be cluster, namespace or node, not %q", by)
	}
	pods, nodes := spec, spec
	pods.Kinds, pods.FieldSelector = []string{"pods"}, unfinished+",spec.nodeName!="
	nodes.Kinds, nodes.LabelSelector = []string{"nodes"}, ""
	requested, err := a.tally(ctx, pods, parts[0], "podRequest(object, '%s')")
	if err != nil {
		return nil, err
	}
	allocatable, err := a.tally(ctx, nodes, parts[1], "object.status.?allocatable.?%s")
	if err != nil && !isPartial(err) {
		return nil, err
	} else if err != nil {
		a.leftOut("nodes", err)
	}

	keys := maps.Clone(requested.groups)
	if by != "namespace" {
		maps.Copy(keys, allocatable.groups)
	}
	r := &Report{none: "No pods or nodes.", wide: map[int]bool{}, header: []string{
		"cluster", by, "pods", "cpu requested", "cpu allocatable", "cpu%", "memory requested", "memory allocatable", "memory%",
	}}
	usages := make([]usage, 0, len(keys))
	for _, key := range slices.SortedFunc(maps.Keys(keys), func(a, b [2]string) int { return slices.Compare(a[:], b[:]) }) {
		u, room := usage{Cluster: key[0]}, key
		if by == "namespace" {
			u.Namespace, room[1] = key[1], ""
		} else {
			u.Node = key[1]
		}
		u.Pods, u.Requested = requested.get(key)
		_, u.Allocatable = allocatable.get(room)
		usages, r.names = append(usages, u), append(r.names, strings.TrimSuffix(key[0]+"/"+key[1], "/"))
		r.rows = append(r.rows, append(key[:], u.cells()...))
	}
	r.data = usages
	if by == "cluster" {
		r.header = r.header[1:]
		for i, row := range r.rows {
			r.rows[i] = slices.Delete(row, 1, 2)
		}
	}
	return r, nil
}

func (a *Asker) tally(ctx context.Context, spec searchv1alpha1.QuerySpec, part, amount string) (tally, error) {
	spec.GroupBy, spec.Columns = []string{"cluster", "part"}, []searchv1alpha1.Column{
		{Name: "part", Expression: part}, {Name: "cpu", Expression: fmt.Sprintf(amount, "cpu")}, {Name: "memory", Expression: fmt.Sprintf(amount, "memory")},
	}
	status, err := a.ask(ctx, spec)
	if err != nil {
		return tally{}, err
	}
	t := tally{make(map[[2]string]*searchv1alpha1.Group, len(status.Groups)), map[string]bool{}}
	for i, g := range status.Groups {
		t.groups[[2]string{parsed(g.Key["cluster"]).Str, parsed(g.Key["part"]).Str}] = &status.Groups[i]
	}
	for _, m := range status.Members {
		t.whole[m.Name] = m.State == searchv1alpha1.MemberCurrent || m.State == searchv1alpha1.MemberStale
	}
	return t, nil
}

func (t tally) get(key [2]string) (*int64, *amounts) {
	g, found := t.groups[key]
	if !found && !t.whole[key[0]] {
		return nil, nil
	} else if !found {
		return new(int64), &amounts{}
	}
	var sums amounts
	sums.CPU, _ = quantity.Parse(parsed(g.Sums["cpu"]).String())
	sums.Memory, _ = quantity.Parse(parsed(g.Sums["memory"]).String())
	return &g.Count, &sums
}

func (u usage) cells() []string {
	cells := make([]string, 1, 7)
	if u.Pods != nil {
		cells[0] = strconv.FormatInt(*u.Pods, 10)
	}
	add := func(size func(*amounts) float64, unit string) {
		three := make([]string, 3)
		for i, side := range []*amounts{u.Requested, u.Allocatable} {
			if side != nil {
				three[i] = strings.TrimSuffix(strings.TrimRight(strconv.FormatFloat(size(side), 'f', 2, 64), "0"), ".") + unit
			}
		}
		if u.Requested != nil && u.Allocatable != nil && size(u.Allocatable) > 0 {
			three[2] = strconv.FormatFloat(100*size(u.Requested)/size(u.Allocatable), 'f', 0, 64) + "%"
		}
		cells = append(cells, three...)
	}
	add(func(a *amounts) float64 { return a.CPU.AsApproximateFloat64() }, "")
	add(func(a *amounts) float64 { return a.Memory.AsApproximateFloat64() / (1 << 30) }, "Gi")
	return cells
}
