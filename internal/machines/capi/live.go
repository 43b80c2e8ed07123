package capi

import (
	"context"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/decom/decom/internal/kube"
	"github.com/decom/decom/internal/teardown"
)

// same reads the target's Machine, and returns teardown.ErrChanged if that is gone.
func (a *API) same(ctx context.Context, target teardown.Target) (*clusterv1.Machine, error) {
	var machine clusterv1.Machine
	err := a.Client.Get(ctx, client.ObjectKey{Namespace: target.Namespace, Name: target.Name}, &machine)
	if err != nil && !apierrors.IsNotFound(err) {
		return nil, kube.Failed("reading Machine "+target.String(), err)
	}
	if err != nil || string(machine.UID) != target.UID {
		return nil, teardown.ErrChanged
	}
	return &machine, nil
}

// stillLive is same for a change that was decided on a reading of a Machine that stays.
func (a *API) stillLive(ctx context.Context, m teardown.Machine) (*clusterv1.Machine, error) {
	machine, err := a.same(ctx, m.Target)
	if err != nil {
		return nil, err
	}
	now, err := a.Convert(machine)
	if err != nil {
		return nil, err
	}
	if now.Target != m.Target || now.Revision != m.Revision || now.Deleting() || now.Moving {
		return nil, teardown.ErrChanged
	}
	return machine, nil
}

// deleteIf deletes the very version of the Machine for which due is true.
func (a *API) deleteIf(ctx context.Context, m teardown.Machine, due func(*clusterv1.Machine) bool) error {
	machine, err := a.stillLive(ctx, m)
	if err != nil {
		return err
	}
	if !due(machine) {
		return teardown.ErrChanged
	}
	err = a.Client.Delete(ctx, machine, client.Preconditions{UID: &machine.UID, ResourceVersion: &machine.ResourceVersion})
	return kube.Failed("deleting Machine "+m.Target.String(), err)
}
