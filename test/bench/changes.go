package main

import (
	"context"
	"fmt"
	"math/rand/v2"
	"time"

	"fleetlens.io/fleetlens/test/harness"
	"fleetlens.io/fleetlens/test/workload"
)

// changeBurst is how many changes generated members make between pauses.
const changeBurst = 10

// stir changes random pods among the first of each generated member, and waits until the server has seen it all.
func (s *site) stir(ctx context.Context, changes, among int, gap time.Duration) error {
	random := rand.New(rand.NewPCG(uint64(s.changes), 0))
	s.changes += changes
	last := map[int]workload.Pod{}
	for i := range changes {
		member := i % s.members
		if last[member] = s.fakes[member].change(random.IntN(among)); i%changeBurst == 0 {
			if err := pause(ctx, gap); err != nil {
				return err
			}
		}
	}
	for _, pod := range last {
		if err := s.waitFor(ctx, pod); err != nil {
			return err
		}
	}
	return nil
}

// waitFor waits until the server's cache has a pod of a generated member in the given state.
func (s *site) waitFor(ctx context.Context, pod workload.Pod) error {
	return harness.Wait(ctx, 5*time.Minute, func(ctx context.Context) error {
		reply, _, err := s.server.fetch(ctx, pathOf(pod)+"@"+memberName(pod.Member)+"?resourceVersion=0", acceptJSON, "")
		if got := changeOf(reply, ""); err == nil && got != pod.Change {
			err = fmt.Errorf("%s is at change %d, want %d", pod.Name(), got, pod.Change)
		}
		return err
	})
}
