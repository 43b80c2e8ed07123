package clusterapi

import (
	"context"
	"errors"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/decom/decom/internal/machines"
	"github.com/decom/decom/internal/step"
	"github.com/decom/decom/internal/steps"
	"github.com/decom/decom/internal/teardown"
	"github.com/decom/decom/internal/workload"
)

// volumeGrace is how long a volume may take to detach before that is shown as a blocker.
const volumeGrace = 10 * time.Second

// There is no Node of this Machine's to drain.
var (
	errNodeGone     = errors.New("the Node is gone")
	errNodeReplaced = errors.New("another Node has taken its name")
)

// drain empties the Node and then releases the pre-drain hook, so that Cluster API finds nothing left to do.
func drain(ctx context.Context, v *step.View) step.Decision {
	m := v.Machine
	// Where leave-etcd has nothing to do, one write releases both hooks.
	release := machines.Edit{ReleaseDrain: true, ReleaseTerminate: m.NoEtcd() != "" && !steps.HasBalancer(v) && !providerGoesFirst(v)}
	switch released := step.Do(step.Edit(release, nil)); {
	case v.Trigger == teardown.InfraDeletion:
		return step.Skip("the Machine is not deleting")
	case m.NoDrain() != "":
		return released.AndEnd(teardown.Skip(m.NoDrain()))
	case !m.Holds.Drain && !m.Record.DrainStarted.IsZero():
		return released.AndEnd(teardown.Did(teardown.Decom, "the Node was drained before this step was restarted"))
	case !m.Holds.Drain:
		return released.AndEnd(steps.LeftTo("Cluster API", "decom's pre-drain hook is not on the Machine"))
	}
	if d := balancer().WatchDetached(ctx, v); d.Decided() {
		return d
	}
	if len(m.Holds.OthersDrain) > 0 {
		return step.Wait(teardown.ForeignHooks("pre-drain", m.Holds.OthersDrain)).
			Assuming(func(a *step.Assumptions) { a.Machine.Holds.OthersDrain = nil })
	}

	pass := &drainPass{v: v, podsStarted: m.Record.DrainStarted, volumesStarted: m.Record.VolumesStarted}
	if d := pass.emptyNode(ctx); d.Decided() {
		return d.Catch(func(err error) step.Decision { return pass.interrupted(err, release) })
	}
	summary := "evicted " + teardown.Count(v.Evicted(), "Pod")
	if m.Drain.SkipPods {
		summary = "the Machine's annotation excludes its Pods; its volumes are detached"
	}
	if pass.timedOut != "" {
		summary += "; " + pass.timedOut
		release.SkipNativeDrain = true
	}
	return step.Do(step.Edit(release, pass.saveClocks)).AndEnd(teardown.Did(teardown.Decom, summary))
}

// drainPass is one look at the Pods and then the volumes, with the clocks of the Machine's two timeouts. The clocks
// are read first, so that they run while the workload API is down.
type drainPass struct {
	v                           *step.View
	podsStarted, volumesStarted time.Time
	// timedOut says what the drain has given up on.
	timedOut string
}

func (p *drainPass) saveClocks(record *teardown.Record) {
	record.DrainStarted, record.VolumesStarted = p.podsStarted, p.volumesStarted
}

// interrupted decides for a drain that cannot end in this pass, or has no Node.
func (p *drainPass) interrupted(err error, release machines.Edit) step.Decision {
	if errors.Is(err, errNodeGone) || errors.Is(err, errNodeReplaced) {
		// Cluster API would drain the other machine's Node, since it goes by name.
		release.SkipNativeDrain = errors.Is(err, errNodeReplaced)
		return step.Do(step.Edit(release, p.saveClocks)).AndEnd(teardown.Skip(err.Error()))
	}
	if errors.As(err, new(*teardown.Stop)) {
		return step.Wait(err)
	}
	d := step.Do(step.Record(p.saveClocks)).AndWait(err)
	if timeout := p.v.Machine.Drain.PodsTimeout; timeout > 0 && teardown.HasReason(err, teardown.ReasonEviction) {
		d = d.Noting(fmt.Sprintf("The drain would give up on its Pods after the Machine's timeout of %s, and the run would go on.", timeout))
	}
	return d
}

