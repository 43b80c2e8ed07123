// Package release hands Machines back to their native controller, without Temporal.
package release

import (
	"context"
	"errors"
	"fmt"
	"time"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/decom/decom/internal/machines"
	"github.com/decom/decom/internal/slot"
	"github.com/decom/decom/internal/teardown"
)

// Machine takes all of decom's marks off a Machine. It may be repeated.
func Machine(ctx context.Context, api machines.API, management client.Client, namespace, name string) (teardown.Machine, error) {
	for {
		m, err := api.Find(ctx, namespace, name)
		switch {
		case err != nil:
			return m, err
		case m.Gone:
			return m, fmt.Errorf("there is no Machine %s. Fix: check the name, -n and --context", m.Target)
		case m.Moving:
			return m, fmt.Errorf("cannot release Machine %s while it is being moved. Fix: release its copy in the target cluster", m.Target)
		}
		if err := unmark(ctx, api, management, &m); !errors.Is(err, teardown.ErrChanged) {
			return m, err
		}
	}
}

func unmark(ctx context.Context, api machines.API, management client.Client, m *teardown.Machine) error {
	if err := Holds(ctx, api, m); err != nil || m.Target.API == teardown.Gardener {
		return err
	}
	return errors.Join(slot.Free(ctx, management, m.Target), slot.FreePermit(ctx, management, m.Target))
}

// Holds takes decom's holds, status and pause off a Machine. It writes the record first, since that is what stops
// a run and the starter from marking it again.
func Holds(ctx context.Context, api machines.API, m *teardown.Machine) error {
	record := m.Record
	if record.Open = ""; record.Released.IsZero() {
		record.Released = time.Now().UTC().Truncate(time.Second)
	}
	edit := letGo()
	edit.Record = &record
	if err := api.Edit(ctx, m, edit); err != nil {
		return err
	}
	return api.Unpause(ctx, m.Infra.Ref)
}

func letGo() machines.Edit {
	return machines.Edit{Unmark: true, ReleaseDrain: true, ReleaseTerminate: true, ReleaseFinalizer: true}
}
