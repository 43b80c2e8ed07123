package release

import (
	"context"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	authorizationv1 "k8s.io/api/authorization/v1"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"
	"sigs.k8s.io/controller-runtime/pkg/client/interceptor"

	"github.com/decom/decom/internal/installation"
	"github.com/decom/decom/internal/kube"
	"github.com/decom/decom/internal/machines/capi"
	"github.com/decom/decom/internal/slot"
	"github.com/decom/decom/internal/teardown"
)

var awsMachine = schema.GroupVersionKind{Group: "infrastructure.cluster.x-k8s.io", Version: "v1beta2", Kind: "AWSMachine"}

func newManagement(t *testing.T) client.WithWatch { return newManagementWith(t, true) }

// newManagementWith gives the same answer to every access review.
func newManagementWith(t *testing.T, allowed bool) client.WithWatch {
	scheme, err := kube.Scheme()
	require.NoError(t, err)
	mapper := meta.NewDefaultRESTMapper([]schema.GroupVersion{awsMachine.GroupVersion()})
	mapper.Add(awsMachine, meta.RESTScopeNamespace)
	scheme.AddKnownTypeWithName(awsMachine, &unstructured.Unstructured{})
	scheme.AddKnownTypeWithName(awsMachine.GroupVersion().WithKind("AWSMachineList"), &unstructured.UnstructuredList{})
	create := func(ctx context.Context, c client.WithWatch, object client.Object, options ...client.CreateOption) error {
		if review, ok := object.(*authorizationv1.SelfSubjectAccessReview); ok {
			review.Status.Allowed = allowed
			return nil
		}
		return c.Create(ctx, object, options...)
	}
	c := fake.NewClientBuilder().WithScheme(scheme).WithRESTMapper(mapper).WithInterceptorFuncs(interceptor.Funcs{Create: create}).Build()
	for _, name := range []string{"kube-system", "decom-system"} {
		require.NoError(t, c.Create(t.Context(), &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: name, UID: "uid"}}))
	}
	return c
}

func releaserOn(c client.WithWatch) Releaser {
	return Releaser{API: capi.New(nil, c), Management: c, Installation: installation.New(c, "decom-system")}
}

// addOrphan adds all that the run of Machine CLUSTER-1 leaves when that vanishes, under the installation in the given
// namespace. It returns the InfraMachine, CLUSTER-vm.
func addOrphan(t *testing.T, c client.Client, cluster, systemNamespace string, owned bool) *unstructured.Unstructured {
	ctx, machine := t.Context(), teardown.Target{Namespace: "prod", Name: cluster + "-1", UID: "uid-" + cluster, Cluster: cluster}
	infra := &unstructured.Unstructured{}
	infra.SetGroupVersionKind(awsMachine)
	infra.SetNamespace("prod")
	infra.SetName(cluster + "-vm")
	infra.SetLabels(map[string]string{clusterv1.ClusterNameLabel: cluster})
	infra.SetAnnotations(map[string]string{clusterv1.PausedAnnotation: "decom"})
	if owned {
		require.NoError(t, unstructured.SetNestedSlice(infra.Object,
			[]any{map[string]any{"kind": "Machine", "name": machine.Name, "uid": machine.UID}}, "metadata", "ownerReferences"))
	}
	require.NoError(t, c.Create(ctx, infra))

	open := func(context.Context, string) (bool, error) { return true, nil }
	require.NoError(t, slot.Take(ctx, c, machine, open))
	require.NoError(t, slot.TakePermit(ctx, c, machine, 1, open))
	record, err := teardown.ParseRecord("", machine.UID)
	require.NoError(t, err)
	record.Open, record.Inventory.Instance.ID = teardown.Deletion, "i-"+cluster
	record.Inventory.Infra = teardown.ObjectRef{Group: awsMachine.Group, Kind: awsMachine.Kind, Namespace: "prod", Name: infra.GetName()}
	own := installation.New(c, systemNamespace)
	require.NoError(t, own.WriteAuthority(ctx, &teardown.Authority{Machine: machine, Record: record}))
	rival, err := own.Claim(ctx, machine, "default", false)
	require.NoError(t, err)
	require.Nil(t, rival)
	return infra
}

func leaseNames(t *testing.T, c client.Client) (names []string) {
	var leases coordinationv1.LeaseList
	require.NoError(t, c.List(t.Context(), &leases))
	for _, lease := range leases.Items {
		names = append(names, lease.Name)
	}
	return names
}

