package tools

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
)

// postgreSQL is no Go program, so it has no module to build from.
var postgreSQL = program{name: "postgres", conda: "postgresql=18.6"}

// rootsPostgreSQL stands in for root's cache. PostgreSQL does not run as root, no other user may enter root's home, and
// an installation from conda-forge works only where it was made.
const rootsPostgreSQL = "/var/cache/decom"

// PostgreSQL returns the directory of postgres, initdb and pg_isready. They come from conda-forge when micromamba is on
// PATH, and otherwise from the system.
func PostgreSQL(ctx context.Context, progress io.Writer) (binDir string, _ error) {
	fromSource, err := fromSourceSetting()
	if err != nil {
		return "", err
	}
	c, err := openCache(catalog(), fromSource)
	if err != nil {
		return "", err
	}
	if os.Geteuid() == 0 {
		c.root = rootsPostgreSQL
	}
	_, noMicromamba := exec.LookPath("micromamba")
	path, fetched := c.fetched(postgreSQL)
	switch {
	case fromSource || !fetched && noMicromamba != nil:
		return systemPostgreSQL()
	case fetched:
		return filepath.Dir(path), nil
	}
	if err := os.MkdirAll(c.root, 0o755); err != nil {
		return "", fmt.Errorf("create a directory for PostgreSQL: %w", err)
	}
	unlock, err := c.lock(ctx, progress)
	if err != nil {
		return "", err
	}
	defer unlock()
	plan{fetch: []program{postgreSQL}}.announce(progress, c.root)
	path, err = c.fetch(ctx, postgreSQL)
	return filepath.Dir(path), err
}

// systemPostgreSQL also looks where Debian keeps the server, which is not on PATH.
func systemPostgreSQL() (string, error) {
	found, _ := filepath.Glob("/usr/lib/postgresql/*/bin/postgres")
	if path, err := exec.LookPath("postgres"); err == nil {
		found = append(found, path)
	}
	if len(found) == 0 {
		return "", errors.New("found no PostgreSQL server. Fix: install your system's package postgresql, or put micromamba on PATH")
	}
	path, err := filepath.EvalSymlinks(found[len(found)-1])
	if err != nil {
		return "", fmt.Errorf("find PostgreSQL's programs: %w", err)
	}
	return filepath.Dir(path), nil
}
