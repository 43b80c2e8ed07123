package activities

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/decom/decom/internal/cloud"
	"github.com/decom/decom/internal/machines"
	"github.com/decom/decom/internal/teardown"
)

// reboot restarts an unhealthy machine as often as its policy allows. It cannot help one that has been asked to go.
func reboot(ctx context.Context, a *attempt) (teardown.Outcome, error) {
	switch a.input.Trigger {
	case teardown.Deletion:
		return teardown.Skip("the Machine is already deleting"), nil
	case teardown.InfraDeletion:
		return teardown.Skip(a.inventory.Infra.String() + " is already deleting"), nil
	case teardown.Remediation:
	}
	t := a.machine.Record.Remediation
	if t.Cured || t.NoReboot != "" {
		return rebootOutcome(t), nil
	}
	node, nodeErr := a.nodeState(ctx)
	if nodeErr == nil {
		a.watchOwnNode(ctx)
	}
	if t.Tries > 0 && !t.Booted && t.BootID != "" && node.BootID != "" && node.BootID != t.BootID {
		t.Booted, t.Proven = true, t.Proven+1
		if err := a.saveTreatment(ctx, t); err != nil {
			return teardown.Outcome{}, err
		}
	}
	fitness := teardown.JudgeNode(a.machine.Health, node, time.Now())
	// A Node can look Ready for a while after its VM was told to reboot.
	if fitness == teardown.NodeHealthy && t.Booted {
		t.Cured = true
		return rebootOutcome(t), a.saveTreatment(ctx, t)
	}
	if rest := cmp.Or(a.machine.Health.Policy.RebootTimeout, t.Timeout) - time.Since(t.Sent); rest > 0 {
		return teardown.Outcome{}, a.awaitBoot(ctx, t, rest)
	}
	switch {
	case fitness == teardown.NodeRecovering:
		return teardown.Outcome{}, teardown.Wait("the health check's verdict, since the Node is Ready")
	case fitness == teardown.NodeHealthy:
		return a.stopRebooting(ctx, t, "it recovered without a proven reboot")
	case a.machine.Health.Request == "":
		return a.stopRebooting(ctx, t, "the request was withdrawn")
	}
	if err := a.unlessRescue(ctx, nodeErr); err != nil {
		return teardown.Outcome{}, err
	}
	return a.nextRestart(ctx, t, node)
}

func rebootOutcome(t teardown.RemediationState) teardown.Outcome {
	switch {
	case t.Cured:
		return teardown.Did(teardown.Decom, fmt.Sprintf("cured by %s, the last of them %s", teardown.Count(t.Proven, "reboot"), wayInWords(t.Way)))
	case t.Proven > 0:
		return teardown.Did(teardown.Decom, fmt.Sprintf("not cured by %s: %s", teardown.Count(t.Proven, "reboot"), t.NoReboot))
	case t.Tries > 0:
		return teardown.Skip("asked the cloud, but no new boot ID shows a reboot: " + t.NoReboot)
	}
	return teardown.Skip(t.NoReboot)
}

func wayInWords(way teardown.Restart) string {
	if way == teardown.Start {
		return "a start of the stopped VM"
	}
	return "a " + string(way) + " reboot"
}

func (a *attempt) stopRebooting(ctx context.Context, t teardown.RemediationState, why string) (teardown.Outcome, error) {
	t.NoReboot = why
	return rebootOutcome(t), a.saveTreatment(ctx, t)
}

func (a *attempt) awaitBoot(ctx context.Context, t teardown.RemediationState, rest time.Duration) error {
	a.watchDetached(ctx)
	a.wakeAt(time.Now(), rest)
	if a.pendingJob(teardown.Reboot) != "" {
		// A failed job changes nothing: only the boot ID says whether the machine went down.
		var waiting *teardown.Waiting
		if err := a.restart(ctx, t.Way, nil); err != nil && !errors.As(err, &waiting) {
			a.log.Warn("The cloud reports a fault in the reboot", "error", err.Error())
		}
	}
	awaited := "a new boot ID"
	if t.Booted {
		awaited = "the Node to be healthy"
	}
	return teardown.Wait("%s after %s (try %d), until %s", awaited, wayInWords(t.Way), t.Tries, time.Now().Add(rest).UTC().Round(time.Second).Format(time.TimeOnly+" MST"))
}

