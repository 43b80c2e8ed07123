package capi

import (
	"context"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"

	"github.com/decom/decom/internal/kube"
	"github.com/decom/decom/internal/teardown"
)

const (
	// leftSetAnnotation keeps the value of the label that decom has taken off, and newestAnnotation has SetMarks.Newest.
	leftSetAnnotation = "decom.dev/machine-template-hash"
	newestAnnotation  = "decom.dev/newest-machine"
	// goesForPrefix begins decom's value of Cluster API's annotation delete-machine. SetMarks.GoesFor follows.
	goesForPrefix = ours + ":"
)

func describeSet(machine *clusterv1.Machine) (set teardown.SetMarks) {
	_, set.Left = machine.Annotations[leftSetAnnotation]
	set.Outside = set.Left && !metav1.HasLabel(machine.ObjectMeta, clusterv1.MachineDeploymentUniqueLabel)
	// Without the time, every other Machine of the set counts as a possible replacement, and the newest goes.
	set.Newest, _ = time.Parse(time.RFC3339, machine.Annotations[newestAnnotation])
	var value string
	value, set.GoesFirst = machine.Annotations[clusterv1.DeleteMachineAnnotation]
	if uid, own := strings.CutPrefix(value, goesForPrefix); own {
		set.GoesFor = uid
	}
	return set
}

// goFirst makes a scale-down prefer the Machine, unless somebody else has seen to that.
func goFirst(machine *clusterv1.Machine, run teardown.Target) {
	if !describeSet(machine).GoesFirst {
		metav1.SetMetaDataAnnotation(&machine.ObjectMeta, clusterv1.DeleteMachineAnnotation, goesForPrefix+run.UID)
	}
}

// LeaveSet implements machines.Fleets. The same write marks the Machine to go first, since a stale pass of the set can put
// the label back, and must not then delete another.
func (a *API) LeaveSet(ctx context.Context, m teardown.Machine, newest time.Time) error {
	machine, err := a.stillLive(ctx, m)
	if err != nil {
		return err
	}
	hash, inside := machine.Labels[clusterv1.MachineDeploymentUniqueLabel]
	if !inside {
		return teardown.ErrChanged
	}
	before := machine.DeepCopy()
	if !describeSet(machine).Left {
		metav1.SetMetaDataAnnotation(&machine.ObjectMeta, newestAnnotation, newest.UTC().Format(time.RFC3339))
	}
	metav1.SetMetaDataAnnotation(&machine.ObjectMeta, leftSetAnnotation, hash)
	goFirst(machine, m.Target)
	delete(machine.Labels, clusterv1.MachineDeploymentUniqueLabel)
	return kube.Failed("taking Machine "+m.Target.String()+" out of its MachineSet", a.Patch(ctx, before, machine))
}

// RejoinSet implements machines.Fleets.
func (a *API) RejoinSet(ctx context.Context, m teardown.Machine, surplus *teardown.Machine) error {
	machine, err := a.stillLive(ctx, m)
	if err != nil || !describeSet(machine).Left {
		return err
	}
	goesItself := surplus != nil && surplus.Target == m.Target
	if surplus != nil && !goesItself {
		if err := a.markSurplus(ctx, *surplus, m.Target); err != nil {
			return err
		}
	}
	before := machine.DeepCopy()
	if !goesItself && describeSet(machine).GoesFor == m.Target.UID {
		delete(machine.Annotations, clusterv1.DeleteMachineAnnotation)
	}
	metav1.SetMetaDataLabel(&machine.ObjectMeta, clusterv1.MachineDeploymentUniqueLabel, machine.Annotations[leftSetAnnotation])
	delete(machine.Annotations, leftSetAnnotation)
	delete(machine.Annotations, newestAnnotation)
	return kube.Failed("putting Machine "+m.Target.String()+" back in its MachineSet", a.Patch(ctx, before, machine))
}

func (a *API) markSurplus(ctx context.Context, surplus teardown.Machine, run teardown.Target) error {
	machine, err := a.same(ctx, surplus.Target)
	if err != nil {
		return err
	}
	if machine.DeletionTimestamp != nil || describeSet(machine).GoesFor != surplus.Set.GoesFor {
		// The set, or another Machine's run, has taken this one meanwhile.
		return teardown.ErrChanged
	}
	before := machine.DeepCopy()
	goFirst(machine, run)
	return kube.Failed("marking Machine "+surplus.Target.String()+" for its MachineSet's scale-down", a.Patch(ctx, before, machine))
}

// KeepInSet implements machines.Fleets.
func (a *API) KeepInSet(ctx context.Context, m teardown.Machine) error {
	machine, err := a.stillLive(ctx, m)
	if err != nil {
		return err
	}
	if set := describeSet(machine); set.Left || set.GoesFor != m.Set.GoesFor {
		return teardown.ErrChanged
	}
	before := machine.DeepCopy()
	delete(machine.Annotations, clusterv1.DeleteMachineAnnotation)
	return kube.Failed("taking the mark for a scale-down off Machine "+m.Target.String(), a.Patch(ctx, before, machine))
}

// DeleteReplaced implements machines.Fleets.
func (a *API) DeleteReplaced(ctx context.Context, m teardown.Machine) error {
	return a.deleteIf(ctx, m, func(machine *clusterv1.Machine) bool { return m.ControlPlane || describeSet(machine).Outside })
}
