package registry

import (
	"context"
	"errors"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/decom/decom/internal/machines"
	"github.com/decom/decom/internal/teardown"
)

// oneMachine is a machine API that has a Machine of every name.
type oneMachine struct {
	machines.Adapter
	machine teardown.Machine
}

func (o oneMachine) Find(context.Context, string, string) (teardown.Machine, error) {
	return o.machine, nil
}

func (o oneMachine) All(context.Context, string) ([]teardown.Machine, error) {
	return []teardown.Machine{o.machine}, nil
}

// refusing forbids lists in some API groups.
type refusing struct {
	client.Reader
	groups []string
}

func (r refusing) List(_ context.Context, list client.ObjectList, _ ...client.ListOption) error {
	if slices.Contains(r.groups, list.GetObjectKind().GroupVersionKind().Group) {
		return apierrors.NewForbidden(schema.GroupResource{}, "", errors.New("no role"))
	}
	return nil
}

func everyAPI(held teardown.MachineAPI, forbidden ...string) *Registry {
	r := &Registry{client: refusing{groups: forbidden}}
	for _, f := range supported() {
		m := teardown.Machine{Target: teardown.Target{API: f.api}, Holds: teardown.Holds{Finalizer: f.api == held}}
		r.entries = append(r.entries, entry{f, oneMachine{machine: m}})
	}
	return r
}

func TestANameThatTwoMachineAPIsShareMeansTheHeldMachine(t *testing.T) {
	m, err := everyAPI(teardown.Gardener).Find(t.Context(), "prod", "a")
	require.NoError(t, err)
	assert.Equal(t, teardown.Gardener, m.Target.API)
}

func TestAForbiddenMachineAPIIsLeftOutUnlessAllAre(t *testing.T) {
	all, err := everyAPI("", "machine.openshift.io", "machine.sapcloud.io").All(t.Context(), "")
	require.NoError(t, err)
	require.Len(t, all, 1)
	assert.Equal(t, teardown.ClusterAPI, all[0].Target.API)

	// Each adapter then names the permission that it lacks.
	assert.Len(t, everyAPI("", "cluster.x-k8s.io", "machine.openshift.io", "machine.sapcloud.io").listable(t.Context(), ""), 3)
}

// remediating is a machine API that has remediation requests, and fails every retraction.
type remediating struct {
	machines.Adapter
	machines.Remediator
}

var errRetracted = errors.New("the call reached the adapter")

func (remediating) Retract(context.Context, teardown.Machine) error { return errRetracted }

func (o oneMachine) Read(context.Context, teardown.Target) (teardown.Machine, error) {
	return o.machine, nil
}

func TestACallGoesToTheAdapterOfItsMachineAPI(t *testing.T) {
	r := everyAPI("")
	of := func(api teardown.MachineAPI) teardown.Machine {
		return teardown.Machine{Target: teardown.Target{API: api}}
	}
	for _, api := range r.APIs() {
		m, err := r.Read(t.Context(), of(api).Target)
		require.NoError(t, err)
		assert.Equal(t, api, m.Target.API)
	}
	r.entries[0].Adapter = remediating{}
	assert.ErrorIs(t, r.Retract(t.Context(), of(teardown.ClusterAPI)), errRetracted)
	assert.NoError(t, r.Retract(t.Context(), of(teardown.Gardener)), "it has no remediation requests")

	r.entries = r.entries[:1]
	_, err := r.Read(t.Context(), of(teardown.Gardener).Target)
	assert.ErrorContains(t, err, "was not installed")
	assert.ErrorContains(t, r.Retract(t.Context(), of(teardown.Gardener)), "was not installed")
}
