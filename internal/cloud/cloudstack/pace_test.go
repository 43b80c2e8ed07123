package cloudstack

import (
	"net/http"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/decom/decom/internal/cloud/quota"
)

func TestOnlyACloudThatReportsNoLimitGetsTheHigherRate(t *testing.T) {
	for capability, gap := range map[string]time.Duration{
		`"allowuserexpungerecovervm":true`:                                       time.Second / 4,
		`"allowuserexpungerecovervm":true,"apilimitmax":25,"apilimitinterval":1`: time.Second,
		``: time.Second,
	} {
		synctest.Test(t, func(t *testing.T) {
			s, _ := cannedSession("listCapabilities", http.StatusOK, `{"listcapabilitiesresponse":{"capability":{`+capability+`}}}`)
			s.account = quota.New(quota.Budget{PerSecond: 1, UnmeteredPerSecond: 4, Burst: 1}).For()
			_, err := s.mayExpunge(t.Context())
			require.Equal(t, capability == "", err != nil, "%v", err)

			// synctest's clock makes this exact.
			began := time.Now()
			require.NoError(t, s.account.Wait(t.Context()))
			require.NoError(t, s.account.Wait(t.Context()))
			assert.Equal(t, gap, time.Since(began), capability)
		})
	}
}
