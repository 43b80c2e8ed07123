package cli

import (
	"log/slog"
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/decom/decom/internal/config"
)

func TestOnlyWhatIsConfiguredIsServed(t *testing.T) {
	open := func(settings config.Settings) (*endpoints, error) {
		return openEndpoints(t.Context(), settings, slog.New(slog.DiscardHandler))
	}
	served, err := open(config.Settings{})
	require.NoError(t, err)
	assert.Empty(t, served.servers)

	served, err = open(config.Settings{ProbeAddress: "127.0.0.1:0"})
	require.NoError(t, err)
	defer served.close()
	require.Len(t, served.servers, 1)
	status := func(path string) int {
		answer := httptest.NewRecorder()
		served.servers[0].Handler.ServeHTTP(answer, httptest.NewRequestWithContext(t.Context(), http.MethodGet, path, nil))
		return answer.Code
	}
	assert.Equal(t, []int{404, 200, 503}, []int{status("/metrics"), status("/healthz"), status("/readyz")})
	served.ready.Store(true)
	assert.Equal(t, http.StatusOK, status("/readyz"))

	taken := httptest.NewServer(http.NotFoundHandler())
	defer taken.Close()
	_, err = open(config.Settings{MetricsAddress: taken.Listener.Addr().String()})
	assert.ErrorContains(t, err, "Fix: choose another --metrics-address")
}
