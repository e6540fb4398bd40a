package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"

	"fleetlens.io/fleetlens/internal/query/change"
	searchv1alpha1 "fleetlens.io/fleetlens/pkg/apis/search/v1alpha1"
	searchclient "fleetlens.io/fleetlens/pkg/generated/clientset/versioned/typed/search/v1alpha1"
	"fleetlens.io/fleetlens/test/harness"
	"fleetlens.io/fleetlens/test/workload"
)

// recording says which of the history case's sites a shape is, if it is one.
type recording int

const (
	withoutHistory recording = iota + 1
	withHistory
)

// maxAhead is how many changes may be on their way to the record. The server's queue holds about half as many more.
const maxAhead = 8000

// historySite is a site whose pods change as kubelets report them, and whose server can be given a record.
type historySite struct {
	*site
	queries rest.Interface
	random  *rand.Rand
	// dir is the server's --history-dir, once it has one.
	dir string
}

func newHistorySite(ctx context.Context, s *site) (*historySite, error) {
	if _, err := s.fleet.Host.Grant(ctx, harness.GroupSubject(readers), "", harness.Rule("create", searchv1alpha1.GroupName, "queries")); err != nil {
		return nil, err
	}
	config := s.fleet.User("bench", readers).HostConfig()
	config.Host, config.QPS, config.DisableCompression, config.WarningHandler = s.fleet.Server.URL(), -1, true, rest.NoWarnings{}
	client, err := searchclient.NewForConfig(config)
	if err != nil {
		return nil, err
	}
	return &historySite{site: s, queries: client.RESTClient(), random: rand.New(rand.NewPCG(1, 0))}, nil
}

func (b *bench) history(ctx context.Context, sites ...*site) error {
	plain, err := newHistorySite(ctx, sites[0])
	if err != nil {
		return err
	}
	recorded, err := newHistorySite(ctx, sites[1])
	if err != nil {
		return err
	}
	if err := recorded.beginRecord(ctx, "recorded"); err != nil {
		return err
	}
	if err := b.historyAndReaders(ctx, recorded, plain); err != nil {
		return err
	}
	if err := b.historyRate(ctx, recorded); err != nil {
		return err
	}
	return b.historyQueries(ctx, recorded.dir, recorded, plain)
}

// beginRecord restarts the server with an empty record, in a folder of that name.
func (s *historySite) beginRecord(ctx context.Context, name string) error {
	if err := s.stop(); err != nil {
		return err
	}
	s.dir = filepath.Join(s.fleet.Dir, name)
	return s.start(ctx)
}

func (s *historySite) stop() error {
	s.server.close()
	return s.fleet.Server.Stop()
}

// start returns once the server records every member's pods.
func (s *historySite) start(ctx context.Context) error {
	if err := s.fleet.Server.Start(ctx, "--history-dir="+s.dir); err != nil {
		return err
	}
	return harness.Wait(ctx, 5*time.Minute, func(ctx context.Context) error {
		_, _, err := s.changesPage(ctx, searchv1alpha1.QuerySpec{Changes: &searchv1alpha1.ChangesSpec{Since: new(metav1.NowMicro())}})
		return err
	})
}

// changesPage returns a page of the changes to pods, which must have no gap, and the time to its last byte.
func (s *historySite) changesPage(ctx context.Context, spec searchv1alpha1.QuerySpec) (*searchv1alpha1.QueryStatus, time.Duration, error) {
	spec.Scope, spec.Kinds, spec.Limit = "all", []string{"pods"}, cmp.Or(spec.Limit, 10_000)
	began := time.Now()
	result := s.queries.Post().Resource("queries").Body(&searchv1alpha1.Query{Spec: spec}).Do(ctx)
	took := time.Since(began)
	var answer searchv1alpha1.Query
	if err := result.Into(&answer); err != nil {
		return nil, 0, err
	}
	if !answer.Status.Complete || len(answer.Status.Members) != s.members {
		return nil, 0, fmt.Errorf("the answer about changes is partial: %q", answer.Status.Warnings)
	}
	return &answer.Status, took, nil
}

// quietPod is the first pod of the last namespace, which report leaves alone.
func (s *historySite) quietPod() workload.Pod {
	return workload.Pod{Index: (s.pods - 1) / workload.PodsPerNamespace * workload.PodsPerNamespace}
}

// report has kubelets change the status of some random pods.
func (s *historySite) report(count int) (pods []workload.Pod) {
	for range count {
		pods = append(pods, s.fakes[s.random.IntN(s.members)].advance(s.random.IntN(s.quietPod().Index), 1))
	}
	return pods
}

