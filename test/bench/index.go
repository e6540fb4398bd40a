package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log"
	"net/http"
	"strings"
	"time"

	"github.com/tidwall/gjson"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"

	"fleetlens.io/fleetlens/internal/index/opensearch"
	searchv1alpha1 "fleetlens.io/fleetlens/pkg/apis/search/v1alpha1"
	"fleetlens.io/fleetlens/pkg/generated/clientset/versioned"
	"fleetlens.io/fleetlens/test/harness"
	"fleetlens.io/fleetlens/test/workload"
)

const (
	indexWorkers, indexShards = 2, 2
	queryRounds, factRounds   = 11, 3
)

// indexing is a site's OpenSearch and workers.
type indexing struct {
	*site
	store   *harness.OpenSearch
	workers []*harness.Worker
}

// index indexes a fifth of the members and then the rest, to see whether the workers' memory follows the fleet.
func (b *bench) index(ctx context.Context, sites ...*site) (err error) {
	x := &indexing{site: sites[0]}
	defer func() { // generated members do not close while they are being watched
		for _, w := range x.workers {
			err = errors.Join(err, w.Stop())
		}
	}()
	if err := x.start(ctx); err != nil {
		return err
	}
	idle, err := process(x.store.PID()).usage()
	if err != nil {
		return err
	}
	began, fifth := time.Now(), x.members/5
	few, err := x.grow(ctx, 0, fifth)
	if err != nil {
		return err
	}
	all, err := x.grow(ctx, fifth, x.members)
	if err != nil {
		return err
	}
	took := time.Since(began)
	busy, storeErr := process(x.store.PID()).usage()
	bytes, sizeErr := x.size(ctx)
	if err := errors.Join(storeErr, sizeErr); err != nil {
		return err
	}
	var cpu time.Duration
	for _, u := range all {
		cpu += u.cpu
	}
	each := func(d time.Duration) string { return span(d / time.Duration(x.total())) }
	b.add(x.site, row{name: "indexing, two workers", measured: fmt.Sprintf("%s pods/s, %s in all", count(int(float64(x.total())/took.Seconds())), span(took))})
	b.add(x.site, row{name: "indexing, CPU per pod", measured: "workers: " + each(cpu), baseline: "OpenSearch: " + each(busy.cpu-idle.cpu)})
	b.add(x.site, row{name: "index on disk, per pod", measured: fmt.Sprintf("%s, %s in all", size(bytes/int64(x.total())), size(bytes))})
	for i := range all {
		growth := ratio(all[i].peak, few[i].peak)
		b.add(x.site, row{
			name: fmt.Sprintf("worker %d, peak memory", i+1), measured: size(all[i].peak), baseline: fmt.Sprintf("at %d members: %s", fifth, size(few[i].peak)),
			ratio: times(growth), target: "under 300 MB, and at most 1.25×", verdict: verdict(all[i].peak < 300*megabyte && growth <= 1.25),
		})
	}
	return b.indexQueries(ctx, x.site)
}

func (x *indexing) start(ctx context.Context) (err error) {
	if x.store, err = x.fleet.StartOpenSearch(ctx, harness.OpenSearchOptions{HeapMiB: 2048}); err != nil {
		return err
	}
	if err := x.store.CreateRegistry(ctx, "pods", harness.Kinds("v1", "Pod")...); err != nil {
		return err
	}
	if _, err := x.fleet.Host.Grant(ctx, harness.GroupSubject(readers), "", harness.Rule("create", searchv1alpha1.GroupName, "queries")); err != nil {
		return err
	}
	for range indexWorkers {
		w, err := x.fleet.StartWorker(ctx, fmt.Sprint("--shards=", indexShards))
		if err != nil {
			return err
		}
		x.workers = append(x.workers, w)
	}
	return harness.Wait(ctx, harness.Timeout, func(context.Context) error {
		if !strings.Contains(x.workers[0].Log(), fmt.Sprint("workers=", indexWorkers)) {
			return errors.New("the workers have not found each other")
		}
		return nil
	})
}

