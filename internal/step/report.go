package step

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/decom/decom/internal/flow"
	"github.com/decom/decom/internal/kube"
	"github.com/decom/decom/internal/machines"
	"github.com/decom/decom/internal/teardown"
)

const (
	// waitShownAfter is how long a step waits before the Machine shows for what, and the least time between two such
	// writes.
	waitShownAfter = 5 * time.Second
	// orphanTimeout is how long a step stays blocked after its Machine and Cluster are gone.
	orphanTimeout = 10 * time.Minute
)

// report shows the state after a pass: in the heartbeat, on the Machine and on the remediation request.
func (e *Execution) report(ctx context.Context, v *View, outcome teardown.Outcome, err error) {
	blocker := teardown.AsBlocker(err)
	if blocker != nil {
		blocker.Skippable = teardown.SkipHelps(e.name, v.Trigger, e.input.Machine.API, blocker.Reason)
	}
	last := e.progress.Blocker
	if err != nil {
		e.recordWait(err, blocker)
	}
	if m := v.Machine; e.name == teardown.Finish || m.Target.UID == "" || m.Gone || m.Paused != "" {
		return
	}
	shown, fault := e.showOnMachine(ctx, v, err, blocker)
	if fault != nil {
		e.log.Debug("Could not show the status on the Machine", "error", fault.Error())
	}
	// A Machine whose edits admission control refuses can show its blocker only as an event.
	if blocker != nil && (shown || kube.Refused(fault) != nil && (last == nil || last.What != blocker.What)) {
		e.announce(ctx, v.Machine.Target, blocker)
	}
	e.showOnRequest(ctx, v, outcome, err)
}

// showOnMachine puts a blocker, or a wait that lasts, where `kubectl describe machine` shows it. Under decom's hooks
// the Machine's conditions name no Pod. Each write wakes Cluster API, so a step that runs smoothly makes none, and
// under strain only a blocker is worth one.
func (e *Execution) showOnMachine(ctx context.Context, v *View, err error, blocker *teardown.Blocker) (shown bool, _ error) {
	m := &v.Machine
	status := runningStatus(v.Trigger)
	switch due := e.waitShown.Add(waitShownAfter); {
	case blocker != nil:
		status = blocker.Status(m.Target, e.name)
	case err == nil:
	case !time.Now().Before(due) && !flow.Strained(ctx):
		status = teardown.WaitStatus(e.name, err)
	case strings.HasPrefix(m.Status, teardown.WaitStatus(e.name, nil)):
		status = m.Status
	}
	if status == m.Status || m.BadRecord != nil {
		return false, m.BadRecord
	}
	e.waitShown = time.Now()
	// The record says that a run answers for the mark.
	record := m.Record
	record.Open = v.Trigger
	err = e.runner.Machines.Edit(ctx, m, machines.Edit{Status: status, Record: &record})
	return err == nil, err
}

// announce records a blocker as an event on the Machine.
func (e *Execution) announce(ctx context.Context, target teardown.Target, blocker *teardown.Blocker) {
	if e.runner.Events == nil {
		return
	}
	event := machines.Event{Warning: true, Reason: "Blocked", Message: teardown.OneLine(fmt.Sprintf("%s (%s): %s. Fix: %s",
		e.name, blocker.Reason, teardown.Clip(blocker.What, 500), blocker.Fix))}
	if err := e.runner.Events.Record(ctx, target, event); err != nil {
		e.log.Debug("Could not record an event on the Machine", "error", err.Error())
	}
}

// runningStatus is what a Machine shows while nothing blocks its run.
func runningStatus(trigger teardown.Trigger) string {
	const steps = "; `decom status` shows the steps"
	switch trigger {
	case teardown.Remediation:
		return "being remediated" + steps
	case teardown.PlannedReboot:
		return "being rebooted for a Maintenance" + steps
	case teardown.Replacement:
		return "being replaced for a Maintenance" + steps
	default:
		return "being taken out of service" + steps
	}
}

// showOnRequest sets the status of the remediation request. The run does not depend on it, so a failure is only logged.
func (e *Execution) showOnRequest(ctx context.Context, v *View, outcome teardown.Outcome, err error) {
	m := v.Machine
	if v.Trigger != teardown.Remediation || m.Health.Request == "" || err == nil && outcome.State == teardown.Skipped {
		return
	}
	state := m.Record.Remediation
	status := machines.RemediationStatus{Phase: machines.Waiting, Reboots: state.Proven, Message: outcome.Summary}
	if err != nil {
		status.Message = err.Error()
	}
	switch {
	case state.Cured:
		status.Phase = machines.Cured
	case state.HandedOver:
		status.Phase = machines.HandedOver
	case e.name == teardown.HandOver && m.Health.Owner == "":
		status.Phase = machines.NoOwner
	case state.Tries > 0 && state.NoReboot == "":
		status.Phase = machines.Rebooting
	}
	if status == e.requestStatus {
		return
	}
	if err := e.runner.Remedies.SetStatus(ctx, m, status); err != nil {
		e.log.Debug("Could not update the remediation request", "error", err.Error())
		return
	}
	e.requestStatus = status
}

// giveUp ends a step that is blocked although its Machine and Cluster are both gone. Their credentials tend to go
// with them, and no object is left on which anybody would see the blocker or could release the run. A custom step
// needs nothing of the cluster's, and has a policy of its own.
func (e *Execution) giveUp(v *View, err error) (teardown.Outcome, bool) {
	blocked := e.progress.Blocker
	if teardown.AsBlocker(err) == nil || errors.As(err, new(*teardown.Stop)) || blocked == nil || time.Since(blocked.Since) < orphanTimeout ||
		!v.Machine.Gone || !v.Machine.Cluster.Gone || e.name.IsCustom() {
		return teardown.Outcome{}, false
	}
	why := "the Cluster is gone, and this could not be verified (" + blocked.What + ")"
	switch nics := v.Inventory.Instance.Observed.NICs; {
	case e.name == teardown.DestroyVM && v.VMID() != "":
		return teardown.Leave(why+", so it may remain", v.VMID()), true
	case e.name == teardown.DeleteNICs && len(nics) > 0:
		return teardown.Leave(why+", so these may remain", nics...), true
	}
	return teardown.Skip(why), true
}
