//go:build !linux

package harness

import "syscall"

// childAttributes leaves a child in the harness's process group. With no parent-death signal here, that is what
// ends it on Ctrl-C.
func childAttributes() *syscall.SysProcAttr {
	return &syscall.SysProcAttr{}
}
