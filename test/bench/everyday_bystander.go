package main

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"sync/atomic"

	"golang.org/x/sync/errgroup"

	fleetv1alpha1 "fleetlens.io/fleetlens/pkg/apis/fleet/v1alpha1"
)

// bystander times a small list, alone and while the questions are asked one after another, each at least once.
func (c *comparison) bystander(ctx context.Context) error {
	if len(c.answered) == 0 {
		return errors.New("no question was answered in time")
	}
	server, err := newClient(c.current.All)
	if err != nil {
		return err
	}
	defer server.close()
	// One app's pods in all members would not be a small list.
	q, three := selections()[0], shape{members: 3, pods: c.shape.pods}
	q.query = url.Values{"labelSelector": {
		fmt.Sprintf("%s,%s in (%s,%s,%s)", q.query.Get("labelSelector"), fleetv1alpha1.ClusterKey, memberName(0), memberName(1), memberName(2)),
	}}
	list := q.of(ctx, q.answer(three), server)
	if _, err := list(); err != nil { // opens the connection
		return err
	}
	alone, err := listP99(ctx, list, func() bool { return true })
	if err != nil {
		return err
	}

	var allAsked, listed atomic.Bool
	var checks []func() error // put off, since they would take CPU from the lists
	var asking errgroup.Group
	asking.Go(func() error {
		defer allAsked.Store(true)
		for i := 0; !listed.Load(); i++ {
			q := c.answered[i%len(c.answered)]
			if reply, err := q.ask(ctx, c.current, q.shape.members); err == nil {
				checks = append(checks, func() error { return q.check(reply) })
			} else if !errors.Is(err, errTimeLimit) {
				return fmt.Errorf("%s: %w", q.name, err)
			}
			allAsked.Store(i+1 >= len(c.answered))
		}
		return nil
	})
	beside, err := listP99(ctx, list, allAsked.Load)
	listed.Store(true)
	if err := errors.Join(err, asking.Wait()); err != nil {
		return err
	}
	for _, check := range checks {
		if err := check(); err != nil {
			return err
		}
	}
	c.add(c.shape, row{
		name: "a bystander's list, p99 beside these questions", measured: span(beside), baseline: "alone: " + span(alone), ratio: times(ratio(beside, alone)),
	})
	return nil
}
