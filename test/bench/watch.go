package main

import (
	"bufio"
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/tidwall/gjson"
	"golang.org/x/sync/errgroup"

	"fleetlens.io/fleetlens/test/harness"
	"fleetlens.io/fleetlens/test/workload"
)

const (
	watcherCount = 1000
	// changesPerTurn are made one at a time: each when all watchers have the one before.
	changesPerTurn = 20
	maxEventBytes  = 32 << 10
)

// audience is watchers, each with a connection of its own.
type audience struct {
	arrivals chan arrival
	cancel   context.CancelFunc
	running  sync.WaitGroup
}

// arrival is an event that reached a watcher, or the end of its watch.
type arrival struct {
	watcher, change int
	at              time.Time
	err             error
}

// openWatches starts a watch of each path, from the server's present version. The caller must close the audience.
func openWatches(ctx context.Context, server *client, paths []string) (*audience, error) {
	reply, _, err := server.fetch(ctx, paths[0]+"?limit=1", acceptJSON, "")
	if err != nil {
		return nil, err
	}
	query := "?watch=true&resourceVersion=" + gjson.GetBytes(reply, "metadata.resourceVersion").Str
	a := &audience{arrivals: make(chan arrival, len(paths))}
	ctx, a.cancel = context.WithCancel(ctx)
	var opening errgroup.Group
	opening.SetLimit(8)
	for i, path := range paths {
		opening.Go(func() error {
			watcher := server.another()
			watcher.transport.DisableKeepAlives = true // the connection ends with the watch
			body, err := watcher.open(ctx, path+query, acceptJSON, "")
			if err != nil {
				return err
			}
			a.running.Go(func() {
				defer body.Close()
				a.follow(ctx, i, bufio.NewReaderSize(body, maxEventBytes))
			})
			return nil
		})
	}
	if err := opening.Wait(); err != nil {
		a.close()
		return nil, err
	}
	return a, nil
}

func (a *audience) follow(ctx context.Context, watcher int, events *bufio.Reader) {
	for {
		event, err := events.ReadSlice('\n')
		select {
		case a.arrivals <- arrival{watcher: watcher, at: time.Now(), change: changeOf(event, "object."), err: err}:
		case <-ctx.Done():
			return
		}
		if err != nil {
			return
		}
	}
}

// expect waits for one event at every watcher, which must be the change that want names, and returns their times.
func (a *audience) expect(ctx context.Context, want func(watcher int) int) ([]time.Time, error) {
	ctx, cancel := context.WithTimeout(ctx, harness.Timeout)
	defer cancel()
	arrived := make([]time.Time, cap(a.arrivals))
	for i := range arrived {
		select {
		case got := <-a.arrivals:
			if got.err != nil {
				return nil, fmt.Errorf("a watch ended: %w", got.err)
			}
			if got.change != want(got.watcher) || !arrived[got.watcher].IsZero() {
				return nil, fmt.Errorf("a watcher got change %d, want %d once", got.change, want(got.watcher))
			}
			arrived[got.watcher] = got.at
		case <-ctx.Done():
			return nil, fmt.Errorf("only %d of %d watchers got a change: %w", i, len(arrived), ctx.Err())
		}
	}
	return arrived, nil
}

func (a *audience) close() {
	a.cancel()
	a.running.Wait()
}

// fanOut is one turn's CPU time per delivered event, and p99 delay from the start of the write.
type fanOut struct{ cpu, delay time.Duration }

