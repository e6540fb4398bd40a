package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"
)

// debugged is a server that answers at /debug/pprof.
type debugged interface {
	Get(ctx context.Context, path string) (string, error)
}

// profiled runs a case, and with -profile saves the server's profiles. A CPU profile's length must be given in
// advance, so it takes a run of short ones, which `go tool pprof` adds up.
func (b *bench) profiled(ctx context.Context, name string, server debugged, run func() error) error {
	if b.profileDir == "" {
		return run()
	}
	dir := filepath.Join(b.profileDir, name)
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return err
	}
	earlier, _ := filepath.Glob(filepath.Join(dir, "cpu-*.pprof"))
	for _, file := range earlier {
		if err := os.Remove(file); err != nil {
			return err
		}
	}

	var ended atomic.Bool
	var sampler errgroup.Group
	sampler.Go(func() error {
		for i := 0; !ended.Load(); i++ {
			profile, err := server.Get(ctx, "/debug/pprof/profile?seconds=2")
			if err != nil { // the case is restarting the server
				time.Sleep(20 * time.Millisecond)
				continue
			}
			if err := os.WriteFile(filepath.Join(dir, fmt.Sprintf("cpu-%04d.pprof", i)), []byte(profile), 0o644); err != nil {
				return err
			}
		}
		return nil
	})
	err := run()
	ended.Store(true)
	if err := errors.Join(err, sampler.Wait()); err != nil {
		return err
	}
	heap, err := server.Get(ctx, "/debug/pprof/heap?gc=1")
	if err != nil {
		return err
	}
	return os.WriteFile(filepath.Join(dir, "heap.pprof"), []byte(heap), 0o644)
}
