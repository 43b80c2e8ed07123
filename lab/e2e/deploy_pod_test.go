//go:build e2e

package e2e

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/decom/decom/lab"
	"github.com/decom/decom/lab/pki"
	"github.com/decom/decom/lab/proc"
)

// asContainer does a kubelet's part for a Pod of the chart: it returns a decom with the Pod's account, variables and
// files, and its arguments. The files are below a directory of the test's, and the ports are on loopback.
func asContainer(t *testing.T, namespace string, pod corev1.PodSpec) (lab.Decom, []string) {
	t.Helper()
	root, container := t.TempDir(), pod.Containers[0]
	relocate := func(text string) string { return strings.ReplaceAll(text, "/etc/decom/", root+"/etc/decom/") }
	secret := func(name string) map[string][]byte {
		var secret corev1.Secret
		require.NoError(t, management.Get(t.Context(), client.ObjectKey{Namespace: namespace, Name: name}, &secret))
		return secret.Data
	}

	volumes := map[string]map[string][]byte{}
	for _, volume := range pod.Volumes {
		if volume.Secret != nil {
			volumes[volume.Name] = secret(volume.Secret.SecretName)
			continue
		}
		var configMap corev1.ConfigMap
		require.NoError(t, management.Get(t.Context(), client.ObjectKey{Namespace: namespace, Name: volume.ConfigMap.Name}, &configMap))
		volumes[volume.Name] = map[string][]byte{}
		for name, text := range configMap.Data {
			volumes[volume.Name][name] = []byte(text)
		}
	}
	for _, mount := range container.VolumeMounts {
		require.NoError(t, os.MkdirAll(filepath.Join(root, mount.MountPath), 0o700))
		for name, data := range volumes[mount.Name] {
			require.NoError(t, os.WriteFile(filepath.Join(root, mount.MountPath, name), data, 0o600))
		}
	}

	kubeconfig := filepath.Join(root, "kubeconfig")
	account := &corev1.ServiceAccount{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: pod.ServiceAccountName}}
	require.NoError(t, shared.WriteKubeconfig(t.Context(), shared.Management, account, kubeconfig))
	env := []string{
		"KUBECONFIG=" + kubeconfig, "TEMPORAL_ADDRESS=", "POD_NAMESPACE=", "DECOM_METRICS_ADDRESS=127.0.0.1:0", "DECOM_PROBE_ADDRESS=127.0.0.1:0",
	}
	for _, variable := range container.Env {
		value := relocate(variable.Value)
		switch from := variable.ValueFrom; {
		case from != nil && from.SecretKeyRef != nil:
			value = string(secret(from.SecretKeyRef.Name)[from.SecretKeyRef.Key])
		case from != nil:
			require.Equal(t, "metadata.namespace", from.FieldRef.FieldPath)
			value = namespace
		}
		env = append(env, variable.Name+"="+value)
	}
	var args []string
	for _, arg := range container.Args {
		args = append(args, relocate(arg))
	}
	return shared.DecomWith(env...), args
}

// awaitContainerPage returns the body of a page that a container serves, once it answers 200.
func awaitContainerPage(t *testing.T, process *proc.Process, path string) (body string) {
	t.Helper()
	eventually(t, "decom serves "+path, func() error {
		address := regexp.MustCompile(`"msg":"Listening","address":"([^"]+)"`).FindStringSubmatch(process.Log())
		if address == nil {
			return fmt.Errorf("its log has no address: %s", process.Log())
		}
		request, err := http.NewRequestWithContext(t.Context(), http.MethodGet, "http://"+address[1]+path, nil)
		require.NoError(t, err)
		response, err := http.DefaultClient.Do(request)
		require.NoError(t, err)
		defer response.Body.Close()
		text, err := io.ReadAll(response.Body)
		require.NoError(t, err)
		body = string(text)
		return expect(response.StatusCode == http.StatusOK, "it answers %s", response.Status)
	})
	return body
}

// guardedTemporal is a front for the lab's Temporal that demands a client certificate and an API key.
type guardedTemporal struct {
	address string
	// polls counts the requests for activities that it let through.
	polls atomic.Int32
}

// guardTemporal also creates the Secrets ca, client and key, with what the front demands.
func guardTemporal(t *testing.T, namespace string) *guardedTemporal {
	t.Helper()
	const apiKey = "key-of-the-guarded-temporal"
	shared.KeepSecret(apiKey)
	authority, err := pki.NewAuthority(t.TempDir(), shared.KeepKey)
	require.NoError(t, err)
	serving, err := authority.Issue("temporal")
	require.NoError(t, err)
	calling, err := authority.Issue("decom")
	require.NoError(t, err)
	for name, data := range map[string]secretData{
		"ca": {"ca.crt": authority.CertPEM}, "client": {"tls.crt": calling.CertPEM, "tls.key": calling.KeyPEM}, "key": {"api-key": []byte(apiKey)},
	} {
		require.NoError(t, management.Create(t.Context(), &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: name}, Data: data}))
	}

	plain := &http.Transport{Protocols: new(http.Protocols)}
	plain.Protocols.SetUnencryptedHTTP2(true)
	proxy := httputil.NewSingleHostReverseProxy(&url.URL{Scheme: "http", Host: shared.Temporal.Address()})
	proxy.Transport = plain
	proxy.ErrorHandler = func(w http.ResponseWriter, _ *http.Request, _ error) { w.WriteHeader(http.StatusBadGateway) }
	guarded := &guardedTemporal{}
	front := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Authorization") != "Bearer "+apiKey {
			w.WriteHeader(http.StatusUnauthorized)
			return
		}
		if strings.HasSuffix(r.URL.Path, "/PollActivityTaskQueue") {
			guarded.polls.Add(1)
		}
		proxy.ServeHTTP(w, r)
	}))
	front.EnableHTTP2, front.TLS = true, authority.TLS(serving)
	front.StartTLS()
	t.Cleanup(func() {
		front.CloseClientConnections()
		front.Close()
		plain.CloseIdleConnections()
	})
	guarded.address = front.Listener.Addr().String()
	return guarded
}