// grow joins some members, waits until all are current in the index, and returns what each worker has taken so far.
func (x *indexing) grow(ctx context.Context, from, to int) ([]usage, error) {
	log.Printf("indexing up to %d members", to)
	for i := from; i < to; i++ {
		if err := x.join(ctx, i); err != nil {
			return nil, err
		}
	}
	for current := 0.0; int(current) != to; {
		if err := pause(ctx, time.Second); err != nil {
			return nil, fmt.Errorf("%v of %d members are current: %w", current, to, err)
		}
		current = 0
		for _, w := range x.workers {
			n, err := w.Metric(ctx, "fleetlens_index_streams_current")
			if current += n; err != nil {
				return nil, err
			}
		}
	}
	used := make([]usage, len(x.workers))
	errs := make([]error, len(x.workers))
	for i, w := range x.workers {
		used[i], errs[i] = process(w.PID()).usage()
	}
	return used, errors.Join(errs...)
}

// size returns the bytes of the index's files, once the last of them are written.
func (x *indexing) size(ctx context.Context) (int64, error) {
	client, err := opensearch.NewClient(x.store.Config())
	if err != nil {
		return 0, err
	}
	defer client.Close()
	var stats struct {
		All struct {
			Primaries struct {
				Store struct {
					Bytes int64 `json:"size_in_bytes"`
				}
			}
		} `json:"_all"`
	}
	err = errors.Join(client.Do(ctx, http.MethodPost, "/"+client.Index()+"/_flush", nil, nil),
		client.Do(ctx, http.MethodGet, "/"+client.Index()+"/_stats/store", nil, &stats))
	return stats.All.Primaries.Store.Bytes, err
}

func (b *bench) indexQueries(ctx context.Context, s *site) error {
	config := s.fleet.User("bench", readers).DirectConfig("all")
	config.Host, config.QPS, config.WarningHandler = s.fleet.Server.URL(), -1, rest.NoWarnings{}
	client, err := versioned.NewForConfig(config)
	if err != nil {
		return err
	}
	ask := func(spec searchv1alpha1.QuerySpec) (*searchv1alpha1.QueryStatus, time.Duration, error) {
		spec.Scope = "all"
		began := time.Now()
		answer, err := client.SearchV1alpha1().Queries().Create(ctx, &searchv1alpha1.Query{Spec: spec}, metav1.CreateOptions{})
		return &answer.Status, time.Since(began), err
	}
	like := workload.Pod{Index: workload.MinPods / 2}
	byLabel, byNode, byNamespace := selections()[0], selections()[1], selections()[2]
	inNamespace := len(byNamespace.answer(s.shape))
	type spec = searchv1alpha1.QuerySpec
	for _, q := range []struct {
		name string
		spec spec
		want int
	}{
		{"first page of all", spec{}, s.total()},
		{"by label", spec{LabelSelector: byLabel.query.Get("labelSelector")}, len(byLabel.answer(s.shape))},
		{"by node", spec{FieldSelector: byNode.query.Get("fieldSelector")}, len(byNode.answer(s.shape))},
		{"by text", spec{Text: like.Name()[1:]}, 1},
		{"newest first", spec{Sort: []string{"-created"}}, s.total()},
		{"count by cluster", spec{GroupBy: []string{"cluster"}}, s.total()},
		{"CEL over one namespace", spec{Namespaces: []string{like.Namespace()}, Where: "has(object.spec.nodeName)"}, inNamespace},
	} {
		q.spec.Kinds = []string{"pods"}
		medians, err := race(queryRounds, func() (time.Duration, error) {
			status, took, err := ask(q.spec)
			if err == nil && (!status.Complete || status.Matched != int64(q.want)) {
				err = fmt.Errorf("%d pods match, want %d: %v", status.Matched, q.want, status.Warnings)
			}
			return took, err
		})
		if err != nil {
			return fmt.Errorf("%s: %w", q.name, err)
		}
		b.add(s, row{name: fmt.Sprintf("indexed query, %s, matching %s", q.name, count(q.want)), measured: span(medians[0])})
	}
	for _, q := range factQuestions() {
		check := q.checker(s.shape)
		medians, err := race(factRounds, func() (total time.Duration, _ error) {
			var pages []*searchv1alpha1.QueryStatus
			for spec, more := q.spec, true; more; more = spec.Continue != "" {
				status, took, err := ask(spec)
				if err != nil {
					return 0, err
				}
				pages, total, spec.Continue = append(pages, status), total+took, status.Continue
			}
			reply, err := json.Marshal(pages)
			return total, errors.Join(err, check(reply))
		})
		if err != nil {
			return fmt.Errorf("%s: %w", q.name, err)
		}
		b.add(s, row{name: "indexed query, " + q.name, measured: span(medians[0])})
	}
	return nil
}

