package capi

import (
	"context"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/interceptor"

	"github.com/decom/decom/internal/machines"
	"github.com/decom/decom/internal/teardown"
)

var undoAll = machines.Edit{Forget: true, Unmark: true, ReleaseDrain: true, ReleaseTerminate: true}

func TestMarksHaveTheKeysThatUsersStore(t *testing.T) {
	f := newFixture(t)
	m := f.read()
	require.NoError(t, f.Edit(t.Context(), &m, machines.Edit{Hold: true, Status: "draining", Record: &m.Record}))
	assert.Equal(t, map[string]string{
		"pre-drain.delete.hook.machine.cluster.x-k8s.io/decom":     hookValue,
		"pre-terminate.delete.hook.machine.cluster.x-k8s.io/decom": hookValue,
		"clusterctl.cluster.x-k8s.io/block-move":                   "decom",
		"decom.dev/status":                                         "draining",
		"decom.dev/record":                                         `{"version":1,"uid":"uid-1"}`,
	}, f.annotations(f.machine))
	assert.Equal(t, f.read(), m)

	require.NoError(t, f.Edit(t.Context(), &m, undoAll))
	assert.Empty(t, f.annotations(f.machine))
}

func TestOtherPartiesMarksOutliveDecoms(t *testing.T) {
	f := newFixture(t)
	f.annotate(f.machine, `clusterctl.cluster.x-k8s.io/block-move: backup, pre-drain.delete.hook.machine.cluster.x-k8s.io/decom-not: x,
  pre-terminate.delete.hook.machine.cluster.x-k8s.io/backup: decom`)
	before, m := f.annotations(f.machine), f.read()
	require.NoError(t, f.Edit(t.Context(), &m, machines.Edit{Hold: true, Status: "draining"}))
	require.NoError(t, f.Edit(t.Context(), &m, undoAll))
	assert.Equal(t, before, f.annotations(f.machine))
}

func TestAnOvertakenEditWritesNothing(t *testing.T) {
	for name, overtake := range map[string]func(*fixture){
		"deleted":  func(f *fixture) { f.delete(f.machine) },
		"paused":   func(f *fixture) { f.annotate(f.machine, pause) },
		"moved":    func(f *fixture) { f.annotate(f.machine, move) },
		"released": func(f *fixture) { f.annotate(f.machine, `decom.dev/record: '{"version":1}'`) },
		"replaced": func(f *fixture) {
			f.remove(f.machine)
			f.create(`{apiVersion: cluster.x-k8s.io/v1beta2, kind: Machine, metadata: {name: cp-1, namespace: prod, uid: new}, spec: {clusterName: demo}}`)
		},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t)
			m := f.read()
			overtake(f)
			before := f.annotations(f.machine)
			assert.ErrorIs(t, f.Edit(t.Context(), &m, machines.Edit{Hold: true}), teardown.ErrChanged)
			assert.Equal(t, before, f.annotations(f.machine))
		})
	}
}

func TestAWriteBetweenAnEditsReadAndItsPatchIsWeighed(t *testing.T) {
	for annotation, want := range map[string]error{"unrelated: x": nil, pause: teardown.ErrChanged} {
		f := newFixture(t)
		m, raced := f.read(), false
		api := New(nil, interceptor.NewClient(f.Client, interceptor.Funcs{
			Patch: func(ctx context.Context, c client.WithWatch, object client.Object, patch client.Patch, _ ...client.PatchOption) error {
				if !raced {
					raced = true
					f.annotate(f.machine, annotation)
				}
				return c.Patch(ctx, object, patch)
			},
		}))
		assert.ErrorIs(t, api.Edit(t.Context(), &m, machines.Edit{Hold: true}), want)
		assert.Equal(t, want == nil, f.read().Held())
	}
}

func TestDecomsOwnPauseDoesNotBlockItAndComesOff(t *testing.T) {
	f := newFixture(t)
	ref := f.read().Infra.Ref
	require.NoError(t, f.Pause(t.Context(), ref))
	assert.Contains(t, f.annotations(f.infra), "cluster.x-k8s.io/paused")
	assert.True(t, f.read().Infra.PausedByDecom)
	assert.Empty(t, f.read().Paused)
	for range 2 {
		require.NoError(t, f.Unpause(t.Context(), ref))
		assert.Empty(t, f.annotations(f.infra))
	}
}

func TestAPauseIsRefusedWhereItIsNotDecomsToSet(t *testing.T) {
	for name, change := range map[string]func(*fixture, *teardown.ObjectRef){
		"already paused": func(f *fixture, _ *teardown.ObjectRef) { f.annotate(f.infra, pause) },
		"deleting":       func(f *fixture, _ *teardown.ObjectRef) { f.delete(f.infra) },
		"another object": func(_ *fixture, ref *teardown.ObjectRef) { ref.UID = "earlier" },
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t)
			ref := f.read().Infra.Ref
			change(f, &ref)
			before := f.annotations(f.infra)
			assert.ErrorIs(t, f.Pause(t.Context(), ref), teardown.ErrChanged)
			assert.NoError(t, f.Unpause(t.Context(), ref))
			assert.Equal(t, before, f.annotations(f.infra))
		})
	}
}

func TestAnEditThatTimesOutHasFailed(t *testing.T) {
	for _, cause := range []error{context.DeadlineExceeded, context.Canceled} {
		f := newFixture(t)
		m := f.read()
		before := m
		slow := New(nil, interceptor.NewClient(f.Client, interceptor.Funcs{
			Patch: func(context.Context, client.WithWatch, client.Object, client.Patch, ...client.PatchOption) error {
				return cause
			},
		}))
		require.ErrorContains(t, slow.Edit(t.Context(), &m, machines.Edit{Hold: true}), cause.Error())
		assert.Equal(t, before, m)
	}
}

func TestAHookSaysHowToRemoveItWhereNoDecomRuns(t *testing.T) {
	f := newFixture(t)
	f.annotate(f.machine, drainHook+": decom, "+terminateHook+": decom")
	m := f.read()
	require.True(t, m.FullyHeld(), "the first release's hooks still hold")
	require.True(t, teardown.Triage(m).Hold)

	require.NoError(t, f.Edit(t.Context(), &m, machines.Edit{Hold: true}))
	assert.False(t, teardown.Triage(f.read()).Hold)
	command := strings.Join(strings.Fields(strings.ReplaceAll(f.annotations(f.machine)[terminateHook], "\\\n", "")), " ")
	assert.Contains(t, command, "kubectl annotate machine NAME "+drainHook+"- "+terminateHook+"-")
}

func TestAnEditKeepsTheRecordsUnknownFields(t *testing.T) {
	f := newFixture(t)
	f.annotate(f.machine, `decom.dev/record: '{"version":1,"uid":"uid-1","addedLater":[1]}'`)
	m := f.read()
	m.Record.Open = teardown.Deletion
	require.NoError(t, f.Edit(t.Context(), &m, machines.Edit{Record: &m.Record}))
	assert.JSONEq(t, `{"version":1,"uid":"uid-1","open":"deletion","addedLater":[1]}`, f.annotations(f.machine)["decom.dev/record"])
}
