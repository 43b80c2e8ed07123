package localtemporal

import "syscall"

// childAttributes keep Ctrl-C from reaching the server before the worker has stopped, and end the server if
// decom is killed.
func childAttributes() *syscall.SysProcAttr {
	return &syscall.SysProcAttr{Setpgid: true, Pdeathsig: syscall.SIGTERM}
}
