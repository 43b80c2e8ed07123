package step

import (
	"context"
	"time"

	"github.com/decom/decom/internal/machines"
	"github.com/decom/decom/internal/teardown"
)

// Edit changes decom's marks on the Machine and, through change if that is set, its record, in one write.
func Edit(edit machines.Edit, change func(*teardown.Record)) Action {
	return Action{
		apply:    func(ctx context.Context, w writer) error { return w.edit(ctx, edit, change) },
		needless: func(_ context.Context, v *View) bool { return edit == machines.Edit{} && change == nil && !v.Unsaved() },
		assume: func(_ context.Context, v *View) error {
			m := &v.Machine
			m.Record = v.nextRecord(edit, change).Shown()
			m.Holds.Drain, m.Holds.Terminate = m.Holds.Drain || edit.HoldDrain, m.Holds.Terminate || edit.HoldTerminate
			if edit.ReleaseDrain && m.Holds.Drain {
				m.Holds.Drain = false
				v.forecast.say("release decom's pre-drain hook")
			}
			if edit.ReleaseTerminate && m.Holds.Terminate {
				m.Holds.Terminate = false
				v.forecast.say("release decom's pre-terminate hook")
			}
			return nil
		},
	}
}

// Record changes the Machine's record.
func Record(change func(*teardown.Record)) Action { return Edit(machines.Edit{}, change) }

// Save stores the inventory in the Machine's record and the authority.
func Save() Action { return Record(nil) }

// Unsaved reports whether Save would write anything.
func (v *View) Unsaved() bool {
	record := v.nextRecord(machines.Edit{}, nil)
	return !v.Machine.Gone && !record.Shown().Equal(v.Machine.Record) || v.forecast == nil && v.updatesAuthority(record)
}

// Mark is Record, which also shows on the Machine that a run is open, and keeps the Machine from being moved.
func Mark(v *View, change func(*teardown.Record)) Action {
	if v.Machine.Status != "" {
		// The end of the pass sets the right status. Two writes in each pass would wake a blocked step without end.
		return Record(change)
	}
	return Edit(machines.Edit{Status: runningStatus(v.Trigger)}, change)
}

// Recheck changes nothing, and fails if the run has lost its authority since the pass began.
func Recheck() Action {
	return Action{apply: func(ctx context.Context, w writer) error { return w.recheck(ctx) }}
}

// Pause keeps the provider from acting on the InfraMachine. A Mark must come first, so that no pause exists without
// a record that answers for it.
func Pause(infra teardown.ObjectRef) Action {
	return Action{
		describe: "pause " + infra.String(),
		apply: confirmedLately(func(ctx context.Context, w writer) error {
			if err := w.runner().Machines.Pause(w.replies.Reuse(ctx), infra); err != nil {
				return err
			}
			w.Machine.Infra.PausedByDecom = true
			return nil
		}),
		assume: func(_ context.Context, v *View) error {
			v.Machine.Infra.PausedByDecom = true
			return nil
		},
	}
}

// Unpause lifts decom's pause, if there is one.
func Unpause() Action {
	unpause := undoing(func(ctx context.Context, w writer) error {
		if err := w.runner().Machines.Unpause(w.replies.Reuse(ctx), w.Machine.Infra.Ref); err != nil {
			return err
		}
		w.Machine.Infra.PausedByDecom = false
		return nil
	})
	return Action{
		apply: func(ctx context.Context, w writer) error {
			if !w.Machine.Infra.PausedByDecom {
				return nil
			}
			return unpause(ctx, w)
		},
		assume: func(_ context.Context, v *View) error {
			v.Machine.Infra.PausedByDecom = false
			return nil
		},
	}
}

// AskOwner asks the Machine's owner to replace it.
func AskOwner(owner, why string) Action {
	return Action{
		describe: "ask " + owner + " to replace the Machine",
		apply:    confirmed(func(ctx context.Context, w writer) error { return w.runner().Remedies.AskOwner(ctx, w.Machine, why) }),
	}
}

// Retract takes back what AskOwner asked, if that still stands.
func Retract() Action {
	retract := confirmed(func(ctx context.Context, w writer) error { return w.runner().Remedies.Retract(ctx, w.Machine) })
	return Action{apply: func(ctx context.Context, w writer) error {
		if m := w.Machine; !m.Record.Remediation.HandedOver || !m.Health.OwnerAsked || m.Deleting() {
			return nil
		}
		return retract(ctx, w)
	}}
}

// DropVerdict removes the health check's verdict that the Machine has failed. The next pass finds it gone.
func DropVerdict() Action {
	return Action{
		apply: confirmed(func(ctx context.Context, w writer) error {
			if err := w.runner().Remedies.DropVerdict(ctx, w.Machine); err != nil {
				return err
			}
			w.Log.InfoContext(ctx, "Removed a health check's verdict that outlived its request")
			return teardown.ErrChanged
		}),
		assume: func(_ context.Context, v *View) error {
			v.Machine.Health.CheckFailed = false
			return nil
		},
	}
}

// DeleteOwnerless deletes a Machine that has no owner to replace it. The next pass finds it deleting.
func DeleteOwnerless() Action {
	return deleteMachine("delete the Machine, which has no owner", func(ctx context.Context, w writer) error {
		return w.runner().Remedies.DeleteOwnerless(ctx, w.Machine)
	})
}

func deleteMachine(describe string, request func(context.Context, writer) error) Action {
	return Action{
		describe: describe,
		apply: confirmed(func(ctx context.Context, w writer) error {
			if err := request(ctx, w); err != nil {
				return err
			}
			w.noteActed()
			return teardown.ErrChanged
		}),
		assume: func(_ context.Context, v *View) error {
			v.Machine.DeletedAt = time.Now()
			v.execution.progress.Acted = true
			return nil
		},
	}
}
