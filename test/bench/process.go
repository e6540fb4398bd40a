package main

import (
	"errors"
	"fmt"
	"os"
	"time"

	"github.com/prometheus/procfs"
	"golang.org/x/sys/unix"
)

// process is the id of a child of the harness.
type process int

// usage is what the kernel says of a process.
type usage struct {
	cpu            time.Duration
	resident, peak int64
}

func (p process) usage() (usage, error) {
	proc, err := procfs.NewProc(int(p))
	if err != nil {
		return usage{}, err
	}
	status, err := proc.NewStatus()
	// This is the clock that clock_getcpuclockid(3) returns. /proc/PID/stat counts only in ticks of 10 ms.
	var cpu unix.Timespec
	err = errors.Join(err, unix.ClockGettime(int32(^p<<3|2), &cpu))
	return usage{cpu: time.Duration(cpu.Nano()), resident: int64(status.VmRSS), peak: int64(status.VmHWM)}, err
}

// during returns the CPU time that the process took while work ran, its memory before, and its peak meanwhile.
func (p process) during(work func() error) (usage, error) {
	const resetPeak = "5"
	if err := os.WriteFile(fmt.Sprintf("/proc/%d/clear_refs", p), []byte(resetPeak), 0); err != nil {
		return usage{}, err
	}
	before, err := p.usage()
	if err != nil {
		return usage{}, err
	}
	if err := work(); err != nil {
		return usage{}, err
	}
	after, err := p.usage()
	return usage{cpu: after.cpu - before.cpu, resident: before.resident, peak: max(after.peak, before.resident)}, err
}
