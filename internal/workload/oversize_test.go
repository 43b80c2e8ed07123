package workload

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/rest"

	"github.com/decom/decom/internal/bounded/boundedtest"
)

func TestAnOversizedReplyShowsNoNodeGone(t *testing.T) {
	boundedtest.Refuses(t, 128, "application/json", `{"kind":"Node","apiVersion":"v1"}`, func(t *testing.T, url string) error {
		cluster, err := Connect(&rest.Config{Host: url})
		require.NoError(t, err)
		defer cluster.Close()
		_, err = cluster.Node(t.Context(), "node")
		return err
	})
}

func TestAWatchDeliversBeforeItEnds(t *testing.T) {
	api := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		_, _ = fmt.Fprintln(w, `{"type":"DELETED","object":{"kind":"Node","apiVersion":"v1"}}`)
		_ = http.NewResponseController(w).Flush()
		<-r.Context().Done()
	}))
	defer api.Close()
	cluster, err := Connect(&rest.Config{Host: api.URL})
	require.NoError(t, err)
	defer cluster.Close()
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	watcher, err := cluster.Core.Nodes().Watch(ctx, metav1.ListOptions{})
	require.NoError(t, err)
	defer watcher.Stop()
	require.Equal(t, watch.Deleted, (<-watcher.ResultChan()).Type)
}
