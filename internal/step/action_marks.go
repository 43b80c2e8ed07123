package step

import (
	"context"
	"errors"
	"fmt"

	corev1 "k8s.io/api/core/v1"

	"github.com/decom/decom/internal/drain"
	"github.com/decom/decom/internal/remote"
	"github.com/decom/decom/internal/teardown"
)

// Cordon keeps new Pods off the Node, and in the same request takes it out of Service load balancers.
func Cordon(node *corev1.Node) Action {
	action := putMarks(node, drain.Cordon|drain.Exclusion, confirmedLately)
	action.describe = map[drain.Marks]string{
		drain.Cordon:                   "cordon Node " + node.Name,
		drain.Exclusion:                "label Node " + node.Name + " out of Service load balancers",
		drain.Cordon | drain.Exclusion: "cordon Node " + node.Name + ", label it out of Service load balancers",
	}[(drain.Cordon | drain.Exclusion).MissingFrom(node)]
	return action
}

// PutOutOfService lets Kubernetes delete the Node's Pods and detach their volumes. It is only for a VM that is off.
func PutOutOfService(node *corev1.Node) Action {
	action := putMarks(node, drain.OutOfService, confirmed)
	action.describe = "taint Node " + node.Name + " as out of service"
	return action
}

// ReturnToService lifts the out-of-service taint that decom set for this Machine, and no other.
func ReturnToService(node *corev1.Node) Action {
	action := liftMarks(node, drain.OutOfService)
	action.describe = "take the out-of-service taint off Node " + node.Name
	return action
}

// Uncordon lifts the cordon and every other mark that decom put on the Node for this Machine, and nobody else's.
func Uncordon(node *corev1.Node) Action { return liftMarks(node, drain.RunMarks) }

// putMarks does without any mark but the cordon if the cluster refuses it, since Cluster API's drain would not need it.
func putMarks(node *corev1.Node, marks drain.Marks, check func(func(context.Context, writer) error) func(context.Context, writer) error) Action {
	missing := marks.MissingFrom(node)
	return Action{
		apply: check(func(ctx context.Context, w writer) error {
			uid, extra := w.Machine.Target.UID, missing&^drain.Cordon
			w.workload.asked |= extra
			refusal := w.patchNode(ctx, node, missing.PutOn(node, uid))
			if extra == 0 || !errors.As(refusal, new(*drain.Refusal)) {
				return refusal
			}
			if missing.Has(drain.Cordon) {
				if err := w.patchNode(ctx, node, drain.Cordon.PutOn(node, uid)); err != nil {
					return err
				}
			}
			return Note(fmt.Sprintf("%s was refused (%s)", extra, teardown.Clip(teardown.Cause(refusal), 300))).apply(ctx, w)
		}),
		assume: func(_ context.Context, v *View) error {
			v.sawNode(missing.PutOn(node, v.Machine.Target.UID))
			return nil
		},
	}
}

func liftMarks(node *corev1.Node, marks drain.Marks) Action {
	return Action{
		apply: undoing(func(ctx context.Context, w writer) error {
			if !w.OwnMarks(node).Has(marks) {
				return nil
			}
			return w.patchNode(ctx, node, marks.LiftedFrom(node, w.Machine.Target.UID))
		}),
		assume: func(_ context.Context, v *View) error {
			v.sawNode(marks.LiftedFrom(node, v.Machine.Target.UID))
			return nil
		},
	}
}

func (w writer) patchNode(ctx context.Context, node, changed *corev1.Node) error {
	err := changeNode(node, false, func(ctx context.Context, _ writer, pods remote.Drain) error { return pods.Patch(ctx, changed) })(ctx, w)
	if err == nil {
		w.sawNode(changed)
	}
	return err
}

func (v *View) sawNode(node *corev1.Node) { *v.workload.nodes.of(node.Name) = known(node) }
