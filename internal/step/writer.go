package step

import (
	"context"
	"errors"

	"github.com/decom/decom/internal/cloud"
	"github.com/decom/decom/internal/machines"
	"github.com/decom/decom/internal/teardown"
)

// writer is a View with the right to change the world. Only a run has one.
type writer struct {
	*View
	// activity outlives the pass's own deadline.
	activity context.Context
}

// confirm reads the Machine again, since the pass's probes may have taken seconds. Every action calls it right
// before it changes anything but decom's own record, status and Leases.
func (w writer) confirm(ctx context.Context) error {
	if w.Step == teardown.Finish {
		return nil
	}
	now, err := w.execution.read(ctx)
	if err != nil {
		return err
	}
	if err := teardown.Authorise(now, w.Trigger); err != nil {
		return err
	}
	if teardown.Overtaken(w.Machine, now, w.Trigger) {
		return teardown.ErrChanged
	}
	return w.confirmSlot(ctx)
}

// edit changes the Machine, if it still exists. The adapter refuses the write if the record has changed meanwhile.
func (w writer) edit(ctx context.Context, edit machines.Edit, change func(*teardown.Record)) error {
	if w.Machine.Gone {
		return nil
	}
	if edit.ReleaseTerminate && w.unlocated != nil {
		// Whether the last hook may go depends on the VM's load balancers.
		return w.unlocated
	}
	if edit.ReleaseDrain || edit.ReleaseTerminate {
		if err := w.confirm(ctx); err != nil {
			return err
		}
	}
	if record := w.nextRecord(edit, change); !record.Equal(w.Machine.Record) {
		edit.Record = &record
	}
	if edit == (machines.Edit{}) {
		return nil
	}
	return w.runner().Machines.Edit(ctx, &w.Machine, edit)
}

func (w writer) save(ctx context.Context) error { return w.edit(ctx, machines.Edit{}, nil) }

// nextRecord returns the record after an edit. Until Finish, it says that this run is open, and has the inventory.
func (v *View) nextRecord(edit machines.Edit, change func(*teardown.Record)) teardown.Record {
	v.Inventory.PastNoReturn = v.Inventory.PastNoReturn || edit.ReleaseTerminate
	record := v.Machine.Record
	if v.Step != teardown.Finish {
		record.Open, record.Inventory = v.Trigger, v.Inventory
	}
	if v.unlocated != nil {
		// Temporal's word alone must not get into the record, where it would vouch for itself.
		record.Inventory.Instance = v.Machine.Record.Inventory.Instance
	}
	// What the run has seen for itself stays out of the record, where it could not be told from a forgery.
	record.Inventory.Instance.Observed.Witnessed = nil
	if change != nil {
		change(&record)
	}
	return record
}

// noteActed is published before the request is sent, so that a crash does not credit the work to somebody else.
func (w writer) noteActed() {
	w.execution.progress.Acted = true
	w.execution.publish()
}

// operate makes one pass at a change to the cloud, and keeps its job on the Machine while it is under way.
// The adapter calls beforeRequest right before each request.
func (w writer) operate(ctx context.Context, name teardown.Step, beforeRequest func(context.Context) error,
	change func(cloud.Session, *cloud.Operation) error,
) error {
	session, err := w.session(ctx)
	if session == nil {
		return err
	}
	op := &cloud.Operation{Job: w.job(name), Confirm: beforeRequest}
	err = change(session, op)
	w.execution.jobs[name] = op.Job

	job := w.Machine.Record.Job
	if op.Job != "" {
		job = teardown.Job{Step: name, ID: op.Job}
	} else if job.Step == name {
		job = teardown.Job{}
	}
	if errors.As(err, new(*teardown.Stop)) || job == w.Machine.Record.Job {
		return err
	}
	saveErr := w.edit(ctx, machines.Edit{}, func(r *teardown.Record) { r.Job = job })
	if err != nil {
		return err
	}
	return saveErr
}

// confirmActing is confirm for a request that does the step's work.
func (w writer) confirmActing(ctx context.Context) error {
	if err := w.confirm(ctx); err != nil {
		return err
	}
	w.noteActed()
	return nil
}

// confirmed returns the apply function of an action that is one request.
func confirmed(request func(context.Context, writer) error) func(context.Context, writer) error {
	return func(ctx context.Context, w writer) error {
		if err := w.confirm(ctx); err != nil {
			return err
		}
		return request(ctx, w)
	}
}
