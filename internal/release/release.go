// Package release hands Machines back to their native controller, without Temporal.
package release

import (
	"context"
	"errors"
	"fmt"
	"time"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/decom/decom/internal/installation"
	"github.com/decom/decom/internal/machines"
	"github.com/decom/decom/internal/slot"
	"github.com/decom/decom/internal/teardown"
)

// ErrNoMachine means that no Machine has the name, and that no Machine of that name has left a mark behind.
var ErrNoMachine = errors.New("no such Machine")

// Releaser hands single Machines back.
type Releaser struct {
	API machines.API
	// Fleets is nil in a management cluster without Cluster API.
	Fleets       machines.Fleets
	Management   client.Client
	Installation *installation.Installation
}

// Machine takes all of decom's marks off a Machine, which may be repeated. If the Machine is gone, it removes and
// returns the marks that have outlived it.
func (r Releaser) Machine(ctx context.Context, namespace, name string) (teardown.Machine, Remains, error) {
	for {
		m, err := r.API.Find(ctx, namespace, name)
		switch {
		case err != nil:
			return m, Remains{}, err
		case m.Gone:
			remains, helpers, err := r.remains(ctx, namespace, name)
			if err == nil && len(remains.Machines)+len(remains.Paused) == 0 {
				err = ErrNoMachine
			}
			if err == nil {
				err = r.clearRemains(ctx, remains)
			}
			if err == nil {
				remains.Notes = r.deleteHelpers(ctx, helpers)
			}
			return m, remains, err
		case m.Moving:
			return m, Remains{}, fmt.Errorf("cannot release Machine %s while it is being moved. Fix: release its copy in the target cluster", m.Target)
		}
		remains := Remains{Notes: unfinished(m)}
		if err = stopRun(ctx, r.API, &m); err == nil {
			// A pause that cannot be lifted must not keep the slot from other Machines.
			err = errors.Join(unpause(ctx, r.API, m.Infra.Ref), r.dropLeases(ctx, m.Target))
			helpers := helperPods{}
			helpers.add(m.Target, m.Record)
			remains.Notes = append(remains.Notes, r.deleteHelpers(ctx, helpers)...)
			notes, undoErr := r.undoMaintenance(ctx, m)
			remains.Notes, err = append(remains.Notes, notes...), errors.Join(err, undoErr)
		}
		if !errors.Is(err, teardown.ErrChanged) {
			return m, remains, err
		}
	}
}

// unfinished returns the notes on what a Machine's run leaves undone if it is stopped now.
func unfinished(m teardown.Machine) []string {
	switch {
	case !m.Deleting() && m.Record.Remediation.Detached:
		return []string{fmt.Sprintf("Machine %s was taken out of its load balancer for a reboot. Check that its provider puts it back.", m.Target)}
	case m.Record.Open != "" && !m.Record.Open.OfLiveMachine() && m.Record.Inventory.Instance.ID != "":
		return []string{fmt.Sprintf("Machine %s was being removed. Check that its VM %s goes, with its NICs and disks.", m.Target, m.Record.Inventory.Instance.ID)}
	}
	return nil
}

// dropLeases deletes the authority, the slot and the reboot permit of a Machine's run.
func (r Releaser) dropLeases(ctx context.Context, machine teardown.Target) error {
	// The read spares an account with older roles a deletion that it may not make. An authority that cannot be read
	// goes too.
	authority, err := r.Installation.ReadAuthority(ctx, machine)
	if authority != nil || err != nil {
		err = r.Installation.DropAuthority(ctx, machine)
	}
	if machine.API == teardown.Gardener {
		return err
	}
	return errors.Join(err, slot.Free(ctx, r.Management, machine), slot.FreePermit(ctx, r.Management, machine))
}

// Holds takes decom's holds, status and pause off a Machine.
func Holds(ctx context.Context, api machines.API, m *teardown.Machine) error {
	if err := stopRun(ctx, api, m); err != nil {
		return err
	}
	return api.Unpause(ctx, m.Infra.Ref)
}

// stopRun takes the holds and the status off, and writes the record that stops a run and the starter from marking the
// Machine again. It comes first, since a run that goes on relies on its pause and its Leases.
func stopRun(ctx context.Context, api machines.API, m *teardown.Machine) error {
	record := m.Record
	if record.Open = ""; record.Released.IsZero() {
		record.Released = time.Now().UTC().Truncate(time.Second)
	}
	edit := letGo()
	edit.Record = &record
	return api.Edit(ctx, m, edit)
}

func letGo() machines.Edit {
	return machines.Edit{Unmark: true, ReleaseDrain: true, ReleaseTerminate: true, ReleaseFinalizer: true}
}
