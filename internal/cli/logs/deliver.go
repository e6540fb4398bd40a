package logs

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"time"
)

// drain delivers the new lines of a reply, from a time on.
func (c *container) drain(s *stream, notBefore time.Time) error {
	replay := c.cursor.replay(s.options.SinceTime)
	for {
		line, err := s.next()
		isUnfinished := errors.Is(err, errUnfinished)
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil && !isUnfinished {
			return err
		}
		isNew := replay.isNew(line) && !line.Time.Before(notBefore)
		if replay.overlaps {
			c.hasGap = false
		}
		if isNew {
			c.settleUnfinished(s.ctx, line)
		}
		if isUnfinished && !c.hasEndedWith(line) {
			if isNew {
				c.unfinished = &line
			}
			return errUnfinished
		} else if !isNew {
			continue
		}
		if c.hasGap {
			c.lose("the log no longer has the last line that was read, so it has been rotated or removed since")
		}
		if line.Truncated && !c.truncates {
			c.truncates = true
			c.note(Note{Text: fmt.Sprintf("lines are truncated at %d KiB in", maxLineBytes>>10), Missing: true})
		}
		c.deliver(s.ctx, line)
	}
}

// hasEndedWith reports whether an earlier reply has ended in the middle of a line just as this one does. The log
// itself ends there if so, since two cuts hardly ever fall on the same byte.
func (c *container) hasEndedWith(line Line) bool {
	if slices.Contains(c.endings, line) {
		return true
	}
	c.endings = append(c.endings[max(len(c.endings)-3, 0):], line)
	return false
}

// settleUnfinished drops the line that is held back if this one completes it, and delivers it if this one is later.
func (c *container) settleUnfinished(ctx context.Context, next Line) {
	if held := c.unfinished; held != nil && !next.Time.Equal(held.Time) {
		c.deliverUnfinished(ctx)
	}
	c.unfinished = nil
}

// deliverUnfinished hands on the line that is held back, marked, since no second reply has shown it to be whole.
func (c *container) deliverUnfinished(ctx context.Context) {
	if c.unfinished != nil {
		c.unfinished.Truncated = true
		c.deliver(ctx, *c.unfinished)
		c.unfinished = nil
	}
}

func (c *container) deliver(ctx context.Context, line Line) {
	c.cursor.add(line)
	c.delivered++
	c.expectsOverlap = true
	if line.Time.After(c.order) {
		c.order = line.Time
	}
	if !c.isCaughtUp() {
		c.backlog.progress.Add(1)
	}
	if line.Source = c.source; c.Grep != nil && !c.Grep.MatchString(line.Text) || c.backlog.add(c.queue, line) {
		return
	}
	select {
	case c.live <- liveLine{Line: line, order: c.order}:
	case <-ctx.Done():
	}
}

// lose notes that some lines cannot be had any more.
func (c *container) lose(cause string) {
	c.hasGap = false
	c.note(Note{Text: "lines may be missing from", Cause: cause, Missing: true})
}

func (c *container) note(note Note) {
	note.Containers = []Source{c.source}
	c.notes.add(note)
}
