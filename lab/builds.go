package lab

import (
	"path/filepath"

	"github.com/decom/decom/lab/proc"
)

// StartBuild is Start with another build of decom. An empty path means the lab's own.
func (d Decom) StartBuild(path string, args ...string) (*proc.Process, error) {
	if path == "" {
		return d.Start(args...)
	}
	l := d.lab
	process, err := proc.Start(proc.Spec{Path: path, Args: args, Env: d.environment(args), Log: filepath.Join(l.LogDir, l.unique("decom")+".log")})
	if err == nil {
		l.cleanups.add(process.Kill)
	}
	return process, err
}
