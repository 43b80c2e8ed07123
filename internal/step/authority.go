package step

import (
	"context"
	"errors"
	"time"

	"github.com/decom/decom/internal/kube"
	"github.com/decom/decom/internal/teardown"
)

// claimInterval is how often a step asks whether its installation still serves the cluster.
const claimInterval = 10 * time.Second

// Installation is what a Runner asks of the decom that it belongs to.
type Installation interface {
	// Serves returns a teardown.Stop if another installation has claimed the request's cluster.
	Serves(ctx context.Context, request teardown.Request) error
	// ReadAuthority returns nil if the Machine's run has none.
	ReadAuthority(ctx context.Context, machine teardown.Target) (*teardown.Authority, error)
	// WriteAuthority returns teardown.ErrChanged for a stale Revision, and teardown.ErrNoAuthority if none can be stored.
	WriteAuthority(ctx context.Context, authority *teardown.Authority) error
	DropAuthority(ctx context.Context, machine teardown.Target) error
}

// standing is what an Execution knows of its run's right to act.
type standing struct {
	authority *teardown.Authority
	// readAt is the Revision of the Machine at which authority was current, or nil. The authority changes only together
	// with the Machine's record, so most passes need not read it.
	readAt *string
	// storesNone is set once the installation has refused to store an authority, or has dropped this run's. A late
	// attempt must not bring that back.
	storesNone   bool
	claimChecked time.Time
}

func (e *Execution) checkClaim(ctx context.Context) error {
	if e.runner.Installation == nil || time.Since(e.claimChecked) < claimInterval {
		return nil
	}
	if err := e.runner.Installation.Serves(kube.Lately(ctx), e.input.Request); err != nil {
		return err
	}
	e.claimChecked = time.Now()
	return nil
}

// recall gives a reading the authority's record in place of the Machine's, and reports whether the two differed. Only
// an operator's release, and a record that may be a later decom's, outrank the authority.
func (e *Execution) recall(ctx context.Context, m *teardown.Machine) (differed bool, _ error) {
	if e.runner.Installation != nil && (e.readAt == nil || *e.readAt != m.Revision || m.Gone) {
		stored, err := e.runner.Installation.ReadAuthority(ctx, m.Target)
		if err != nil {
			return false, err
		}
		e.storesNone = e.storesNone || e.authority != nil && stored == nil
		e.authority, e.readAt = stored, new(m.Revision)
	}
	if e.authority != nil && m.BadRecord == nil && m.Record.Released.IsZero() {
		trusted := e.authority.Record.Shown()
		differed = !m.Gone && !m.Record.Equal(trusted)
		m.Record = trusted
	}
	return differed, nil
}

func sameRevision(a, b *teardown.Authority) bool {
	return a == b || a != nil && b != nil && a.Revision == b.Revision
}

// Authorised reports whether the run may change the VM, its disks and its NICs: the Machine's own objects name the VM
// now, or they did so to a run that left an authority.
func (v *View) Authorised() bool {
	return v.execution.authority != nil || !v.Machine.Gone && !v.hearsay
}

// HasAuthority reports whether the run would still be Authorised if its Machine went now.
func (v *View) HasAuthority() bool { return v.execution.authority != nil }

// lacksAuthority reports whether the run has no authority yet, and has verified what one would say.
func (v *View) lacksAuthority() bool {
	e := v.execution
	return e.authority == nil && e.runner.Installation != nil && !e.storesNone && v.Step != teardown.Finish &&
		!v.Machine.Gone && !v.hearsay && v.unlocated == nil
}

// storeAuthority makes a record the authority's. Of two attempts at once only one can.
func (w writer) storeAuthority(ctx context.Context, record teardown.Record) error {
	e := w.execution
	next := teardown.Authority{Machine: w.Machine.Target, Record: record}
	if e.authority != nil {
		next.Revision = e.authority.Revision
	}
	switch err := e.runner.Installation.WriteAuthority(ctx, &next); {
	case errors.Is(err, teardown.ErrNoAuthority):
		e.storesNone = true
		if w.Step == teardown.MarkDeleting {
			w.Log.Warn("If the Machine goes before the run ends, the run will only report what is left. "+
				"Fix: create decom's system namespace, and install this version's roles", "error", err.Error())
		}
	case err != nil:
		e.readAt = nil
		return err
	default:
		e.authority = &next
	}
	return nil
}

// DropAuthority ends the run's authority. It is the last thing that a run does.
func DropAuthority() Action {
	return Action{apply: func(ctx context.Context, w writer) error {
		if w.execution.authority == nil {
			return nil
		}
		return w.runner().Installation.DropAuthority(ctx, w.Machine.Target)
	}}
}
