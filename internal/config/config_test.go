package config_test

import (
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/decom/decom/internal/config"
)

func useProfiles(t *testing.T, text string) {
	t.Helper()
	for _, variable := range os.Environ() {
		if name, _, _ := strings.Cut(variable, "="); strings.HasPrefix(name, "TEMPORAL_") {
			t.Setenv(name, "")
			require.NoError(t, os.Unsetenv(name))
		}
	}
	path := filepath.Join(t.TempDir(), "temporal.toml")
	require.NoError(t, os.WriteFile(path, []byte(text), 0o600))
	t.Setenv("TEMPORAL_CONFIG_FILE", path)
}

const profiles = `
[profile.prod]
address = "profile.example:7233"
namespace = "from-profile"
api_key = "key-from-profile"
[profile.prod.tls]
server_name = "frontend.example"
`

func TestFlagsWinOverTheEnvironmentWhichWinsOverAProfile(t *testing.T) {
	useProfiles(t, profiles)
	options, err := config.Temporal{Profile: "prod"}.Load(slog.Default())
	require.NoError(t, err)
	assert.Equal(t, "profile.example:7233", options.HostPort)
	assert.NotNil(t, options.Credentials)
	require.NotNil(t, options.ConnectionOptions.TLS)
	assert.Equal(t, "frontend.example", options.ConnectionOptions.TLS.ServerName)

	t.Setenv("TEMPORAL_ADDRESS", "environment.example:7233")
	t.Setenv("TEMPORAL_NAMESPACE", "from-environment")
	options, err = config.Temporal{Profile: "prod", Namespace: "from-flag"}.Load(slog.Default())
	require.NoError(t, err)
	assert.Equal(t, "environment.example:7233", options.HostPort)
	assert.Equal(t, "from-flag", options.Namespace)
}

func TestBadTemporalSettingsNameTheFix(t *testing.T) {
	useProfiles(t, profiles)
	_, err := config.Temporal{Profile: "staging"}.Load(slog.Default())
	assert.ErrorContains(t, err, "staging")
	assert.ErrorContains(t, err, "Fix:")

	missing := filepath.Join(t.TempDir(), "client.pem")
	t.Setenv("TEMPORAL_TLS_CLIENT_CERT_PATH", missing)
	t.Setenv("TEMPORAL_TLS_CLIENT_KEY_PATH", missing)
	_, err = config.Temporal{Profile: "prod"}.Load(slog.Default())
	assert.ErrorContains(t, err, missing)
	assert.NotContains(t, err.Error(), "key-from-profile")
}
