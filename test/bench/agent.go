package main

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"time"

	"github.com/prometheus/procfs"
	"github.com/tidwall/gjson"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apiserver/pkg/authentication/serviceaccount"

	"fleetlens.io/fleetlens/internal/agent/tunnel"
	fleetv1alpha1 "fleetlens.io/fleetlens/pkg/apis/fleet/v1alpha1"
	searchv1alpha1 "fleetlens.io/fleetlens/pkg/apis/search/v1alpha1"
	"fleetlens.io/fleetlens/test/harness"
)

const (
	// throughAgent is a second name for the site's one member, which m1 reaches directly.
	throughAgent = "edge"
	stalledLists = 20
	manyTunnels  = 500
)

// agent compares the two ways to one real member.
func (b *bench) agent(ctx context.Context, sites ...*site) error {
	s := sites[0]
	if err := errors.Join(s.fleet.Host.Fleetlens.FleetV1alpha1().ResourceRegistries().Delete(ctx, "pods", metav1.DeleteOptions{}), s.join(ctx, 0)); err != nil {
		return err
	}
	agents, _, err := s.fleet.Members[0].JoinByAgent(ctx, throughAgent, "--agent-replicas=1")
	if err != nil {
		return err
	}
	idle, err := memoryOf(agents[0].PID())
	if err != nil {
		return err
	}
	compare := func(name string, took []time.Duration, baseline string, limit float64) {
		b.add(s, row{
			name: name, measured: span(took[0]), baseline: baseline + ": " + span(took[1]), ratio: times(ratio(took[0], took[1])),
			target: fmt.Sprintf("at most %g×", limit), verdict: verdict(ratio(took[0], took[1]) <= limit),
		})
	}

	took, err := race(slowRounds, s.syncOf(ctx, throughAgent), s.syncOf(ctx, memberName(0)))
	if err != nil {
		return err
	}
	compare("through an agent, first sync", took, "direct", 1.5)

	var gets []timed
	for _, name := range []string{throughAgent, memberName(0)} {
		own, err := newClient(s.fleet.User("bench", readers).DirectConfig(name))
		if err != nil {
			return err
		}
		defer own.close()
		gets = append(gets, func() (time.Duration, error) {
			reply, took, err := own.fetch(ctx, pathOf(changing), acceptJSON, "")
			if err == nil && gjson.GetBytes(reply, "metadata.uid").Str != changing.UID() {
				err = fmt.Errorf("%s answered with another pod: %s", own.url, reply)
			}
			return took, err
		})
	}
	if took, err = race(5*quickRounds, gets...); err != nil {
		return err
	}
	compare("through an agent, live get", took, "direct", 2)

	release, err := s.stall(ctx)
	if err != nil {
		return err
	}
	defer release()
	// The direct get takes turns in both, so that a change in the machine's load cancels out.
	beside, err := race(5*quickRounds, gets...)
	if err != nil {
		return err
	}
	expected := time.Duration(float64(beside[1]) * ratio(took[0], took[1]))
	compare(fmt.Sprintf("through an agent, a get beside %d stalled lists", stalledLists), []time.Duration{beside[0], expected}, "beside none", 1.1)

	used, err := memoryOf(agents[0].PID())
	b.add(s, row{
		name: "an agent's own memory, after all that", measured: size(int64(used.RssAnon)), baseline: "idle: " + size(int64(idle.RssAnon)),
		target: "under 50 MB", verdict: verdict(used.RssAnon < 50*megabyte),
	})
	b.add(s, row{
		name: "an agent's peak memory, with its program's mapped file", measured: size(int64(used.VmHWM)), baseline: "idle: " + size(int64(idle.VmRSS)),
		target: "under 50 MB", verdict: verdict(used.VmHWM < 50*megabyte),
	})
	return err
}

func memoryOf(pid int) (procfs.ProcStatus, error) {
	proc, err := procfs.NewProc(pid)
	if err != nil {
		return procfs.ProcStatus{}, err
	}
	return proc.NewStatus()
}

