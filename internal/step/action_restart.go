package step

import (
	"context"
	"time"

	"github.com/decom/decom/internal/cloud"
	"github.com/decom/decom/internal/machines"
	"github.com/decom/decom/internal/teardown"
)

// RefusedError is the error of a restart that is known not to have happened.
type RefusedError struct{ error }

func (r RefusedError) Unwrap() error { return r.error }

// Restart reboots or starts the VM, and makes next the remediation's state. It is the one action that is not
// idempotent, so it is recorded before it is sent: of two attempts at once only one can write the record, and an
// attempt after a crash waits for the boot ID instead of sending it again. A refusal puts the record back.
//
// After next.Timeout another attempt takes the restart for lost, and sends a harder one. So this attempt gives up
// when half of that has passed, as it may have while its worker was frozen.
func Restart(next teardown.RemediationState) Action {
	sentNow := func(r *teardown.Record) {
		r.Remediation, r.Job = next, teardown.Job{}
		r.Remediation.Sent = time.Now().UTC()
		r.LastReboot = r.Remediation.Sent
	}
	return Action{
		describe: "try " + next.Way.InWords(),
		apply: func(ctx context.Context, w writer) error {
			before, refused := w.Machine.Record, false
			sending, giveUp := context.WithCancel(ctx)
			defer giveUp()
			recordRestart := func(ctx context.Context) error {
				if err := w.acting(w.confirmVM)(ctx); err != nil {
					return err
				}
				lapses := time.Now().Add(next.Timeout / 2)
				if err := w.edit(ctx, machines.Edit{}, sentNow); err != nil {
					return err
				}
				if time.Now().After(lapses) {
					return teardown.ErrChanged
				}
				time.AfterFunc(time.Until(lapses), giveUp)
				return nil
			}
			w.execution.jobs[teardown.Reboot] = ""
			err := w.operate(ctx, teardown.Reboot, recordRestart, func(session cloud.Session, op *cloud.Operation) error {
				err := session.Restart(sending, op, next.Way)
				refused = op.Refused && teardown.AsBlocker(err) != nil
				return err
			})
			switch {
			case err == nil:
				// The next pass waits for the new boot ID.
				return teardown.ErrChanged
			case !refused:
				return err
			}
			putBack := func(r *teardown.Record) {
				r.Remediation, r.LastReboot, r.Job = before.Remediation, before.LastReboot, teardown.Job{}
			}
			if err := w.edit(ctx, machines.Edit{}, putBack); err != nil {
				return err
			}
			return RefusedError{err}
		},
		assume: func(_ context.Context, v *View) error {
			v.Machine.Record = v.nextRecord(machines.Edit{}, sentNow).Shown()
			return nil
		},
	}
}

// PollRestart looks at the job of a restart that was sent earlier. It never sends another.
func PollRestart(way teardown.Restart) Action {
	refuse := func(context.Context) error { return teardown.ErrChanged }
	return Action{apply: func(ctx context.Context, w writer) error {
		err := w.operate(ctx, teardown.Reboot, refuse, func(session cloud.Session, op *cloud.Operation) error { return session.Restart(ctx, op, way) })
		if teardown.AsBlocker(err) != nil {
			// A failed job changes nothing: only the boot ID says whether the machine went down.
			w.Log.Warn("The cloud reports a fault in the reboot", "error", err.Error())
		}
		return nil
	}}
}
