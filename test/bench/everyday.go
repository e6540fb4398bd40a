package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"os"
	"path/filepath"
	"time"

	"k8s.io/client-go/rest"

	"fleetlens.io/fleetlens/test/harness"
)

const (
	everydayRounds = 5
	// roundsBudget ends a slow question's rounds early, so that a case stays within its timeout.
	roundsBudget = 10 * time.Second
	// profileTime is how long a quick question is repeated for its profile.
	profileTime = 3 * time.Second
)

// comparison is one of the questions cases: the checkout's `fleetlens local` beside the release's.
type comparison struct {
	*bench
	name  string
	shape shape

	current *localServer
	// released is nil if there is none, and then noRelease says why.
	released  *localServer
	noRelease string
	// pace is the current time of `capacity` on all pods, or zero if that hit the time limit.
	pace time.Duration
	// answered holds the questions that the current server has answered in time.
	answered []checkedQuestion
}

// checkedQuestion is a question about some members, with the check of its answer.
type checkedQuestion struct {
	everyday
	shape shape
	check func(reply []byte) error
}

func (q everyday) about(s shape) checkedQuestion { return checkedQuestion{q, s, q.checker(s)} }

func (q checkedQuestion) time(ctx context.Context, l *localServer) (time.Duration, error) {
	start := time.Now()
	reply, err := q.ask(ctx, l, q.shape.members)
	took := time.Since(start)
	if err != nil {
		return 0, err
	}
	return took, q.check(reply)
}

func (b *bench) questions(name string, pods int, distinct bool) benchCase {
	c := &comparison{bench: b, name: name, shape: shape{members: 100, pods: pods, generated: true, podNodes: true, distinct: distinct}}
	return benchCase{name: name, run: func(ctx context.Context, _ ...*site) error {
		dir, err := os.MkdirTemp("", "fleetlens-")
		if err != nil {
			return err
		}
		if err = c.runIn(ctx, dir); err != nil && !errors.Is(ctx.Err(), context.Canceled) {
			return fmt.Errorf("%w\nlogs are in %s", err, dir)
		}
		return errors.Join(err, os.RemoveAll(dir))
	}}
}

func (c *comparison) runIn(ctx context.Context, dir string) error {
	binary, err := harness.Build(ctx)
	if err != nil {
		return err
	}
	ca, contexts := harness.NewAuthority("members"), map[string]*rest.Config{}
	for i := range c.shape.members {
		m := startGeneratedMember(i, c.shape, ca)
		defer m.server.Close()
		contexts[memberName(i)] = m.config(ca)
	}

	if c.release == "" {
		c.noRelease = "needs -release"
	} else if c.released, err = c.startRelease(ctx, filepath.Join(dir, "release"), contexts); err != nil {
		c.noRelease = releaseFailed(err)
	} else {
		defer c.released.Kill()
	}
	log.Print("syncing ", c.shape)
	if c.current, err = startLocalServer(ctx, binary, filepath.Join(dir, "current"), c.shape, contexts); err != nil {
		return err
	}
	defer c.current.Kill()
	if err := c.profile(ctx, "sync", func() error { return c.current.sync(ctx, c.settle) }); err != nil {
		return err
	}
	c.addSync()
	c.addMemory("after the sync", func(l *localServer) int64 { return l.synced.resident })

	for _, q := range everydayQuestions() {
		if err := c.compare(ctx, q); err != nil {
			return fmt.Errorf("%s: %w", q.name, err)
		}
	}
	used, err := process(c.current.PID()).usage()
	if err != nil {
		return err
	}
	c.addMemory("after the questions", func(l *localServer) int64 {
		if l == c.current {
			return used.resident
		}
		theirs, _ := process(l.PID()).usage() // zero if the release has died
		return theirs.resident
	})
	if c.released != nil {
		c.released.Kill()
	}
	return c.profile(ctx, "bystander", func() error { return c.bystander(ctx) })
}

func (c *comparison) startRelease(ctx context.Context, home string, contexts map[string]*rest.Config) (*localServer, error) {
	binary, err := harness.BuildCommit(ctx, c.release)
	if err != nil {
		return nil, err
	}
	log.Printf("syncing %s with %s", c.shape, c.release)
	l, err := startLocalServer(ctx, binary, home, c.shape, contexts)
	if err != nil {
		return nil, err
	}
	if err := l.sync(ctx, c.settle); err != nil {
		l.Kill()
		return nil, err
	}
	return l, nil
}

// releaseFailed logs an error, which does not fail the case, and returns the words for a row.
func releaseFailed(err error) string {
	log.Print("the release failed: ", err)
	return "the release failed"
}

