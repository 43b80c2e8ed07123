package clusterapi

import (
	"context"
	"errors"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"

	nodedrain "github.com/decom/decom/internal/drain"
	"github.com/decom/decom/internal/machines"
	"github.com/decom/decom/internal/step"
	"github.com/decom/decom/internal/steps"
	"github.com/decom/decom/internal/teardown"
)

const (
	// volumeGrace is how long a volume may take to detach before that is shown as a blocker.
	volumeGrace = 10 * time.Second
	// smoothDrain is a Pod's default grace period.
	smoothDrain = 30 * time.Second
)

// There is no Node of this Machine's to drain.
var (
	errNodeGone     = errors.New("the Node is gone")
	errNodeReplaced = errors.New("another Node has taken its name")
)

func noNode(err error) bool { return errors.Is(err, errNodeGone) || errors.Is(err, errNodeReplaced) }

// drain empties the Node and then releases the pre-drain hook, so that Cluster API finds nothing left to do.
func drain(ctx context.Context, v *step.View) step.Decision {
	return beforeOwnerActs(ctx, v, drainNode(ctx, v))
}

func drainNode(ctx context.Context, v *step.View) step.Decision {
	m := v.Machine
	// Where leave-etcd has nothing to do, one write releases both hooks.
	release := machines.Edit{ReleaseDrain: true, ReleaseTerminate: nothingBeforeTermination(v)}
	// If Cluster API's connection ends at an API server whose member has left, its own look at the Node never returns.
	release.SkipNativeDrain = m.MemberMayLeaveBeforeDrain() && m.NoDrain() == ""
	switch released := step.Do(step.Edit(release, nil)); {
	case v.Trigger == teardown.InfraDeletion:
		return step.Skip("the Machine is not deleting")
	case v.Forced() != nil && !m.Holds.Drain && m.Drain.SkipPods && m.Drain.SkipVolumes:
		// An earlier pass has forced the drain, and has not heard that its write went through.
		return released.AndEnd(*v.Forced())
	case m.NoDrain() != "":
		if m.Infra.Going() && m.ClusterEnding() == "" && m.NodeName != "" && !m.Drain.SkipPods && !v.Inventory.DrainReleased {
			pods, err := remainingPods(ctx, v)
			v.Inventory.Undrained = len(pods) > 0 || err != nil
		}
		return released.AndEnd(teardown.Skip(m.NoDrain()))
	case !m.Holds.Drain && v.Inventory.DrainReleased && (m.Holds.Drained || !m.Holds.Draining):
		return released.AndEnd(teardown.Did(teardown.Decom, "the Node was drained before this step was restarted"))
	case !m.Holds.Drain && m.Holds.Drained:
		return released.AndEnd(steps.LeftTo("Cluster API", "it got past its own drain, since decom's pre-drain hook was not on the Machine"))
	}
	if d := balancer().WatchDetached(ctx, v); d.Decided() {
		return d
	}
	if d := awaitDrainHooks(v); d.Decided() {
		return d
	}
	if !m.Holds.Drain {
		return step.Wait(awaitNativeDrain(ctx, v)).Assuming(func(a *step.Assumptions) { a.Machine.Holds.Drained = true })
	}

	pass := newDrainPass(v)
	if d := pass.vacate(ctx); d.Decided() {
		return d.Catch(func(err error) step.Decision { return pass.interrupted(err, release) })
	}
	summary := "evicted " + teardown.Count(v.Evicted(), "Pod")
	if m.Drain.SkipPods {
		summary = "the Machine's annotation excludes its Pods"
	}
	if len(pass.forced.remarks) > 0 {
		outcome := pass.forced.mark(teardown.Did(teardown.Decom, summary))
		release.SkipNativeDrain = true
		return step.Do(step.KeepForced(outcome), step.Edit(release, pass.saveClocks)).AndEnd(outcome)
	}
	if m.Drain.SkipPods {
		summary += "; its volumes are detached"
	}
	return step.Do(step.Edit(release, pass.saveClocks)).AndEnd(teardown.Did(teardown.Decom, summary))
}

