package chaos

import (
	"fmt"
	"slices"
	"time"
)

// say prints a line of progress. It needs mu.
func (c *campaign) say(format string, args ...any) {
	_, _ = fmt.Fprintf(c.Progress, "%7s  %s\n", time.Since(c.began).Round(time.Second), fmt.Sprintf(format, args...))
}

// remark adds to the report what no rule covers, but its reader should know.
func (c *campaign) remark(format string, args ...any) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if text := fmt.Sprintf(format, args...); !slices.Contains(c.report.Remarks, text) {
		c.report.Remarks = append(c.report.Remarks, text)
		c.say("%s", text)
	}
}

// enter puts a result in the report. An aim whose run did not reach its point gets another.
func (c *campaign) enter(a aim, result Result) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.report.Runs = append(c.report.Runs, result)
	word := "ok"
	if a.fault != noFault && !result.Faulted {
		if a.tries++; a.tries < maxTries {
			word, c.queue = "not reached yet", append(c.queue, a)
		} else {
			word, c.report.NotReached = "not reached", append(c.report.NotReached, result.Name)
		}
	}
	if len(result.Violations) > 0 {
		word = fmt.Sprintf("VIOLATION %v", result.Violations)
	}
	c.say("%3d/%d  %s: %s", c.report.Faulted()+len(c.report.NotReached), c.planned, result.Name, word)
}
