package harness

import (
	"bytes"
	"context"
	"io"
	"sync"
	"time"
)

// forever is a delay that outlasts any test.
const forever = 365 * 24 * time.Hour

// valve holds bytes back. Each is late by the delay, however many are on their way, and a change applies to those
// that are already held.
type valve struct {
	mu      sync.Mutex
	delay   time.Duration
	changed chan struct{}
}

func newValve() *valve {
	return &valve{changed: make(chan struct{})}
}

func (v *valve) set(delay time.Duration) {
	v.mu.Lock()
	defer v.mu.Unlock()
	close(v.changed)
	v.delay, v.changed = delay, make(chan struct{})
}

// hold returns when what arrived at a time may pass.
func (v *valve) hold(ctx context.Context, arrived time.Time) error {
	for {
		v.mu.Lock()
		left, changed := time.Until(arrived.Add(v.delay)), v.changed
		v.mu.Unlock()
		if left <= 0 {
			return nil
		}
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-changed:
		case <-time.After(left):
		}
	}
}

// pass copies until src ends, which is held back like the bytes. It returns io.EOF for a clean end. The caller
// closes src afterwards.
func (v *valve) pass(ctx context.Context, dst io.Writer, src io.Reader) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	type chunk struct {
		data    []byte
		err     error
		arrived time.Time
	}
	chunks := make(chan chunk, 256)
	go func() {
		defer close(chunks)
		buffer := make([]byte, 32<<10)
		for {
			n, err := src.Read(buffer)
			select {
			case chunks <- chunk{bytes.Clone(buffer[:n]), err, time.Now()}:
			case <-ctx.Done():
				return
			}
			if err != nil {
				return
			}
		}
	}()
	for c := range chunks {
		if err := v.hold(ctx, c.arrived); err != nil {
			return err
		}
		if _, err := dst.Write(c.data); err != nil {
			return err
		}
		if c.err != nil {
			return c.err
		}
	}
	return ctx.Err()
}
