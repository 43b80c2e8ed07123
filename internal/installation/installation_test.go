package installation

import (
	"context"
	"errors"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"
	"sigs.k8s.io/controller-runtime/pkg/client/interceptor"

	"github.com/decom/decom/internal/teardown"
)

var machine = teardown.Target{Namespace: "prod", Name: "md-1", UID: "uid-1", Cluster: "demo"}

func namespace(name string) *corev1.Namespace {
	return &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: name, UID: types.UID("uid-" + name)}}
}

func management() client.WithWatch {
	return fake.NewClientBuilder().WithObjects(namespace("kube-system"), namespace("a"), namespace("b")).Build()
}

// claim returns the system namespace of the rival, or "".
func claim(t *testing.T, i *Installation) string {
	t.Helper()
	rival, err := i.Claim(t.Context(), machine, "default", true)
	require.NoError(t, err)
	if rival == nil {
		return ""
	}
	return rival.Holder.Namespace
}

func TestOneInstallationServesACluster(t *testing.T) {
	c, request := management(), teardown.Request{Machine: machine}
	a, b := New(c, "a"), New(c, "b")
	require.NoError(t, b.Serves(t.Context(), request), "a cluster that nobody has claimed")
	assert.Empty(t, claim(t, a))
	assert.Equal(t, "a", claim(t, b))
	require.NoError(t, a.Serves(t.Context(), request))
	assert.ErrorAs(t, b.Serves(t.Context(), request), new(*teardown.Stop))
	request.Installation.Temporal = "another"
	assert.ErrorAs(t, a.Serves(t.Context(), request), new(*teardown.Stop))

	require.NoError(t, b.DropClaim(t.Context(), ClusterOf(machine)))
	assert.Equal(t, "a", claim(t, b))
	require.NoError(t, a.DropClaim(t.Context(), ClusterOf(machine)))
	assert.Empty(t, claim(t, b))
}

func TestAClaimLapsesWithItsHoldersNamespaceOrManagementCluster(t *testing.T) {
	c := management()
	claim(t, New(c, "a"))
	require.NoError(t, c.Delete(t.Context(), namespace("a")))
	assert.Empty(t, claim(t, New(c, "b")))

	restored := namespace("kube-system")
	require.NoError(t, c.Delete(t.Context(), restored))
	restored.UID = "another-cluster"
	require.NoError(t, c.Create(t.Context(), restored))
	assert.Empty(t, claim(t, New(c, "outside")))
	assert.Equal(t, "outside", claim(t, New(c, "b")), "a decom that never had a namespace keeps its claim")
}

func TestOfTwoWritersOfAnAuthorityOneLoses(t *testing.T) {
	i := New(management(), "a")
	first := teardown.Authority{Machine: machine, Record: teardown.Record{Version: 1, UID: machine.UID, Open: teardown.Deletion}}
	late := first
	require.NoError(t, i.WriteAuthority(t.Context(), &first))
	require.ErrorIs(t, i.WriteAuthority(t.Context(), &late), teardown.ErrChanged)

	late = first
	first.Record.Inventory.Instance.Observed = teardown.ObservedState{}.Witnessing("disk")
	require.NoError(t, i.WriteAuthority(t.Context(), &first))
	require.ErrorIs(t, i.WriteAuthority(t.Context(), &late), teardown.ErrChanged)
	read, err := i.ReadAuthority(t.Context(), machine)
	require.NoError(t, err)
	assert.Equal(t, &first, read)

	require.NoError(t, i.DropAuthority(t.Context(), machine))
	require.ErrorIs(t, i.WriteAuthority(t.Context(), &first), teardown.ErrChanged, "a late attempt must not undo a release")
	all, err := i.Authorities(t.Context(), "")
	require.NoError(t, err)
	assert.Empty(t, all)
}

func TestAnAuthorityServesOnlyItsOwnMachineAndInstallation(t *testing.T) {
	c := management()
	require.NoError(t, New(c, "a").WriteAuthority(t.Context(), &teardown.Authority{Machine: machine, Record: teardown.Record{Version: 1, UID: machine.UID}}))
	forged := machine
	forged.Cluster = "another"
	for i, target := range map[*Installation]teardown.Target{New(c, "a"): forged, New(c, "b"): machine} {
		read, err := i.ReadAuthority(t.Context(), target)
		require.NoError(t, err)
		assert.Nil(t, read)
	}
}

func TestOnlyARefusalMeansThatThereIsNoAuthority(t *testing.T) {
	var fault error
	i := New(interceptor.NewClient(management(), interceptor.Funcs{
		Get: func(context.Context, client.WithWatch, client.ObjectKey, client.Object, ...client.GetOption) error {
			return fault
		},
		Create: func(context.Context, client.WithWatch, client.Object, ...client.CreateOption) error { return fault },
	}), "a")
	fault = apierrors.NewForbidden(schema.GroupResource{Resource: "leases"}, "", errors.New("the roles are those of an earlier version"))
	_, err := i.ReadAuthority(t.Context(), machine)
	require.NoError(t, err)
	require.ErrorIs(t, i.WriteAuthority(t.Context(), &teardown.Authority{Machine: machine}), teardown.ErrNoAuthority)

	fault = errors.New("connection refused")
	_, err = i.ReadAuthority(t.Context(), machine)
	assert.True(t, teardown.HasReason(err, teardown.ReasonManagementAPI))
	assert.True(t, teardown.HasReason(i.WriteAuthority(t.Context(), &teardown.Authority{Machine: machine}), teardown.ReasonManagementAPI))
}
