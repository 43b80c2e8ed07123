package activities

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/decom/decom/internal/machines"
	"github.com/decom/decom/internal/remote"
	"github.com/decom/decom/internal/teardown"
	"github.com/decom/decom/internal/workload"
)

// drainCallTimeout keeps a workload API that hangs from outlasting the Machine's timeouts by much.
const drainCallTimeout = 15 * time.Second

// errNodeLost means that there is no Node of this Machine's to drain.
type errNodeLost struct{ replaced bool }

func (e errNodeLost) Error() string {
	if e.replaced {
		return "another Node has taken its name"
	}
	return "the Node is gone"
}

// drainNode empties the Node and then releases the pre-drain hook, so that Cluster API finds nothing left to do.
func drainNode(ctx context.Context, a *attempt) (teardown.Outcome, error) {
	m := a.machine
	if a.input.Trigger == teardown.InfraDeletion {
		return teardown.Skip("the Machine is not deleting"), nil
	}
	release := machines.Edit{ReleaseDrain: true, ReleaseTerminate: m.NoEtcd() != "" && !a.hasBalancer() && !a.providerGoesFirst()}
	if why := m.NoDrain(); why != "" {
		return teardown.Skip(why), a.edit(ctx, release)
	}
	if !m.Holds.Drain {
		if !m.Record.DrainStarted.IsZero() {
			return teardown.Did(teardown.Decom, "the Node was drained before this step was restarted"), a.edit(ctx, release)
		}
		return teardown.Outcome{State: teardown.Skipped, Actor: teardown.Native,
			Summary: "left to Cluster API: decom's pre-drain hook is not on the Machine"}, a.edit(ctx, release)
	}
	a.watchDetached(ctx)
	if len(m.Holds.OthersDrain) > 0 {
		return teardown.Outcome{}, teardown.ForeignHooks("pre-drain", m.Holds.OthersDrain)
	}

	record := a.machine.Record
	timedOut, err := a.emptyNode(ctx, &record)
	record.Job, release.Record = a.machine.Record.Job, &record
	var lost errNodeLost
	switch {
	case errors.As(err, &lost):
		// Cluster API would drain a newcomer by name.
		release.SkipNativeDrain = lost.replaced
		return teardown.Skip(lost.Error()), a.edit(ctx, release)
	case err != nil:
		return teardown.Outcome{}, cmp.Or(a.edit(ctx, machines.Edit{Record: &record}), err)
	}
	summary := "evicted " + teardown.Count(a.progress.snapshot().Affected, "Pod")
	if m.Drain.SkipPods {
		summary = "the Machine's annotation excludes its Pods; its volumes are detached"
	}
	if release.SkipNativeDrain = timedOut != ""; release.SkipNativeDrain {
		summary += "; " + timedOut
	}
	return teardown.Did(teardown.Decom, summary), a.edit(ctx, release)
}

func (a *attempt) hasBalancer() bool {
	return len(a.inventory.Instance.Balancers) > 0 && a.machine.ClusterEnding() == ""
}

// emptyNode makes one pass over Pods, then volumes, and starts their clocks in the record.
// The clocks are read first, so that they run while the workload API is down.
func (a *attempt) emptyNode(ctx context.Context, record *teardown.Record) (timedOut string, err error) {
	ctx, cancel := context.WithTimeout(ctx, drainCallTimeout)
	defer cancel()
	settings := a.machine.Drain
	if a.drainStarted.IsZero() {
		a.drainStarted = time.Now().UTC()
	}
	if record.DrainStarted.IsZero() {
		record.DrainStarted = a.drainStarted
	}

	switch {
	case settings.SkipPods:
	case passed(record.DrainStarted, settings.PodsTimeout) &&
		(record.VolumesStarted.IsZero() || record.VolumesStarted.Sub(record.DrainStarted) >= settings.PodsTimeout):
		timedOut = fmt.Sprintf("gave up on the remaining Pods after the Machine's timeout of %s", settings.PodsTimeout)
	case record.VolumesStarted.IsZero():
		if err := a.evict(ctx); err != nil {
			a.wakeAt(record.DrainStarted, settings.PodsTimeout)
			return "", err
		}
	}
	if settings.SkipVolumes {
		return timedOut, nil
	}
	if record.VolumesStarted.IsZero() {
		record.VolumesStarted = time.Now().UTC()
	}
	if passed(record.VolumesStarted, settings.VolumesTimeout) {
		return fmt.Sprintf("gave up on the remaining volumes after the Machine's timeout of %s", settings.VolumesTimeout), nil
	}
	node, err := a.nodeToDrain(ctx)
	if err == nil {
		err = node.AwaitVolumes(ctx)
	}
	if err != nil {
		a.wakeAt(record.VolumesStarted, settings.VolumesTimeout)
	}
	// A detach takes a moment, which is no cause for alarm.
	var blocker *teardown.Blocker
	if errors.As(err, &blocker) && blocker.Reason == teardown.ReasonVolumes && !passed(record.VolumesStarted, volumeTimeout) {
		return "", teardown.Wait("volumes: %s", blocker.What)
	}
	return timedOut, err
}

