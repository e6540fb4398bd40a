package main

import (
	"fmt"
	"iter"
	"slices"
	"strconv"
	"strings"

	"github.com/tidwall/gjson"
	"k8s.io/apimachinery/pkg/api/resource"

	"fleetlens.io/fleetlens/test/workload"
)

// figure names one number of an answer, such as the pods of a cluster's node.
type figure struct{ what, cluster, part string }

// figures is an answer in a form that can be compared.
type figures map[figure]int64

// answer works out a question's figures twice: from test/workload, and from a reply.
type answer struct {
	want func(s shape, f figures)
	read func(reply gjson.Result, f figures)
}

// checker returns a check of replies about a fleet.
func (a answer) checker(s shape) func(reply []byte) error {
	want := figures{}
	a.want(s, want)
	return func(reply []byte) error {
		if !gjson.ValidBytes(reply) {
			return fmt.Errorf("the answer is not JSON: %.200s", reply)
		}
		got := figures{}
		a.read(gjson.ParseBytes(reply), got)
		for _, side := range []figures{want, got} {
			for name := range side {
				if got[name] != want[name] {
					return fmt.Errorf("wrong answer: %v is %d, want %d", name, got[name], want[name])
				}
			}
		}
		return nil
	}
}

// eachPod yields every pod with its member's name.
func (s shape) eachPod() iter.Seq2[string, workload.Pod] {
	return func(yield func(string, workload.Pod) bool) {
		for member := range s.members {
			name := memberName(member)
			for index := range s.pods {
				if !yield(name, workload.Pod{Member: member, Index: index, Distinct: s.distinct}) {
					return
				}
			}
		}
	}
}

// readSearch reads what the answer to every search has.
func (f figures) readSearch(status gjson.Result) {
	f[figure{what: "matched"}] = status.Get("matched").Int()
	if !status.Get("complete").Bool() {
		f[figure{what: "incomplete"}]++
	}
}

func (f figures) addAmounts(what, cluster, part string, milliCPU, memory int64) {
	f[figure{what + " CPU", cluster, part}] += milliCPU
	f[figure{what + " memory", cluster, part}] += memory
}

// readAmounts takes a quantity that is missing or malformed for zero, which no expected amount is.
func (f figures) readAmounts(what, cluster, part string, amounts gjson.Result) {
	cpu, _ := resource.ParseQuantity(amounts.Get("cpu").String())
	memory, _ := resource.ParseQuantity(amounts.Get("memory").String())
	f.addAmounts(what, cluster, part, cpu.MilliValue(), memory.Value())
}

func firstRow() answer {
	return answer{
		want: func(s shape, f figures) { f[figure{what: "matched"}], f[figure{what: "rows"}] = int64(s.total()), 1 },
		read: func(status gjson.Result, f figures) {
			f.readSearch(status)
			f[figure{what: "rows"}] = status.Get("rows.#").Int()
		},
	}
}

func countByCluster() answer {
	return answer{
		want: func(s shape, f figures) {
			f[figure{what: "matched"}] = int64(s.total())
			for member := range s.members {
				f[figure{what: "pods", cluster: memberName(member)}] = int64(s.pods)
			}
		},
		read: func(status gjson.Result, f figures) {
			f.readSearch(status)
			for _, group := range status.Get("groups").Array() {
				f[figure{what: "pods", cluster: group.Get("key.cluster").Str}] += group.Get("count").Int()
			}
		},
	}
}

func mostRestarts(n int) answer {
	return answer{
		want: func(s shape, f figures) {
			f[figure{what: "matched"}], f[figure{what: "different pods"}] = int64(s.total()), int64(n)
			var restarts []int64
			for _, pod := range s.eachPod() {
				restarts = append(restarts, pod.Facts().Restarts)
			}
			slices.Sort(restarts)
			for rank := range n {
				f[figure{what: "restarts", part: strconv.Itoa(rank)}] = restarts[len(restarts)-1-rank]
			}
		},
		read: func(status gjson.Result, f figures) {
			f.readSearch(status)
			uids := map[string]bool{}
			for rank, row := range status.Get("rows").Array() {
				number, _, _ := strings.Cut(row.Get("cells.Restarts").String(), " ")
				f[figure{what: "restarts", part: strconv.Itoa(rank)}], _ = strconv.ParseInt(number, 10, 64)
				uids[row.Get("uid").Str] = true
			}
			f[figure{what: "different pods"}] = int64(len(uids))
		},
	}
}