// nextRestart decides afresh, since a reboot may come minutes after the run was admitted.
func (a *attempt) nextRestart(ctx context.Context, last teardown.RemediationState, node teardown.NodeState) (teardown.Outcome, error) {
	c := teardown.RebootCase{Machine: a.machine, Now: time.Now()}
	var err error
	if c.Instance, err = a.locate(ctx); err != nil {
		return teardown.Outcome{}, err
	}
	// Only a reboot that brought no new boot can escalate. After any other, the cloud need not be asked for a no.
	if c.Instance.ID != "" && (!last.Booted || teardown.NoReboot(c) == "") {
		if err := a.askCloudAndEtcd(ctx, &c); err != nil {
			return teardown.Outcome{}, err
		}
	}
	next := last
	way, escalating := teardown.Escalation(last, c.Restarts)
	if escalating {
		c.Machine.Record.Remediation.Tries--
		c.Machine.Record.LastReboot = time.Time{}
	} else {
		next.Tries++
	}
	if why := teardown.NoReboot(c); why != "" {
		return a.stopRebooting(ctx, last, why)
	}
	switch {
	case c.VM == teardown.PowerOff:
		way = teardown.Start
	case !escalating:
		way = c.Restarts.Ways[0]
	}
	if err := a.awaitApproval(ctx, ""); err != nil {
		return teardown.Outcome{}, err
	}
	if err := a.admitReboot(ctx, c.VM); err != nil {
		return teardown.Outcome{}, err
	}
	if err := a.stayDetached(ctx); err != nil {
		return teardown.Outcome{}, err
	}
	if err := a.confirmNode(ctx, node); err != nil {
		return teardown.Outcome{}, err
	}
	health := a.machine.Health
	next.Way, next.BootID, next.Booted, next.Timeout = way, cmp.Or(node.BootID, health.BootID), false, health.Policy.RebootTimeout
	return a.sendRestart(ctx, last, next)
}

// sendRestart writes the request down before it is sent. Of two attempts at once only one can do that, and an
// attempt after a crash waits for the boot ID instead of sending it again.
func (a *attempt) sendRestart(ctx context.Context, last, next teardown.RemediationState) (teardown.Outcome, error) {
	lastReboot := a.machine.Record.LastReboot
	write := func(t teardown.RemediationState, at time.Time) error {
		record := a.machine.Record
		record.Remediation, record.LastReboot, record.Job = t, at, teardown.Job{}
		return a.edit(ctx, machines.Edit{Record: &record})
	}
	a.jobs[teardown.Reboot] = ""
	err := a.restart(ctx, next.Way, func() error {
		next.Sent = time.Now().UTC()
		return write(next, next.Sent)
	})
	var refusal refused
	if !errors.As(err, &refusal) {
		return teardown.Outcome{}, cmp.Or(err, teardown.ErrChanged)
	}
	if err := write(last, lastReboot); err != nil {
		return teardown.Outcome{}, err
	}
	// Without decom the machine would have been replaced by now.
	if a.refusedSince = cmp.Or(a.refusedSince, time.Now()); time.Since(a.refusedSince) >= next.Timeout {
		return a.stopRebooting(ctx, last, "the cloud refuses to reboot it: "+asBlocker(err).What)
	}
	// Writing the record has woken this step, which must not make it hammer the cloud.
	a.backOff = time.Second
	return teardown.Outcome{}, err
}

// refused is the error of a restart that is known not to have happened.
type refused struct{ error }

func (r refused) Unwrap() error { return r.error }

func (a *attempt) restart(ctx context.Context, way teardown.Restart, beforeSending func() error) error {
	session, err := a.cloudSession(ctx)
	if err != nil || session == nil {
		return err
	}
	return a.operate(ctx, teardown.Reboot, func(op *cloud.Operation) error {
		confirm := op.Confirm
		op.Confirm = func(ctx context.Context) error {
			if beforeSending == nil {
				return teardown.ErrChanged
			}
			if err := confirm(ctx); err != nil {
				return err
			}
			return beforeSending()
		}
		err := session.Restart(ctx, op, way)
		if op.Refused && asBlocker(err) != nil {
			return refused{err}
		}
		return err
	})
}
