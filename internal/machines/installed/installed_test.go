package installed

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

func everyFamily(held teardown.MachineAPI, forbidden ...string) *Set {
	set := &Set{client: refusing{groups: forbidden}}
	for _, f := range families() {
		m := teardown.Machine{Target: teardown.Target{API: f.api}, Holds: teardown.Holds{Finalizer: f.api == held}}
		set.members = append(set.members, member{f, oneMachine{machine: m}})
	}
	return set
}

func TestANameThatTwoMachineAPIsShareMeansTheHeldMachine(t *testing.T) {
	m, err := everyFamily(teardown.Gardener).Find(t.Context(), "prod", "a")
	require.NoError(t, err)
	assert.Equal(t, teardown.Gardener, m.Target.API)
}

func TestAForbiddenMachineAPIIsLeftOutUnlessAllAre(t *testing.T) {
	all, err := everyFamily("", "machine.openshift.io", "machine.sapcloud.io").All(t.Context(), "")
	require.NoError(t, err)
	require.Len(t, all, 1)
	assert.Equal(t, teardown.ClusterAPI, all[0].Target.API)

	// Each adapter then names the permission that it lacks.
	assert.Len(t, everyFamily("", "cluster.x-k8s.io", "machine.openshift.io", "machine.sapcloud.io").permitted(t.Context(), ""), 3)
}
