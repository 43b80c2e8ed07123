package chaos

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/decom/decom/lab/chaos/check"
)

// Report is all that Run found.
type Report struct {
	Seed      uint64     `json:"seed"`
	Seconds   float64    `json:"seconds"`
	Scenarios []Scenario `json:"scenarios"`
	// Runs include the clean runs, and the runs that did not reach their point.
	Runs []Result `json:"runs"`
	// NotReached names the faults that no run was hit by.
	NotReached []string `json:"notReached,omitempty"`
	Broken     []Broken `json:"broken,omitempty"`
	Remarks    []string `json:"remarks,omitempty"`
}

// Scenario has the side effects that its clean runs made.
type Scenario struct {
	Name    string   `json:"name"`
	Effects []string `json:"effects"`
}

// Result is the checker's verdict on one run.
type Result struct {
	// Name is SCENARIO/FAULT/POINT, as Patterns take it.
	Name     string `json:"name"`
	Scenario string `json:"scenario"`
	Fault    string `json:"fault"`
	// Faulted is set only if the fault that was planned for this run hit it.
	Faulted bool `json:"faulted"`
	// Kept is set if the Machine still exists.
	Kept            bool              `json:"kept"`
	DestroyRequests int               `json:"destroyRequests"`
	Violations      []check.Violation `json:"violations,omitempty"`
	// Journal and Logs are set only if there are violations.
	Journal []string `json:"journal,omitempty"`
	Logs    []string `json:"logs,omitempty"`

	effects []point
}

// Broken is the verdict on a build with a bug, which must break Rule.
type Broken struct {
	Name       string            `json:"name"`
	Rule       check.Rule        `json:"rule"`
	Caught     bool              `json:"caught"`
	Violations []check.Violation `json:"violations"`
}

func (b Broken) String() string {
	if i := slices.IndexFunc(b.Violations, func(v check.Violation) bool { return v.Rule == b.Rule }); i >= 0 {
		return fmt.Sprintf("%s was caught: %s", b.Name, b.Violations[i])
	}
	return fmt.Sprintf("%s WAS NOT CAUGHT by the rule %q; the checker found %v", b.Name, b.Rule, b.Violations)
}

func (r Report) count(wanted func(Result) bool) int { return len(filter(r.Runs, wanted)) }

func (r Result) violated() bool { return len(r.Violations) > 0 }

// Faulted counts the runs that their own fault hit.
func (r Report) Faulted() int { return r.count(func(run Result) bool { return run.Faulted }) }

// Err returns nil if no run broke a rule, and every broken build did.
func (r Report) Err() (err error) {
	if count := r.count(Result.violated); count > 0 {
		err = fmt.Errorf("%d of %d runs broke a rule", count, len(r.Runs))
	}
	for _, b := range r.Broken {
		if !b.Caught {
			err = errors.Join(err, fmt.Errorf("the checker did not catch %s", b.Name))
		}
	}
	return err
}

// String gives each violation in full, and then the table.
func (r Report) String() string {
	var text strings.Builder
	for _, run := range filter(r.Runs, Result.violated) {
		fmt.Fprintf(&text, "VIOLATION in %s, with seed %d\n", run.Name, r.Seed)
		for _, violation := range run.Violations {
			fmt.Fprintf(&text, "  %s\n", violation)
		}
		fmt.Fprintf(&text, "  Journal:\n    %s\n  Logs: %s\n", strings.Join(run.Journal, "\n    "), strings.Join(run.Logs, " "))
		fmt.Fprintf(&text, "  Repeat it alone: bin/lab chaos --seed %d --only '%s'\n\n", r.Seed, run.Name)
	}
	for _, s := range r.Scenarios {
		fmt.Fprintf(&text, "Side effects of the %s:\n  %s\n", s.Name, strings.Join(s.Effects, "\n  "))
	}
	if r.Faulted() > 0 {
		fmt.Fprintf(&text, "\n%s\n", r.table())
	}
	for _, name := range r.NotReached {
		fmt.Fprintf(&text, "Not reached in %d runs, and not counted: %s\n", maxTries, name)
	}
	for _, b := range r.Broken {
		fmt.Fprintln(&text, b)
	}
	for _, remark := range r.Remarks {
		fmt.Fprintln(&text, "Note:", remark)
	}
	fmt.Fprintf(&text, "Runs that sent the destroy request more than once: %d. Cures whose reboots were all lost, and that ended in a replacement: %d.\n",
		r.count(func(run Result) bool { return run.DestroyRequests > 1 }),
		r.count(func(run Result) bool {
			return (run.Scenario == cure.name || run.Scenario == controlPlaneCure.name) && !run.Kept && !run.violated()
		}))
	fmt.Fprintf(&text, "Seed %d, %s: %d runs, %d of them faulted, %d with a violation.\n",
		r.Seed, time.Duration(r.Seconds)*time.Second, len(r.Runs), r.Faulted(), r.count(Result.violated))
	return text.String()
}

func (r Report) table() string {
	rows := []string{"FAULTED RUNS"}
	for _, s := range r.Scenarios {
		rows[0] += "\t" + s.Name
	}
	rows[0] += "\tnot reached\tviolations"
	for _, f := range allFaults() {
		if r.count(func(run Result) bool { return run.Fault == f.name }) == 0 {
			continue
		}
		row := f.name
		for _, s := range r.Scenarios {
			row += fmt.Sprintf("\t%d", r.count(func(run Result) bool { return run.Fault == f.name && run.Scenario == s.Name && run.Faulted }))
		}
		rows = append(rows, fmt.Sprintf("%s\t%d\t%d", row,
			len(filter(r.NotReached, Patterns{"*/" + f.name}.selects)),
			r.count(func(run Result) bool { return run.Fault == f.name && run.violated() })))
	}
	var text strings.Builder
	table := tabwriter.NewWriter(&text, 0, 0, 2, ' ', 0)
	// Neither call can fail on a Builder.
	_, _ = fmt.Fprintln(table, strings.Join(rows, "\n"))
	_ = table.Flush()
	return text.String()
}
