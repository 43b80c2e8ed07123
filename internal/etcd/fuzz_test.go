package etcd

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

const (
	leaderLines = "# TYPE etcd_server_has_leader gauge\netcd_server_has_leader 1\n"
	peersHeader = "# TYPE etcd_network_active_peers gauge\n"
)

// A member that no peer lists may be removed, so nothing around a live connection's line may hide it.
func FuzzALivePeerIsNeverOverlooked(f *testing.F) {
	f.Add(peersHeader, "1", leaderLines)
	f.Add(peersHeader, "NaN", leaderLines)
	f.Add(peersHeader+`etcd_network_active_peers{Local="a1",Remote="b2"} 0`, "2 1700000000", leaderLines)
	f.Add(peersHeader+"{}", "1", leaderLines)
	f.Add("", "1", leaderLines)
	f.Add("# TYPE etcd_network_active_peers counter", "1", leaderLines)
	f.Add("# TYPE etcd_network_active_peers summary", "1", leaderLines)
	f.Add(peersHeader, "1", "")
	f.Fuzz(func(t *testing.T, before, value, after string) {
		page := fmt.Sprintf("%s\netcd_network_active_peers{Local=\"a1\",Remote=\"b2\"} %s\n%s", before, value, after)
		active, err := parseActivePeers([]byte(page))
		if err != nil {
			require.Empty(t, active)
			return
		}
		require.NotContains(t, active, "")
		require.Contains(t, page, serverMetric)
		if !slices.Contains(active, "b2") {
			var number float64
			_, err := fmt.Sscan(value, &number)
			require.NoError(t, err)
			require.Zero(t, number)
		}
		if again, err := parseActivePeers([]byte(strings.ReplaceAll(page, "\n", "\r\n"))); err == nil {
			require.Equal(t, active, again)
		}
	})
}
