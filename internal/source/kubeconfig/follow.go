package kubeconfig

import (
	"context"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"time"
)

// pollInterval is how often files are looked at. Polling sees through symbolic links, renames and network file
// systems, and notices a file whose folder does not exist yet.
const pollInterval = 300 * time.Millisecond

// Follow calls changed with each new reading until ctx ends. If the kubeconfig cannot be loaded it calls failed,
// and the last reading stands.
func (s *Source) Follow(ctx context.Context, changed func(*Reading), failed func(error)) {
	ticker := time.NewTicker(pollInterval)
	defer ticker.Stop()
	if slices.ContainsFunc(s.rules.GetLoadingPrecedence(), s.stamps.isPipe) {
		ticker.Stop() // it can be read only once
	}
	previous := s.stamps
	for {
		select {
		case <-ctx.Done():
			return
		case <-s.claims.contested:
			changed(s.read())
		case <-ticker.C:
			// A file must have been left alone for one interval: half of a kubeconfig is often a valid one.
			now := s.stamps.renewed()
			settled := maps.Equal(now, previous)
			if previous = now; !settled || maps.Equal(now, s.stamps) {
				continue
			}
			if err := s.load(); err != nil {
				failed(err)
			} else {
				changed(s.read())
			}
		}
	}
}

// stamps has the state of files, by path. That of a missing file is zero.
type stamps map[string]stamp

type stamp struct {
	modified, size int64
	mode           fs.FileMode
}

func (s stamps) add(paths ...string) {
	for _, path := range paths {
		if _, known := s[path]; known {
			continue
		}
		s[path] = stamp{}
		if info, err := os.Stat(path); err == nil {
			s[path] = stamp{info.ModTime().UnixNano(), info.Size(), info.Mode()}
		}
	}
}

func (s stamps) renewed() stamps {
	now := stamps{}
	now.add(slices.Collect(maps.Keys(s))...)
	return now
}

func (s stamps) isPipe(path string) bool { return s[path].mode&fs.ModeNamedPipe != 0 }

// sameFile reports whether two paths name one file, which need not exist yet.
func sameFile(a, b string) bool {
	a, _ = filepath.Abs(a) // without a working directory, a relative path names no file
	b, _ = filepath.Abs(b)
	folderA, errA := os.Stat(filepath.Dir(a))
	folderB, errB := os.Stat(filepath.Dir(b))
	return a == b || filepath.Base(a) == filepath.Base(b) && errA == nil && errB == nil && os.SameFile(folderA, folderB)
}