// awaitDrainHooks lets its caller go on when no other party holds the drain.
func awaitDrainHooks(v *step.View) step.Decision {
	hooks := v.Machine.Holds.OthersDrain
	if len(hooks) == 0 {
		return step.Decision{}
	}
	return step.Wait(teardown.ForeignHooks("pre-drain", hooks)).Assuming(func(a *step.Assumptions) { a.Machine.Holds.OthersDrain = nil })
}

// Vacate drains the Node of a machine that stays, and lets its caller go on once it is empty. The Machine's timeouts and
// exclusions are for its deletion, so they do not cut this drain short.
func Vacate(ctx context.Context, v *step.View) step.Decision {
	v.Machine.Drain = teardown.DrainSettings{}
	pass := newDrainPass(v)
	d := pass.vacate(ctx)
	if !d.Decided() {
		return d
	}
	return d.Catch(pass.wait)
}

// drainPass is one look at the Pods and then the volumes, with the clocks of the Machine's two timeouts. The clocks
// are read first, so that they run while the workload API is down.
type drainPass struct {
	v                           *step.View
	podsStarted, volumesStarted time.Time
	// now is never before the Machine's deletion, which another host's clock has timed.
	now    time.Time
	forced forcedDrain
}

// newDrainPass drops a clock that no pass of this drain can have started, since it would cut a timeout short or put
// it off.
func newDrainPass(v *step.View) *drainPass {
	m := v.Machine
	p := &drainPass{v: v, now: time.Now().UTC()}
	if p.now.Before(m.DeletedAt) {
		p.now = m.DeletedAt.UTC()
	}
	since := func(earliest, clock time.Time) bool {
		return !clock.IsZero() && !clock.Before(earliest) && !clock.After(p.now)
	}
	if !since(m.DeletedAt, v.Clocks.Drain) {
		v.Clocks.Drain = p.now
	}
	p.podsStarted = v.Clocks.Drain
	if since(m.DeletedAt, m.Record.DrainStarted) {
		p.podsStarted = m.Record.DrainStarted
	}
	if since(p.podsStarted, m.Record.VolumesStarted) {
		p.volumesStarted = m.Record.VolumesStarted
	}
	return p
}

func (p *drainPass) saveClocks(record *teardown.Record) {
	record.DrainStarted, record.VolumesStarted = p.podsStarted, p.volumesStarted
}

// clocksMatter spares a drain that runs smoothly two writes, each of which wakes Cluster API. The heartbeat keeps the
// clock meanwhile, for a timeout that is set later.
func (p *drainPass) clocksMatter(wait error) bool {
	m := p.v.Machine
	return m.Drain.PodsTimeout > 0 || teardown.AsBlocker(wait) != nil || p.now.Sub(p.podsStarted) >= smoothDrain ||
		!p.volumesStarted.IsZero() || !m.Record.VolumesStarted.IsZero()
}

// interrupted decides for a drain that cannot end in this pass, or has no Node.
func (p *drainPass) interrupted(err error, release machines.Edit) step.Decision {
	if noNode(err) {
		// Cluster API would drain the other machine's Node, since it goes by name.
		release.SkipNativeDrain = release.SkipNativeDrain || errors.Is(err, errNodeReplaced)
		return step.Do(step.Edit(release, p.saveClocks)).AndEnd(teardown.Skip(err.Error()))
	}
	return p.wait(err)
}

// wait keeps the clocks for a later pass.
func (p *drainPass) wait(err error) step.Decision {
	if errors.As(err, new(*teardown.Stop)) {
		return step.Wait(err)
	}
	d := step.Wait(err)
	if p.clocksMatter(err) {
		d = d.After(step.Record(p.saveClocks))
	}
	if timeout := p.v.Machine.Drain.PodsTimeout; timeout > 0 && teardown.HasReason(err, teardown.ReasonEviction) {
		d = d.Noting(fmt.Sprintf("The drain would give up on its Pods after the Machine's timeout of %s, and the run would go on. "+
			"They would end with the VM regardless of their budgets.", timeout))
	}
	return d
}

