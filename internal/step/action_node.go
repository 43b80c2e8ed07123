package step

import (
	"context"
	"errors"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/tools/cache"

	"github.com/decom/decom/internal/drain"
	"github.com/decom/decom/internal/remote"
	"github.com/decom/decom/internal/teardown"
)

// changeNode returns the request for one change to a Node that the View has read.
func changeNode(node *corev1.Node, force bool, change func(context.Context, writer, remote.Drain) error) func(context.Context, writer) error {
	return func(ctx context.Context, w writer) error {
		ctx, cancel := context.WithTimeout(ctx, workloadTimeout)
		defer cancel()
		return change(ctx, w, w.workload.cluster.Drain(w.Machine, node, force))
	}
}

// DeleteNode deletes a Node by its UID. Node then reads it again, since a finalizer may keep it.
func DeleteNode(node *corev1.Node) Action {
	return Action{
		describe: "delete Node " + node.Name + " if it remains",
		apply: confirmedLately(func(ctx context.Context, w writer) error {
			ctx, cancel := context.WithTimeout(ctx, workloadTimeout)
			defer cancel()
			if err := w.workload.cluster.DeleteNode(ctx, node); err != nil {
				return err
			}
			*w.workload.nodes.of(node.Name) = reading[*corev1.Node]{}
			return nil
		}),
		assume: func(ctx context.Context, v *View) error {
			if v.hasLastAPIServer(ctx) {
				return errors.New("no other control plane's API server is known to serve")
			}
			*v.workload.nodes.of(node.Name) = known[*corev1.Node](nil)
			return nil
		},
	}
}

// hasLastAPIServer reports whether the workload cluster's API would end with the machine. Only an external etcd lets a
// removal come that far, since the quorum guard otherwise demands healthy peers.
func (v *View) hasLastAPIServer(ctx context.Context) bool {
	m := v.Machine
	return m.ControlPlane && m.Cluster.ExternalEtcd && !m.Cluster.Hosted && !slices.ContainsFunc(m.Peers, func(peer teardown.Peer) bool {
		if peer.NodeName == "" {
			return false
		}
		serves, err := v.ServesAPI(ctx, peer.NodeName)
		return serves || err != nil
	})
}

// Evict starts to evict one wave's Pods. With force, it deletes those that a disruption budget will not let go.
// A plan assumes every wave at once.
func Evict(node *corev1.Node, wave drain.Wave, force bool) Action {
	return Action{
		apply: confirmed(changeNode(node, force, func(ctx context.Context, w writer, pods remote.Drain) error {
			// The heartbeat comes first, so that the next attempt can count what a crash keeps this one from counting.
			w.execution.progress.Arrivals = wave.Arrivals
			w.execution.setTally(w.execution.tally().Seeing(wave).Asking(wave.Evict))
			evictions, err := pods.Evict(ctx, wave.Evict)
			for _, pod := range evictions.Forced {
				w.noteDeleted(teardown.PodID(cache.MetaObjectToName(pod).String()))
			}
			w.execution.setTally(w.execution.tally().Answered(evictions))
			return wave.Explain(err)
		})),
		assume: func(ctx context.Context, v *View) error {
			facts, err := v.forecast.drain(ctx, v, force)
			evictions := "evict " + teardown.Count(facts.Evictions(), "Pod")
			if len(facts.Waves) > 1 {
				evictions += " in " + teardown.Count(len(facts.Waves), "wave")
			}
			v.forecast.say(evictions)
			if force {
				v.forecast.say("delete those that a budget holds back, since the VM is off")
			}
			v.assumptions().PodsEnd()
			return err
		},
	}
}

func (e *Execution) tally() drain.Tally {
	return drain.Tally{Evicted: e.progress.Affected, Unanswered: e.progress.Evicting}
}

func (e *Execution) setTally(tally drain.Tally) {
	e.progress.Affected, e.progress.Evicting = tally.Evicted, tally.Unanswered
	e.publish()
}

// Evicted counts the Pods that this step has evicted. One whose eviction had no answer counts once a reading shows
// that it is terminating or gone.
func (v *View) Evicted() int {
	tally := v.execution.tally()
	if wave := v.workload.wave; wave.done && wave.err == nil {
		tally = tally.Seeing(wave.value)
	}
	return tally.Evicted
}

// KeepForced puts the outcome of a forced drain in the heartbeat. Once the hook is released, the Machine looks like
// one that was excluded from draining, so a later pass could not tell what was abandoned.
func KeepForced(outcome teardown.Outcome) Action {
	return Action{apply: func(_ context.Context, w writer) error {
		w.execution.progress.Forced = &outcome
		w.execution.publish()
		return nil
	}}
}

// Forced returns what KeepForced has kept, or nil.
func (v *View) Forced() *teardown.Outcome { return v.execution.progress.Forced }
