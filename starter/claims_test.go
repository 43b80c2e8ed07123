package starter

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/decom/decom/internal/installation"
)

// claimFor lets the starter of another system namespace or Temporal namespace claim the cluster.
func (f *fixture) claimFor(namespace, temporal string) *installation.Installation {
	other := installation.New(f.management.Client, namespace)
	rival, err := other.Claim(f.t.Context(), machine().Target, temporal, true)
	require.NoError(f.t, err)
	require.Nil(f.t, rival)
	return other
}

func TestAClusterThatAnotherInstallationHasClaimedIsLeftAloneUntilThatEnds(t *testing.T) {
	m := machine(unhealthy, marked)
	withStarter(t, m, func(t *testing.T, f *fixture) {
		other := f.claimFor("other", "default")
		assert.Equal(t, openRunCheck, f.see(m))
		advance(time.Minute)
		f.see(m)
		assert.Equal(t, m, f.api.live)
		assert.Empty(t, f.temporal.started)
		assert.Equal(t, 1, strings.Count(f.log.String(), "served by the decom in namespace other"))

		require.NoError(t, other.DropClaim(t.Context(), installation.ClusterOf(m.Target)))
		advance(openRunCheck)
		f.see(m)
		assert.Len(t, f.temporal.started, 1)
	})
}

func TestAClusterWhoseMachinesAreHeldAlreadyIsClaimedAtFirstSight(t *testing.T) {
	withStarter(t, machine(held), func(t *testing.T, f *fixture) {
		f.see(machine(held))
		rival, err := installation.New(f.management.Client, "other").Rival(t.Context(), machine().Target, "")
		require.NoError(t, err)
		require.NotNil(t, rival)
		assert.Equal(t, ownID, rival.Holder)
	})
}

func TestOfOneInstallationsStartersInTwoTemporalNamespacesTheLaterServes(t *testing.T) {
	m := machine(held, deleting)
	withStarter(t, m, func(t *testing.T, f *fixture) {
		f.claimFor("system", "earlier")
		f.see(m)
		require.Len(t, f.temporal.started, 1)

		f.claimFor("system", "later")
		f.temporal.open[runID] = false
		advance(time.Minute)
		f.see(m)
		assert.Len(t, f.temporal.started, 1)
	})
}
