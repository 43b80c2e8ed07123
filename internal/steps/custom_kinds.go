package steps

import (
	"context"
	"fmt"
	"net/http"
	"time"

	"github.com/decom/decom/internal/api/v1alpha1"
	"github.com/decom/decom/internal/custom"
	"github.com/decom/decom/internal/step"
	"github.com/decom/decom/internal/teardown"
	"github.com/decom/decom/internal/webhook"
)

const (
	// callGap is the least time between two calls of a step, however often its Machine changes.
	callGap = time.Second
	// leastPatience is how long a call may take even when the step's timeout is nearly over, or has passed.
	leastPatience = 5 * time.Second
)

// customPass is one pass at a custom step whose point has come.
type customPass struct {
	v        *step.View
	entry    teardown.CustomStep
	spec     v1alpha1.CustomStepSpec
	deadline time.Time
}

func (p customPass) run(ctx context.Context) step.Decision {
	switch {
	case p.spec.HTTP != nil:
		return p.call(ctx)
	case p.spec.Job != nil:
		return p.runJob(ctx)
	case p.spec.Workflow != nil:
		return p.runChild(ctx)
	}
	return step.Wait(teardown.Block(teardown.ReasonCustomStep, "CustomStep "+p.entry.Name+" is of a kind that this decom does not know", "upgrade decom"))
}

func (p customPass) request() teardown.CustomRequest {
	return p.entry.Request(p.v.Machine.Target, p.v.Inventory)
}

func (p customPass) done(ctx context.Context, format string, args ...any) step.Decision {
	return endCustom(ctx, p.v, teardown.Did(teardown.Decom, fmt.Sprintf(format, args...)))
}

// backOff leaves a receiver alone for as long as it asks, but not past the time when the policy is due.
func (p customPass) backOff(asked time.Duration) {
	if rest := time.Until(p.deadline); rest > 0 {
		asked = min(asked, rest)
	}
	p.v.BackOff(max(asked, callGap))
}

func (p customPass) call(ctx context.Context) step.Decision {
	endpoint, err := p.v.Endpoint(ctx, *p.spec.HTTP)
	if err != nil {
		return step.Wait(ownFault(err))
	}
	patience := webhook.Timeout
	if p.spec.OnFailure == v1alpha1.Continue || time.Now().Before(p.deadline) {
		patience = max(time.Until(p.deadline), leastPatience)
	}
	switch answer, answered := p.v.Answer(); {
	case !answered:
		return step.Do(step.Call(endpoint, p.request(), patience))
	case answer.Status == http.StatusAccepted:
		p.backOff(answer.RetryAfter)
		return step.Wait(&teardown.Waiting{For: endpoint.Host() + " to finish, which answers 202", Fix: "find out from the receiver what holds it up; the step goes on by itself"})
	default:
		return p.done(ctx, "%s answered %d", endpoint.Host(), answer.Status)
	}
}

func (p customPass) runJob(ctx context.Context) step.Decision {
	v, try := p.v, p.v.Input().Custom.Try
	job, state := custom.JobOf(p.entry, v.Machine.Target), custom.JobState{}
	var err error
	if p.entry.JobNamespace != "" {
		state, err = v.Job(ctx, job)
	}
	logs := fmt.Sprintf("`kubectl describe job -n %s %s` in the workload cluster", job.Namespace, job.Name)
	switch {
	case err != nil:
		return step.Wait(err)
	case state.UID == "":
		return p.createJob(ctx, job)
	case state.Complete:
		return p.done(ctx, "%s is complete", job)
	case state.Failure != "" && try != "" && try != state.Try && !state.Deleting:
		return step.Do(step.DeleteJob(job, state))
	case state.Failure != "" && !state.Deleting:
		return step.Wait(teardown.Block(teardown.ReasonCustomStep, fmt.Sprintf("%s has failed: %s", job, state.Failure), "see why with "+logs+", and remove the cause; a retry runs the Job again"))
	}
	return step.Wait(&teardown.Waiting{
		For: job.String() + " to complete", Fix: "see what holds it up with " + logs,
		Cause: fmt.Sprintf("%s active, %d failed", teardown.Count(state.ActivePods, "Pod"), state.FailedPods),
	}).Assuming((*step.Assumptions).JobCompletes)
}

func (p customPass) createJob(ctx context.Context, job teardown.ObjectRef) step.Decision {
	if namespace := p.spec.Job.Namespace; namespace != p.entry.JobNamespace {
		p.entry.JobNamespace = namespace
		return step.Do(step.SaveCustomEntry(p.entry))
	}
	order := custom.JobOrder{Ref: job, Step: *p.spec.Job, Request: p.request(), Try: p.v.Input().Custom.Try}
	if p.spec.Job.OnNode {
		node, own, err := OwnNode(ctx, p.v)
		if err != nil {
			return step.Wait(err)
		}
		if !own {
			return step.Wait(teardown.Block(teardown.ReasonCustomStep, "Node "+p.v.Inventory.NodeName+" is gone, so no Job can run on it", "do the step's work in another way, and skip it"))
		}
		order.Node = node
	}
	return step.Do(step.CreateJob(order))
}

func (p customPass) runChild(ctx context.Context) step.Decision {
	wanted := teardown.Child{Type: p.spec.Workflow.Type, TaskQueue: p.spec.Workflow.TaskQueue, Input: p.request()}
	history := "`temporal workflow show -w " + wanted.WorkflowID() + "`"
	switch child := p.v.Child(); {
	case child == nil:
		return step.Do(step.StartChild(wanted))
	case !child.Ended:
		return step.Wait(&teardown.Waiting{
			For: fmt.Sprintf("workflow %s on task queue %s to complete", child.Type, child.TaskQueue), Fix: "check that a worker polls that task queue, and see " + history,
		})
	case child.Failure != "":
		return step.Wait(teardown.Block(teardown.ReasonCustomStep, fmt.Sprintf("workflow %s has failed: %s", child.Type, child.Failure),
			"see why with "+history+", and remove the cause; a retry runs the workflow again"))
	default:
		return p.done(ctx, "workflow %s has completed", child.Type)
	}
}
