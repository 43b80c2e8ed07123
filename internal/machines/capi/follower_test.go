package capi

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/client-go/rest"

	"github.com/decom/decom/internal/kube"
	"github.com/decom/decom/internal/teardown"
)

const coreVersion = "cluster.x-k8s.io/v1beta2"

// watchedObject is the only object of its kind. Each mode sent on modes becomes its label, and a watch event.
type watchedObject struct {
	version, kind, metadata, spec string
	modes                         chan string
}

func (o watchedObject) json(labels string) string {
	return fmt.Sprintf(`{"apiVersion":%q,"kind":%q,"metadata":{%s,"resourceVersion":"1","labels":{%s}},"spec":{%s}}`, o.version, o.kind, o.metadata, labels, o.spec)
}

func (o watchedObject) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	w.Header().Set("Content-Type", "application/json")
	switch query := r.URL.Query(); {
	case query.Has("sendInitialEvents"):
		// The client then lists, as it does with an older server.
		w.WriteHeader(http.StatusBadRequest)
		return
	case !query.Has("watch"):
		_, _ = fmt.Fprintf(w, `{"apiVersion":%q,"kind":"%sList","metadata":{"resourceVersion":"1"},"items":[%s]}`, o.version, o.kind, o.json(""))
		return
	}
	for http.NewResponseController(w).Flush() == nil {
		select {
		case <-r.Context().Done():
			return
		case mode := <-o.modes:
			_, _ = fmt.Fprintf(w, `{"type":"MODIFIED","object":%s}`, o.json(fmt.Sprintf(`"decom.dev/mode":%q`, mode)))
		}
	}
}

func TestAMachineIsHandledAgainWhenItsNamespaceOrClusterChanges(t *testing.T) {
	mux := http.NewServeMux()
	for path, body := range map[string]string{
		"/api":    `{"versions":["v1"]}`,
		"/api/v1": `{"groupVersion":"v1","resources":[{"name":"namespaces","kind":"Namespace"}]}`,
		"/apis":   `{"groups":[{"name":"cluster.x-k8s.io","versions":[{"groupVersion":"` + coreVersion + `","version":"v1beta2"}]}]}`,
		"/apis/" + coreVersion: `{"groupVersion":"` + coreVersion + `","resources":[
			{"name":"machines","kind":"Machine","namespaced":true},{"name":"clusters","kind":"Cluster","namespaced":true}]}`,
	} {
		mux.HandleFunc(path, func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Content-Type", "application/json")
			_, _ = fmt.Fprint(w, body)
		})
	}
	namespaceModes, clusterModes := make(chan string, 1), make(chan string, 1)
	mux.Handle("/api/v1/namespaces", watchedObject{"v1", "Namespace", `"name":"prod"`, "", namespaceModes})
	mux.Handle("/apis/"+coreVersion+"/clusters", watchedObject{coreVersion, "Cluster", `"namespace":"prod","name":"demo"`, "", clusterModes})
	mux.Handle("/apis/"+coreVersion+"/machines", watchedObject{coreVersion, "Machine", `"namespace":"prod","name":"cp-1","uid":"uid-1"`, `"clusterName":"demo"`, nil})
	server := httptest.NewServer(mux)
	defer server.Close()

	config := &rest.Config{Host: server.URL}
	c, err := kube.NewClient(config)
	require.NoError(t, err)
	ctx, stop := context.WithTimeout(t.Context(), time.Minute)
	defer stop()
	// Modes that decom does not know spare the test a provider's objects.
	require.NoError(t, New(config, c).Follow(ctx, "", func(_ context.Context, m teardown.Machine) (time.Duration, error) {
		assert.Equal(t, target, m.Target)
		switch m.Mode {
		case "":
			offer(namespaceModes, "of-the-namespace")
		case "of-the-namespace":
			offer(clusterModes, "of-the-cluster")
		case "of-the-cluster":
			stop()
		default:
			t.Errorf("the mode is %q", m.Mode)
		}
		return 0, nil
	}))
	assert.ErrorIs(t, ctx.Err(), context.Canceled, "the handler never saw the Cluster's label")
}

func offer(modes chan<- string, mode string) {
	select {
	case modes <- mode:
	default:
	}
}
