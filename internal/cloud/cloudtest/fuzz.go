package cloudtest

import (
	"errors"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/decom/decom/internal/cloud/quota"
	"github.com/decom/decom/internal/teardown"
)

// Unlimited returns accounts that never wait.
func Unlimited() *quota.Accounts { return quota.New(quota.Budget{PerSecond: 1e9, Burst: 1e9}) }

// RequireWorded fails on an error that a run could not show: one with no fix, of any length, or with a credential.
func RequireWorded(t *testing.T, err error, credentials ...string) {
	t.Helper()
	if err == nil || errors.Is(err, teardown.ErrChanged) {
		return
	}
	if !errors.As(err, new(*teardown.Waiting)) {
		var blocker *teardown.Blocker
		require.ErrorAs(t, err, &blocker)
		require.NotEmpty(t, blocker.Fix)
	}
	require.Less(t, len(err.Error()), 2000)
	for _, credential := range credentials {
		require.NotContains(t, err.Error(), credential)
	}
}
