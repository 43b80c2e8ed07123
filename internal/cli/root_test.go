package cli

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// isolate keeps a command from every default address and file. Temporal's address is a port that was just
// closed, and the kubeconfig does not exist yet.
func isolate(t *testing.T) {
	for _, entry := range os.Environ() {
		if name, _, _ := strings.Cut(entry, "="); strings.HasPrefix(name, "TEMPORAL_") || strings.HasPrefix(name, "KUBERNETES_") ||
			strings.HasPrefix(name, "DECOM_") || name == "POD_NAMESPACE" {
			t.Setenv(name, "")
			require.NoError(t, os.Unsetenv(name))
		}
	}
	closed := httptest.NewServer(http.NotFoundHandler())
	closed.Close()
	dir := t.TempDir()
	t.Setenv("TEMPORAL_ADDRESS", closed.Listener.Addr().String())
	t.Setenv("TEMPORAL_CONFIG_FILE", filepath.Join(dir, "temporal.toml"))
	t.Setenv("KUBECONFIG", filepath.Join(dir, "kubeconfig"))
	require.NoError(t, os.WriteFile(os.Getenv("TEMPORAL_CONFIG_FILE"), nil, 0o600))
}

// fails runs a command line that must end with this code and print no data, and returns its stderr.
func fails(t *testing.T, code int, line string) string {
	t.Helper()
	var stdout, stderr strings.Builder
	assert.Equal(t, code, Main(strings.Fields(line), &stdout, &stderr), line)
	assert.Empty(t, stdout.String(), line)
	return stderr.String()
}

func TestAMistakeOnTheCommandLineIsNamedAndExitsWithTwo(t *testing.T) {
	isolate(t)
	for line, want := range map[string]string{
		"destroy":                           `unknown command "destroy"`,
		"status --wide":                     "--wide",
		"status a b":                        "at most 1",
		"status -o yaml":                    `--output "yaml"`,
		"status -n Prod":                    `--namespace "Prod"`,
		"status prod/cp-1":                  "give its namespace with -n",
		"status it's":                       "not the name of a Machine",
		"release":                           "the name of one Machine",
		"release machine/":                  "not the name of a Machine",
		"worker --log-level loud":           `--log-level "loud"`,
		"worker --detach-settle 0s":         "longer than zero",
		"starter --task-queue=":             "may not be empty",
		"worker --hetzner-drain-time 0s":    "longer than zero",
		"worker --aws-secret-namespace a/b": "not the name of a namespace",
		"run --local-temporal-db db":        "needs --local-temporal",
		"status --\x1b[2J":                  "-- [2J",
	} {
		stderr := fails(t, 2, line)
		assert.Contains(t, stderr, want)
		assert.Contains(t, stderr, "--help` for usage")
	}
}

func TestEveryCommandsHelpHasAnExample(t *testing.T) {
	isolate(t)
	for _, command := range []string{"", "run", "starter", "worker", "status", "release"} {
		var stdout, stderr strings.Builder
		assert.Zero(t, Main(strings.Fields(command+" --help"), &stdout, &stderr))
		assert.Contains(t, stdout.String(), "Examples:", command)
		assert.Empty(t, stderr.String())
	}
}

func TestAMachineMayBeNamedAsKubectlPrintsIt(t *testing.T) {
	for _, arg := range []string{"cp-1", "machine/cp-1", "machine.cluster.x-k8s.io/cp-1"} {
		name, err := machineName(arg)
		require.NoError(t, err)
		assert.Equal(t, "cp-1", name)
	}
}

func TestAMissingKubeconfigIsNamedWithItsFix(t *testing.T) {
	isolate(t)
	for _, line := range []string{"run", "starter", "worker", "release cp-1", "release cp-1 --kubeconfig " + os.Getenv("KUBECONFIG")} {
		stderr := fails(t, 1, line)
		assert.Contains(t, stderr, os.Getenv("KUBECONFIG"))
		assert.Contains(t, stderr, "Fix:")
	}
}

func TestAnUnreachableTemporalIsNamedWithItsFix(t *testing.T) {
	isolate(t)
	stderr := fails(t, 1, "status")
	assert.Contains(t, stderr, "cannot reach Temporal at "+os.Getenv("TEMPORAL_ADDRESS"))
	assert.Contains(t, stderr, "Fix: set --temporal-address")
}

func TestAMissingOrOldClusterAPIIsNamedWithItsFix(t *testing.T) {
	for groups, want := range map[string]string{
		``: "has no CRD machines.cluster.x-k8s.io. Fix: install",
		`{"name":"cluster.x-k8s.io","versions":[{"version":"v1beta1"}]}`: "older than v1.11. Fix: upgrade",
	} {
		isolate(t)
		server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Content-Type", "application/json")
			_, _ = fmt.Fprintf(w, `{"kind":"APIGroupList","apiVersion":"v1","groups":[%s]}`, groups)
		}))
		t.Cleanup(server.Close)
		require.NoError(t, os.WriteFile(os.Getenv("KUBECONFIG"), fmt.Appendf(nil,
			`{"current-context":"c","contexts":[{"name":"c","context":{"cluster":"k"}}],"clusters":[{"name":"k","cluster":{"server":%q}}]}`, server.URL), 0o600))
		assert.Contains(t, fails(t, 1, "worker"), want)
		assert.Contains(t, fails(t, 1, "release cp-1"), want)
	}
}