// emptyNode lets its caller go on once nothing is left to wait for.
func (p *drainPass) emptyNode(ctx context.Context) step.Decision {
	settings := p.v.Machine.Drain
	if p.podsStarted.IsZero() {
		teardown.Elapsed(&p.v.Clocks.Drain)
		p.podsStarted = p.v.Clocks.Drain
	}
	switch {
	case settings.SkipPods:
	case p.passed(p.podsStarted, settings.PodsTimeout) &&
		(p.volumesStarted.IsZero() || p.volumesStarted.Sub(p.podsStarted) >= settings.PodsTimeout):
		p.timedOut = fmt.Sprintf("gave up on the remaining Pods after the Machine's timeout of %s", settings.PodsTimeout)
	case p.volumesStarted.IsZero():
		if d := evict(ctx, p.v); d.Decided() {
			return d
		}
	}
	if settings.SkipVolumes {
		return step.Decision{}
	}
	waited := teardown.Elapsed(&p.volumesStarted)
	if p.passed(p.volumesStarted, settings.VolumesTimeout) {
		p.timedOut = fmt.Sprintf("gave up on the remaining volumes after the Machine's timeout of %s", settings.VolumesTimeout)
		return step.Decision{}
	}
	return awaitVolumes(ctx, p.v, waited)
}

// passed reports whether a timeout is over. If it is still running, the next pass comes no later than its end.
func (p *drainPass) passed(started time.Time, timeout time.Duration) bool {
	if timeout == 0 {
		return false
	}
	deadline := started.Add(timeout)
	if time.Now().Before(deadline) {
		p.v.LookAgainBy(deadline)
		return false
	}
	return true
}

// evict cordons the Node, and evicts one wave of Pods after another.
func evict(ctx context.Context, v *step.View) step.Decision {
	node, err := nodeToDrain(ctx, v)
	if err != nil {
		return step.Wait(err)
	}
	if !node.Spec.Unschedulable {
		return step.Do(step.Cordon(node))
	}
	v.WatchNode()
	wave, err := v.NextWave(ctx, node)
	if err != nil || wave.Await() == nil {
		return step.Wait(err)
	}
	d := step.Wait(wave.Await()).Assuming((*step.Assumptions).PodsEnd)
	if len(wave.Evict) == 0 {
		return d
	}
	return d.After(step.Evict(node, wave, mayForce(ctx, v, node)))
}

// mayForce reports whether Pods may be deleted against their budgets.
func mayForce(ctx context.Context, v *step.View, node *corev1.Node) bool {
	if !v.Machine.Health.Policy.ForceDrainWhenOff || workload.Readiness(node) != corev1.ConditionUnknown {
		return false
	}
	// A silent Node may still be running its Pods. Only the cloud can say that it is not.
	vm, _ := v.VM(ctx)
	return vm.Down()
}

func awaitVolumes(ctx context.Context, v *step.View, waited time.Duration) step.Decision {
	node, err := nodeToDrain(ctx, v)
	if err == nil {
		err = v.AwaitVolumes(ctx, node)
	}
	if !teardown.HasReason(err, teardown.ReasonVolumes) {
		return step.Wait(err)
	}
	if waited < volumeGrace {
		err = teardown.Wait("volumes: %s", teardown.Cause(err))
	}
	return step.Wait(err).Saying("wait for its volumes to be detached").Assuming((*step.Assumptions).VolumesDetach)
}

func nodeToDrain(ctx context.Context, v *step.View) (*corev1.Node, error) {
	switch node, own, err := steps.OwnNode(ctx, v); {
	case err != nil || own:
		return node, err
	case node == nil:
		return nil, errNodeGone
	}
	return nil, errNodeReplaced
}

// skipDrain also keeps Cluster API from waiting for the Pods that the operator gave up on.
func skipDrain(_ context.Context, v *step.View, by string) step.Decision {
	release := step.Edit(machines.Edit{ReleaseDrain: true, SkipNativeDrain: true}, nil)
	return steps.IfSkippable(steps.SkipCase(v), step.Do(release).AndEnd(teardown.Skip(by+"; the remaining Pods end with the VM")))
}
