package step

import (
	"context"
	"encoding/json"
	"net/http"
	"time"

	"github.com/decom/decom/internal/custom"
	"github.com/decom/decom/internal/remote"
	"github.com/decom/decom/internal/teardown"
	"github.com/decom/decom/internal/webhook"
)

// Call posts a step's request, waits for at most the given time, and sets Answer.
func Call(endpoint custom.Poster, request teardown.CustomRequest, patience time.Duration) Action {
	return Action{
		describe: "call " + endpoint.Host(),
		apply: confirmed(func(ctx context.Context, w writer) error {
			body, err := json.Marshal(request)
			if err != nil {
				return err
			}
			ctx, cancel := context.WithTimeout(ctx, patience)
			defer cancel()
			answer, err := endpoint.Post(ctx, request.IdempotencyKey, body)
			if err == nil {
				w.custom.answer = known(answer)
			}
			return err
		}),
		assume: func(_ context.Context, v *View) error {
			v.custom.answer = known(webhook.Answer{Status: http.StatusOK})
			return nil
		},
	}
}

// CreateJob creates a step's Job, unless it exists. The inventory must already have its namespace. Job then reads it again.
func CreateJob(order custom.JobOrder) Action {
	describe := "run " + order.Ref.String()
	if order.Node != nil {
		describe += " on Node " + order.Node.Name
	}
	return Action{
		describe: describe,
		apply:    confirmed(changeJob(func(ctx context.Context, jobs remote.Jobs) error { return jobs.Create(ctx, order) })),
		assume: func(_ context.Context, v *View) error {
			v.custom.job = known(custom.JobState{UID: "planned", Complete: true})
			return nil
		},
	}
}

// DeleteJob deletes a Job that the View has read. Job then reads it again.
func DeleteJob(job teardown.ObjectRef, state custom.JobState) Action {
	job.UID = state.UID
	return Action{
		describe: "delete " + job.String(),
		apply:    confirmed(changeJob(func(ctx context.Context, jobs remote.Jobs) error { return jobs.Delete(ctx, job) })),
		assume: func(_ context.Context, v *View) error {
			v.custom.job = known(custom.JobState{})
			return nil
		},
	}
}

func changeJob(change func(context.Context, remote.Jobs) error) func(context.Context, writer) error {
	return func(ctx context.Context, w writer) error {
		ctx, cancel := context.WithTimeout(ctx, workloadTimeout)
		defer cancel()
		w.custom.job = reading[custom.JobState]{}
		return change(ctx, w.workload.cluster.Jobs())
	}
}

// childRequest ends an activity whose workflow is to start a child, which only a workflow can do.
type childRequest struct{ child teardown.Child }

func (r *childRequest) Error() string { return "workflow " + r.child.Type + " is to be started" }

// StartChild has the run's workflow start a child. The step then goes on in another activity, in which Child is set.
func StartChild(child teardown.Child) Action {
	return Action{
		describe: "run workflow " + child.Type + " on task queue " + child.TaskQueue,
		apply:    confirmed(func(context.Context, writer) error { return &childRequest{child} }),
		assume: func(_ context.Context, v *View) error {
			v.custom.child = &teardown.ChildState{Type: child.Type, TaskQueue: child.TaskQueue, Ended: true}
			return nil
		},
	}
}

// SaveCustomEntry stores the step's entry in the run's list. If that fails, the next pass goes by what is stored.
func SaveCustomEntry(entry teardown.CustomStep) Action {
	return Action{
		apply: func(ctx context.Context, w writer) error {
			before := w.Inventory.CustomSteps
			w.Inventory.CustomSteps = before.With(entry)
			err := w.save(ctx)
			if err != nil {
				w.Inventory.CustomSteps = before
			}
			return err
		},
		assume: func(_ context.Context, v *View) error {
			v.Inventory.CustomSteps = v.Inventory.CustomSteps.With(entry)
			return nil
		},
	}
}
