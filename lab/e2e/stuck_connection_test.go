//go:build e2e

package e2e

import (
	"testing"

	"github.com/stretchr/testify/require"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/cluster-api/util/conditions"

	"github.com/decom/decom/lab"
	"github.com/decom/decom/lab/journal"
)

// An API server whose member has left answers nothing, and keeps its connections open. Cluster API then gives up on
// the worker's Node, which goes only because decom has deleted it.
func TestANodeGoesThoughClusterAPIHangsOnADepartingControlPlane(t *testing.T) {
	parallel(t)
	c := startCluster(t, lab.ClusterSpec{Name: "stuck", ControlPlanes: 2})
	plane := c.follow(t, c.ControlPlane(2))
	admit := c.ControlPlane(1).TurnClientsAway()
	// Cluster API can find this one's Node only through the control plane that will depart.
	worker := c.add(t, lab.MachineSpec{Name: "stuck-worker"})
	require.NoError(t, admit(t.Context()))
	letPlaneGo := plane.annotate(t, foreignTerminateHook)

	// Cluster API reconnects after about a minute, so the worker must have no more than its last pass left.
	provider := worker.deleteAndHoldProvider(t)
	worker.awaitClosed(t)
	plane.delete(t)
	plane.awaitEvent(t, journal.MemberRemoved)
	provider.Release()
	eventually(t, "Cluster API has tried to delete the worker's Node", func() error {
		object, err := worker.Get(t.Context())
		switch {
		case apierrors.IsNotFound(err):
			return nil
		case err != nil:
			return err
		}
		reason := conditions.GetReason(object, clusterv1.MachineDeletingCondition)
		return expect(reason == clusterv1.MachineDeletingDeletingNodeReason, "it is at %s", reason)
	})
	letPlaneGo()

	plane.awaitRemoved(t)
	worker.awaitRemoved(t)
}
