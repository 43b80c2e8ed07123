package release

import (
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"net/http/httptest"
	"slices"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"

	"github.com/decom/decom/internal/machines"
	"github.com/decom/decom/internal/teardown"
)

const (
	// The run has recorded two tries, of which only the second got a Pod.
	stoppingRecord = `{"version":1,"uid":"uid","open":"deletion","inventory":{"apiServerStop":{"tries":2,"namespace":"kube-system"}}}`
	helperName     = "decom-stop-apiserver-uid-2"
	helperInWords  = "Pod kube-system/" + helperName + " of cluster prod/demo"
)

// podServer is a workload cluster that has only Pods, in kube-system.
type podServer struct {
	machines.API
	url string

	mu    sync.Mutex
	names []string
}

func servePods(t *testing.T, api machines.API) *podServer {
	s := &podServer{API: api, names: []string{"coredns", helperName}}
	mux := http.NewServeMux()
	mux.HandleFunc("/api/v1/namespaces/kube-system/pods/{name}", func(w http.ResponseWriter, r *http.Request) {
		s.mu.Lock()
		defer s.mu.Unlock()
		at := slices.Index(s.names, r.PathValue("name"))
		if at < 0 {
			http.NotFound(w, r)
			return
		}
		if r.Method == http.MethodDelete {
			s.names = slices.Delete(s.names, at, at+1)
		}
		w.Header().Set("Content-Type", "application/json")
		assert.NoError(t, json.NewEncoder(w).Encode(corev1.Pod{TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "Pod"}}))
	})
	server := httptest.NewServer(mux)
	t.Cleanup(server.Close)
	s.url = server.URL
	return s
}

func (s *podServer) Workload(context.Context, teardown.Target) (*rest.Config, error) {
	return &rest.Config{Host: s.url}, nil
}

func (s *podServer) pods() []string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.names)
}

func TestAReleaseDeletesThePodThatKeepsTheAPIServerDown(t *testing.T) {
	c, _, _ := inMidRun(t, recordKey, stoppingRecord)
	releaser := releaserOn(c)
	workload := servePods(t, releaser.API)
	releaser.API = workload

	_, remains, err := releaser.Machine(t.Context(), "prod", "cp-1")
	require.NoError(t, err)
	assert.Equal(t, []string{"coredns"}, workload.pods())
	assert.Equal(t, []string{"Deleted " + helperInWords + ", which was to stop the API server."}, remains.Notes)

	_, remains, err = releaser.Machine(t.Context(), "prod", "cp-1")
	require.NoError(t, err)
	assert.Empty(t, remains.Notes)
}

func TestThePodOfAMachineThatIsGoneIsFoundByItsAuthority(t *testing.T) {
	for name, handBack := range map[string]func(*testing.T, Releaser, Installation){
		"release": func(t *testing.T, releaser Releaser, _ Installation) {
			_, _, err := releaser.Machine(t.Context(), "prod", "cp-1")
			require.NoError(t, err)
		},
		"uninstall": func(t *testing.T, _ Releaser, installation Installation) {
			_, err := installation.Uninstall(t.Context(), "oncall")
			require.NoError(t, err)
		},
	} {
		t.Run(name, func(t *testing.T) {
			c := newManagement(t)
			releaser, installation := releaserOn(c), installationOn(c)
			workload := servePods(t, releaser.API)
			releaser.API, installation.APIs[teardown.ClusterAPI] = workload, workload
			record, err := teardown.ParseRecord(stoppingRecord, "uid")
			require.NoError(t, err)
			authority := &teardown.Authority{Machine: teardown.Target{Namespace: "prod", Name: "cp-1", UID: "uid", Cluster: "demo"}, Record: record}
			require.NoError(t, releaser.Installation.WriteAuthority(t.Context(), authority))

			handBack(t, releaser, installation)
			assert.Equal(t, []string{"coredns"}, workload.pods())
		})
	}
}

func TestAnUninstallDeletesThePodThatItsDryRunNamed(t *testing.T) {
	c, _, _ := inMidRun(t, recordKey, stoppingRecord)
	installation := installationOn(c)
	workload := servePods(t, installation.APIs[teardown.ClusterAPI])
	installation.APIs[teardown.ClusterAPI] = workload

	preview, err := installation.Preview(t.Context())
	require.NoError(t, err)
	assert.Equal(t, []string{helperInWords}, preview.Helpers)
	assert.Contains(t, workload.pods(), helperName)

	removal, err := installation.Uninstall(t.Context(), "oncall")
	require.NoError(t, err)
	assert.Equal(t, preview.Helpers, removal.Helpers)
	assert.Equal(t, []string{"coredns"}, workload.pods())
}

type workloadDown struct{ machines.API }

func (workloadDown) Workload(context.Context, teardown.Target) (*rest.Config, error) {
	return nil, errors.New("no kubeconfig")
}

func TestAWorkloadClusterThatIsDownDoesNotHoldUpARelease(t *testing.T) {
	c, machine, _ := inMidRun(t, recordKey, stoppingRecord)
	releaser := releaserOn(c)
	releaser.API = workloadDown{releaser.API}

	_, remains, err := releaser.Machine(t.Context(), "prod", "cp-1")
	require.NoError(t, err)
	assert.NotContains(t, annotationsOf(t, c, machine), drainHook)
	assert.Equal(t, []string{
		"Cluster prod/demo may still have Pod kube-system/" + helperName + ", which keeps the API server of Machine cp-1 down until its deadline: no kubeconfig.",
	}, remains.Notes)
}
