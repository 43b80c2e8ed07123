package config_test

import (
	"log/slog"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/decom/decom/internal/bounded/boundedtest"
	"github.com/decom/decom/internal/config"
)

func TestAnOversizedKubeconfigIsRefused(t *testing.T) {
	huge, refusal := boundedtest.HugeFile(t)
	naming := func(content string) string {
		path := filepath.Join(t.TempDir(), "kubeconfig")
		require.NoError(t, os.WriteFile(path, []byte(content), 0o600))
		return path
	}
	for _, path := range []string{
		huge, naming("clusters: [{name: k, cluster: {certificate-authority: '" + huge + "'}}]"), naming("users: [{name: u, user: {tokenFile: '" + huge + "'}}]"),
		naming("users: [{name: u, user: {client-certificate: '" + huge + "'}}]"), naming("users: [{name: u, user: {client-key: '" + huge + "'}}]"),
	} {
		_, _, err := config.Kubernetes{Kubeconfig: path}.Load()
		assert.ErrorContains(t, err, refusal+". Fix: ")

		t.Setenv("KUBECONFIG", naming("")+string(os.PathListSeparator)+path)
		_, _, err = config.Kubernetes{}.Load()
		assert.ErrorContains(t, err, refusal+". Fix: ")
	}
}

func TestAnOversizedFileOfTemporalsIsRefused(t *testing.T) {
	huge, refusal := boundedtest.HugeFile(t)
	for _, variable := range []string{"TEMPORAL_CONFIG_FILE", "TEMPORAL_TLS_CLIENT_CERT_PATH", "TEMPORAL_TLS_CLIENT_KEY_PATH", "TEMPORAL_TLS_SERVER_CA_CERT_PATH"} {
		t.Run(variable, func(t *testing.T) {
			useProfiles(t, "")
			t.Setenv(variable, huge)
			_, err := config.Temporal{}.Load(slog.Default())
			assert.ErrorContains(t, err, refusal+". Fix: ")
		})
	}
}

func TestAnEndlessConfigurationIsRefused(t *testing.T) {
	_, err := config.Load("/dev/zero", func(string) string { return "" }, nil)
	assert.ErrorContains(t, err, "/dev/zero is larger than 64 KiB")
}
