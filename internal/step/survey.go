package step

import (
	"context"

	"github.com/decom/decom/internal/cloud"
	"github.com/decom/decom/internal/teardown"
)

// Survey makes the connections that a Machine's run would make, so that `decom check` can try them.
type Survey struct{ view *View }

// Survey reads the Machine. The result must be closed.
func (r *Runner) Survey(ctx context.Context, target teardown.Target) (Survey, error) {
	v, err := r.openPlan(ctx, teardown.Request{Machine: target, Trigger: teardown.Deletion})
	if err != nil {
		return Survey{}, err
	}
	return Survey{v}, v.takeInventory(ctx)
}

// Machine returns the reading.
func (s Survey) Machine() teardown.Machine { return s.view.Machine }

// Etcd lists the members of the etcd of the Machine's cluster.
func (s Survey) Etcd(ctx context.Context) (teardown.Membership, error) { return s.view.membership(ctx) }

// Cloud asks the cloud about the Machine's VM. The session is nil if decom cannot act there.
func (s Survey) Cloud(ctx context.Context) (teardown.Instance, teardown.Power, cloud.Session, error) {
	vm, err := s.view.VM(ctx)
	return s.view.Inventory.Instance, vm, s.view.cloud.session, err
}

// Close ends the connections.
func (s Survey) Close() { s.view.close() }
