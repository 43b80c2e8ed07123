package stop

import (
	"context"
	"errors"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"
	"sigs.k8s.io/controller-runtime/pkg/client/interceptor"

	"github.com/decom/decom/internal/machines"
	"github.com/decom/decom/internal/teardown"
)

// oneMachine answers reads. Any change that reaches it panics.
type oneMachine struct {
	machines.Adapter
	machines.Remediator
	machine teardown.Machine
}

func (o oneMachine) Read(context.Context, teardown.Target) (teardown.Machine, error) {
	return o.machine, nil
}

func (oneMachine) ReadControlPlane(context.Context, teardown.ClusterRef) (teardown.ControlPlane, error) {
	return teardown.ControlPlane{}, nil
}

func read(t *testing.T, s Switch, m teardown.Machine) error {
	_, err := s.GuardMachines(oneMachine{machine: m}).Read(t.Context(), m.Target)
	return err
}

func in(namespace string) teardown.Machine {
	return teardown.Machine{Target: teardown.Target{Namespace: namespace}, Mode: teardown.ModeEnforce}
}

func requireHalted(t *testing.T, s Switch, reason teardown.Reason, phrase string) {
	t.Helper()
	ctx, m := t.Context(), in("prod")
	api, remediator := s.GuardMachines(oneMachine{}), s.GuardRemediator(oneMachine{})
	for _, err := range []error{
		read(t, s, m), api.Edit(ctx, &m, machines.Edit{}), api.Pause(ctx, m.Infra.Ref), api.Unpause(ctx, m.Infra.Ref),
		remediator.AskOwner(ctx, m, ""), remediator.Retract(ctx, m), remediator.DropVerdict(ctx, m), remediator.DeleteOwnerless(ctx, m),
	} {
		var blocker *teardown.Blocker
		require.ErrorAs(t, err, &blocker)
		assert.Equal(t, reason, blocker.Reason)
		assert.ErrorContains(t, err, phrase)
	}
	_, err := s.GuardClusters(oneMachine{}).ReadControlPlane(ctx, teardown.ClusterRef{Namespace: "prod"})
	var skipped *teardown.Stop
	require.ErrorAs(t, err, &skipped)
	assert.Contains(t, skipped.Why, phrase)
}

func TestTheSwitchHaltsRunsAndSweepsUntilItIsLifted(t *testing.T) {
	s := Switch{Client: fake.NewFakeClient(), Namespace: "platform"}
	require.NoError(t, read(t, s, in("prod")))
	require.NoError(t, s.Set(t.Context(), "oncall", "first"))
	require.NoError(t, s.Set(t.Context(), "oncall", "a bad cloud"))
	requireHalted(t, s, teardown.ReasonPaused, "set by oncall: a bad cloud. Fix: run `decom start --system-namespace platform`")

	observed := teardown.Machine{Mode: teardown.ModeObserve}
	assert.NoError(t, read(t, s, observed))
	observed.Record.Open = teardown.Deletion
	assert.Error(t, read(t, s, observed), "a run that began in mode enforce")
	assert.Error(t, read(t, s, teardown.Machine{Mode: teardown.ModeObserve, Gone: true}))

	for _, want := range []bool{true, false} {
		wasOn, err := s.Lift(t.Context())
		require.NoError(t, err)
		assert.Equal(t, want, wasOn)
	}
	assert.NoError(t, read(t, s, in("prod")))
}

func TestAConfigMapWithNoDataIsOn(t *testing.T) {
	s := Switch{Namespace: "decom-system"}
	s.Client = fake.NewFakeClient(s.object())
	requireHalted(t, s, teardown.ReasonPaused, "is on. Fix: run `decom start` ")
}

func TestASwitchThatCannotBeReadIsNotOff(t *testing.T) {
	down := interceptor.Funcs{Get: func(context.Context, client.WithWatch, client.ObjectKey, client.Object, ...client.GetOption) error {
		return errors.New("no answer")
	}}
	requireHalted(t, Switch{Client: interceptor.NewClient(fake.NewFakeClient(), down)}, teardown.ReasonManagementAPI, "no answer")
}

func TestAnUninstallEndsOnlyTheRunsOfItsNamespaces(t *testing.T) {
	s := Switch{Client: fake.NewFakeClient(), Namespace: "decom-system"}
	var ended *teardown.Stop
	require.NoError(t, s.SetUninstalled(t.Context(), "oncall", "a"))
	require.NoError(t, s.SetUninstalled(t.Context(), "oncall", "b"))
	require.NoError(t, s.Set(t.Context(), "oncall", "a later stop"))
	assert.ErrorAs(t, read(t, s, in("a")), &ended)
	assert.ErrorAs(t, read(t, s, in("b")), &ended)
	requireHalted(t, s, teardown.ReasonPaused, "a later stop")

	require.NoError(t, s.SetUninstalled(t.Context(), "oncall", ""))
	assert.ErrorAs(t, read(t, s, in("prod")), &ended)
}

func TestAWriteThatTimesOutHasFailed(t *testing.T) {
	s := Switch{Namespace: "decom-system", Client: fake.NewClientBuilder().WithInterceptorFuncs(interceptor.Funcs{
		Create: func(context.Context, client.WithWatch, client.Object, ...client.CreateOption) error {
			return context.DeadlineExceeded
		},
	}).Build()}
	require.ErrorIs(t, s.SetUninstalled(t.Context(), "operator", ""), context.DeadlineExceeded)
}
