package tools

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
)

// condaPackage is a conda-forge package with its version, as NAME=VERSION.
type condaPackage string

// completeMarker is written last. A conda prefix records its own path, so it
// cannot be installed elsewhere and renamed into place.
const completeMarker = ".complete"

func (c cache) condaPrefix(p program) string {
	return filepath.Join(c.root, "conda", strings.ReplaceAll(string(p.conda), "=", "-"))
}

func (c cache) fetched(p program) (path string, ok bool) {
	prefix := c.condaPrefix(p)
	path = filepath.Join(prefix, "bin", string(p.name))
	return path, exists(filepath.Join(prefix, completeMarker)) && exists(path)
}

// fetch installs p's package, unless a program that shares it just did.
func (c cache) fetch(ctx context.Context, p program) (string, error) {
	path, ok := c.fetched(p)
	if ok {
		return path, nil
	}
	prefix := c.condaPrefix(p)
	if err := os.RemoveAll(prefix); err != nil {
		return "", fmt.Errorf("remove an unfinished copy of %s: %w", p.conda, err)
	}
	_, err := output(ctx, exec.CommandContext(ctx, "micromamba", "create", "--yes", "--quiet", "--prefix", prefix,
		"-c", "conda-forge", "--override-channels", string(p.conda)))
	if ctx.Err() != nil {
		return "", fmt.Errorf("fetch %s: %w", p.conda, ctx.Err())
	}
	if err == nil {
		_, err = os.Stat(path)
	}
	if err != nil {
		instead := fmt.Sprintf("To build %s from source instead", p.name)
		if p.module == "" {
			instead = fmt.Sprintf("To use the system's own %s instead", p.name)
		}
		return "", fmt.Errorf("fetch %s from conda-forge with micromamba: %w\n%s, run again with %s=1", p.conda, err, instead, fromSourceVariable)
	}
	if err := os.WriteFile(filepath.Join(prefix, completeMarker), nil, 0o644); err != nil {
		return "", fmt.Errorf("mark %s as complete: %w", p.conda, err)
	}
	return path, nil
}
