package activities

import (
	"context"

	"github.com/decom/decom/internal/cloud"
	"github.com/decom/decom/internal/machines"
	"github.com/decom/decom/internal/step"
	"github.com/decom/decom/internal/teardown"
	"github.com/decom/decom/internal/workload"
)

// Survey makes the connections that a Machine's run would make, so that `decom check` can try them.
type Survey struct{ connections *connections }

type connections struct {
	step.Survey
	machines machines.API
	workload *workload.Cluster
}

// Survey reads the Machine. The result must be closed.
func (a *Activities) Survey(ctx context.Context, target teardown.Target) (Survey, error) {
	runner, err := a.runner()
	if err != nil {
		return Survey{}, err
	}
	survey, err := runner.Survey(ctx, target)
	return Survey{&connections{Survey: survey, machines: a.Machines}}, err
}

// Machine returns the reading.
func (s Survey) Machine() teardown.Machine { return s.connections.Machine() }

// Workload connects to the Machine's own cluster.
func (s Survey) Workload(ctx context.Context) (*workload.Cluster, error) {
	c := s.connections
	if c.workload != nil {
		return c.workload, nil
	}
	config, err := c.machines.Workload(ctx, c.Machine().Target)
	if err != nil {
		return nil, err
	}
	c.workload, err = workload.Connect(config)
	return c.workload, err
}

// Etcd lists the members of that cluster's etcd.
func (s Survey) Etcd(ctx context.Context) (teardown.Membership, error) {
	return s.connections.Etcd(ctx)
}

// Cloud asks the cloud about the Machine's VM. The session is nil if decom cannot act there.
func (s Survey) Cloud(ctx context.Context) (teardown.Instance, teardown.Power, cloud.Session, error) {
	return s.connections.Cloud(ctx)
}

// Close ends the connections.
func (s Survey) Close() {
	s.connections.Close()
	if cluster := s.connections.workload; cluster != nil {
		cluster.Close()
	}
}
