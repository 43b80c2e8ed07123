package steptest

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/decom/decom/internal/teardown"
)

// Actor is who made a change.
type Actor string

// These can be put to sleep.
const (
	Starter                Actor = "starter"
	Workers                Actor = "workers"
	Temporal               Actor = "temporal"
	MachineController      Actor = "machine-ctl"
	ControlPlaneController Actor = "kubeadm-cp"
	ProviderController     Actor = "provider"
	EtcdOperator           Actor = "etcd-operator"
	Owner                  Actor = "owner"
	HealthCheck            Actor = "health-check"
	Kubelet                Actor = "kubelet"
	CloudItself            Actor = "cloud"
	GarbageCollector       Actor = "gc"
)

const (
	decom     Actor = "decom"
	etcd      Actor = "etcd"
	apiServer Actor = "api-server"
	team      Actor = "team"
	scenario  Actor = ">>"
	stepNews  Actor = "step"
)

// line is a line of the transcript. It is worded only when somebody reads it.
type line struct {
	who    Actor
	format string
	args   [4]string
	// tentative marks a change that a pass may undo before it ends.
	tentative bool
}

var (
	deadline = regexp.MustCompile(`, until \d\d:\d\d:\d\d UTC`)
	elapsed  = regexp.MustCompile(`again [0-9hms]+ after`)
)

func (l line) String() string {
	text := l.format
	for _, arg := range l.args[:strings.Count(l.format, "%s")] {
		text = strings.Replace(text, "%s", arg, 1)
	}
	text = elapsed.ReplaceAllString(deadline.ReplaceAllString(text, ""), "again soon after")
	return fmt.Sprintf("%-13s %s", l.who, teardown.OneLine(text))
}

// note adds a line that tells of no change.
func (w *World) note(who Actor, format string, args ...string) {
	l := line{who: who, format: format}
	copy(l.args[:], args)
	w.lines = append(w.lines, l)
	if w.goal.text != "" && strings.Contains(teardown.OneLine(l.String()), w.goal.text) {
		w.goal.reached = true
	}
}

func (w *World) change(who Actor, format string, args ...string) {
	w.changes++
	w.note(who, format, args...)
}

func (w *World) tentative(who Actor, format string, args ...string) {
	w.change(who, format, args...)
	w.lines[len(w.lines)-1].tentative = true
}

// dropRepeat forgets the lines of a pass that took and gave back just what the pass before it did. They would
// otherwise count the passes, and keep the clock from moving.
func (w *World) dropRepeat(t *task, from int) {
	lines := w.lines[from:]
	if len(lines) > 0 && slices.Equal(lines, t.lastLines) && !slices.ContainsFunc(lines, func(l line) bool { return !l.tentative }) {
		w.changes -= len(lines)
		w.lines = w.lines[:from]
		return
	}
	t.lastLines = append(t.lastLines[:0], lines...)
}

// Transcript returns the scenario's events, every change to the world, and each step's waits and outcome.
func (w *World) Transcript() string {
	var text strings.Builder
	for _, l := range w.lines {
		text.WriteString(l.String() + "\n")
	}
	return text.String()
}

// Lines returns the lines of the transcript, with one space after the actor.
func (w *World) Lines() []string {
	lines := make([]string, len(w.lines))
	for i, l := range w.lines {
		lines[i] = teardown.OneLine(l.String())
	}
	return lines
}
