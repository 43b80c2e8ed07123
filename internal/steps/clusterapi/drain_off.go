package clusterapi

import (
	"context"

	corev1 "k8s.io/api/core/v1"

	nodedrain "github.com/decom/decom/internal/drain"
	"github.com/decom/decom/internal/step"
	"github.com/decom/decom/internal/teardown"
	"github.com/decom/decom/internal/workload"
)

// mayForce reports whether the Node may be put out of service, and its Pods deleted against their budgets.
func mayForce(ctx context.Context, v *step.View, node *corev1.Node) bool {
	if !v.Machine.Health.Policy.ForceDrainWhenOff || workload.Readiness(node) != corev1.ConditionUnknown {
		return false
	}
	// A silent Node may still be running its Pods. Only the cloud can say that it is not.
	vm, _ := v.VM(ctx)
	return vm.Down()
}

// taintOutdated reports whether the Node has decom's out-of-service taint although its VM runs again. Kubernetes would
// go on detaching volumes that may be in use.
func taintOutdated(ctx context.Context, v *step.View, node *corev1.Node) bool {
	if !v.OwnMarks(node).Has(nodedrain.OutOfService) {
		return false
	}
	if workload.Readiness(node) != corev1.ConditionUnknown {
		return true
	}
	vm, _ := v.VM(ctx)
	return vm == teardown.PowerOn
}
