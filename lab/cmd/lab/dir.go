package main

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"

	"github.com/decom/decom/lab"
)

// envHeader marks an env file as the lab's, and so as one that it may replace.
const envHeader = "# Written by decom's lab, and valid while it runs. Source this file.\n"

// labDir is a directory that this process has to itself.
type labDir struct {
	path string
	lock *os.File
}

// claimDir locks the directory itself, so that the lock needs no file and ends with the process.
func claimDir(path string) (*labDir, error) {
	path, err := filepath.Abs(path)
	if err != nil {
		return nil, err
	}
	if err := os.MkdirAll(path, 0o700); err != nil {
		return nil, fmt.Errorf("cannot use --dir: %w", err)
	}
	lock, err := os.Open(path)
	if err != nil {
		return nil, fmt.Errorf("cannot use --dir: %w", err)
	}
	dir := &labDir{path: path, lock: lock}
	err = syscall.Flock(int(lock.Fd()), syscall.LOCK_EX|syscall.LOCK_NB)
	if errors.Is(err, syscall.EWOULDBLOCK) {
		err = fmt.Errorf("another lab is running in %s; stop it, or choose another --dir", path)
	}
	if err == nil {
		// A killed lab leaves its file behind, which would pass for a sign of readiness.
		err = dir.removeEnv()
	}
	if err != nil {
		lock.Close()
		return nil, err
	}
	return dir, nil
}

func (d *labDir) envFile() string { return filepath.Join(d.path, "env") }

func (d *labDir) release() {
	_ = d.removeEnv() // The next start removes it, or says why it cannot.
	d.lock.Close()
}

func (d *labDir) removeEnv() error {
	if _, err := os.Lstat(d.envFile()); errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	if text, err := os.ReadFile(d.envFile()); err != nil || !strings.HasPrefix(string(text), envHeader) {
		return fmt.Errorf("%s exists, and the lab did not write it; move it, or choose another --dir", d.envFile())
	}
	return os.Remove(d.envFile())
}

// writeEnv makes the file appear whole, since scripts take it for the sign of readiness.
func (d *labDir) writeEnv(variables []lab.Variable, path []string) error {
	var text strings.Builder
	text.WriteString(envHeader)
	for _, variable := range variables {
		fmt.Fprintf(&text, "export %s=%s\n", variable.Name, quote(variable.Value))
	}
	fmt.Fprintf(&text, "export PATH=%s:\"$PATH\"\n", quote(strings.Join(path, ":")))

	draft, err := os.CreateTemp(d.path, ".env-")
	if err != nil {
		return err
	}
	defer os.Remove(draft.Name())
	_, err = draft.WriteString(text.String())
	if err := errors.Join(err, draft.Close()); err != nil {
		return err
	}
	if err := d.removeEnv(); err != nil {
		return err
	}
	return os.Rename(draft.Name(), d.envFile())
}

func quote(value string) string { return "'" + strings.ReplaceAll(value, "'", `'\''`) + "'" }
