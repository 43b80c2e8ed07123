package bench

import (
	"fmt"
	"io"
	"slices"
	"strings"
	"text/tabwriter"
	"time"
)

// Report is the result of a whole run.
type Report struct {
	Hardware Hardware  `json:"hardware"`
	Settings []Setting `json:"settings"`
	Rows     []Row     `json:"rows"`
	Seconds  float64   `json:"seconds"`
}

// Row is one experiment.
type Row struct {
	Name    string   `json:"name"`
	Title   string   `json:"title"`
	Figures []Figure `json:"figures"`
	Costs   []Cost   `json:"costs,omitempty"`
	// Error is why the row could not be finished.
	Error   string  `json:"error,omitempty"`
	Seconds float64 `json:"seconds"`
}

// Unit is the unit of a figure.
type Unit string

// The units.
const (
	Seconds   Unit = "s"
	Mebibytes Unit = "MiB"
	Times     Unit = "times"
	Count     Unit = "count"
)

// Verdict compares a figure with its target.
type Verdict string

// The verdicts.
const (
	Met    Verdict = "met"
	Missed Verdict = "missed"
)

// Figure is one measure. A side to which it does not apply is nil.
type Figure struct {
	Measure string  `json:"measure"`
	Unit    Unit    `json:"unit"`
	Stock   *Series `json:"stock,omitempty"`
	Decom   *Series `json:"decom,omitempty"`
	// DecomWithStop is decom in a Cluster that lets it stop the API server.
	DecomWithStop *Series `json:"decomWithStop,omitempty"`
	Target        string  `json:"target,omitempty"`
	Verdict       Verdict `json:"verdict,omitempty"`
}

func (f *Figure) setVerdict(target string, met bool) {
	f.Target, f.Verdict = target, Missed
	if met {
		f.Verdict = Met
	}
}

// Series holds the runs in the order in which they were made.
type Series struct {
	Median float64   `json:"median"`
	Runs   []float64 `json:"runs"`
}

func newSeries(runs []float64) *Series {
	if len(runs) == 0 {
		return nil
	}
	return &Series{Median: median(runs), Runs: runs}
}

func median(values []float64) float64 {
	sorted := slices.Sorted(slices.Values(values))
	return (sorted[(len(sorted)-1)/2] + sorted[len(sorted)/2]) / 2
}

// Failed names the rows that could not be finished. A missed target is a result, and no failure.
func (r Report) Failed() []string {
	var names []string
	for _, row := range r.Rows {
		if row.Error != "" {
			names = append(names, row.Name)
		}
	}
	return names
}

// WriteText writes the report for a person.
func (r Report) WriteText(out io.Writer) error {
	var text strings.Builder
	table := func(lines []string) {
		w := tabwriter.NewWriter(&text, 0, 0, 2, ' ', 0)
		_, _ = io.WriteString(w, strings.Join(lines, "\n")+"\n\n") // A Builder cannot fail.
		_ = w.Flush()
	}
	costs := []string{"DECOM'S COST, MEAN OF ONE\tHISTORY EVENTS\tHISTORY KiB\tSTATE TRANSITIONS\tACTIONS\tMANAGEMENT CALLS\tOF THEM WRITES\tWORKLOAD CALLS\tCLOUD CALLS"}
	for _, row := range r.Rows {
		fmt.Fprintf(&text, "%s: %s\n", row.Name, row.Title)
		if row.Error != "" {
			fmt.Fprintf(&text, "  FAILED: %s\n", row.Error)
		}
		table(row.lines())
		for _, c := range row.Costs {
			costs = append(costs, fmt.Sprintf("%s\t%.0f\t%.0f\t%.0f\t%.0f\t%.0f\t%.0f\t%.0f\t%.0f",
				c.Of, c.HistoryEvents, c.HistoryBytes/1024, c.StateTransitions, c.Actions, c.ManagementCalls, c.ManagementWrites, c.WorkloadCalls, c.CloudCalls))
		}
	}
	if len(costs) > 1 {
		table(costs)
	}
	settings := []string{"Hardware\t" + r.Hardware.String()}
	for _, setting := range r.Settings {
		settings = append(settings, setting.Name+"\t"+setting.Value)
	}
	table(append(settings, "Took\t"+(time.Duration(r.Seconds)*time.Second).String()))
	_, err := io.WriteString(out, text.String())
	return err
}

// lines has a column for the stop only if the row measured it.
func (r Row) lines() []string {
	hasStop := slices.ContainsFunc(r.Figures, func(f Figure) bool { return f.DecomWithStop != nil })
	line := func(measure, stock, decom, withStop, target, result string) string {
		if hasStop {
			decom += "\t" + withStop
		}
		return strings.Join([]string{"  " + measure, stock, decom, target, result}, "\t")
	}
	lines := []string{line("MEDIAN (RANGE)", "STOCK", "DECOM", "DECOM WITH THE STOP", "TARGET", "RESULT")}
	for _, f := range r.Figures {
		lines = append(lines, line(f.Measure, f.Stock.format(f.Unit), f.Decom.format(f.Unit), f.DecomWithStop.format(f.Unit), f.Target, string(f.Verdict)))
	}
	return lines
}

func (s *Series) format(unit Unit) string {
	if s == nil {
		return "-"
	}
	digits := map[Unit]int{Seconds: 2, Times: 2}[unit]
	text := fmt.Sprintf("%.*f", digits, s.Median)
	if unit != Count {
		text += " " + string(unit)
	}
	if len(s.Runs) > 1 {
		text += fmt.Sprintf(" (%.*f to %.*f)", digits, slices.Min(s.Runs), digits, slices.Max(s.Runs))
	}
	return text
}
