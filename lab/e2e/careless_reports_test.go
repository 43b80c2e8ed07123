//go:build e2e

package e2e

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/cluster-api/util/conditions"

	"github.com/decom/decom/internal/teardown"
	"github.com/decom/decom/lab/journal"
)

// budgetRefusal is the API server's wording, which Cluster API passes on.
const budgetRefusal = "disruption budget"

// awaitNativeDrain waits until Cluster API's own drain has met a budget.
func (m machine) awaitNativeDrain(t *testing.T) {
	t.Helper()
	eventually(t, "Cluster API drains "+m.Name, func() error {
		object, err := m.Get(t.Context())
		if err != nil {
			return err
		}
		message := conditions.GetMessage(object, clusterv1.MachineDeletingCondition)
		return expect(strings.Contains(message, budgetRefusal), "it says %q", message)
	})
}

// testNativeDrain needs a Machine whose drain by Cluster API is stuck on a budget.
func (m machine) testNativeDrain(t *testing.T, relax func(*testing.T)) {
	m.awaitBlocked(t, teardown.Drain, teardown.ReasonEviction, "Cluster API says "+clusterv1.MachineDeletingDrainingNodeReason, budgetRefusal)
	m.awaitListedAsBlocked(t)
	plan := planWith(t, shared.DecomWith(), m.target, 3)
	require.Equal(t, teardown.Drain, plan.FirstBlocked().Step)
	require.Empty(t, m.events(journal.PodDeletionBegan, journal.VMStopped))

	relax(t)
	run := m.awaitRemoved(t)
	m.requireOrder(t, journal.PodGone, journal.VMDestroyed)
	require.NotEqual(t, teardown.Decom, run.Outcome(teardown.Drain).Actor, run.Outcome(teardown.Drain).Summary)
}