// fanOut has watchers of one server see changes that are written to the member directly.
func (s *site) fanOut(ctx context.Context, server *client, p process, watchers int) (fanOut, error) {
	// A write through the server also waits until its cache has the changes of earlier turns.
	if _, err := s.change(ctx, server); err != nil {
		return fanOut{}, err
	}
	a, err := openWatches(ctx, server, slices.Repeat([]string{podsIn(changing.Namespace())}, watchers))
	if err != nil {
		return fanOut{}, err
	}
	defer a.close()
	var delays []time.Duration
	deliver := func(changes int) error {
		delays = nil
		for range changes {
			start := time.Now()
			if _, err := s.change(ctx, s.direct[changing.Member]); err != nil {
				return err
			}
			arrived, err := a.expect(ctx, func(int) int { return s.changes })
			if err != nil {
				return err
			}
			for _, at := range arrived {
				delays = append(delays, at.Sub(start))
			}
		}
		return nil
	}
	if err := deliver(2); err != nil { // a watcher's buffers grow with its first events
		return fanOut{}, err
	}
	used, err := p.during(func() error { return deliver(changesPerTurn) })
	if err != nil {
		return fanOut{}, err
	}
	return fanOut{cpu: used.cpu / time.Duration(len(delays)), delay: quantile(delays, 0.99)}, nil
}

func (b *bench) watchers(ctx context.Context, sites ...*site) error {
	s, watchers := sites[0], b.scaled(watcherCount)
	member := process(s.fleet.Members[changing.Member].PID())
	turns, err := inTurns(9,
		func() (fanOut, error) { return s.fanOut(ctx, s.server, s.process(), watchers) },
		func() (fanOut, error) { return s.fanOut(ctx, s.direct[changing.Member], member, watchers) })
	if err != nil {
		return err
	}
	compare := func(name, target string, value func(fanOut) time.Duration, met func(float64) bool) {
		measured, baseline := medianOf(turns[0], value), medianOf(turns[1], value)
		b.add(s, row{
			name: count(watchers) + " watchers, " + name, measured: span(measured), baseline: "kube-apiserver: " + span(baseline),
			ratio: times(ratio(measured, baseline)), target: target, verdict: verdict(met(ratio(measured, baseline))),
		})
	}
	compare("CPU per delivered event", "under 1×", func(f fanOut) time.Duration { return f.cpu }, func(r float64) bool { return r < 1 })
	compare("p99 delay", "at most 1×", func(f fanOut) time.Duration { return f.delay }, func(r float64) bool { return r <= 1 })
	return nil
}

// bystanders changes the first half of the namespaces, with and without watchers of the second half.
func (b *bench) bystanders(ctx context.Context, sites ...*site) error {
	s, changes := sites[0], b.scaled(4000)
	half := s.pods / workload.PodsPerNamespace / 2
	watched := func(watcher int) int { return (half + watcher%half) * workload.PodsPerNamespace }
	paths := make([]string, b.scaled(watcherCount))
	for i := range paths {
		paths[i] = podsIn(workload.Pod{Index: watched(i)}.Namespace())
	}
	perChange := func() (time.Duration, error) {
		// This keeps the opening and closing of watches out of the CPU time.
		if err := pause(ctx, 500*time.Millisecond); err != nil {
			return 0, err
		}
		// The pauses keep the changes from being one batch, which would wake a watcher only once.
		used, err := s.process().during(func() error { return s.stir(ctx, changes, half*workload.PodsPerNamespace, 5*time.Millisecond) })
		return used.cpu / time.Duration(changes), err
	}
	cpu, err := race(slowRounds, func() (time.Duration, error) {
		a, err := openWatches(ctx, s.server, paths)
		if err != nil {
			return 0, err
		}
		defer a.close()
		cpu, err := perChange()
		if err != nil {
			return 0, err
		}
		// Each watcher's first event must be this change in its own namespace.
		member := s.fakes[0]
		for watcher := range min(half, len(paths)) {
			member.change(watched(watcher))
		}
		_, err = a.expect(ctx, func(watcher int) int { return member.pod(watched(watcher)).Change })
		return cpu, err
	}, perChange)
	if err != nil {
		return err
	}
	excess := ratio(cpu[0], cpu[1])
	b.add(s, row{
		name: count(len(paths)) + " watchers of other namespaces, CPU per change", measured: span(cpu[0]), baseline: "no watchers: " + span(cpu[1]),
		ratio: times(excess), target: "under 1.1×", verdict: verdict(excess < 1.1),
	})
	return nil
}
