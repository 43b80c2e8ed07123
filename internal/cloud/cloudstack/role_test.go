package cloudstack

import (
	"encoding/csv"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/decom/decom/internal/cloud"
	"github.com/decom/decom/internal/cloud/cloudtest"
	"github.com/decom/decom/internal/teardown"
	sim "github.com/decom/decom/lab/cloudstack"
)

func TestTheRoleAllowsExactlyTheCommandsThatAreSent(t *testing.T) {
	f := newFixture(t, "shop")
	ctx, session := t.Context(), f.session()
	for _, change := range []func(*cloud.Operation, []teardown.Pool) error{
		func(op *cloud.Operation, pools []teardown.Pool) error { return session.Detach(ctx, op, pools) },
		func(op *cloud.Operation, pools []teardown.Pool) error { return session.Attach(ctx, op, pools) },
	} {
		pools, err := session.Pools(ctx)
		require.NoError(t, err)
		op := cloudtest.Allowed()
		require.NoError(t, cloudtest.Settle(ctx, func() error { return change(op, pools) }))
	}
	_, err := session.Restarts(ctx)
	require.NoError(t, err)
	require.NoError(t, f.restart(cloudtest.Allowed(), teardown.Soft))
	f.cloud.SetState(f.vm.ID, sim.Stopped)
	require.NoError(t, f.restart(cloudtest.Allowed(), teardown.Start))
	f.cloud.DeleteRule(f.rule.ID)
	_, err = session.Pools(ctx)
	require.NoError(t, err)
	f.EndVM()
	_, err = f.destroy(session, cloudtest.Allowed())
	require.NoError(t, err)
	_, err = session.DeleteDisks(ctx, cloudtest.Allowed())
	require.NoError(t, err)
	_, err = session.DeleteNICs(ctx, cloudtest.Allowed())
	require.NoError(t, err)

	var sent, allowed []string
	for _, call := range f.cloud.WireCalls() {
		sent = append(sent, call.Command)
	}
	text, err := os.ReadFile("../../../deploy/clouds/cloudstack-role.csv")
	require.NoError(t, err)
	rules, err := csv.NewReader(strings.NewReader(string(text))).ReadAll()
	require.NoError(t, err)
	for _, rule := range rules[1:] {
		require.Equal(t, "allow", rule[1])
		allowed = append(allowed, rule[0])
	}
	assert.Equal(t, slices.Compact(slices.Sorted(slices.Values(sent))), allowed)
}
