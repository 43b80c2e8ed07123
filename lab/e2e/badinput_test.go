//go:build e2e

package e2e

import (
	"maps"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/decom/decom/internal/teardown"
	"github.com/decom/decom/lab"
	"github.com/decom/decom/lab/journal"
)

type secretData = map[string][]byte

// editSecret changes a Secret, and returns what changes it back.
func editSecret(t *testing.T, key client.ObjectKey, edit func(secretData)) (restore func()) {
	t.Helper()
	var secret corev1.Secret
	require.NoError(t, management.Get(t.Context(), key, &secret))
	original := maps.Clone(secret.Data)
	edit(secret.Data)
	require.NoError(t, management.Update(t.Context(), &secret))
	return func() { editSecret(t, key, func(data secretData) { maps.Copy(data, original) }) }
}

// removeSecret deletes a Secret, and returns what creates it again.
func removeSecret(t *testing.T, key client.ObjectKey) (restore func()) {
	t.Helper()
	var secret corev1.Secret
	require.NoError(t, management.Get(t.Context(), key, &secret))
	require.NoError(t, management.Delete(t.Context(), &secret))
	secret.ObjectMeta = metav1.ObjectMeta{Namespace: key.Namespace, Name: key.Name, Labels: secret.Labels}
	return func() { require.NoError(t, management.Create(t.Context(), &secret)) }
}

// requireBlockedUntil deletes the Machine. Its run must name the fault, do no harm, and go on once mend is called.
func (m machine) requireBlockedUntil(t *testing.T, mend func(), step teardown.Step, names ...string) {
	t.Helper()
	m.delete(t)
	m.awaitBlocked(t, step, teardown.ReasonBadInput, names...)
	m.requireUntouched(t)
	mend()
	m.awaitRemoved(t)
	m.requireDestroyedBy(t, journal.Decom)
}

func TestBadCloudInputBlocksARunUntilItIsMended(t *testing.T) {
	parallel(t)
	start := func(t *testing.T, name string) (*cluster, machine) {
		c := startCluster(t, lab.ClusterSpec{Name: name, NeverUp: true})
		return c, c.follow(t, c.ControlPlane(1))
	}
	together(t, subtests{
		"a malformed provider ID": func(t *testing.T) {
			_, m := start(t, "malformed")
			setProviderID := func(id string) {
				patch(t, m.InfraObject(), `{"spec":{"providerID":%q}}`, id)
				patch(t, m.Object(), `{"spec":{"providerID":%q}}`, id)
			}
			setProviderID("cloudstack://oops")
			m.requireBlockedUntil(t, func() { setProviderID("cloudstack:///" + m.VMID) },
				teardown.MarkDeleting, m.target.String(), `"cloudstack://oops"`, "Fix: set it to cloudstack:///")
		},
		"a missing Secret": func(t *testing.T) {
			c, m := start(t, "secretless")
			m.requireBlockedUntil(t, removeSecret(t, c.CredentialsSecret()),
				teardown.MarkDeleting, "Secret "+c.CredentialsSecret().String()+" does not exist", "Fix: create it")
		},
		"a missing key that is then pasted with a newline": func(t *testing.T) {
			c, m := start(t, "keyless")
			editSecret(t, c.CredentialsSecret(), func(data secretData) { delete(data, "secret-key") })
			m.requireBlockedUntil(t, func() {
				editSecret(t, c.CredentialsSecret(), func(data secretData) {
					for key, value := range map[string]string{"api-url": shared.CloudURL, "api-key": c.Account.Key, "secret-key": c.Account.Secret} {
						data[key] = []byte(value + "\n")
					}
				})
			}, teardown.MarkDeleting, "Secret "+c.CredentialsSecret().String(), `"secret-key"`, "Fix: add that key")
		},
	})
}

func TestBadClusterInputBlocksARunUntilItIsMended(t *testing.T) {
	parallel(t)
	c := startCluster(t, lab.ClusterSpec{Name: "inputs"})
	secret := func(suffix string) client.ObjectKey {
		return client.ObjectKey{Namespace: c.Namespace, Name: c.Name + suffix}
	}

	inOrder(t, "a kubeconfig that would run a program", func(t *testing.T) {
		m := c.add(t, lab.MachineSpec{Name: "exec"})
		trace := filepath.Join(t.TempDir(), "ran")
		restore := editSecret(t, secret("-kubeconfig"), func(data secretData) {
			config, err := clientcmd.Load(data["value"])
			require.NoError(t, err)
			for name := range config.AuthInfos {
				config.AuthInfos[name] = &clientcmdapi.AuthInfo{Exec: &clientcmdapi.ExecConfig{
					APIVersion: "client.authentication.k8s.io/v1", InteractiveMode: clientcmdapi.NeverExecInteractiveMode,
					Command: "/bin/sh", Args: []string{"-c", `: > "$0"`, trace},
				}}
			}
			data["value"], err = clientcmd.Write(*config)
			require.NoError(t, err)
		})
		m.requireBlockedUntil(t, restore, teardown.Drain, "Secret "+secret("-kubeconfig").String(), "would run a program", "Fix: store a kubeconfig")
		require.NoFileExists(t, trace)
	})
	inOrder(t, "a missing Secret for etcd", func(t *testing.T) {
		c.addPlane(t, "plane").requireBlockedUntil(t, removeSecret(t, secret("-etcd")),
			teardown.MarkDeleting, "Secret "+secret("-etcd").String()+" does not exist", "Fix: restore")
	})
}

func TestAnUnreachableTemporalIsNamedWithTheFix(t *testing.T) {
	parallel(t)
	c := newCluster(t, lab.ClusterSpec{Name: "cut-off", NeverUp: true, Mode: lab.Enforce})
	address := hangUpAddress(t)
	cutOff := shared.DecomWith("TEMPORAL_ADDRESS=" + address)
	message := []string{"cannot reach Temporal at " + address, "Fix: set --temporal-address"}

	running := c.startWith(t, cutOff, "run")
	requireRefusal(t, decomWith(t, cutOff, "status"), message...)
	awaitLog(t, running, message...)
	c.awaitHeld(t)
	require.NoError(t, running.Stop())
}

func TestAnUnfitManagementClusterIsRefused(t *testing.T) {
	parallel(t)
	server, err := shared.StartAPIServer(t.Context(), "unfit")
	require.NoError(t, err)
	defer server.Stop()
	requireAllRefuse := func(t *testing.T, phrases ...string) {
		for _, command := range [][]string{{"run"}, {"starter"}, {"worker"}, {"release", "some-machine"}} {
			requireRefusal(t, decomWith(t, shared.DecomWith("KUBECONFIG="+server.Kubeconfig), command...), append(phrases, server.Config.Host)...)
		}
	}

	inOrder(t, "without Cluster API's CRDs", func(t *testing.T) {
		requireAllRefuse(t, "no CRD machines.cluster.x-k8s.io", "Fix: install Cluster API")
	})
	inOrder(t, "with a Cluster API older than v1.11", func(t *testing.T) {
		require.NoError(t, server.InstallCRDs(t.Context(), lab.OldClusterAPICRDs()...))
		requireAllRefuse(t, "older than v1.11", "Fix: upgrade Cluster API")
	})
}

func requireRefusal(t *testing.T, result lab.Result, phrases ...string) {
	t.Helper()
	require.Equal(t, 1, result.ExitCode, result.Stderr)
	require.Empty(t, result.Stdout)
	for _, phrase := range phrases {
		require.Contains(t, result.Stderr, phrase)
	}
}
