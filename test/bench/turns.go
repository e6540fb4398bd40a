package main

import (
	"cmp"
	"context"
	"slices"
	"time"
)

// inTurns has the contenders take turns, with another going first in each round, and returns each one's results.
func inTurns[T any](rounds int, contenders ...func() (T, error)) ([][]T, error) {
	results := make([][]T, len(contenders))
	for round := range rounds {
		for turn := range contenders {
			i := (round + turn) % len(contenders)
			result, err := contenders[i]()
			if err != nil {
				return nil, err
			}
			results[i] = append(results[i], result)
		}
	}
	return results, nil
}

// timed is a contender that says how long it took, leaving out the check of its answer.
type timed = func() (time.Duration, error)

// race returns each contender's median time, after a round that opens connections and fills caches.
func race(rounds int, contenders ...timed) ([]time.Duration, error) {
	results, err := inTurns(1+rounds, contenders...)
	var medians []time.Duration
	for _, times := range results {
		medians = append(medians, quantile(times[1:], 0.5))
	}
	return medians, err
}

func quantile[T cmp.Ordered](values []T, q float64) T {
	return slices.Sorted(slices.Values(values))[int(q*float64(len(values)))]
}

func medianOf[R any, T cmp.Ordered](results []R, value func(R) T) T {
	var values []T
	for _, result := range results {
		values = append(values, value(result))
	}
	return quantile(values, 0.5)
}

func pause(ctx context.Context, d time.Duration) error {
	select {
	case <-time.After(d):
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}