func rowsOf(selects func(workload.Pod) bool) answer {
	return answer{
		want: func(s shape, f figures) {
			for cluster, pod := range s.eachPod() {
				if selects(pod) {
					f[figure{what: "matched"}]++
					f[figure{"rows", cluster, pod.UID()}]++
				}
			}
		},
		read: func(status gjson.Result, f figures) {
			f.readSearch(status)
			for _, row := range status.Get("rows").Array() {
				f[figure{"rows", row.Get("cluster").Str, row.Get("uid").Str}]++
			}
		},
	}
}

func imagesInUse() answer {
	return answer{
		want: func(s shape, f figures) {
			for cluster, pod := range s.eachPod() {
				for _, image := range pod.Facts().Images {
					f[figure{"pods", cluster, image}]++
					f[figure{what: "pods", part: image}]++
				}
			}
		},
		read: func(images gjson.Result, f figures) {
			for _, use := range images.Array() {
				image := use.Get("image").Str
				f[figure{what: "pods", part: image}] += use.Get("pods").Int()
				for cluster, pods := range use.Get("clusters").ForEach {
					f[figure{"pods", cluster.Str, image}] += pods.Int()
				}
			}
		},
	}
}

func capacity(byNode bool) answer {
	return answer{
		want: func(s shape, f figures) {
			for cluster, pod := range s.eachPod() {
				node, facts := "", pod.Facts()
				if byNode {
					node = pod.Node()
				}
				f[figure{"pods", cluster, node}]++
				f.addAmounts("requested", cluster, node, facts.MilliCPU, facts.Memory)
			}
			for member := range s.members {
				for _, node := range workload.Nodes(member, s.pods) {
					if !byNode {
						node = ""
					}
					f.addAmounts("allocatable", memberName(member), node, workload.NodeMilliCPU, workload.NodeMemory)
				}
			}
		},
		read: func(lines gjson.Result, f figures) {
			for _, line := range lines.Array() {
				cluster, node := line.Get("cluster").Str, line.Get("node").Str
				f[figure{"pods", cluster, node}] += line.Get("pods").Int()
				f.readAmounts("requested", cluster, node, line.Get("requested"))
				f.readAmounts("allocatable", cluster, node, line.Get("allocatable"))
			}
		},
	}
}

// noProblems holds because every generated pod and node is ready, and no restart is recent.
func noProblems() answer {
	return answer{
		want: func(_ shape, f figures) { f[figure{what: "lists"}] = 1 },
		read: func(problems gjson.Result, f figures) {
			if problems.IsArray() {
				f[figure{what: "lists"}], f[figure{what: "problems"}] = 1, problems.Get("#").Int()
			}
		},
	}
}

func fleetView() answer {
	return answer{
		want: func(s shape, f figures) {
			capacity(false).want(s, f)
			for member := range s.members {
				f[figure{"pods", memberName(member), "running"}] = int64(s.pods)
				f[figure{"nodes", memberName(member), "Ready"}] = int64(len(workload.Nodes(member, s.pods)))
			}
		},
		read: func(view gjson.Result, f figures) {
			f[figure{what: "problems"}] = view.Get("problems.total").Int()
			for _, pods := range view.Get("problems.pods").Array() {
				for _, state := range []string{"running", "starting", "failing", "finished"} {
					f[figure{"pods", pods.Get("cluster").Str, state}] += pods.Get(state).Int()
				}
			}
			for _, group := range view.Get("nodes.groups").Array() {
				cluster := group.Get("key.cluster").Str
				f[figure{"nodes", cluster, group.Get("key.Status").Str}] += group.Get("count").Int()
				f.readAmounts("allocatable", cluster, "", group.Get("sums"))
			}
			for _, group := range view.Get("requests.groups").Array() {
				cluster := group.Get("key.cluster").Str
				f[figure{what: "pods", cluster: cluster}] += group.Get("count").Int()
				f.readAmounts("requested", cluster, "", group.Get("sums"))
			}
		},
	}
}
