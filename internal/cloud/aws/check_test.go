package aws

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/decom/decom/internal/cloud"
)

func TestAnAuditWarnsOfTCPHealthChecksAndChangesNothing(t *testing.T) {
	for _, kind := range []string{"classic", "nlb"} {
		t.Run(kind, func(t *testing.T) {
			f := newFixture(t, kind)
			s := f.connect(f.observe()).(*session)
			audit, err := s.Audit(t.Context())
			require.NoError(t, err)
			require.Len(t, audit.TCPOnly, 1)
			assert.Contains(t, audit.TCPOnly[0].What, f.pool.ID)
			assert.Contains(t, audit.Unproven.What, "terminate")

			s.pools[0].healthCheck = "HTTPS:6443/readyz"
			better, err := s.Audit(t.Context())
			require.NoError(t, err)
			assert.Equal(t, cloud.Audit{Unproven: audit.Unproven}, better)
			assert.Zero(t, f.Changes())
		})
	}
}