// recordedCount returns how many changes the server has committed since its start. It fails if one was dropped.
func (s *historySite) recordedCount(ctx context.Context) (int, error) {
	metrics, err := s.fleet.Server.Get(ctx, "/metrics")
	if err != nil {
		return 0, err
	}
	value := func(name string) (float64, error) {
		_, rest, _ := strings.Cut(metrics, "\nfleetlens_history_"+name+" ")
		text, _, _ := strings.Cut(rest, "\n")
		return strconv.ParseFloat(text, 64)
	}
	if dropped, err := value("dropped_changes_total"); err != nil || dropped > 0 {
		return 0, errors.Join(err, fmt.Errorf("the history has dropped %g changes", dropped))
	}
	recorded, err := value("changes_total")
	return int(recorded), err
}

// flood makes changes as fast as the server records them, and appends them to all those since its start.
func (s *historySite) flood(ctx context.Context, made []workload.Pod, count int) ([]workload.Pod, error) {
	for goal := len(made) + count; ; {
		recorded, err := s.recordedCount(ctx)
		if err != nil || recorded >= goal {
			return made, err
		}
		made = append(made, s.report(min(goal, recorded+maxAhead)-len(made))...)
		wait := 500 * time.Millisecond // each look at the metrics takes the server's time
		if len(made) == goal {
			wait = 100 * time.Millisecond
		}
		if err := pause(ctx, wait); err != nil {
			return nil, err
		}
	}
}

// historyRate leaves the server stopped.
func (b *bench) historyRate(ctx context.Context, s *historySite) error {
	sizeBefore, err := s.stopAndMeasure()
	if err != nil {
		return err
	}
	if err := s.start(ctx); err != nil {
		return err
	}
	var (
		made  []workload.Pod
		cpu   time.Duration
		peaks [4]int64
		sizes []string
	)
	began := time.Now()
	for i := range peaks {
		used, err := s.process().during(func() (err error) {
			made, err = s.flood(ctx, made, b.scaled(200_000/4))
			return err
		})
		if err != nil {
			return err
		}
		cpu, peaks[i], sizes = cpu+used.cpu, used.peak, append(sizes, size(used.peak))
	}
	rate := int(float64(len(made)) / time.Since(began).Seconds())
	if err := s.checkRecord(ctx, began, made); err != nil {
		return err
	}
	sizeAfter, err := s.stopAndMeasure()
	if err != nil {
		return err
	}
	each, growth := int(sizeAfter-sizeBefore)/len(made), ratio(peaks[3], peaks[1])
	b.add(s, row{name: "history, on disk for a pod's status change", measured: count(each) + " bytes", target: "under 400 bytes", verdict: verdict(each < 400)})
	b.add(s, row{
		name: "history, changes recorded", measured: fmt.Sprintf("%s a second, %s of CPU each", count(rate), span(cpu/time.Duration(len(made)))),
		target: "5,000 a second", verdict: verdict(rate >= 5000),
	})
	b.add(s, row{
		name: "history, " + count(len(made)) + " changes, peak memory by quarter", measured: strings.Join(sizes, ", "), baseline: "second quarter: " + sizes[1],
		ratio: times(growth), target: "levels off: at most 1.1×", verdict: verdict(growth <= 1.1),
	})
	return nil
}

// checkRecord checks that the changes since a time are those that were made, each once.
func (s *historySite) checkRecord(ctx context.Context, since time.Time, made []workload.Pod) error {
	missing := map[string]workload.Pod{}
	for _, pod := range made {
		missing[change.FormatID(change.ID(memberName(pod.Member), pod.UID(), strconv.Itoa(pod.Change+1)))] = pod
	}
	spec := searchv1alpha1.QuerySpec{Changes: &searchv1alpha1.ChangesSpec{Since: new(metav1.NewMicroTime(since)), All: true}}
	for more := true; more; more = spec.Continue != "" {
		page, _, err := s.changesPage(ctx, spec)
		if err != nil {
			return err
		}
		for _, c := range page.Changes {
			pod, isMissing := missing[c.ID]
			if !isMissing || c.Name != pod.Name() || c.Manager != "kubelet" || len(c.Fields) == 0 || (c.Health != "") != pod.ChangesHealth() {
				return fmt.Errorf("the record has a change twice, or one that was not made: %+v", c)
			}
			delete(missing, c.ID)
		}
		spec.Continue = page.Continue
	}
	if len(missing) > 0 {
		return fmt.Errorf("the record lacks %d of %d changes", len(missing), len(made))
	}
	return nil
}
