package custom

import (
	"context"
	"fmt"

	batchv1 "k8s.io/api/batch/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/decom/decom/internal/teardown"
	"github.com/decom/decom/internal/workload"
)

// Jobs are those of custom steps in one workload cluster.
type Jobs struct{ Cluster *workload.Cluster }

// Read returns the zero state for a Job that does not exist.
func (j Jobs) Read(ctx context.Context, ref teardown.ObjectRef) (JobState, error) {
	var job batchv1.Job
	if err := j.Cluster.Client.Get(ctx, client.ObjectKey{Namespace: ref.Namespace, Name: ref.Name}, &job); err != nil {
		return JobState{}, j.failed("reading "+ref.String(), client.IgnoreNotFound(err))
	}
	return StateOf(&job), nil
}

// Create creates the Job, unless it exists.
func (j Jobs) Create(ctx context.Context, order JobOrder) error {
	job, err := order.Job()
	if err != nil {
		return err
	}
	return j.failed("creating "+order.Ref.String(), client.IgnoreAlreadyExists(j.Cluster.Client.Create(ctx, job)))
}

// Delete deletes the Job that has the reference's UID, and its Pods with it.
func (j Jobs) Delete(ctx context.Context, ref teardown.ObjectRef) error {
	job := &batchv1.Job{ObjectMeta: metav1.ObjectMeta{Namespace: ref.Namespace, Name: ref.Name}}
	err := j.Cluster.Client.Delete(ctx, job, client.PropagationPolicy(metav1.DeletePropagationBackground), client.Preconditions{UID: new(types.UID(ref.UID))})
	return j.failed("deleting "+ref.String(), client.IgnoreNotFound(err))
}

// failed makes the cluster's refusal a failure of the step. A cluster that is away is only an obstacle.
func (j Jobs) failed(action string, err error) error {
	fault := j.Cluster.Failed(action, err)
	if !teardown.HasReason(fault, teardown.ReasonWorkloadAPI) {
		return fault
	}
	failure, reason := workload.Diagnose(err), teardown.ReasonCustomStep
	switch failure.Cause {
	case workload.Unavailable, workload.Throttled:
		reason = teardown.ReasonWorkloadAPI
	case workload.Rejected:
		failure.Fix = "correct the CustomStep, or create the namespace that it names"
	default:
	}
	return teardown.Block(reason, fmt.Sprintf("%s: %s", action, teardown.Clip(failure.Message, 500)), failure.Fix)
}
