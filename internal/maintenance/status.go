package maintenance

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"

	"github.com/decom/decom/internal/api/v1alpha1"
	"github.com/decom/decom/internal/kube"
	"github.com/decom/decom/internal/teardown"
)

// Progress sums up a status.
func Progress(status v1alpha1.MaintenanceStatus) teardown.MaintenanceProgress {
	return teardown.MaintenanceProgress{
		Phase: string(status.Phase), Message: status.Message,
		Total: int(status.Total), Done: int(status.Done), Skipped: int(status.Skipped), Failed: int(status.Failed),
	}
}

func (p *pass) show(phase v1alpha1.MaintenancePhase, message string) {
	p.status.Phase, p.status.Message = phase, message
}

func (p *pass) showObstacle(err error) {
	if blocker := teardown.AsBlocker(err); blocker != nil {
		p.show(v1alpha1.MaintenanceBlocked, blocker.Error())
	} else {
		p.show(v1alpha1.MaintenanceWaiting, err.Error())
	}
}

// showUnderWay names the machines under way, or the first of them that is blocked. besides says why no other is begun.
func (p *pass) showUnderWay(busy []*v1alpha1.MaintainedMachine, besides string) {
	p.show(v1alpha1.MaintenanceRunning, "under way: "+teardown.Some(names(busy)))
	if i := slices.IndexFunc(busy, func(entry *v1alpha1.MaintainedMachine) bool { return teardown.ShowsBlocker(entry.Message) }); i >= 0 {
		p.show(v1alpha1.MaintenanceBlocked, "Machine "+busy[i].Name+" is "+busy[i].Message)
	}
	if besides != "" {
		p.status.Message = besides + "; " + p.status.Message
	}
}

func names(entries []*v1alpha1.MaintainedMachine) (names []string) {
	for _, entry := range entries {
		names = append(names, entry.Name)
	}
	return names
}

// tally words the end of a Maintenance that has come to every machine.
func (p *pass) tally() string {
	text := p.object.Spec.Action.Past() + " " + teardown.Count(len(p.status.In(v1alpha1.MachineDone)), "machine")
	for _, phase := range []v1alpha1.MachinePhase{v1alpha1.MachineSkipped, v1alpha1.MachineFailed} {
		if entries := p.status.In(phase); len(entries) > 0 {
			text += fmt.Sprintf("; %s: %s", strings.ToLower(string(phase)), teardown.Some(names(entries)))
		}
	}
	return text
}

// stamp returns the time as the API server stores it.
func stamp() *metav1.Time { return timeOrNil(time.Now().Truncate(time.Second)) }

func timeOrNil(t time.Time) *metav1.Time {
	if t.IsZero() {
		return nil
	}
	return new(metav1.NewTime(t))
}

// summarise derives the counts and the condition from the phase and the machines.
func summarise(status *v1alpha1.MaintenanceStatus, generation int64) {
	count := func(phase v1alpha1.MachinePhase) int32 { return int32(len(status.In(phase))) }
	status.ObservedGeneration, status.Total, status.UnderWay = generation, int32(len(status.Machines)), names(status.In(v1alpha1.MachineBegun))
	status.Done, status.Skipped, status.Failed = count(v1alpha1.MachineDone), count(v1alpha1.MachineSkipped), count(v1alpha1.MachineFailed)
	status.Message = teardown.Clip(teardown.OneLine(status.Message), 2000)
	if status.CompletionTime = cmp.Or(status.CompletionTime, stamp()); !status.Phase.Ended() {
		status.CompletionTime = nil
	}
	complete := metav1.Condition{Type: v1alpha1.CompleteCondition, Status: metav1.ConditionFalse, Reason: string(status.Phase), ObservedGeneration: generation}
	if status.Phase == v1alpha1.MaintenanceDone {
		complete.Status = metav1.ConditionTrue
	}
	meta.SetStatusCondition(&status.Conditions, complete)
}

// store writes the status, unless the object has changed since it was read.
func (p *pass) store(ctx context.Context) error {
	if p.status.Phase.Ended() {
		p.keepsTurn = false
	} else if len(p.busy()) > 0 || len(p.machines) == 0 {
		// A pass that could not read the machines does not know that none is under way.
		p.keepsTurn = p.keepsTurn || p.object.Status.HasTurn
	}
	p.status.HasTurn = p.keepsTurn
	summarise(&p.status, p.object.Generation)
	if equality.Semantic.DeepEqual(p.status, p.object.Status) {
		return nil
	}
	if err := p.halted(ctx); err != nil {
		return err
	}
	p.object.Status = *p.status.DeepCopy()
	return failed("updating", p.object, p.Runner.Management.Status().Update(ctx, p.object))
}

// hold places the finalizer, before the first mark.
func (p *pass) hold(ctx context.Context) error {
	return editFinalizer(ctx, p.Runner.Management, p.object, controllerutil.AddFinalizer)
}

// letGo takes the finalizer off a Maintenance that has ended, so that it can be deleted when no decom runs.
func (p *pass) letGo(ctx context.Context) error {
	if !controllerutil.ContainsFinalizer(p.object, v1alpha1.MaintenanceFinalizer) {
		return nil
	}
	// A late pass that has marked a Node just before the end was stored could not see that coming.
	if err := p.markNodes(ctx, nil); err != nil {
		return err
	}
	return editFinalizer(ctx, p.Runner.Management, p.object, controllerutil.RemoveFinalizer)
}

func editFinalizer(ctx context.Context, c client.Client, object *v1alpha1.Maintenance, edit func(client.Object, string) bool) error {
	before := object.DeepCopy()
	if !edit(object, v1alpha1.MaintenanceFinalizer) {
		return nil
	}
	return failed("patching", object, c.Patch(ctx, object, client.MergeFromWithOptions(before, client.MergeFromWithOptimisticLock{})))
}

func failed(action string, object *v1alpha1.Maintenance, err error) error {
	if err == nil {
		return nil
	}
	// The next pass finds out that the object is gone.
	return cmp.Or(kube.Failed(action+" Maintenance "+object.Namespace+"/"+object.Name, client.IgnoreNotFound(err)), teardown.ErrChanged)
}

// Cancel ends a Maintenance for good, and takes its finalizer off. The caller sees to its marks.
func Cancel(ctx context.Context, c client.Client, object *v1alpha1.Maintenance, why string) error {
	if status := &object.Status; !status.Phase.Ended() {
		for _, entry := range status.In(v1alpha1.MachineBegun) {
			entry.Move(v1alpha1.MachineSkipped, why)
		}
		status.Phase, status.Message, status.HasTurn = v1alpha1.MaintenanceCancelled, why, false
		status.NextWindow, status.WaitingSince = nil, nil
		summarise(status, object.Generation)
		if err := failed("updating", object, c.Status().Update(ctx, object)); err != nil {
			return err
		}
	}
	return editFinalizer(ctx, c, object, controllerutil.RemoveFinalizer)
}
