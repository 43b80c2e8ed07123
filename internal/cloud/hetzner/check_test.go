package hetzner

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/decom/decom/internal/cloud"
)

func TestAnAuditWarnsOfATCPHealthCheckAndChangesNothing(t *testing.T) {
	for _, kind := range []string{cloudKind, metalKind} {
		f := newFixture(t, kind)
		audit, err := f.session().(cloud.Auditor).Audit(t.Context())
		require.NoError(t, err)
		require.Len(t, audit.TCPOnly, 1)
		assert.Contains(t, audit.TCPOnly[0].What, decimal(f.balancer))
		assert.Contains(t, audit.Unproven.Fix, "Read & Write")
		assert.Zero(t, f.Changes())
	}
}
