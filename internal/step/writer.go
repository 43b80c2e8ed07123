package step

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/decom/decom/internal/cloud"
	"github.com/decom/decom/internal/machines"
	"github.com/decom/decom/internal/teardown"
)

// readingLife is how long after it began a reading still counts as current. A pass's own requests take about as long.
const readingLife = 250 * time.Millisecond

// writer is a View with the right to change the world. Only a run has one.
type writer struct {
	*View
	// activity outlives the pass's own deadline.
	activity context.Context
}

// recheck reads the Machine again, since the pass's probes may have taken seconds. Every action calls it, or
// recheckIfOld, right before it changes anything but decom's own record, status and Leases.
func (w writer) recheck(ctx context.Context) error {
	if w.Step == teardown.Finish {
		return nil
	}
	e := w.execution
	began, asked := e.authority, time.Now()
	w.authorisedAt = time.Time{}
	now, _, err := w.read(ctx)
	replaced := !sameRevision(began, e.authority)
	if replaced {
		// The pass's record comes from the earlier authority, and must not be written over the later one.
		e.authority, e.readAt = began, nil
	}
	if err != nil {
		return err
	}
	if err := teardown.Authorise(now, w.Trigger); err != nil {
		return err
	}
	if teardown.Overtaken(w.Machine, now, w.Trigger) || replaced {
		return teardown.ErrChanged
	}
	w.authorisedAt = asked
	return w.confirmSlot(ctx)
}

// recheckIfOld is recheck, unless this pass's last reading is still current. It is for a change that disrupts nothing: a
// mark that can be taken off again, or the Node of a VM that is gone.
func (w writer) recheckIfOld(ctx context.Context) error {
	if time.Since(w.authorisedAt) < readingLife {
		return w.confirmSlot(ctx)
	}
	return w.recheck(ctx)
}

// confirm is recheck for a change that does more than undo one of decom's own. Steps report where they lack the
// authority for one, so this only stops a step that has overlooked that.
func (w writer) confirm(ctx context.Context) error { return w.confirmBy(ctx, writer.recheck) }

func (w writer) confirmBy(ctx context.Context, recheck func(writer, context.Context) error) error {
	if w.Machine.Gone && !w.Authorised() {
		return errUnauthorised
	}
	return recheck(w, ctx)
}

// confirmVM is confirm for a request to the cloud, which must also concern no other Machine's VM.
func (w writer) confirmVM(ctx context.Context) error {
	if !w.Authorised() {
		return errUnauthorised
	}
	if err := w.unclaimed(ctx); err != nil {
		return err
	}
	return w.recheck(ctx)
}

var errUnauthorised = errors.New("the step asked for a change that neither the Machine's objects nor an authority allow")

// edit changes the Machine, if it still exists, and keeps the authority in step with its record. Each refuses the write
// if it has changed meanwhile.
func (w writer) edit(ctx context.Context, edit machines.Edit, change func(*teardown.Record)) error {
	if edit.ReleaseTerminate && w.unlocated != nil {
		// Whether the last hook may go depends on the VM's load balancers.
		return w.unlocated
	}
	if (edit.ReleaseDrain || edit.ReleaseTerminate) && !w.Machine.Gone {
		if err := w.confirm(ctx); err != nil {
			return err
		}
	}
	record := w.nextRecord(edit, change)
	// A crash between the two writes must leave the authority ahead, since the next pass goes by that.
	if w.updatesAuthority(record) {
		if err := w.storeAuthority(ctx, record); err != nil {
			return err
		}
	}
	if err := w.editMachine(ctx, edit, record.Shown()); err != nil || !w.lacksAuthority() {
		return err
	}
	// The first authority comes last, so that a late attempt of a run that has ended leaves none behind.
	return w.storeAuthority(ctx, record)
}

