package main

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"fleetlens.io/fleetlens/test/workload"
)

const (
	// steadyChurn is the changes a second beside which readers are timed. Each of 15,000 pods then changes twice a minute.
	steadyChurn = 500
	// readsPerTurn are spread over several of the record's commits.
	readsPerTurn, readGap = 50, 10 * time.Millisecond
)

// readerTimes is what one turn has measured.
type readerTimes struct{ all, namespace, delays []time.Duration }

// churnUntil has kubelets report at a steady rate.
func (s *historySite) churnUntil(ctx context.Context, rate int) {
	for began, made := time.Now(), 0; pause(ctx, 10*time.Millisecond) == nil; {
		made += len(s.report(int(time.Since(began).Seconds()*float64(rate)) - made))
	}
}

// timeReaders times lists and watchers while pods change.
func (s *historySite) timeReaders(ctx context.Context, rate, watchers int) (took readerTimes, _ error) {
	const commit = 300 * time.Millisecond // the record is written a little more often than this
	churning, stop := context.WithCancel(ctx)
	var churn sync.WaitGroup
	churn.Go(func() { s.churnUntil(churning, rate) })
	defer func() {
		stop()
		churn.Wait()
		_ = pause(ctx, commit) // so that the last changes are not written in the other server's turn
	}()
	if err := pause(ctx, commit); err != nil {
		return took, err
	}
	for range 3 {
		began := time.Now()
		if err := s.server.expectCount(ctx, allPods, acceptJSON, workload.Marker, s.total()); err != nil {
			return took, err
		}
		took.all = append(took.all, time.Since(began))
	}
	byNamespace := selections()[2]
	list := byNamespace.of(ctx, byNamespace.answer(s.shape), s.server)
	for range readsPerTurn {
		one, err := list()
		if err != nil {
			return took, err
		}
		took.namespace = append(took.namespace, one)
		_ = pause(ctx, readGap) // the next request fails if ctx has ended
	}
	var err error
	took.delays, err = s.timeWatchers(ctx, watchers)
	return took, err
}

// timeWatchers returns the delays from changes in a member to each watcher.
func (s *historySite) timeWatchers(ctx context.Context, watchers int) (delays []time.Duration, _ error) {
	watched := s.quietPod()
	a, err := openWatches(ctx, s.server, slices.Repeat([]string{podsIn(watched.Namespace())}, watchers))
	if err != nil {
		return nil, err
	}
	defer a.close()
	for range readsPerTurn {
		_ = pause(ctx, readGap) // expect fails if ctx has ended
		began := time.Now()
		pod := s.fakes[watched.Member].change(watched.Index)
		arrived, err := a.expect(ctx, func(int) int { return pod.Change })
		if err != nil {
			return nil, err
		}
		for _, at := range arrived {
			delays = append(delays, at.Sub(began))
		}
	}
	return delays, nil
}

func (b *bench) historyAndReaders(ctx context.Context, recorded, plain *historySite) error {
	rate, watchers := b.scaled(steadyChurn), b.scaled(100)
	turns, err := inTurns(1+slowRounds,
		func() (readerTimes, error) { return recorded.timeReaders(ctx, rate, watchers) },
		func() (readerTimes, error) { return plain.timeReaders(ctx, rate, watchers) })
	if err != nil {
		return err
	}
	compare := func(name string, q float64, of func(readerTimes) []time.Duration) row {
		var pooled [2][]time.Duration
		for i := range pooled {
			for _, turn := range turns[i][1:] {
				pooled[i] = append(pooled[i], of(turn)...)
			}
		}
		with, without := quantile(pooled[0], q), quantile(pooled[1], q)
		return row{
			name: fmt.Sprintf("history, %s, at %d changes a second", name, rate), measured: span(with), baseline: "without history: " + span(without),
			ratio: times(ratio(with, without)), target: "at most 1.1×", verdict: verdict(ratio(with, without) <= 1.1),
		}
	}
	delays := func(t readerTimes) []time.Duration { return t.delays }
	b.add(recorded, compare("list all", 0.5, func(t readerTimes) []time.Duration { return t.all }))
	b.add(recorded, compare("list a namespace", 0.5, func(t readerTimes) []time.Duration { return t.namespace }))
	b.add(recorded, compare(count(watchers)+" watchers' median delay", 0.5, delays))
	tail := compare(count(watchers)+" watchers' p99 delay", 0.99, delays)
	tail.target, tail.verdict = "", ""
	b.add(recorded, tail)
	return nil
}
