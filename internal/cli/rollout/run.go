package rollout

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"sync"

	"fleetlens.io/fleetlens/internal/cli/report"
)

// progress prints a line for each thing as it happens, so that a run which is killed has told what it has done.
type progress struct {
	mu  sync.Mutex
	out io.Writer
}

func (p *progress) say(format string, args ...any) {
	p.mu.Lock()
	defer p.mu.Unlock()
	fmt.Fprintln(p.out, report.Plain(fmt.Sprintf(format, args...)))
}

// Run writes the clusters that have passed the preview, wave by wave, and stops at the first that fails. The end of ctx
// stops it between two writes, and then nothing is put back.
func (p *Plan) Run(ctx context.Context, out io.Writer) error {
	progress, waves := &progress{out: out}, p.waves()
	for i, wave := range waves {
		progress.say("Wave %d of %d: %s", i+1, len(waves), report.Some(namesOf(wave), namesInALine))
		err := inEach(ctx, wave, func(c *cluster) error { return p.write(ctx, c, progress) })
		if err == nil && p.options.Wait {
			err = p.await(ctx, wave, slices.Concat(waves[:i]...), p.options.Soak, progress)
		}
		switch {
		case ctx.Err() != nil:
			return ctx.Err()
		case err != nil && p.options.Rollback:
			progress.say("Wave %d has failed: %v", i+1, err)
			return errors.Join(fmt.Errorf("wave %d of %d has failed: %w", i+1, len(waves), err), p.rollBack(ctx, progress))
		case err != nil:
			return fmt.Errorf("wave %d of %d has failed: %w", i+1, len(waves), err)
		}
	}
	return nil
}

// namesInALine is how many clusters a line names.
const namesInALine = 12

func namesOf(clusters []*cluster) (names []string) {
	for _, c := range clusters {
		names = append(names, c.Name)
	}
	return names
}

var pastTense = map[Action]string{Create: "created", Update: "updated", Delete: "deleted"}

// write makes a cluster's steps in order, up to the first that fails.
func (p *Plan) write(ctx context.Context, c *cluster, progress *progress) error {
	if p.options.Wait {
		if err := p.noteKnownProblems(ctx, c); err != nil {
			if ctx.Err() != nil {
				return ctx.Err()
			}
			c.err = fmt.Errorf("its health cannot be judged: %w", err)
			return fmt.Errorf("%s: %w", c.Name, c.err)
		}
	}
	for _, s := range c.steps {
		do := s.confirm
		if changes(s) {
			do = s.write
		}
		switch err := do(ctx); {
		case err != nil && ctx.Err() != nil && !isWritten(s):
			return ctx.Err()
		case err != nil:
			s.fail(err)
			progress.say("  %s: %s: %v", c.Name, s.Ref, s.err)
			return fmt.Errorf("%s: %s: %w", c.Name, s.Ref, s.err)
		case !changes(s):
		case s.outcome == Unchanged:
			progress.say("  %s: %s is already as wanted", c.Name, s.Ref)
		default:
			progress.say("  %s: %s %s", c.Name, pastTense[s.action], s.Ref)
		}
	}
	if !c.has(changes) {
		progress.say("  %s: nothing to change", c.Name)
	}
	return nil
}

func isWritten(s *step) bool { return s.outcome == Changed || s.outcome == Unknown }

// ErrRollbackInterrupted is in the error of a run that has failed, and whose context has ended during its rollback.
var ErrRollbackInterrupted = errors.New("the rollback was interrupted")

// rollBack takes back every write of the run, each cluster's in reverse, and goes on past those that fail.
func (p *Plan) rollBack(ctx context.Context, progress *progress) error {
	written := slices.DeleteFunc(slices.Clone(p.clusters), func(c *cluster) bool { return !c.has(isWritten) })
	if len(written) == 0 {
		return nil
	}
	progress.say("Rolling back: %s", report.Some(namesOf(written), namesInALine))
	err := inEach(ctx, written, func(c *cluster) error {
		c.health.verdict = ""
		for _, s := range slices.Backward(c.steps) {
			if !isWritten(s) || ctx.Err() != nil {
				continue
			}
			err := s.rollBack(ctx)
			if err == nil {
				progress.say("  %s: %s %s", c.Name, s.takenBack(), s.Ref)
				continue
			}
			s.fail(fmt.Errorf("it could not be rolled back: %w", err))
			if progress.say("  %s: %s: %v", c.Name, s.Ref, s.err); isAway(err) {
				break
			}
		}
		return ctx.Err()
	})
	if err != nil {
		return errors.Join(ErrRollbackInterrupted, err)
	}
	if stuck := p.names(func(c *cluster) bool { return c.has(isWritten) }); len(stuck) > 0 {
		err = fmt.Errorf("not all could be rolled back in %s", report.Some(stuck, namesInALine))
	}
	restored := slices.DeleteFunc(written, func(c *cluster) bool { return c.has(isWritten) })
	if unwell := p.await(ctx, restored, nil, 0, progress); unwell != nil {
		err = errors.Join(err, fmt.Errorf("after the rollback: %w", unwell))
	}
	if ctx.Err() != nil {
		return errors.Join(ErrRollbackInterrupted, err)
	}
	return err
}

// takenBack says what a step's rollback has done to its object.
func (s *step) takenBack() string {
	switch {
	case s.outcome == NotChanged:
		return "the write has not reached"
	case s.before == nil:
		return "deleted"
	case s.after == nil:
		return "re-created"
	}
	return "put back"
}
