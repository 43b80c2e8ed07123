package release

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/decom/decom/internal/machines"
	"github.com/decom/decom/internal/teardown"
)

// Remains are the marks that a release met away from the Machine: those that outlived the Machines of one name, and
// those in the workload cluster.
type Remains struct {
	// Machines are those that are gone, as far as an authority or an owner reference names them.
	Machines []teardown.Target
	// Paused are the InfraMachines that have decom's pause.
	Paused []teardown.Infra
	// Notes say what became of the marks in the workload cluster.
	Notes []string
}

// remains finds the marks of a Machine that is gone, by its own name or by its InfraMachine's.
func (r Releaser) remains(ctx context.Context, namespace, name string) (Remains, helperPods, error) {
	orphans, err := machines.OrphanedPauses(ctx, r.API, namespace)
	if err != nil {
		return Remains{}, nil, err
	}
	authorities, err := r.Installation.Authorities(ctx, namespace)
	if err != nil {
		return Remains{}, nil, err
	}
	var found Remains
	add := func(machine teardown.Target) {
		if machine.UID != "" && !slices.Contains(found.Machines, machine) {
			found.Machines = append(found.Machines, machine)
		}
	}
	for _, authority := range authorities {
		if authority.Machine.Name == name {
			add(authority.Machine)
		}
	}
	for _, infra := range orphans {
		// A deletion with --cascade=orphan removes the owner reference, and only the authority still has the link.
		if at := slices.IndexFunc(authorities, func(a teardown.Authority) bool { return a.Record.Inventory.Infra == infra.Ref }); at >= 0 && infra.Owner.UID == "" {
			infra.Owner = authorities[at].Machine
		}
		if infra.Owner.Name == name || infra.Ref.Name == name {
			found.Paused = append(found.Paused, infra)
			add(infra.Owner)
		}
	}
	helpers := helperPods{}
	for _, authority := range authorities {
		if slices.Contains(found.Machines, authority.Machine) {
			helpers.add(authority.Machine, authority.Record)
		}
	}
	return found, helpers, nil
}

// clearRemains drops the authorities first, since nothing else stops the run of a Machine that has no record any more.
func (r Releaser) clearRemains(ctx context.Context, remains Remains) error {
	for _, infra := range remains.Paused {
		// The rival's run has its authority in another namespace, and would go on.
		if rival, err := r.Installation.Rival(ctx, infra.Owner, ""); err != nil {
			return err
		} else if rival != nil {
			return fmt.Errorf("cannot lift the pause of %s: %s. Fix: %s", infra.Ref, rival, rival.Fix())
		}
	}
	var faults error
	for _, machine := range remains.Machines {
		faults = errors.Join(faults, r.dropLeases(ctx, machine))
	}
	for _, infra := range remains.Paused {
		faults = errors.Join(faults, unpause(ctx, r.API, infra.Ref))
	}
	return faults
}

// unpause tries again when the provider has written the object in between.
func unpause(ctx context.Context, api machines.API, infra teardown.ObjectRef) error {
	for {
		if err := api.Unpause(ctx, infra); !errors.Is(err, teardown.ErrChanged) {
			return err
		}
	}
}

// Cost says what follows once an orphaned pause is lifted.
func Cost(infra teardown.Infra) string {
	if infra.Going() {
		return "its provider then destroys the VM, with no drain and no quorum guard"
	}
	return "its provider then destroys the VM once that object is deleted, with no drain and no quorum guard"
}
