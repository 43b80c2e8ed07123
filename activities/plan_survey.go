package activities

import (
	"context"

	"github.com/decom/decom/internal/check"
	"github.com/decom/decom/internal/cloud"
	"github.com/decom/decom/internal/teardown"
	"github.com/decom/decom/internal/workload"
)

// Survey reads a Machine, and returns the connections that its run would make, for `decom check`.
// They refuse every change.
func (a *Activities) Survey(ctx context.Context, target teardown.Target) (check.Survey, error) {
	p := a.newPlanner(teardown.Request{Machine: target, Trigger: teardown.Deletion})
	if err := p.readMachine(ctx); err != nil {
		return nil, err
	}
	return survey{p}, p.adoptRecord()
}

type survey struct{ p *planner }

func (s survey) Machine() teardown.Machine { return s.p.machine }
func (s survey) Close()                    { s.p.close() }

func (s survey) Workload(ctx context.Context) (*workload.Cluster, error) {
	return s.p.workloadCluster(ctx)
}

func (s survey) Etcd(ctx context.Context) (teardown.Membership, error) { return s.p.seeEtcd(ctx) }

func (s survey) Cloud(ctx context.Context) (teardown.Instance, cloud.Session, error) {
	session, err := s.p.cloudSession(ctx)
	return s.p.inventory.Instance, session, err
}
