package nodepatch

import (
	"cmp"
	"context"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"fleetlens.io/fleetlens/internal/fleet"
	"fleetlens.io/fleetlens/internal/member"
	searchv1alpha1 "fleetlens.io/fleetlens/pkg/apis/search/v1alpha1"
)

const nodesPath = "/api/v1/nodes"

// job is one NodePatch being carried out.
type job struct {
	caller *fleet.Caller
	spec   *searchv1alpha1.NodePatchSpec
	dryRun bool
	began  time.Time
}

// part is a job's work in one member.
type part struct {
	*job
	member *member.Member
	// selector is nil if the spec has none.
	selector labels.Selector
	// named is set if the spec names the member.
	named bool
	tasks []*task
	// listError is why the nodes are unknown.
	listError error
}

// task is a job's work on one node.
type task struct {
	searchv1alpha1.NodeResult
	// node is the latest state that is known, or nil.
	node *corev1.Node
}

// plan returns a part for each member that the spec picks.
func (j *job) plan() ([]*part, field.ErrorList) {
	path := field.NewPath("spec")
	targets, err := member.NewSelector(j.spec.TargetCluster)
	if err != nil {
		return nil, field.ErrorList{field.Invalid(path.Child("targetCluster"), "", err.Error())}
	}
	var errs field.ErrorList
	// A misspelt exclusion would patch the very cluster that was to be spared.
	for _, name := range slices.Concat(j.spec.TargetCluster.ClusterNames, j.spec.TargetCluster.Exclude) {
		if j.caller.Member(name) == nil {
			errs = append(errs, field.Invalid(path.Child("targetCluster"), name, "scope "+j.caller.Scope.Name+" has no such cluster"))
		}
	}
	for i, node := range j.spec.Nodes {
		if m := j.caller.Member(node.Cluster); m == nil || !targets.Matches(m.Spec()) {
			errs = append(errs, field.Invalid(path.Child("nodes").Index(i).Child("cluster"), node.Cluster,
				"it is not among the clusters that scope "+j.caller.Scope.Name+" and targetCluster pick"))
		}
	}
	var selection *fleet.Selection
	if j.spec.NodeSelector != nil {
		selector, err := metav1.LabelSelectorAsSelector(j.spec.NodeSelector)
		if err == nil {
			selection, err = fleet.ParseSelection(selector.String(), "", j.caller.Names())
		}
		if err != nil {
			return nil, append(errs, field.Invalid(path.Child("nodeSelector"), "", err.Error()))
		}
	}
	var parts []*part
	for _, m := range j.caller.Members {
		if p := j.partIn(m, selection); p != nil && targets.Matches(m.Spec()) {
			parts = append(parts, p)
		}
	}
	if len(parts) == 0 && len(errs) == 0 {
		errs = append(errs, field.Required(path.Child("targetCluster"), "there is no target: no cluster of scope "+j.caller.Scope.Name+" is picked"))
	}
	return parts, errs
}

func (j *job) partIn(m *member.Member, selection *fleet.Selection) *part {
	p := &part{job: j, member: m, named: j.caller.Direct == m || slices.Contains(j.spec.TargetCluster.ClusterNames, m.Name)}
	if selection != nil {
		p.selector, p.named = labels.Nothing(), p.named || selection.Pinned == m.Name
		if filter := selection.In(m.Name); filter != nil {
			p.selector = labels.NewSelector().Add(filter.Labels...)
		} else if len(j.spec.Nodes) == 0 {
			return nil
		}
	}
	for _, node := range j.spec.Nodes {
		if node.Cluster == m.Name {
			p.named, p.tasks = true, append(p.tasks, &task{NodeResult: searchv1alpha1.NodeResult{Cluster: m.Name, Name: node.Name, UID: node.UID}})
		}
	}
	if len(j.spec.Nodes) > 0 && len(p.tasks) == 0 {
		return nil
	}
	return p
}

// list finds the nodes that the selector picks, live and as the caller. It stops once there are too many.
func (p *part) list(ctx context.Context) {
	if len(p.spec.Nodes) > 0 {
		return
	}
	const pageSize = 250
	query := url.Values{"labelSelector": {p.selector.String()}, "limit": {strconv.Itoa(pageSize)}}
	for len(p.tasks) <= int(cmp.Or(p.spec.MaxNodes, defaultMaxNodes)) {
		var page corev1.NodeList
		if err := member.Decode(p.send, member.NewRequest(ctx, http.MethodGet, nodesPath, query, nil), &page); err != nil {
			p.tasks, p.listError = nil, err
			return
		}
		for i := range page.Items {
			node := &page.Items[i]
			p.tasks = append(p.tasks, &task{searchv1alpha1.NodeResult{Cluster: p.member.Name, Name: node.Name, UID: node.UID}, node})
		}
		if query.Set("continue", page.Continue); page.Continue == "" {
			return
		}
	}
}

func (p *part) send(req *http.Request) (*http.Response, error) {
	req.Header.Set("User-Agent", "fleetlens-nodepatch") // the field manager
	return p.caller.Naming(p.member, p.named).Send(p.member, req)
}

func (p *part) results() []searchv1alpha1.NodeResult {
	if p.listError != nil {
		return []searchv1alpha1.NodeResult{{
			Cluster: p.member.Name, Outcome: searchv1alpha1.NodeFailed, Message: "its nodes cannot be listed: " + p.listError.Error(),
		}}
	}
	var results []searchv1alpha1.NodeResult
	for _, t := range p.tasks {
		results = append(results, t.NodeResult)
	}
	slices.SortFunc(results, func(a, b searchv1alpha1.NodeResult) int { return strings.Compare(a.Name, b.Name) })
	return results
}