// factQuestion is what a command asks about pods. Its answer reads the list of the pages' statuses.
type factQuestion struct {
	name string
	spec searchv1alpha1.QuerySpec
	answer
}

func factQuestions() []factQuestion {
	const unfinished = "status.phase!=Succeeded,status.phase!=Failed"
	grouped := func(name, fieldSelector, part string, partsOf func(workload.Pod) []string, summed ...string) factQuestion {
		q := factQuestion{name: name, spec: searchv1alpha1.QuerySpec{
			Kinds: []string{"pods"}, FieldSelector: fieldSelector, GroupBy: []string{"cluster", "part"}, Limit: 10_000,
			Columns: []searchv1alpha1.Column{{Name: "part", Expression: part}},
		}}
		for _, name := range summed {
			q.spec.Columns = append(q.spec.Columns, searchv1alpha1.Column{Name: name, Expression: fmt.Sprintf("podRequest(object, '%s')", name)})
		}
		q.want = func(s shape, f figures) {
			for cluster, pod := range s.eachPod() {
				for _, part := range partsOf(pod) {
					if f[figure{"pods", cluster, part}]++; len(summed) > 0 {
						f.addAmounts("requested", cluster, part, pod.Facts().MilliCPU, pod.Facts().Memory)
					}
				}
			}
		}
		q.read = func(pages gjson.Result, f figures) {
			for _, g := range pages.Get("#.groups|@flatten").Array() {
				cluster, part := g.Get("key.cluster").Str, g.Get("key.part").Str
				if f[figure{"pods", cluster, part}] += g.Get("count").Int(); len(summed) > 0 {
					f.readAmounts("requested", cluster, part, g.Get("sums"))
				}
			}
		}
		return q
	}
	requests := func(name, part string, partOf func(workload.Pod) string) factQuestion {
		return grouped(name, unfinished+",spec.nodeName!=", part, func(p workload.Pod) []string { return []string{partOf(p)} }, "cpu", "memory")
	}
	return []factQuestion{
		grouped("`images`", unfinished, "images(object)", func(p workload.Pod) []string { return p.Facts().Images }),
		requests("`capacity`", "''", func(workload.Pod) string { return "" }),
		requests("`capacity --by namespace`", "object.metadata.namespace", workload.Pod.Namespace),
		requests("`capacity --by node`", "object.spec.nodeName", workload.Pod.Node),
		{"`problems`", searchv1alpha1.QuerySpec{Problems: &searchv1alpha1.ProblemsSpec{}}, answer{
			want: func(s shape, f figures) {
				for member := range s.members {
					f[figure{what: "running", cluster: memberName(member)}] = int64(s.pods)
				}
			},
			read: func(pages gjson.Result, f figures) {
				f[figure{what: "problems"}] = pages.Get("0.total").Int()
				for _, pods := range pages.Get("0.pods").Array() {
					f[figure{what: "running", cluster: pods.Get("cluster").Str}] = pods.Get("running").Int()
				}
			},
		}},
	}
}
