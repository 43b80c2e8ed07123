package workload

import (
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/stretchr/testify/require"
)

func FuzzKubeconfig(f *testing.F) {
	for _, user := range []string{
		"token: SECRET", "password: SECRET, username: a", "token: [SECRET]", "client-key-data: SECRET", "tokenFile: f", "client-key: f", "exec: {command: c}",
		"auth-provider: {}", "token: *SECRET", "token: !!int SECRET",
	} {
		f.Add(kubeconfig(server, user))
	}
	f.Add(kubeconfig("server: 'https://a:SECRET@api.invalid'", ""))
	f.Add(kubeconfig(server+", proxy-url: 'ftp://a:SECRET@proxy.invalid'", ""))
	f.Add(kubeconfig(server+", certificate-authority: f", ""))
	f.Add("current-context: c\ncontexts:\n- name: c\n  context:\n    cluster: k\nclusters:\n- name: k\n  cluster:\n    " + server + "\n")
	f.Add("users: [{name: " + strings.Repeat("n", 1000) + ", user: {tokenFile: f}}]")
	f.Fuzz(func(t *testing.T, text string) {
		text = strings.ReplaceAll(text, "SECRET", token)
		config, err := ParseKubeconfig([]byte(text))
		if err != nil {
			// Only the name of a user or a cluster is ever quoted.
			unquoted, _, _ := strings.Cut(err.Error(), `"`)
			require.NotContains(t, unquoted, token)
			require.Less(t, len(err.Error()), 500)
			return
		}
		require.NotEmpty(t, config.Host)
		require.Nil(t, config.ExecProvider)
		require.Nil(t, config.AuthProvider)
		require.Empty(t, config.BearerTokenFile+config.CertFile+config.KeyFile+config.CAFile)
		if utf8.ValidString(text) && !strings.Contains(text, "\r") {
			again, err := ParseKubeconfig([]byte(strings.ReplaceAll(text, "\n", "\r\n")))
			require.NoError(t, err)
			require.Equal(t, []string{config.Host, config.BearerToken, config.Password}, []string{again.Host, again.BearerToken, again.Password})
		}
	})
}