// vacate lets its caller go on once neither Pods, volumes nor Service traffic need the Node any more.
func (p *drainPass) vacate(ctx context.Context) step.Decision {
	// A Node that cannot be read is for emptyNode to judge, since a timeout may have passed.
	if node, err := nodeToDrain(ctx, p.v); err == nil {
		if taintOutdated(ctx, p.v, node) {
			return step.Do(step.ReturnToService(node))
		}
		timeExclusion(p.v, node)
	}
	if d := p.emptyNode(ctx); d.Decided() {
		return d
	}
	return awaitServices(ctx, p.v)
}

// emptyNode lets its caller go on once nothing is left to wait for. Every pass looks at the Pods, since the Node may
// have got new ones while its volumes were detaching.
func (p *drainPass) emptyNode(ctx context.Context) step.Decision {
	settings := p.v.Machine.Drain
	var d step.Decision
	switch {
	case settings.SkipPods:
	case p.passed(p.podsStarted, settings.PodsTimeout):
		d = p.giveUpOnPods(ctx)
	default:
		d = p.evict(ctx)
	}
	if d.Decided() || settings.SkipVolumes {
		return d
	}
	if p.volumesStarted.IsZero() {
		p.volumesStarted = p.now
	}
	if p.passed(p.volumesStarted, settings.VolumesTimeout) {
		return p.giveUpOnVolumes(ctx)
	}
	return awaitVolumes(ctx, p.v, p.now.Sub(p.volumesStarted))
}

// giveUpOnPods lets its caller go on, unless there is no Node.
func (p *drainPass) giveUpOnPods(ctx context.Context) step.Decision {
	pods, err := remainingPods(ctx, p.v)
	if noNode(err) {
		return step.Wait(err)
	}
	if err != nil || len(pods) > 0 {
		p.forced.remark("gave up on the remaining Pods after the Machine's timeout of %s", p.v.Machine.Drain.PodsTimeout)
		p.forced.abandonPods(pods, err)
	}
	return step.Decision{}
}

// giveUpOnVolumes lets its caller go on, unless there is no Node.
func (p *drainPass) giveUpOnVolumes(ctx context.Context) step.Decision {
	err := volumesDetached(ctx, p.v)
	if err == nil || noNode(err) {
		return step.Wait(err)
	}
	p.forced.remark("gave up on the remaining volumes after the Machine's timeout of %s", p.v.Machine.Drain.VolumesTimeout)
	p.forced.abandonVolumes(err)
	return step.Decision{}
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

// evict marks the Node, and evicts one wave of Pods after another.
func (p *drainPass) evict(ctx context.Context) step.Decision {
	v := p.v
	node, err := nodeToDrain(ctx, v)
	if err != nil {
		return step.Wait(err)
	}
	if v.Lacks(node, nodedrain.Cordon|nodedrain.Exclusion) {
		return step.Do(step.Cordon(node))
	}
	if v.Lacks(node, nodedrain.OutOfService) && mayForce(ctx, v, node) {
		return step.Do(step.PutOutOfService(node))
	}
	v.WatchNode()
	wave, err := v.NextWave(ctx, node)
	if err != nil || wave.Await() == nil {
		return step.Wait(err)
	}
	// The volumes of these Pods get their full time, which begins when the Pods have ended.
	p.volumesStarted = time.Time{}
	d := step.Wait(wave.Await()).Assuming((*step.Assumptions).PodsEnd)
	if len(wave.Evict) == 0 {
		return d
	}
	return d.After(step.Evict(node, wave, mayForce(ctx, v, node)))
}

func remainingPods(ctx context.Context, v *step.View) ([]string, error) {
	node, err := nodeToDrain(ctx, v)
	if err != nil {
		return nil, err
	}
	wave, err := v.NextWave(ctx, node)
	return wave.Remaining(), err
}

func volumesDetached(ctx context.Context, v *step.View) error {
	node, err := nodeToDrain(ctx, v)
	if err != nil {
		return err
	}
	return v.AwaitVolumes(ctx, node)
}

func awaitVolumes(ctx context.Context, v *step.View, waited time.Duration) step.Decision {
	err := volumesDetached(ctx, v)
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
