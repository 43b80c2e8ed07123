package activities

import (
	"context"

	"github.com/decom/decom/internal/cloud"
	"github.com/decom/decom/internal/teardown"
	"github.com/decom/decom/internal/workload"
)

// Survey makes the connections that a Machine's run would make, for `decom check`. They refuse every change.
type Survey struct{ p *planner }

// Survey reads the Machine. The result must be closed.
func (a *Activities) Survey(ctx context.Context, target teardown.Target) (Survey, error) {
	p := a.newPlanner(teardown.Request{Machine: target, Trigger: teardown.Deletion})
	if err := p.readMachine(ctx); err != nil {
		return Survey{}, err
	}
	return Survey{p}, p.adoptRecord(ctx)
}

// Machine returns the reading.
func (s Survey) Machine() teardown.Machine { return s.p.machine }

// Workload connects to the Machine's own cluster.
func (s Survey) Workload(ctx context.Context) (*workload.Cluster, error) {
	config, err := s.p.Machines.Workload(ctx, s.p.machine.Target)
	if err != nil {
		return nil, err
	}
	return workload.Connect(config)
}

// Etcd lists the members of that cluster's etcd.
func (s Survey) Etcd(ctx context.Context) (teardown.Membership, error) { return s.p.seeEtcd(ctx) }

// Cloud asks the cloud about the Machine's VM. The session is nil if decom cannot act there.
func (s Survey) Cloud(ctx context.Context) (teardown.Instance, teardown.Power, cloud.Session, error) {
	vm, err := s.p.inspect(ctx)
	return s.p.inventory.Instance, vm, s.p.session, err
}

// Close ends the connections.
func (s Survey) Close() { s.p.close() }
