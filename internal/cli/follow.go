package cli

import (
	"context"
	"fmt"
	"io"
	"time"
)

// notes tells whoever follows something why nothing new is shown.
type notes struct {
	out  io.Writer
	last string
}

// say does not repeat a note until it has been cleared. An empty one only clears.
func (n *notes) say(note string) {
	if note != n.last && note != "" {
		_, _ = fmt.Fprintln(n.out, oneLine(note))
	}
	n.last = note
}

func (n *notes) clear() { n.last = "" }

// pause waits between two looks, and reports false if the command is interrupted.
func pause(ctx context.Context, gap time.Duration) bool {
	select {
	case <-ctx.Done():
		return false
	case <-time.After(gap):
		return true
	}
}
