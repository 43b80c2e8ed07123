package step

import (
	"context"

	corev1 "k8s.io/api/core/v1"

	"github.com/decom/decom/internal/remote"
	"github.com/decom/decom/internal/teardown"
)

// changeNode returns the apply function of one change to a Node that the View has read.
func changeNode(node *corev1.Node, force bool, change func(context.Context, writer, remote.Drain) error) func(context.Context, writer) error {
	return confirmed(func(ctx context.Context, w writer) error {
		ctx, cancel := context.WithTimeout(ctx, workloadTimeout)
		defer cancel()
		return change(ctx, w, w.workload.cluster.Drain(w.Machine, node, force))
	})
}

// Cordon keeps new Pods off the Node.
func Cordon(node *corev1.Node) Action {
	markCordoned := func(v *View) {
		cordoned := *node
		cordoned.Spec.Unschedulable = true
		*v.workload.nodes.of(node.Name) = known(&cordoned)
	}
	return Action{
		describe: "cordon Node " + node.Name,
		apply: changeNode(node, false, func(ctx context.Context, w writer, drain remote.Drain) error {
			if err := drain.Cordon(ctx); err != nil {
				return err
			}
			markCordoned(w.View)
			return nil
		}),
		assume: func(_ context.Context, v *View) error {
			markCordoned(v)
			return nil
		},
	}
}

// Uncordon lifts the cordon that decom set for this Machine, and no other.
func Uncordon(node *corev1.Node) Action {
	return Action{apply: changeNode(node, false, func(ctx context.Context, _ writer, drain remote.Drain) error { return drain.Uncordon(ctx) })}
}

// Evict starts to evict one wave's Pods. With force, it deletes those that a disruption budget will not let go.
// A plan assumes every wave at once.
func Evict(node *corev1.Node, pods []*corev1.Pod, force bool) Action {
	return Action{
		apply: changeNode(node, force, func(ctx context.Context, w writer, drain remote.Drain) error {
			accepted, err := drain.Evict(ctx, pods)
			if accepted > 0 {
				w.execution.progress.Affected += accepted
				w.execution.publish()
			}
			return err
		}),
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