func TestAReleaseLiftsWhatOutlivedItsMachine(t *testing.T) {
	for _, name := range []string{"demo-1", "demo-vm"} {
		for _, owned := range []bool{true, false} {
			c := newManagement(t)
			infra, other := addOrphan(t, c, "demo", "decom-system", owned), addOrphan(t, c, "shop", "decom-system", true)

			m, remains, err := releaserOn(c).Machine(t.Context(), "prod", name)
			require.NoError(t, err)
			assert.True(t, m.Gone)
			assert.Len(t, remains.Machines, 1)
			assert.Len(t, remains.Paused, 1)
			assert.Empty(t, annotationsOf(t, c, infra))
			assert.NotEmpty(t, annotationsOf(t, c, other))
			assert.ElementsMatch(t, []string{"decom-claim-demo", "decom-claim-shop", "decom-authority-uid-shop", "decom-slot-shop", "decom-reboot-0-shop"}, leaseNames(t, c))
		}
	}
}

func TestNoPauseIsSoughtAmongTheInfraMachinesThatTheRolesLeaveOut(t *testing.T) {
	for allowed, want := range map[bool]int{true: 1, false: 0} {
		c := newManagementWith(t, allowed)
		addOrphan(t, c, "demo", "decom-system", true)
		paused, err := capi.New(nil, c).Paused(t.Context(), "prod")
		require.NoError(t, err)
		assert.Len(t, paused, want)
	}
}

func TestAReleaseLeavesARivalsOrphanToIt(t *testing.T) {
	c := newManagement(t)
	infra := addOrphan(t, c, "demo", "theirs", true)
	_, _, err := releaserOn(c).Machine(t.Context(), "prod", "demo-1")
	assert.ErrorContains(t, err, "--system-namespace theirs")
	assert.NotEmpty(t, annotationsOf(t, c, infra))
}

func TestAnUninstallLiftsOrphanedPausesAndSparesARivalsCluster(t *testing.T) {
	c := newManagement(t)
	own, theirs := addOrphan(t, c, "demo", "decom-system", true), addOrphan(t, c, "my-demo", "theirs", true)
	theirMachine := addHeld(t, c, "prod")
	theirMachine.Spec.ClusterName = "my-demo"
	require.NoError(t, c.Update(t.Context(), theirMachine))
	before := leaseNames(t, c)

	preview, err := installationOn(c).Preview(t.Context())
	require.NoError(t, err)
	assert.Equal(t, before, leaseNames(t, c))
	assert.NotEmpty(t, annotationsOf(t, c, own))
	state, err := installationOn(c).Switch.Read(t.Context())
	require.NoError(t, err)
	assert.False(t, state.On)

	removal, err := uninstallNow(t, installationOn(c))
	require.NoError(t, err)
	assert.Equal(t, preview, removal)
	assert.Equal(t, []string{"AWSMachine prod/demo-vm"}, removal.Pauses)
	assert.Len(t, removal.Leases, 4)
	require.Len(t, removal.Notes, 3)
	assert.Contains(t, removal.Notes[0], "no quorum guard")
	assert.Contains(t, removal.Notes[1], "Check that its VM i-demo goes")
	assert.Contains(t, removal.Notes[2], "cluster prod/my-demo is served by the decom in namespace theirs")
	assert.Empty(t, annotationsOf(t, c, own))
	assert.NotEmpty(t, annotationsOf(t, c, theirs))
	assert.Contains(t, annotationsOf(t, c, theirMachine), drainHook)
	assert.ElementsMatch(t, []string{"decom-claim-my-demo", "decom-authority-uid-my-demo", "decom-slot-my-demo", "decom-reboot-0-my-demo"}, leaseNames(t, c))
}

func TestAClaimStaysWhileAMachineHasMarks(t *testing.T) {
	c := newManagement(t)
	addOrphan(t, c, "demo", "decom-system", true)
	moving := addHeld(t, c, "prod")
	moving.Spec.ClusterName, moving.Annotations["clusterctl.cluster.x-k8s.io/delete-for-move"] = "demo", ""
	require.NoError(t, c.Update(t.Context(), moving))
	_, err := uninstallNow(t, installationOn(c))
	assert.ErrorIs(t, err, errMoving)
	assert.Equal(t, []string{"decom-claim-demo"}, leaseNames(t, c))
}
