package cli

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/decom/decom/internal/api/v1alpha1"
	"github.com/decom/decom/internal/assignment"
	"github.com/decom/decom/internal/runs"
	"github.com/decom/decom/internal/teardown"
)

const rolloutCause = "rollout"

// These are states of a Maintenance that no run has.
const (
	failed  runs.State = "failed"
	refused runs.State = "refused"
)

// batch is a Maintenance or a rollout, which a list shows as one thing.
type batch struct {
	namespace, cluster, owner, cause string
	state                            runs.State
	progress, detail                 string
	started, finished                time.Time
}

func (b batch) has(run runs.Run) bool {
	return run.Machine.Namespace == b.namespace && run.Machine.Cluster == b.cluster && causeOf(run) == b.cause && (b.cause != rolloutCause || run.Owner == b.owner)
}

func (b batch) needsPerson() bool {
	return slices.Contains([]runs.State{runs.Blocked, runs.Paused, failed, refused}, b.state)
}

// batches returns the Maintenances that are at work, need a person or have one of the runs, and the runs' rollouts. With an
// error it returns those that it could read.
func (c managementCluster) batches(ctx context.Context, namespace string, all []runs.Run) (batches []batch, _ error) {
	ctx, cancel := context.WithTimeout(ctx, temporalTimeout)
	defer cancel()
	objects, fault := assignment.List(ctx, c.client, namespace)
	for _, object := range objects {
		if b := maintenanceBatch(object); !object.Settled() || b.needsPerson() || slices.ContainsFunc(all, b.has) {
			batches = append(batches, b)
		}
	}
	machines := map[string][]teardown.Machine{}
	for _, run := range all {
		if causeOf(run) != rolloutCause || slices.ContainsFunc(batches, func(b batch) bool { return b.has(run) }) {
			continue
		}
		if _, listed := machines[run.Machine.Namespace]; !listed {
			found, err := c.apis.All(ctx, run.Machine.Namespace)
			if err != nil {
				return batches, err
			}
			machines[run.Machine.Namespace] = found
		}
		batches = append(batches, rolloutBatch(run, all, machines[run.Machine.Namespace]))
	}
	return batches, fault
}

func maintenanceBatch(object v1alpha1.Maintenance) batch {
	status := object.Status
	b := batch{
		namespace: object.Namespace, cluster: object.Spec.ClusterName, cause: "Maintenance " + object.Name, started: object.CreationTimestamp.Time,
		state: runs.State(strings.ToLower(string(cmp.Or(status.Phase, v1alpha1.MaintenanceWaiting)))), detail: sentences(cmp.Or(status.Message, notTaken), object.Spec.Reason),
		progress: fmt.Sprintf("%d of %d %s", status.Done, status.Total, object.Spec.Action.Past()),
	}
	if status.CompletionTime != nil {
		b.finished = status.CompletionTime.Time
	}
	return b
}

// rolloutBatch returns the rollout that a run is part of. Cluster API does not say when one began, so that is taken from
// the runs.
func rolloutBatch(of runs.Run, all []runs.Run, machines []teardown.Machine) batch {
	b := batch{namespace: of.Machine.Namespace, cluster: of.Machine.Cluster, owner: of.Owner, cause: rolloutCause, state: runs.Done, started: of.Started}
	var old, fresh, available int
	for _, m := range machines {
		switch {
		case m.Target.Cluster != b.cluster || m.TopOwner != b.owner:
		case m.Outdated:
			old++
		case m.InService():
			available++
			fallthrough
		default:
			fresh++
		}
	}
	b.progress, b.detail = fmt.Sprintf("%d of %d up to date", fresh, old+fresh), fmt.Sprintf("%s to go; %d of the new are available", teardown.Count(old, "old machine"), available)
	for _, run := range all {
		if b.has(run) {
			b.started, b.finished = slices.MinFunc([]time.Time{b.started, run.Started}, time.Time.Compare), later(b.finished, run.Finished)
			if run.Open() && !b.needsPerson() {
				b.state = run.State
			}
		}
	}
	if old > 0 && b.state == runs.Done {
		b.state = runs.Running
	}
	if b.state != runs.Done {
		b.finished = time.Time{}
	}
	return b
}
