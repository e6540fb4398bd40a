package report

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	searchv1alpha1 "fleetlens.io/fleetlens/pkg/apis/search/v1alpha1"
)

// A check finds the objects of one kind that are in trouble, and says why.
type check struct {
	kind, where string
	why         func(row searchv1alpha1.Row, object gjson.Result) (reason, message string)
}

const conditions = "object.?status.?conditions.orValue([])"

var checks = []check{
	{"nodes", "!" + conditions + ".exists(c, c.type == 'Ready' && c.status == 'True') || " + conditions +
		".exists(c, (c.type.endsWith('Pressure') || c.type == 'NetworkUnavailable') && c.status == 'True')", whyNode},
	{"deployments.apps", "object.?status.?readyReplicas.orValue(0) < object.spec.replicas || " + conditions +
		".exists(c, c.type == 'Progressing' && c.status == 'False')", whyWorkload},
	{"statefulsets.apps", "object.?status.?readyReplicas.orValue(0) < object.spec.replicas", whyWorkload},
	{"daemonsets.apps", "object.status.numberReady < object.status.desiredNumberScheduled", whyWorkload},
	{"jobs.batch", conditions + ".exists(c, c.type == 'Failed' && c.status == 'True')", whyWorkload},
	{"pods", "object.status.phase != 'Succeeded' && cells.Status != 'Terminating' && " +
		"(cells.Status != 'Running' || !" + conditions + ".exists(c, c.type == 'Ready' && c.status == 'True'))", whyPod},
}

type problem struct {
	Cluster   string `json:"cluster"`
	Kind      string `json:"kind"`
	Namespace string `json:"namespace,omitempty"`
	Name      string `json:"name"`
	Reason    string `json:"reason"`
	Message   string `json:"message,omitempty"`
}

// Problems reports the nodes, workloads and pods that are in trouble. A kind that cannot be searched is a warning.
func (a *Asker) Problems(ctx context.Context, spec searchv1alpha1.QuerySpec) (*Report, error) {
	r := &Report{header: []string{"cluster", "kind", "namespace", "name", "reason", "message"}, none: "No problems."}
	var rows []searchv1alpha1.Row
	why, failures := map[string]check{}, map[string]error{}
	for _, c := range checks {
		if c.kind == "nodes" && len(spec.Namespaces) > 0 {
			continue
		}
		spec.Kinds, spec.Where, spec.IncludeObject = []string{c.kind}, c.where, true
		status, err := a.ask(ctx, spec)
		if err != nil || !status.Complete {
			r.none = "No problems in what could be searched."
		}
		if err != nil && !isPartial(err) {
			return nil, err
		} else if err != nil {
			failures[c.kind] = err
			continue
		}
		if len(status.Members) == 0 {
			return nil, errors.New("nothing was searched: check the scope and the selectors")
		}
		for _, k := range status.Kinds {
			why[k.Kind] = c
		}
		rows = append(rows, status.Rows...)
	}
	if len(why) == 0 && failures["pods"] != nil {
		return nil, failures["pods"]
	}
	for _, c := range checks {
		if err := failures[c.kind]; err != nil {
			a.leftOut(c.kind, err)
		}
	}
	slices.SortStableFunc(rows, func(a, b searchv1alpha1.Row) int {
		return cmp.Or(strings.Compare(a.Cluster, b.Cluster), strings.Compare(a.Namespace, b.Namespace))
	})
	problems := []problem{}
	for _, row := range rows {
		p := problem{Cluster: row.Cluster, Kind: row.Kind, Namespace: row.Namespace, Name: row.Name}
		p.Reason, p.Message = why[row.Kind].why(row, parsed(*row.Object))
		problems, r.names = append(problems, p), append(r.names, qualifiedName(row))
		r.rows = append(r.rows, []string{p.Cluster, p.Kind, p.Namespace, p.Name, p.Reason, p.Message})
	}
	r.data = problems
	return r, nil
}

// condition returns an object's condition of a type, if it has that status.
func condition(object gjson.Result, conditionType, status string) (gjson.Result, bool) {
	found := object.Get(`status.conditions.#(type=="` + conditionType + `")`)
	return found, found.Get("status").Str == status
}

func whyNode(_ searchv1alpha1.Row, node gjson.Result) (reason, message string) {
	if ready, is := condition(node, "Ready", "True"); !is {
		return "NotReady", cmp.Or(ready.Get("message").Str, ready.Get("reason").Str)
	}
	for _, c := range node.Get(`status.conditions.#(status=="True")#`).Array() {
		if name := c.Get("type").Str; strings.HasSuffix(name, "Pressure") || name == "NetworkUnavailable" {
			return name, c.Get("message").Str
		}
	}
	return "NotReady", ""
}

func whyWorkload(row searchv1alpha1.Row, workload gjson.Result) (reason, message string) {
	for _, bad := range [][2]string{{"Failed", "True"}, {"ReplicaFailure", "True"}, {"Progressing", "False"}} {
		if c, is := condition(workload, bad[0], bad[1]); is {
			return cmp.Or(c.Get("reason").Str, bad[0]), c.Get("message").Str
		}
	}
	return "NotReady", summary(row) + " ready"
}

func whyPod(row searchv1alpha1.Row, pod gjson.Result) (reason, message string) {
	if c, is := condition(pod, "PodScheduled", "False"); is {
		return cmp.Or(c.Get("reason").Str, "Pending"), c.Get("message").Str
	}
	if reason = parsed(row.Cells["Status"]).Str; reason == "Running" {
		reason = "NotReady"
	}
	if message = pod.Get("status.message").Str; message != "" {
		return reason, message
	}
	for _, c := range slices.Concat(pod.Get("status.initContainerStatuses").Array(), pod.Get("status.containerStatuses").Array()) {
		ended := c.Get("state.terminated")
		if c.Get("ready").Bool() || ended.Exists() && ended.Get("exitCode").Int() == 0 {
			continue
		}
		if !ended.Exists() {
			ended = c.Get("lastState.terminated")
		}
		container := "container " + c.Get("name").Str
		if ended.Exists() {
			return reason, fmt.Sprintf("%s exited with %d (%s), %s", container, ended.Get("exitCode").Int(),
				cmp.Or(ended.Get("reason").Str, "no reason"), count(c.Get("restartCount").Int(), "restart"))
		}
		return reason, container + ": " + cmp.Or(c.Get("state.waiting.message").Str, c.Get("image").Str+" is not ready")
	}
	ready, _ := condition(pod, "Ready", "False")
	return reason, ready.Get("message").Str
}
