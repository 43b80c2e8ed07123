package slot

import (
	"context"
	"errors"
	"testing"

	"github.com/stretchr/testify/require"
	coordinationv1 "k8s.io/api/coordination/v1"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"
)

func TestOnlyTheLeasesOfAClustersClosedRunsAreAbandoned(t *testing.T) {
	ctx, c := t.Context(), fake.NewClientBuilder().Build()
	lost, live, elsewhere := target("lost"), target("live"), target("elsewhere")
	elsewhere.Cluster = "other-demo"
	require.NoError(t, errors.Join(
		Take(ctx, c, lost, open), TakePermit(ctx, c, lost, 2, open), TakePermit(ctx, c, live, 2, open),
		Take(ctx, c, elsewhere, open), TakePermit(ctx, c, elsewhere, 2, open),
	))
	remaining := func() (names []string) {
		var leases coordinationv1.LeaseList
		require.NoError(t, c.List(ctx, &leases))
		for _, lease := range leases.Items {
			names = append(names, lease.Name)
		}
		return names
	}

	unknown := func(context.Context, string) (bool, error) { return false, errors.New("no answer") }
	require.ErrorContains(t, FreeAbandoned(ctx, c, lost, unknown), "no answer")
	require.Len(t, remaining(), 5)

	onlyLive := func(_ context.Context, id string) (bool, error) { return id == live.WorkflowID(), nil }
	require.NoError(t, FreeAbandoned(ctx, c, lost, onlyLive))
	require.ElementsMatch(t, []string{"decom-reboot-1-demo", "decom-slot-other-demo", "decom-reboot-0-other-demo"}, remaining())
}