func (c *comparison) profile(ctx context.Context, folder string, run func() error) error {
	return c.profiled(ctx, filepath.Join(c.name, folder), c.current, run)
}

func (c *comparison) addSync() {
	cpu := c.current.synced.cpu
	r := row{name: "`local`, first sync, CPU", measured: span(cpu), target: "at most 1.25×", verdict: c.noRelease}
	if c.released != nil {
		theirs := c.released.synced.cpu
		r.baseline, r.ratio, r.verdict = c.release+": "+span(theirs), times(ratio(cpu, theirs)), verdict(ratio(cpu, theirs) <= 1.25)
	}
	c.add(c.shape, r)
}

func (c *comparison) addMemory(when string, resident func(*localServer) int64) {
	ours := resident(c.current)
	r := row{name: "`local`, resident memory " + when, measured: size(ours)}
	if c.shape.total() >= 1_000_000 {
		r.target, r.verdict = "under 4 GB", verdict(ours < 4*gigabyte)
	}
	if c.released != nil {
		if theirs := resident(c.released); theirs > 0 {
			r.baseline, r.ratio = c.release+": "+size(theirs), times(ratio(ours, theirs))
		}
	}
	c.add(c.shape, r)
}

// compare adds a question's row. The release answers once, and then the current server has its rounds.
func (c *comparison) compare(ctx context.Context, question everyday) error {
	s, r := c.shape, row{name: question.name}
	if question.atHalf {
		s.members /= 2
		r.name += ", at half the members"
	}
	q, baseline, noBaseline := question.about(s), time.Duration(0), c.noRelease
	if q.paced {
		baseline, noBaseline = c.pace, "needs `capacity`"
	} else if c.released != nil && !q.pace {
		var err error
		if q, baseline, err = c.timeRelease(ctx, q); err != nil {
			noBaseline = releaseFailed(err)
			r.baseline = c.release + ": failed"
		} else if q.shape != s {
			r.name = fmt.Sprintf("%s, at %d members, since the release hits its time limit at %d", q.name, q.shape.members, 2*q.shape.members)
		}
	}

	first, took, err := c.timeCurrent(ctx, q)
	if err != nil && !errors.Is(err, errTimeLimit) {
		return err
	}
	faster := q.faster
	if q.paced {
		faster, r.target = 1, "no slower than `capacity`"
	} else if faster > 0 {
		r.target = fmt.Sprintf("%g× faster", faster)
	}
	if baseline > 0 && q.paced {
		r.baseline = "`capacity`: " + span(baseline)
	} else if baseline > 0 {
		r.baseline = c.release + ": " + span(baseline)
	}
	if err != nil {
		r.measured, r.verdict = err.Error(), verdict(false)
		c.add(q.shape, r)
		return nil
	}

	r.measured = fmt.Sprintf("%s, at first %s", span(took), span(first))
	if baseline > 0 {
		r.ratio = speedup(took, baseline)
	}
	if faster > 0 && baseline > 0 {
		r.verdict = verdict(ratio(baseline, took) >= faster)
	} else if faster > 0 {
		r.verdict = noBaseline
	}
	if q.pace {
		c.pace = took
	}
	c.answered = append(c.answered, q)
	c.add(q.shape, r)
	return nil
}

// timeRelease halves the members, down to a quarter, while the release hits its time limit. It returns the question
// that the release has answered, or else the one that it was given.
func (c *comparison) timeRelease(ctx context.Context, q checkedQuestion) (checkedQuestion, time.Duration, error) {
	for asked := q; ; {
		took, err := asked.time(ctx, c.released)
		if err == nil {
			return asked, took, nil
		}
		fewer := asked.shape
		fewer.members /= 2
		if !errors.Is(err, errTimeLimit) || fewer.members < c.shape.members/4 {
			return q, 0, fmt.Errorf("%s: %w", q.name, err)
		}
		asked = q.about(fewer)
	}
}

// timeCurrent returns the time of a first round, which shows what a server puts off until it is asked, and the median of the others.
func (c *comparison) timeCurrent(ctx context.Context, q checkedQuestion) (first, median time.Duration, err error) {
	var rounds []time.Duration
	err = c.profile(ctx, q.folder, func() error {
		var spent time.Duration
		for len(rounds) < 2 || len(rounds) <= everydayRounds && spent < roundsBudget || c.profileDir != "" && spent < profileTime {
			took, err := q.time(ctx, c.current)
			if err != nil {
				return err
			}
			rounds, spent = append(rounds, took), spent+took
		}
		return nil
	})
	if err != nil {
		return 0, 0, err
	}
	return rounds[0], quantile(rounds[1:], 0.5), nil
}
