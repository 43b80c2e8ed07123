package workflows

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"go.temporal.io/sdk/workflow"

	"github.com/decom/decom/internal/teardown"
)

// The UI passes the details to its renderer in a URL, so they must stay short.
const (
	longestCell        = 240
	interventionsShown = 5
)

// summarise labels an activity in the history. It uses no foreign text: some views render Markdown, and some do not.
func (r *run) summarise(step teardown.Step, input teardown.StepInput) string {
	switch {
	case input.Intervention != nil && input.Intervention.Action == teardown.ActionSkip:
		return "Skip this step for an operator, if that is safe"
	case input.Intervention != nil:
		return "Record an operator's approval"
	case input.Pause != nil:
		return "Paused by an operator"
	case step == teardown.Reboot && r.trigger == teardown.PlannedReboot:
		return "Reboot it, and see it come back with a new boot ID"
	case step == teardown.Reboot && !r.trigger.Reboots():
		return "No reboot, since the machine is being removed"
	case !r.inventory.ControlPlane && (step == teardown.DetachLB || step == teardown.LeaveEtcd || step == teardown.PruneEtcd):
		return "Does not apply to a worker"
	case step.IsCustom():
		// The name is that of an object, so it has only letters, digits, dots and hyphens.
		return "Run " + string(step)
	case step != teardown.Finish:
		return step.Purpose()
	case r.report.Stopped != "":
		return "Remove decom's marks. The run stopped early"
	}
	var tally []string
	for _, state := range []teardown.State{teardown.Done, teardown.Skipped, teardown.LeftOver} {
		others := func(o teardown.Outcome) bool { return o.State != state }
		if n := len(slices.DeleteFunc(slices.Clone(r.report.Steps), others)); n > 0 {
			tally = append(tally, fmt.Sprintf("%d %s", n, strings.ReplaceAll(string(state), "-", " ")))
		}
	}
	return "Remove decom's marks. Steps: " + strings.Join(tally, ", ")
}

// describePassedOver continues an activity's summary, so that the history also names the steps that got no activity.
func (r *run) describePassedOver() string {
	var names []string
	for _, step := range r.passedOver {
		names = append(names, string(step))
	}
	if len(names) == 0 {
		return ""
	}
	return ". Nothing to do at " + strings.Join(names, ", ")
}

func (r *run) receiveBlockers(ctx workflow.Context) {
	signals := workflow.GetSignalChannelWithOptions(ctx, teardown.BlockerSignal, workflow.SignalChannelOptions{
		Description: "Sent by a step when its blocker changes. It changes only what is shown",
	})
	for {
		var update teardown.BlockerUpdate
		signals.Receive(ctx, &update)
		if t := r.task(update.Step); t != nil && r.pause == nil {
			t.blocker, t.signalledAt = update.Blocker, workflow.Now(ctx)
			r.show(ctx)
		}
	}
}

// current returns the task that the run is at, a blocked one first, or nil.
func (r *run) current() *task {
	if len(r.tasks) == 0 {
		return nil
	}
	return r.tasks[max(slices.IndexFunc(r.tasks, func(t *task) bool { return t.blocker != nil }), 0)]
}

// show brings the UI's details and the search attributes up to date.
func (r *run) show(ctx workflow.Context) {
	at := position{step: teardown.NoStep}
	if t := r.current(); t != nil {
		at = position{step: string(t.step), blocked: t.blocker != nil || r.pause != nil}
	}
	r.index.set(ctx, at)

	shown, details := r.report, ""
	shown.Steps = slices.Clone(shown.Steps)
	if r.pause != nil {
		details = paragraph("Paused", "by "+r.pause.By()) + paragraph("To go on:", "`"+shown.Machine.Command(teardown.ActionResume)+"`")
	}
	for _, t := range r.tasks {
		if t.blocker == nil {
			continue
		}
		details += describeBlocker(shown.Machine, t)
		if outcome := shown.Outcome(t.step); outcome != nil {
			outcome.State, outcome.Summary = teardown.Blocked, string(t.blocker.Reason)
		}
	}
	workflow.SetCurrentDetails(ctx, details+describeReport(shown))
}

func describeBlocker(machine teardown.Target, t *task) string {
	what := teardown.Clip(t.blocker.What, 600) + ". Since " + clock(t.blocker.Since)
	if t.signalledAt.Sub(t.blocker.Since) > time.Minute {
		what += ", last reported " + clock(t.signalledAt)
	}
	text := paragraph(fmt.Sprintf("Blocked at %s:", t.step), what)
	text += paragraph("Fix:", teardown.Clip(t.blocker.Fix, 600))
	for _, advice := range t.blocker.Advice(machine, t.step) {
		text += advice.When + ": " + teardown.Markdown("`"+advice.Command+"`") + "\n\n"
	}
	return text
}

// describeReport returns the step table, and the latest interventions, in Markdown.
func describeReport(report teardown.Report) string {
	text := ""
	if report.Stopped != "" {
		text = paragraph("Stopped:", report.Stopped)
	}
	// The panel is narrow and its tables have no padding. Wide headings keep the names whole and the columns apart.
	text += "| Step" + strings.Repeat("\u00a0", 19) + " | State" + strings.Repeat("\u00a0", 8) + " | Detail |\n|:--|:--|:--|\n"
	for _, o := range report.Steps {
		state, detail := string(o.State), teardown.Clip(o.Summary, longestCell)
		if report.Paused && o.State == teardown.Running {
			state = "paused"
		}
		if o.Actor != "" && !o.Finished.IsZero() {
			detail += fmt.Sprintf(" (%s, %.1f s)", o.Actor, o.Finished.Sub(o.Started).Seconds())
		}
		text += fmt.Sprintf("| %s | %s | %s |\n", teardown.Markdown(string(o.Step)), teardown.Markdown(state), teardown.Markdown(detail))
	}
	for _, i := range report.Interventions[max(0, len(report.Interventions)-interventionsShown):] {
		asked := fmt.Sprintf("%s at %s, by `%s`", i.Action, cmp.Or(i.Step, "the start"), i.Who)
		if i.Refused != "" {
			asked += " (refused)"
		}
		if i.Why != "" {
			asked += ": " + teardown.Clip(i.Why, longestCell)
		}
		text += "\n**" + clock(i.At) + "** " + teardown.Markdown(asked) + "\n"
	}
	return text
}

func paragraph(label, text string) string {
	return "**" + label + "** " + teardown.Markdown(text) + "\n\n"
}

func clock(t time.Time) string { return t.UTC().Format(time.DateTime) + " UTC" }
