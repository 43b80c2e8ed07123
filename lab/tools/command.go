package tools

import (
	"bytes"
	"context"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"time"
)

const (
	stopGrace  = 5 * time.Second
	errorLines = 20
)

// output runs cmd, which was made with ctx, and returns its standard output.
// An error carries the last lines it printed: go lists every download first.
func output(ctx context.Context, cmd *exec.Cmd) ([]byte, error) {
	var stdout, stderr bytes.Buffer
	cmd.Stdout, cmd.Stderr = &stdout, &stderr
	// An interrupt, unlike the default kill, lets it stop its own children.
	cmd.Cancel = func() error { return cmd.Process.Signal(os.Interrupt) }
	cmd.WaitDelay = stopGrace

	err := cmd.Run()
	if err == nil {
		return stdout.Bytes(), nil
	}
	if ctx.Err() != nil {
		return nil, ctx.Err()
	}
	printed := strings.TrimSpace(stdout.String() + stderr.String())
	if printed == "" {
		return nil, err
	}
	lines := strings.Split(printed, "\n")
	return nil, fmt.Errorf("%w\n%s", err, strings.Join(lines[max(0, len(lines)-errorLines):], "\n"))
}
