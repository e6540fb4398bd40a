package rollout

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"fleetlens.io/fleetlens/internal/cli/report"
)

const (
	// lookInterval is the least time between two looks at a wave.
	lookInterval = time.Second
	// lookPatience is the least time that a look at one cluster gets, however near the timeout is.
	lookPatience = 10 * time.Second
	// causesShown is how many causes an error names. The account has each cluster's.
	causesShown = 5
)

// await waits until all of a wave have rolled out and are healthy at once, and have stayed so for the soak. Then it
// looks at the earlier waves again, since a canary may fall ill late.
func (p *Plan) await(ctx context.Context, wave, earlier []*cluster, soak time.Duration, progress *progress) error {
	deadline, watched := time.Now().Add(p.options.Timeout), wave
	var wellSince time.Time
	for {
		began := time.Now()
		unwell, err := p.look(ctx, watched, deadline, progress)
		switch {
		case err != nil:
			return err
		case slices.ContainsFunc(unwell, func(c *cluster) bool { return c.health.isStuck }):
			return errors.New(causesOf(unwell))
		case len(unwell) > 0 && time.Now().After(deadline):
			return fmt.Errorf("not healthy within %s: %s", p.options.Timeout, causesOf(unwell))
		case len(unwell) > 0:
			wellSince = time.Time{}
		case wellSince.IsZero():
			wellSince = time.Now() // the look may have waited for a stale cluster, and that time is no part of the soak
		}
		if hasSoaked := len(unwell) == 0 && max(began.Sub(wellSince), 0) >= soak; hasSoaked && len(watched) == len(wave)+len(earlier) {
			return nil
		} else if hasSoaked {
			watched = slices.Concat(wave, earlier)
			continue
		}
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(max(lookInterval, min(time.Since(began), time.Until(deadline)))):
		}
	}
}

// look judges some clusters once, says what is new, and returns those that are not well.
func (p *Plan) look(ctx context.Context, clusters []*cluster, deadline time.Time, progress *progress) ([]*cluster, error) {
	err := inEach(ctx, clusters, func(c *cluster) error {
		bounded, cancel := context.WithTimeout(ctx, max(time.Until(deadline), lookPatience))
		defer cancel()
		cause, isStuck := p.judge(bounded, c)
		if ctx.Err() != nil {
			return ctx.Err()
		}
		verdict := cmp.Or(cause, healthy)
		if verdict != c.health.verdict {
			progress.say("  %s: %s", c.Name, verdict)
		}
		c.health.verdict, c.health.isStuck = verdict, isStuck
		return nil
	})
	return slices.DeleteFunc(slices.Clone(clusters), func(c *cluster) bool { return c.health.verdict == healthy }), err
}

// causesOf words why some clusters are not well, with those that share a cause together.
func causesOf(clusters []*cluster) string {
	var groups grouping
	for _, c := range clusters {
		groups.add(c.health.verdict, c.Name)
	}
	var causes []string
	for _, g := range groups[:min(len(groups), causesShown)] {
		causes = append(causes, report.Some(g.names, namesInALine)+": "+g.text)
	}
	if len(groups) > causesShown {
		causes = append(causes, fmt.Sprintf("and %d more", len(groups)-causesShown))
	}
	return strings.Join(causes, "; ")
}