func (w writer) editMachine(ctx context.Context, edit machines.Edit, record teardown.Record) error {
	if w.Machine.Gone {
		w.Machine.Record = record
		return nil
	}
	if w.recordDiffers || !record.Equal(w.Machine.Record) {
		edit.Record = &record
	}
	if edit == (machines.Edit{}) {
		return nil
	}
	if err := w.runner().Machines.Edit(w.replies.Reuse(ctx), &w.Machine, edit); err != nil {
		return err
	}
	w.recordDiffers = false
	if w.execution.readAt != nil {
		w.execution.readAt = new(w.Machine.Revision)
	}
	return nil
}

func (v *View) updatesAuthority(record teardown.Record) bool {
	authority := v.execution.authority
	return authority != nil && v.Step != teardown.Finish && !record.Equal(authority.Record)
}

func (w writer) save(ctx context.Context) error { return w.edit(ctx, machines.Edit{}, nil) }

// nextRecord returns the record after an edit. Until Finish, it says that this run is open, and has the inventory.
func (v *View) nextRecord(edit machines.Edit, change func(*teardown.Record)) teardown.Record {
	if !v.Machine.Gone {
		v.Inventory.DrainReleased = v.Inventory.DrainReleased || edit.ReleaseDrain && v.Machine.Holds.Drain
		v.Inventory.PastNoReturn = v.Inventory.PastNoReturn || edit.ReleaseTerminate
	}
	record := v.Machine.Record
	if v.Step != teardown.Finish {
		record.Open, record.Inventory = v.Trigger, v.Inventory
	}
	if v.unlocated != nil && v.execution.authority == nil {
		// The record still says where to look, until the VM can be located again.
		record.Inventory.Instance = v.Machine.Record.Inventory.Instance
	}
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

// mostDeleted bounds a step's list, since every later memo of the run repeats it.
const mostDeleted = 50

// noteDeleted adds to the step's list of what decom has asked to have removed. The caller publishes it.
func (w writer) noteDeleted(ids ...string) {
	p := &w.execution.progress
	for _, id := range ids {
		if id != "" && len(p.Deleted) < mostDeleted && !slices.Contains(p.Deleted, id) {
			p.Deleted = append(slices.Clip(p.Deleted), id)
		}
	}
}

// deleting returns the check before a request that removes these. It says so first, as noteActed does.
func (w writer) deleting(confirm func(context.Context) error, ids ...string) func(context.Context) error {
	return w.acting(func(ctx context.Context) error {
		err := confirm(ctx)
		if err == nil {
			w.noteDeleted(ids...)
		}
		return err
	})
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
	op := w.operation(beforeRequest)
	op.Job = w.job(name)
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

// operation notes each disk or NIC that the adapter deletes. With no check it may only look.
func (w writer) operation(check func(context.Context) error) *cloud.Operation {
	op := &cloud.Operation{}
	if check != nil {
		op.Confirm = func(ctx context.Context) error {
			err := check(ctx)
			if err == nil && op.Deleting != "" {
				w.noteDeleted(op.Deleting)
				w.execution.publish()
			}
			return err
		}
	}
	return op
}

// acting returns the check before a request that does the step's work.
func (w writer) acting(confirm func(context.Context) error) func(context.Context) error {
	return func(ctx context.Context) error {
		if err := confirm(ctx); err != nil {
			return err
		}
		w.noteActed()
		return nil
	}
}

// confirmed returns the apply function of an action that is one request.
func confirmed(request func(context.Context, writer) error) func(context.Context, writer) error {
	return checked(writer.confirm, request)
}

// confirmedLately is confirmed for a request that disrupts nothing.
func confirmedLately(request func(context.Context, writer) error) func(context.Context, writer) error {
	return checked(func(w writer, ctx context.Context) error { return w.confirmBy(ctx, writer.recheckIfOld) }, request)
}

// undoing is confirmedLately for a request that only removes a mark of this run's.
func undoing(request func(context.Context, writer) error) func(context.Context, writer) error {
	return checked(writer.recheckIfOld, request)
}

func checked(check func(writer, context.Context) error, request func(context.Context, writer) error) func(context.Context, writer) error {
	return func(ctx context.Context, w writer) error {
		if err := check(w, ctx); err != nil {
			return err
		}
		return request(ctx, w)
	}
}
