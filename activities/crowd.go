package activities

import (
	"context"

	"github.com/decom/decom/internal/teardown"
)

// awaitPlace lets the deleted workers of one cluster make their attempts a few at a time. Hundreds at once would
// slow the management API down until every attempt timed out. Control planes and remediations never wait here.
func (e *execution) awaitPlace(ctx context.Context) (leave func(), _ error) {
	target := e.input.Machine
	cluster := target.Namespace + "/" + target.Cluster
	if e.known.ControlPlane || e.input.Trigger == teardown.Remediation || !e.knownWorker() && e.crowds.Full(cluster) && e.isControlPlane(ctx) {
		return func() {}, nil
	}
	return e.crowds.Enter(ctx, cluster)
}

// knownWorker is false until an attempt has read the Machine.
func (e *execution) knownWorker() bool { return e.known.ClusterUID != "" && !e.known.ControlPlane }

func (e *execution) isControlPlane(ctx context.Context) bool {
	ctx, cancel := context.WithTimeout(ctx, attemptTimeout)
	defer cancel()
	m, err := e.Machines.Find(ctx, e.input.Machine.Namespace, e.input.Machine.Name)
	return err == nil && m.ControlPlane
}
