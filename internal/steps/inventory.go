package steps

import (
	"context"
	"fmt"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/decom/decom/internal/step"
	"github.com/decom/decom/internal/teardown"
)

// GoneBeforeMark decides for a first step that finds no Machine. Only an earlier run's authority lets the run go on.
func GoneBeforeMark(v *step.View) step.Decision {
	if v.Authorised() {
		return step.End(teardown.Did(teardown.Decom, "the Machine is gone, so the run goes on from what an earlier one verified"))
	}
	return step.Stop("the Machine was gone before the run could record it")
}

// MarkDeleting stores the inventory, and shows on the Machine that a run is open.
func MarkDeleting(v *step.View, vm teardown.Power) step.Decision {
	instance := v.Inventory.Instance
	planned := fmt.Sprintf("record VM %s (%s) with %s", instance.ID, vm, teardown.Count(len(instance.Observed.NICs), "NIC"))
	if instance.ID == "" {
		planned = "record no VM (" + instance.NoID + ")"
	}
	return step.Do(step.Mark(v, nil)).Saying(planned)
}

// DescribeInventory words what mark-deleting has recorded of m, which is the Machine as that step leaves it.
func DescribeInventory(v *step.View, m teardown.Machine, vm teardown.Power) teardown.Outcome {
	instance := v.Inventory.Instance
	parts := []string{"recorded VM " + instance.ID + " with " + teardown.Count(len(instance.Observed.NICs), "NIC")}
	switch {
	case instance.ID == "":
		parts[0] = "recorded no VM: " + instance.NoID
	case vm != teardown.PowerOn:
		parts[0] += " (" + string(vm) + ")"
	}
	if v.Inventory.EtcdMember != "" {
		parts = append(parts, "etcd member "+v.Inventory.EtcdMember)
	}
	if m.Infra.PausedByDecom {
		parts = append(parts, "provider paused")
	}
	return teardown.Did(teardown.Decom, strings.Join(parts, "; "))
}

// NoReboot is the reboot step of a removal. A reboot cannot help a machine that has been asked to go.
func NoReboot(_ context.Context, v *step.View) step.Decision {
	if v.Trigger == teardown.InfraDeletion {
		return step.Skip(v.Inventory.Infra.String() + " is already deleting")
	}
	return step.Skip("the Machine is already deleting")
}

// OwnNode reads the Node of the Machine's name. own is false if there is none, or if it is another machine's.
func OwnNode(ctx context.Context, v *step.View) (_ *corev1.Node, own bool, _ error) {
	node, err := v.Node(ctx, v.Inventory.NodeName)
	return node, node != nil && v.Machine.OwnsNode(node.Spec.ProviderID), err
}
