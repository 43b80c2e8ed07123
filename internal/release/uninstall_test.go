package release

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/interceptor"

	"github.com/decom/decom/internal/machines"
	"github.com/decom/decom/internal/machines/capi"
	"github.com/decom/decom/internal/stop"
	"github.com/decom/decom/internal/teardown"
)

const (
	detachedRecord = `{"version":1,"uid":"uid","open":"remediation","treatment":{"detached":true}}`
	drainHook      = "pre-drain.delete.hook.machine.cluster.x-k8s.io/decom"
)

func installationOn(c client.WithWatch) Installation {
	return Installation{
		APIs: map[teardown.MachineAPI]machines.API{teardown.ClusterAPI: capi.New(nil, c)}, Management: c,
		Switch: stop.Switch{Client: c, Namespace: "decom-system"},
	}
}

// uninstallNow runs an uninstall without its pauses.
func uninstallNow(t *testing.T, i Installation) (removal Removal, err error) {
	synctest.Test(t, func(t *testing.T) { removal, err = i.Uninstall(t.Context(), "oncall") })
	return removal, err
}

func annotationsOf(t *testing.T, c client.Client, object client.Object) map[string]string {
	require.NoError(t, c.Get(t.Context(), client.ObjectKeyFromObject(object), object))
	return object.GetAnnotations()
}

func addHeld(t *testing.T, c client.Client, namespace string) *clusterv1.Machine {
	machine := &clusterv1.Machine{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: "other", Annotations: map[string]string{drainHook: "decom"}}}
	require.NoError(t, c.Create(t.Context(), machine))
	return machine
}

func TestAnUninstallLeavesOnlyOthersMarksAndReportsADetachedMachine(t *testing.T) {
	c, machine, infra := inMidRun(t, recordKey, detachedRecord)
	elsewhere := addHeld(t, c, "staging")
	installation := installationOn(c)
	installation.Namespace = "prod"

	removal, err := uninstallNow(t, installation)
	require.NoError(t, err)
	assert.Len(t, removal.Machines, 1)
	assert.Equal(t, []string{
		"Machine prod/cp-1 was taken out of its load balancer for a reboot. Check that its provider puts it back.",
	}, removal.Notes)
	assert.Equal(t, map[string]string{foreignHook: ""}, annotationsOf(t, c, machine))
	assert.Empty(t, annotationsOf(t, c, infra))
	assert.Contains(t, annotationsOf(t, c, elsewhere), drainHook)

	removal, err = uninstallNow(t, installation)
	require.NoError(t, err)
	assert.Zero(t, removal)
}

type unlistable struct{ machines.API }

func (unlistable) All(context.Context, string) ([]teardown.Machine, error) {
	return nil, errors.New("no list")
}

func (unlistable) Paused(context.Context, string) ([]teardown.Infra, error) { return nil, nil }

func TestOneFaultDoesNotStopTheRestAndARepeatMendsIt(t *testing.T) {
	c, machine, infra := inMidRun(t, recordKey, "unreadable")
	other := addHeld(t, c, "staging")
	broken := installationOn(interceptor.NewClient(c, interceptor.Funcs{
		Patch: func(ctx context.Context, c client.WithWatch, object client.Object, patch client.Patch, options ...client.PatchOption) error {
			if object.GetName() == infra.Name {
				return errors.New("its webhook is down")
			}
			return c.Patch(ctx, object, patch, options...)
		},
	}))
	broken.APIs[teardown.OpenShift] = unlistable{}

	removal, err := uninstallNow(t, broken)
	assert.ErrorContains(t, err, "marks remain on Machine prod/cp-1")
	assert.ErrorContains(t, err, "its webhook is down")
	assert.ErrorContains(t, err, "no list")
	assert.Len(t, removal.Machines, 1)
	assert.Empty(t, annotationsOf(t, c, other))
	assert.Equal(t, map[string]string{foreignHook: "", recordKey: "unreadable"}, annotationsOf(t, c, machine))

	_, err = uninstallNow(t, installationOn(c))
	require.NoError(t, err)
	assert.NotContains(t, annotationsOf(t, c, machine), recordKey)
	assert.Empty(t, annotationsOf(t, c, infra))
}

// heldAgain stands for a starter that does not see the stop switch.
type heldAgain struct{ machines.API }

func (h heldAgain) Edit(ctx context.Context, m *teardown.Machine, edit machines.Edit) error {
	return errors.Join(h.API.Edit(ctx, m, edit), h.API.Edit(ctx, m, machines.Edit{Hold: true}))
}

func TestHoldsThatComeBackAreAFault(t *testing.T) {
	c, _, _ := inMidRun(t, recordKey, detachedRecord)
	installation := installationOn(c)
	installation.APIs[teardown.ClusterAPI] = heldAgain{installation.APIs[teardown.ClusterAPI]}
	removal, err := uninstallNow(t, installation)
	assert.ErrorIs(t, err, errComesBack)
	assert.Empty(t, removal.Machines)
}

func TestAnUninstallWorksAfterDecomsNamespaceWasDeleted(t *testing.T) {
	c, machine, _ := inMidRun(t, recordKey, "")
	removal, err := uninstallNow(t, installationOn(interceptor.NewClient(c, interceptor.Funcs{
		Create: func(_ context.Context, _ client.WithWatch, object client.Object, _ ...client.CreateOption) error {
			return apierrors.NewNotFound(corev1.Resource("namespaces"), object.GetNamespace())
		},
	})))
	require.NoError(t, err)
	require.Len(t, removal.Notes, 1)
	assert.Contains(t, removal.Notes[0], "no namespace decom-system")
	assert.NotContains(t, annotationsOf(t, c, machine), drainHook)
}
