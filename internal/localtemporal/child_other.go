//go:build !linux

package localtemporal

import "syscall"

// childAttributes leave the server in decom's process group, since nothing else would end it with decom.
func childAttributes() *syscall.SysProcAttr { return nil }