const volumeTimeout = 10 * time.Second

func passed(started time.Time, timeout time.Duration) bool {
	return timeout > 0 && time.Since(started) >= timeout
}

// wakeAt brings the next attempt forward to the end of a timeout that the next pause could overshoot.
func (a *attempt) wakeAt(started time.Time, timeout time.Duration) {
	if rest := timeout - time.Since(started); timeout > 0 && rest < longestPause {
		time.AfterFunc(rest, a.nudge)
	}
}

func (a *attempt) evict(ctx context.Context) error {
	node, err := a.nodeToDrain(ctx)
	if err != nil {
		return err
	}
	if !node.Object.Spec.Unschedulable {
		if err := a.confirm(ctx); err != nil {
			return err
		}
		if err := node.Cordon(ctx); err != nil {
			return err
		}
	}
	node.Drain = a.workload.Drain(a.machine, node.Object, a.mayForce(ctx, node))
	wave, err := node.NextWave(ctx)
	evicted := 0
	if len(wave.Evict) > 0 {
		evicted, err = node.Evict(ctx, wave.Evict)
	}
	err = cmp.Or(err, wave.Await())
	if evicted > 0 {
		a.progress.update(func(p *teardown.Progress) { p.Affected += evicted })
	}
	if err != nil {
		a.watchOwnNode(ctx)
		a.watched = true
	}
	return err
}

// mayForce reports whether Pods may be deleted against their budgets.
func (a *attempt) mayForce(ctx context.Context, node ownedNode) bool {
	if !a.machine.Health.Policy.ForceDrainWhenOff || workload.Readiness(node.Object) != corev1.ConditionUnknown {
		return false
	}
	// A silent Node may still be running its Pods. Only the cloud can say that it is not.
	vm, _ := a.inspect(ctx)
	return vm.Down()
}

// watchOwnNode wakes the step on changes to the Node and its Pods.
func (a *attempt) watchOwnNode(ctx context.Context) {
	a.watchNode.Do(func() {
		// The watch outlives this attempt, so it needs a connection of its own.
		if cluster, err := a.connectWorkload(ctx, a.machine.Target); err == nil {
			context.AfterFunc(a.lifetime, cluster.Close)
			cluster.Watch(a.lifetime, a.machine.NodeName, a.nudge)
		}
	})
}

func (a *attempt) nodeToDrain(ctx context.Context) (ownedNode, error) {
	node, own, err := a.ownNode(ctx)
	if err == nil && !own {
		err = errNodeLost{replaced: node.Object != nil}
	}
	return node, err
}

// ownNode reads the Node of the Machine's name for it. own is false if there is none, or it is a newcomer.
func (a *attempt) ownNode(ctx context.Context) (_ ownedNode, own bool, _ error) {
	cluster, err := a.workloadCluster(ctx)
	if err != nil {
		return ownedNode{}, false, err
	}
	object, err := cluster.Node(ctx, a.inventory.NodeName)
	node := ownedNode{cluster.Drain(a.machine, object, false), object}
	return node, object != nil && a.machine.OwnsNode(object.Spec.ProviderID), err
}

type ownedNode struct {
	remote.Drain
	Object *corev1.Node
}
