package base

import (
	"context"
	"errors"
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/manager"
)

func managerOf(t *testing.T, work manager.RunnableFunc) manager.Manager {
	server := httptest.NewServer(http.NotFoundHandler())
	t.Cleanup(server.Close)
	mgr, err := newManager(&rest.Config{Host: server.URL}, runtime.NewScheme(), "", nil)
	require.NoError(t, err)
	require.NoError(t, mgr.Add(work))
	return mgr
}

func TestAControllerThatNeverStopsIsLeftBehind(t *testing.T) {
	ctx, stop := context.WithCancel(t.Context())
	defer stop()
	stuck := managerOf(t, func(context.Context) error {
		stop()
		<-t.Context().Done()
		return nil
	})
	assert.NoError(t, runManager(ctx, stuck))
}

func TestAControllerThatFailsIsReported(t *testing.T) {
	unsynced := errors.Join(errors.New("the cache never filled"), context.DeadlineExceeded)
	failing := managerOf(t, func(context.Context) error { return unsynced })
	assert.ErrorIs(t, runManager(t.Context(), failing), unsynced)
}
