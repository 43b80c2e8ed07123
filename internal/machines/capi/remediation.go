package capi

import (
	"context"

	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/decom/decom/internal/api/v1alpha1"
	"github.com/decom/decom/internal/kube"
	"github.com/decom/decom/internal/machines"
	"github.com/decom/decom/internal/teardown"
)

// AskOwner implements machines.Remediator. An owner acts when the health check's own condition is False too, so
// a machine that recovers is safe at once.
func (a *API) AskOwner(ctx context.Context, m teardown.Machine, why string) error {
	return a.editConditions(ctx, m, func(conditions *[]metav1.Condition) bool {
		return !meta.IsStatusConditionFalse(*conditions, clusterv1.MachineOwnerRemediatedCondition) &&
			meta.SetStatusCondition(conditions, metav1.Condition{
				Type: clusterv1.MachineOwnerRemediatedCondition, Status: metav1.ConditionFalse,
				Reason: clusterv1.MachineOwnerRemediatedWaitingForRemediationReason, Message: "decom: " + why,
			})
	})
}

// Retract implements machines.Remediator.
func (a *API) Retract(ctx context.Context, m teardown.Machine) error {
	return a.editConditions(ctx, m, func(conditions *[]metav1.Condition) bool {
		return meta.RemoveStatusCondition(conditions, clusterv1.MachineOwnerRemediatedCondition)
	})
}

// DropVerdict implements machines.Remediator. A Machine is Ready without the condition, and only a health check may
// say that it is True.
func (a *API) DropVerdict(ctx context.Context, m teardown.Machine) error {
	return a.editConditions(ctx, m, func(conditions *[]metav1.Condition) bool {
		return meta.RemoveStatusCondition(conditions, clusterv1.MachineHealthCheckSucceededCondition)
	})
}

func (a *API) editConditions(ctx context.Context, m teardown.Machine, change func(*[]metav1.Condition) bool) error {
	machine, err := a.stillLive(ctx, m)
	if err != nil {
		return err
	}
	before := machine.DeepCopy()
	if !change(&machine.Status.Conditions) {
		return nil
	}
	err = a.Client.Status().Patch(ctx, machine, client.MergeFromWithOptions(before, client.MergeFromWithOptimisticLock{}))
	return kube.Failed("setting a condition of Machine "+m.Target.String(), err)
}

// DeleteOwnerless implements machines.Remediator.
func (a *API) DeleteOwnerless(ctx context.Context, m teardown.Machine) error {
	return a.deleteIf(ctx, m, func(machine *clusterv1.Machine) bool {
		health := describeHealth(machine)
		return health.Owner == "" && health.CheckFailed
	})
}

// SetStatus implements machines.Remediator.
func (a *API) SetStatus(ctx context.Context, m teardown.Machine, status machines.RemediationStatus) error {
	request, err := a.request(ctx, a.Client, m)
	if request == nil {
		return err
	}
	before := request.DeepCopy()
	condition := metav1.Condition{
		Type: v1alpha1.RemediatedCondition, Status: metav1.ConditionFalse, Reason: string(status.Phase),
		Message: teardown.Clip(status.Message, 1000), ObservedGeneration: request.Generation,
	}
	if status.Phase == machines.Cured {
		condition.Status = metav1.ConditionTrue
	}
	request.Status.Phase, request.Status.Reboots = string(status.Phase), int32(status.Reboots)
	meta.SetStatusCondition(&request.Status.Conditions, condition)
	if equality.Semantic.DeepEqual(before.Status, request.Status) {
		return nil
	}
	err = a.Client.Status().Update(ctx, request)
	return kube.Failed("updating "+requestKind+" "+m.Target.String(), client.IgnoreNotFound(err))
}
