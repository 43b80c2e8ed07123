package chaos

import (
	"fmt"
	"slices"
	"time"
)

// logf prints a line of progress. The caller holds mu.
func (c *campaign) logf(format string, args ...any) {
	_, _ = fmt.Fprintf(c.Progress, "%7s  %s\n", time.Since(c.began).Round(time.Second), fmt.Sprintf(format, args...))
}

// remark adds a note to the report about something that breaks no rule, but that its reader should know.
func (c *campaign) remark(format string, args ...any) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if text := fmt.Sprintf(format, args...); !slices.Contains(c.report.Remarks, text) {
		c.report.Remarks = append(c.report.Remarks, text)
		c.logf("%s", text)
	}
}

// addResult puts a result in the report. A test case whose run did not reach its point is queued again, up to maxTries.
func (c *campaign) addResult(tc testCase, result Result) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.report.Runs = append(c.report.Runs, result)
	text := "ok"
	if tc.fault != noFault && !result.Faulted {
		tc.tries++
		if tc.tries < maxTries {
			text = "not reached yet"
			c.queue = append(c.queue, tc)
		} else {
			text = "not reached"
			c.report.NotReached = append(c.report.NotReached, result.Name)
		}
	}
	if len(result.Violations) > 0 {
		text = fmt.Sprintf("VIOLATION %v", result.Violations)
	}
	c.logf("%3d/%d  %s: %s", c.report.Faulted()+len(c.report.NotReached), c.planned, result.Name, text)
}
