package main

import (
	"context"
	"errors"
	"io"
	"time"

	"golang.org/x/sync/errgroup"

	"fleetlens.io/fleetlens/pkg/proxy"
	"fleetlens.io/fleetlens/test/workload"
)

// bystanderLists is how many lists one p99 is taken from.
const bystanderLists = 300

// greedy times one user's small lists, alone and beside another user who has every stream open that the quota allows,
// and as many full lists in flight.
func (b *bench) greedy(ctx context.Context, sites ...*site) error {
	s, q, quota := sites[0], selections()[2], proxy.Options{}.WithDefaults()
	other, err := s.caller("greedy")
	if err != nil {
		return err
	}
	defer other.close()
	list := q.of(ctx, q.answer(s.shape), s.server)
	p99 := func() (time.Duration, error) { return listP99(ctx, list, func() bool { return true }) }
	took, err := race(3, func() (time.Duration, error) {
		stop, err := fillQuota(ctx, other, b.scaled(quota.MaxStreamsPerUser), b.scaled(quota.MaxRequestsPerUser))
		if err != nil {
			return 0, err
		}
		took, err := p99()
		// The server takes a moment to notice that the streams have ended.
		return took, errors.Join(err, stop(), pause(ctx, 2*time.Second))
	}, p99)
	if err != nil {
		return err
	}
	b.add(s, row{
		name: "a bystander's list, p99 beside a user at their full quota", measured: span(took[0]), baseline: "alone: " + span(took[1]),
		ratio: times(ratio(took[0], took[1])), target: "at most 10×", verdict: verdict(took[0] <= 10*took[1]),
	})
	return nil
}

// listP99 repeats a list bystanderLists times, and then until enough says so.
func listP99(ctx context.Context, list timed, enough func() bool) (time.Duration, error) {
	var times []time.Duration
	for len(times) < bystanderLists || !enough() {
		took, err := list()
		// The pause keeps the bystander's own goroutines from staying on a processor.
		if err := errors.Join(err, pause(ctx, 5*time.Millisecond)); err != nil {
			return 0, err
		}
		times = append(times, took)
	}
	return quantile(times, 0.99), nil
}

// fillQuota opens watches, and reads full lists over and over, until stop is called.
func fillQuota(ctx context.Context, user *client, watches, lists int) (stop func() error, err error) {
	ctx, cancel := context.WithCancel(ctx)
	var reading errgroup.Group
	stop = func() error {
		cancel()
		return reading.Wait()
	}
	drain := func(body io.ReadCloser) error {
		defer body.Close()
		_, err := io.Copy(io.Discard, body)
		return err
	}
	for i := range watches {
		body, err := user.open(ctx, podsIn(workload.Pod{Index: i}.Namespace())+"?watch=true&sendInitialEvents=false&resourceVersionMatch=NotOlderThan", acceptJSON, "")
		if err != nil {
			return nil, errors.Join(err, stop())
		}
		reading.Go(func() error {
			if err := drain(body); ctx.Err() == nil {
				return errors.Join(errors.New("a watch within the quota has ended"), err)
			}
			return nil
		})
	}
	for range lists {
		reading.Go(func() (err error) {
			for err == nil {
				var body io.ReadCloser
				if body, err = user.open(ctx, allPods, acceptJSON, ""); err == nil {
					err = drain(body)
				}
			}
			if ctx.Err() != nil {
				return nil
			}
			return err
		})
	}
	return stop, pause(ctx, time.Second)
}
