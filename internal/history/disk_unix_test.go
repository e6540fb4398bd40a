//go:build unix

package history

import (
	"os"
	"strings"
	"syscall"
	"testing"
)

func TestADiskThatTakesNoMoreLeavesAGapAndCanStillBeRead(t *testing.T) {
	r := newRig(t)
	r.start()
	r.list()
	r.set("first")
	stream := r.settle()
	var limit syscall.Rlimit
	r.must(syscall.Getrlimit(syscall.RLIMIT_FSIZE, &limit))
	lift := func() { r.must(syscall.Setrlimit(syscall.RLIMIT_FSIZE, &limit)) }
	defer lift()
	r.must(syscall.Setrlimit(syscall.RLIMIT_FSIZE, &syscall.Rlimit{Cur: pageSize, Max: limit.Max}))
	r.set("second")
	r.until("it fails", func() bool { return !r.Stats().Recording })
	r.set("third")
	coverage, err := r.Coverage(t.Context(), []uint64{1}, configMaps)
	r.must(err)
	objects, err := r.at(stream, coverage.Written, "")
	if lift(); err != nil || !strings.Contains(objects["a/cm"], "first") || len(coverage.Streams[0].Gaps("", coverage.Written, r.time())) != 1 {
		t.Errorf("meanwhile the record has %v, %v, and is behind since %s", objects, err, coverage.Behind)
	}
	r.expectGap("disk", "third")
}

func TestOnlyTheOwnerCanReadTheFiles(t *testing.T) {
	defer syscall.Umask(syscall.Umask(0))
	r := newRig(t)
	r.start()
	r.list()
	r.set("first")
	r.settle()
	files, err := os.ReadDir(r.options.Dir)
	r.must(err)
	for _, file := range files {
		if info, err := file.Info(); err != nil || info.Mode() != 0o600 || len(files) != 3 {
			t.Errorf("%s, one of %d files, has the mode %v: %v", file.Name(), len(files), info.Mode(), err)
		}
	}
}