// syncOf times a member from the making of a registry of its pods until the server has them all.
func (s *site) syncOf(ctx context.Context, name string) timed {
	awaitPods := func(want int) error {
		for {
			got, err := s.fleet.Server.Metric(ctx, "fleetlens_member_objects", fmt.Sprintf("member=%q", name))
			if err = errors.Join(err, ctx.Err()); err != nil || int(got) == want {
				return err
			}
			time.Sleep(40 * time.Millisecond)
		}
	}
	return func() (time.Duration, error) {
		registries, start := s.fleet.Host.Fleetlens.FleetV1alpha1().ResourceRegistries(), time.Now()
		if _, err := registries.Create(ctx, &fleetv1alpha1.ResourceRegistry{
			ObjectMeta: metav1.ObjectMeta{Name: name},
			Spec:       fleetv1alpha1.ResourceRegistrySpec{TargetCluster: fleetv1alpha1.ClusterSelector{ClusterNames: []string{name}}, ResourceSelectors: harness.Kinds("v1", "Pod")},
		}, metav1.CreateOptions{}); err != nil {
			return 0, err
		}
		err := awaitPods(s.pods)
		took := time.Since(start)
		return took, errors.Join(err, registries.Delete(ctx, name, metav1.DeleteOptions{}), awaitPods(0))
	}
}

// stall opens lists of all pods through the agent, each on its own connection, and reads none of them.
func (s *site) stall(ctx context.Context) (release func(), _ error) {
	ctx, release = context.WithCancel(ctx)
	for i := range stalledLists {
		own, err := newClient(s.fleet.User(fmt.Sprint("stalled-", i), readers).DirectConfig(throughAgent))
		if err == nil {
			_, err = own.open(ctx, allPods, acceptJSON, "") // release ends it
		}
		if err != nil {
			release()
			return nil, err
		}
	}
	return release, pause(ctx, s.settle)
}

// tunnels has one server hold many agents' tunnels. The agents' ends run in this process, and serve a generated member.
func (b *bench) tunnels(ctx context.Context, sites ...*site) error {
	s, count := sites[0], b.scaled(manyTunnels)
	host := s.fleet.Host
	if _, err := host.Grant(ctx, harness.GroupSubject("agents"), "", harness.Rule("get", searchv1alpha1.GroupName, "tunnels/proxy")); err != nil {
		return err
	}
	before, err := s.process().usage()
	if err != nil {
		return err
	}
	var names []string
	var held []*tunnel.Tunnel
	for i := range count {
		cluster := &fleetv1alpha1.Cluster{ObjectMeta: metav1.ObjectMeta{Name: fmt.Sprint("edge-", i)}, Spec: fleetv1alpha1.ClusterSpec{Connection: fleetv1alpha1.ConnectionAgent}}
		if _, err := host.Fleetlens.FleetV1alpha1().Clusters().Create(ctx, cluster, metav1.CreateOptions{}); err != nil {
			return err
		}
		names = append(names, cluster.Name)
	}
	for _, name := range names {
		account := host.ConfigAs(serviceaccount.MakeUsername(harness.Namespace, tunnel.HostAccount(name)), "agents")
		if err := harness.Wait(ctx, harness.Timeout, func(ctx context.Context) error {
			t, err := tunnel.Dial(ctx, account, tunnel.FromAgent, name)
			if err == nil {
				held = append(held, t)
				go func() { _ = http.Serve(t, s.fakes[0].server.Config.Handler) }() // it ends with the server
			}
			return err
		}); err != nil {
			return err
		}
	}
	if err := harness.Wait(ctx, caseTimeout, func(ctx context.Context) error { return s.fleet.WaitSynced(ctx, names...) }); err != nil {
		return err
	}
	const quiet = 30 * time.Second // longer than a tunnel may go unanswered
	cost, err := s.process().during(func() error { return pause(ctx, quiet) })
	if err = errors.Join(err, s.server.expectCount(ctx, allPods+"?includeObject=None", acceptTable, `"cells":`, count*s.pods)); err != nil {
		return err
	}
	var open int
	for _, t := range held {
		if !t.IsRetired() {
			open++
		}
	}
	b.add(shape{members: count, pods: s.pods, generated: true}, row{
		name:     "tunnels held by one server",
		measured: fmt.Sprintf("%d, in %s and %.0f%% of a core", open, size(cost.peak), 100*ratio(cost.cpu, quiet)), baseline: "none: " + size(before.resident),
		target: fmt.Sprint(manyTunnels), verdict: verdict(open >= manyTunnels),
	})
	return nil
}
