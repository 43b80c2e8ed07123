package tools

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"syscall"
	"time"
)

const lockPoll = 100 * time.Millisecond

// cache is the directory that holds the programs:
//
//	built/NAME-KEY      a program built from source, keyed by its own pins
//	conda/PACKAGE-VER/  one conda-forge package
//	bin-KEY/NAME        links to those, keyed by all the pins
//
// A changed pin thus rebuilds only the programs it affects, and checkouts with
// different pins do not change each other's links.
type cache struct {
	root, bin  string
	fromSource bool
}

func openCache(programs []program, fromSource bool) (cache, error) {
	root := os.Getenv(dirVariable)
	if root == "" {
		userCache, err := os.UserCacheDir()
		if err != nil {
			return cache{}, fmt.Errorf("find a cache directory (set %s to choose one): %w", dirVariable, err)
		}
		root = filepath.Join(userCache, "decom")
	}
	root, err := filepath.Abs(root)
	if err != nil {
		return cache{}, fmt.Errorf("resolve %s: %w", dirVariable, err)
	}

	var pins []string
	for _, p := range programs {
		pins = append(pins, p.sourceKey())
		if !fromSource {
			pins = append(pins, string(p.conda))
		}
	}
	c := cache{root: root, bin: filepath.Join(root, "bin-"+digest(pins...)), fromSource: fromSource}
	if err := os.MkdirAll(c.bin, 0o755); err != nil {
		return cache{}, fmt.Errorf("create the tools cache (set %s to choose another): %w", dirVariable, err)
	}
	return c, nil
}

// linked reports whether p is in the bin directory. A dangling link is not.
func (c cache) linked(p program) bool {
	return exists(filepath.Join(c.bin, string(p.name)))
}

// stored finds a finished copy of p, whether or not micromamba is still there.
func (c cache) stored(p program) (path string, ok bool) {
	if p.conda != "" && !c.fromSource {
		if path, ok := c.fetched(p); ok {
			return path, true
		}
	}
	path = c.builtPath(p)
	return path, exists(path)
}

// link points the bin directory at path, in one step because readers take no
// lock. The caller holds the lock.
func (c cache) link(p program, path string) error {
	next := filepath.Join(c.root, "next-link")
	if err := os.RemoveAll(next); err != nil {
		return fmt.Errorf("link %s: %w", p.name, err)
	}
	if err := os.Symlink(path, next); err != nil {
		return fmt.Errorf("link %s: %w", p.name, err)
	}
	if err := os.Rename(next, filepath.Join(c.bin, string(p.name))); err != nil {
		return fmt.Errorf("link %s: %w", p.name, err)
	}
	return nil
}

// lock makes this process the cache's only writer. The kernel drops the lock
// when its holder dies, so a killed build blocks nobody.
func (c cache) lock(ctx context.Context, progress io.Writer) (unlock func(), err error) {
	file, err := os.OpenFile(filepath.Join(c.root, "lock"), os.O_CREATE|os.O_RDWR, 0o644)
	if err != nil {
		return nil, fmt.Errorf("lock the tools cache: %w", err)
	}
	if err := acquire(ctx, progress, file); err != nil {
		file.Close()
		return nil, fmt.Errorf("lock %s: %w", file.Name(), err)
	}
	return func() { file.Close() }, nil
}

// acquire polls, because a blocking flock could not be cancelled.
func acquire(ctx context.Context, progress io.Writer, file *os.File) error {
	for first := true; ; first = false {
		err := syscall.Flock(int(file.Fd()), syscall.LOCK_EX|syscall.LOCK_NB)
		if !errors.Is(err, syscall.EWOULDBLOCK) {
			return err
		}
		if first {
			fmt.Fprintf(progress, "Waiting for another process that is setting up programs in %s.\n", filepath.Dir(file.Name()))
		}
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(lockPoll):
		}
	}
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}

func digest(parts ...string) string {
	h := sha256.New()
	for _, part := range parts {
		fmt.Fprintf(h, "%d:%s", len(part), part)
	}
	return fmt.Sprintf("%x", h.Sum(nil)[:6])
}
