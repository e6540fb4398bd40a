//go:build linux

package harness

import "syscall"

// childAttributes has the kernel kill a child when the harness dies, however it dies. A process group of its own
// keeps Ctrl-C from the child, so that the harness can stop things in order.
func childAttributes() *syscall.SysProcAttr {
	return &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL, Setpgid: true}
}
