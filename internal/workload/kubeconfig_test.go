package workload

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const (
	token  = "c2VjcmV0LXRva2Vu"
	server = "server: https://api.invalid"
)

func kubeconfig(cluster, user string) string {
	return fmt.Sprintf(`{apiVersion: v1, kind: Config, current-context: c, contexts: [{name: c, context: {cluster: k, user: u}}],
  clusters: [{name: k, cluster: {%s}}], users: [{name: u, user: {%s}}]}`, cluster, user)
}

func TestAnInlineKubeconfigIsAccepted(t *testing.T) {
	config, err := ParseKubeconfig([]byte(kubeconfig(server, "token: "+token)))
	require.NoError(t, err)
	assert.Equal(t, "https://api.invalid", config.Host)
	assert.Equal(t, token, config.BearerToken)
}

func TestAnUnsafeOrBrokenKubeconfigIsRefusedWithoutBeingQuoted(t *testing.T) {
	file := filepath.Join(t.TempDir(), token)
	require.NoError(t, os.WriteFile(file, []byte(token), 0o600))
	for name, c := range map[string]struct{ text, want string }{
		"exec":          {kubeconfig(server, "exec: {apiVersion: client.authentication.k8s.io/v1, command: "+file+"}"), "run a program"},
		"auth provider": {kubeconfig(server, "auth-provider: {name: oidc}"), "run a program"},
		"token file":    {kubeconfig(server, "tokenFile: "+file), "read a file"},
		"cert file":     {kubeconfig(server, "client-certificate: "+file), "read a file"},
		"key file":      {kubeconfig(server, "client-key: "+file), "read a file"},
		"CA file":       {kubeconfig(server+", certificate-authority: "+file, ""), "read a file"},
		"bad key":       {kubeconfig(server, "client-certificate-data: "+token+", client-key-data: "+token), "cannot be read"},
		"password":      {kubeconfig("server: 'https://admin:"+token+"@api.invalid'", ""), "plain URL"},
		"no server":     {kubeconfig("", "token: "+token), "no current context"},
		"empty":         {"", "no current context"},
		"a bare token":  {token, "not a kubeconfig"},
		"broken YAML":   {"users: [" + token, "not a kubeconfig"},
	} {
		t.Run(name, func(t *testing.T) {
			_, err := ParseKubeconfig([]byte(c.text))
			require.ErrorContains(t, err, c.want)
			assert.NotContains(t, err.Error(), token)
		})
	}
}

func TestMalformedYAMLIsNamedByItsLine(t *testing.T) {
	_, err := ParseKubeconfig([]byte("apiVersion: v1\nusers:\n\t- token: " + token + "\n"))
	assert.EqualError(t, err, "is not a kubeconfig: its YAML is malformed at line 3")
}
