package plain

import (
	"context"
	"reflect"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/decom/decom/internal/kube"
	"github.com/decom/decom/internal/machines"
	"github.com/decom/decom/internal/machines/marks"
	"github.com/decom/decom/internal/teardown"
)

// Edit implements machines.API. A merge patch replaces lists whole, so only its resourceVersion keeps it from
// undoing another party's change to the finalizers or hooks.
func (p *Machines) Edit(ctx context.Context, m *teardown.Machine, edit machines.Edit) error {
	var machine *unstructured.Unstructured
	overtaken := false
	// The native controller writes the status all the time, which is no reason to decide again.
	err := kube.RetryRaced(func() error {
		machine = p.empty()
		if err := p.Client.Get(ctx, client.ObjectKey{Namespace: m.Target.Namespace, Name: m.Target.Name}, machine); err != nil {
			return err
		}
		now, err := p.describe(machine)
		if err != nil {
			return err
		}
		if overtaken = marks.Overtaken(*m, now); overtaken {
			return nil
		}
		before := machine.DeepCopy()
		if err := p.apply(edit, machine); err != nil || reflect.DeepEqual(before.Object, machine.Object) {
			return err
		}
		return p.Client.Patch(ctx, machine, client.MergeFromWithOptions(before, client.MergeFromWithOptimisticLock{}))
	})
	if overtaken || apierrors.IsNotFound(err) {
		return teardown.ErrChanged
	}
	if err != nil {
		return kube.Failed("marking Machine "+m.Target.String(), err)
	}
	after, err := p.describe(machine)
	if err == nil {
		m.Holds = after.Holds
		marks.Describe(machine, m)
	}
	return err
}

func (p *Machines) apply(edit machines.Edit, machine *unstructured.Unstructured) error {
	marks.Finalize(edit, machine)
	if err := marks.Annotate(edit, machine); err != nil || p.Apply == nil {
		return err
	}
	return p.Apply(edit, machine)
}
