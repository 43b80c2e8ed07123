package lab

import (
	"errors"
	"os"
	"path/filepath"
	"strconv"

	"github.com/decom/decom/lab/kubelet"
	"github.com/decom/decom/lab/proc"
)

// runtime says how the VM runs decom's image. All VMs share one kernel, so a directory stands for each one's /proc, and a
// Pod finds no process of another VM there.
func (m *Machine) runtime() *kubelet.Runtime {
	c := m.cluster
	dir := filepath.Join(c.workspace.DataDir, m.VMName)
	return &kubelet.Runtime{
		Decom: c.lab.decom, HostProcfs: filepath.Join(dir, "proc"), PodProcfs: filepath.Join(dir, "pod-proc"),
		LogPrefix: filepath.Join(c.lab.LogDir, c.workspace.Name+"."+m.VMName+".pod."),
	}
}

// publishBootID shows the boot ID to every Pod, since no namespace hides it.
func (m *Machine) publishBootID(bootID string) error {
	runtime := m.runtime()
	for _, procfs := range []string{runtime.HostProcfs, runtime.PodProcfs} {
		dir := filepath.Join(procfs, "sys", "kernel", "random")
		if err := os.MkdirAll(dir, 0o700); err != nil {
			return err
		}
		if err := os.WriteFile(filepath.Join(dir, "boot_id"), []byte(bootID+"\n"), 0o600); err != nil {
			return err
		}
	}
	return nil
}

// publishProcess lists a process in the VM's /proc until it ends.
func (m *Machine) publishProcess(process *proc.Process) error {
	procfs, pid := m.runtime().HostProcfs, strconv.Itoa(process.PID())
	link := filepath.Join(procfs, pid)
	dirErr := os.MkdirAll(procfs, 0o700)
	linkErr := os.Symlink(filepath.Join("/proc", pid), link)
	go func() {
		<-process.Done()
		os.Remove(link)
	}()
	return errors.Join(dirErr, linkErr)
}
