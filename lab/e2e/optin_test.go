//go:build e2e

package e2e

import (
	"testing"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/decom/decom/internal/runs"
	"github.com/decom/decom/lab"
	"github.com/decom/decom/lab/journal"
)

func TestANamespaceLabelOptsInAndItsRemovalOptsOut(t *testing.T) {
	parallel(t)
	c := newCluster(t, lab.ClusterSpec{Name: "optional", NeverUp: true})
	namespace := &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: c.Namespace}}
	plane := c.follow(t, c.ControlPlane(1))
	awaitLog(t, c.start(t, "run"), "Starter is watching Machines")
	never(t, "a Machine is marked without the label", func() bool { return len(marks(plane.annotations(t))) > 0 })

	patch(t, namespace, `{"metadata":{"labels":{"decom.dev/mode":"enforce"}}}`)
	c.awaitHeld(t)
	served := c.add(t, lab.MachineSpec{Name: "served", Stage: lab.NoNode})
	served.delete(t)
	served.awaitRemoved(t)
	served.requireDestroyedBy(t, journal.Decom)

	patch(t, namespace, `{"metadata":{"labels":{"decom.dev/mode":null}}}`)
	eventually(t, "the holds come off", func() error {
		left := marks(plane.annotations(t))
		return expect(len(left) == 0, "the Machine has %v", left)
	})
	plane.delete(t)
	plane.requireGone(t)
	plane.requireDestroyedBy(t, journal.Provider)
	_, err := runs.Get(t.Context(), temporal, plane.target.WorkflowID(), "")
	require.ErrorIs(t, err, runs.ErrNone)
}
