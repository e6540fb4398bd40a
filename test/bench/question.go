package main

import (
	"context"
	"fmt"
	"maps"
	"net/url"
	"slices"
	"time"

	"github.com/tidwall/gjson"

	"fleetlens.io/fleetlens/internal/object/rawjson"
	"fleetlens.io/fleetlens/test/workload"
)

const allPods = "/api/v1/pods"

func podsIn(namespace string) string { return "/api/v1/namespaces/" + namespace + "/pods" }

func pathOf(pod workload.Pod) string { return podsIn(pod.Namespace()) + "/" + pod.Name() }

// question is a list, and which pods are its answer.
type question struct {
	name    string
	path    string
	query   url.Values
	tables  bool
	selects func(workload.Pod) bool
	// notKarmada is set for what karmada-search is not asked.
	notKarmada bool
}

func everything() question {
	return question{path: allPods, selects: func(workload.Pod) bool { return true }}
}

// selections are the lists whose answers are the same in a fleet of any size.
func selections() []question {
	like := workload.Pod{Index: workload.MinPods / 2}
	app, node, namespace := like.App(), like.Node(), like.Namespace()
	return []question{
		{
			name: "by label", path: allPods, query: url.Values{"labelSelector": {workload.AppLabel + "=" + app}},
			selects: func(p workload.Pod) bool { return p.App() == app },
		},
		{
			name: "by node", path: allPods, query: url.Values{"fieldSelector": {"spec.nodeName=" + node}},
			selects:    func(p workload.Pod) bool { return p.Node() == node },
			notKarmada: true, // its cache answers with no pods
		},
		{name: "by namespace", path: podsIn(namespace), selects: func(p workload.Pod) bool { return p.Namespace() == namespace }},
	}
}

// with adds a parameter to the question, for its first page.
func (q question) with(name, value string) question {
	query := url.Values{name: {value}}
	maps.Copy(query, q.query)
	q.query = query
	return q
}

// cached has a kube-apiserver answer from its watch cache, without asking etcd how current that is.
func (q question) cached() question {
	if q.query.Has("limit") { // version 0 would turn paging off
		return q.with("resourceVersion", "1").with("resourceVersionMatch", "NotOlderThan")
	}
	return q.with("resourceVersion", "0")
}

// answer returns the sorted UIDs of the pods that the question selects.
func (q question) answer(s shape) []string {
	var uids []string
	for member := range s.members {
		for index := range s.pods {
			if pod := (workload.Pod{Member: member, Index: index}); q.selects(pod) {
				uids = append(uids, pod.UID())
			}
		}
	}
	slices.Sort(uids)
	return uids
}

// of returns a contender that asks the servers in turn, page by page, and checks their answers together.
func (q question) of(ctx context.Context, want []string, servers ...*client) timed {
	accept, uidPath := acceptJSON, "items.#.metadata.uid"
	if q.tables {
		accept, uidPath = acceptTable, "rows.#.object.metadata.uid"
	}
	return func() (total time.Duration, _ error) {
		var got []string
		for _, server := range servers {
			for query := q.query; ; {
				reply, took, err := server.fetch(ctx, q.path+"?"+query.Encode(), accept, "")
				if err != nil {
					return 0, err
				}
				total += took
				for _, uid := range gjson.GetBytes(reply, uidPath).Array() {
					got = append(got, uid.Str)
				}
				next := gjson.Get(rawjson.View(reply), "metadata.continue").Str
				if next == "" {
					break
				}
				query = url.Values{"limit": q.query["limit"], "continue": {next}}
			}
		}
		if slices.Sort(got); len(want) == 0 || !slices.Equal(got, want) {
			return 0, fmt.Errorf("%s%s?%s has %d pods that are not the %d expected", servers[0].url, q.path, q.query.Encode(), len(got), len(want))
		}
		return total, nil
	}
}

// changeOf returns the number of the last change to the pod at a path in JSON, or -1 if there is no pod.
func changeOf(data []byte, prefix string) int {
	change := gjson.Get(rawjson.View(data), prefix+"metadata.annotations."+workload.ChangeAnnotation)
	if !change.Exists() {
		return -1
	}
	return int(change.Int())
}
