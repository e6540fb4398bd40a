package main

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/tidwall/gjson"
	"golang.org/x/sync/errgroup"

	"fleetlens.io/fleetlens/test/workload"
)

const syncRounds = 3

func medianUsage(runs []usage) usage {
	return usage{
		cpu:      medianOf(runs, func(u usage) time.Duration { return u.cpu }),
		resident: medianOf(runs, func(u usage) int64 { return u.resident }),
		peak:     medianOf(runs, func(u usage) int64 { return u.peak }),
	}
}

// firstSync leaves the medians as what the sync cost, for the case that follows.
func (b *bench) firstSync(ctx context.Context, sites ...*site) error {
	s := sites[0]
	contenders := []func() (usage, error){func() (usage, error) { return s.syncAnew(ctx) }}
	if s.karmada != nil {
		contenders = append(contenders, func() (usage, error) { return s.karmada.syncAnew(ctx) })
	}
	runs, err := inTurns(syncRounds, contenders...)
	if err != nil {
		return err
	}
	*s.synced = medianUsage(runs[0])
	cpu := row{name: "first sync, CPU", measured: span(s.synced.cpu), target: "at most 0.2×", verdict: "needs -karmada"}
	if s.karmada != nil {
		peer := medianUsage(runs[1])
		*s.karmada.synced = peer
		cpu.baseline, cpu.ratio, cpu.verdict = "karmada-search: "+span(peer.cpu), times(ratio(s.synced.cpu, peer.cpu)), verdict(5*s.synced.cpu <= peer.cpu)
	}
	b.add(s, cpu)
	b.addPeak(s)
	return nil
}

func (b *bench) addPeak(s *site) {
	excess := ratio(s.synced.peak, s.synced.resident)
	b.add(s, row{
		name: "first sync, peak memory", measured: size(s.synced.peak), baseline: "steady state: " + size(s.synced.resident),
		ratio: times(excess), target: "under 1.5×", verdict: verdict(excess < 1.5),
	})
}

func (b *bench) memory(ctx context.Context, sites ...*site) error {
	s := sites[0]
	if err := s.sync(ctx); err != nil {
		return err
	}
	resident := s.synced.resident
	r := row{name: "resident memory", measured: size(resident), target: "under 160 MB", verdict: verdict(resident < 160*megabyte)}
	if s.karmada != nil {
		if err := s.karmada.sync(ctx); err != nil {
			return err
		}
		peer := s.karmada.synced.resident
		r.baseline, r.ratio = "karmada-search: "+size(peer), times(ratio(resident, peer))
	}
	b.add(s, r)
	return nil
}

func (b *bench) memoryPerPod(ctx context.Context, sites ...*site) error {
	small, large := sites[0], sites[1]
	if err := errors.Join(small.sync(ctx), large.sync(ctx)); err != nil {
		return err
	}
	each := (large.synced.resident - small.synced.resident) / int64(large.total()-small.total())
	b.add(large, row{
		name: "memory per further pod", measured: fmt.Sprintf("%s, %s in all", size(each), size(large.synced.resident)),
		baseline: fmt.Sprintf("%s: %s", small.shape, size(small.synced.resident)), target: "under 3 KB", verdict: verdict(each < 3*kilobyte),
	})
	return nil
}

func (b *bench) million(ctx context.Context, sites ...*site) error {
	s, byNode := sites[0], selections()[1]
	if err := s.sync(ctx); err != nil {
		return err
	}
	if _, err := byNode.of(ctx, byNode.answer(s.shape), s.server)(); err != nil {
		return err
	}
	b.add(s, row{
		name: "resident memory", measured: fmt.Sprintf("%s, after %s of CPU", size(s.synced.resident), span(s.synced.cpu)),
		target: "under 4 GB", verdict: verdict(s.synced.resident < 4*gigabyte),
	})
	b.addPeak(s)
	return nil
}

// concurrentLists has one round, since a second would start from the memory that the first had raised.
func (b *bench) concurrentLists(ctx context.Context, sites ...*site) error {
	s := sites[0]
	used, err := s.process().during(func() error {
		var lists errgroup.Group
		for range 10 {
			lists.Go(func() error {
				server := s.server.another()
				defer server.close()
				return server.expectCount(ctx, allPods, acceptJSON, workload.Marker, s.total())
			})
		}
		return lists.Wait()
	})
	if err != nil {
		return err
	}
	extra := used.peak - used.resident
	b.add(s, row{
		name: "ten full lists at once, extra memory", measured: size(extra), baseline: "before: " + size(used.resident),
		target: "under 50 MB", verdict: verdict(extra < 50*megabyte),
	})
	return nil
}

// churn compares peaks, since memory rises and falls with each garbage collection. The first quarter fills the history.
func (b *bench) churn(ctx context.Context, sites ...*site) error {
	s, quarter := sites[0], b.scaled(100_000/4)
	var peaks [4]int64
	var sizes []string
	for i := range peaks {
		used, err := s.process().during(func() error { return s.stir(ctx, quarter, s.pods, 0) })
		if err != nil {
			return err
		}
		peaks[i], sizes = used.peak, append(sizes, size(used.peak))
	}
	if err := s.checkChanges(ctx); err != nil {
		return err
	}
	growth := ratio(peaks[3], peaks[1])
	b.add(s, row{
		name: count(4*quarter) + " changes, peak memory by quarter", measured: strings.Join(sizes, ", "), baseline: "second quarter: " + sizes[1],
		ratio: times(growth), target: "levels off: at most 1.1×", verdict: verdict(growth <= 1.1),
	})
	return nil
}

// checkChanges checks that the server has the latest state of every pod of generated members.
func (s *site) checkChanges(ctx context.Context) error {
	reply, _, err := s.server.fetch(ctx, allPods, acceptJSON, "")
	if err != nil {
		return err
	}
	held := map[string]int{}
	for _, item := range gjson.GetBytes(reply, "items").ForEach {
		held[item.Get("metadata.uid").Str] = changeOf([]byte(item.Raw), "")
	}
	for _, member := range s.fakes {
		for index := range s.pods {
			pod := member.pod(index)
			if got, ok := held[pod.UID()]; !ok || got != pod.Change {
				return fmt.Errorf("%s is missing or at change %d, want %d", pod.Name(), got, pod.Change)
			}
		}
	}
	return nil
}
