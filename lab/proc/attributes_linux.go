package proc

import "syscall"

// A process group of its own keeps a terminal's Ctrl-C from the child, so that the lab decides the order of shutdown.
func childAttributes() *syscall.SysProcAttr {
	return &syscall.SysProcAttr{Setpgid: true, Pdeathsig: syscall.SIGKILL}
}
