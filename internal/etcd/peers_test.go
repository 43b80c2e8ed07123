package etcd

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestOnlyPeersWithALiveConnectionAreActive(t *testing.T) {
	active, err := parseActivePeers([]byte(`# TYPE etcd_server_has_leader gauge
etcd_server_has_leader 1
# TYPE etcd_network_active_peers gauge
etcd_network_active_peers{Local="a1",Remote="b2"} 1
etcd_network_active_peers{Local="a1",Remote="c3"} 0
`))
	require.NoError(t, err)
	assert.Equal(t, []string{"b2"}, active)
}

func TestAPageThatIsNotEtcdsMetricsIsNoEvidence(t *testing.T) {
	for _, page := range []string{"", "<html>Bad gateway</html>\n", "go_goroutines 12\n"} {
		_, err := parseActivePeers([]byte(page))
		assert.Error(t, err, "%q", page)
	}
}
