package activities

import (
	"context"
	"net/http"
	"net/http/httptest"
	"reflect"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/decom/decom/internal/cloud"
	"github.com/decom/decom/internal/machines"
	"github.com/decom/decom/internal/teardown"
	"github.com/decom/decom/internal/workload"
)

// assertRefusesAllBut calls each other method of the interface on a wrapper around nothing, so that a method
// that is added to the interface fails here until it is refused or listed.
func assertRefusesAllBut[Interface any](t *testing.T, wrapper Interface, reads ...string) {
	kind := reflect.TypeFor[Interface]()
	for i := range kind.NumMethod() {
		method := kind.Method(i)
		if slices.Contains(reads, method.Name) {
			continue
		}
		var arguments []reflect.Value
		for n := range method.Type.NumIn() {
			if !method.Type.IsVariadic() || n < method.Type.NumIn()-1 {
				arguments = append(arguments, reflect.Zero(method.Type.In(n)))
			}
		}
		assert.NotPanics(t, func() {
			results := reflect.ValueOf(wrapper).MethodByName(method.Name).Call(arguments)
			assert.Equal(t, errReadOnly, results[len(results)-1].Interface())
		}, "%s.%s is passed on", kind, method.Name)
	}
}

func TestAPlansAdaptersRefuseEveryChange(t *testing.T) {
	assertRefusesAllBut[machines.API](t, readOnlyMachines{}, "Read", "Find", "All", "InUse", "Watch", "Workload", "EtcdTLS")
	assertRefusesAllBut[cloud.Seeker](t, readOnlySeeker{}, "Inspect", "Pools", "Restarts", "Seek", "Close")
	assertRefusesAllBut[client.SubResourceClient](t, readOnlySubResource{}, "Get")
	assertRefusesAllBut[client.Client](t, readOnlyClient{},
		"Get", "List", "Scheme", "RESTMapper", "GroupVersionKindFor", "IsObjectNamespaced", "Status", "SubResource")
}

type servedWorkload struct {
	machines.API
	url string
}

func (s servedWorkload) Workload(context.Context, teardown.Target) (*rest.Config, error) {
	return &rest.Config{Host: s.url}, nil
}

func TestAPlanSendsNoChangeToAWorkloadCluster(t *testing.T) {
	methods := make(chan string, 10)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		methods <- r.Method
		http.NotFound(w, r)
	}))
	defer server.Close()
	ctx := t.Context()
	config, err := (&Activities{Machines: servedWorkload{url: server.URL}}).readOnly().Machines.Workload(ctx, teardown.Target{})
	require.NoError(t, err)
	cluster, err := workload.Connect(config)
	require.NoError(t, err)
	defer cluster.Close()

	// A name must not pass for the tunnel's subresource.
	object := metav1.ObjectMeta{Name: "portforward"}
	node := &corev1.Node{ObjectMeta: object}
	assert.ErrorIs(t, cluster.Client.Patch(ctx, node, client.Merge), errReadOnly)
	assert.ErrorIs(t, cluster.Client.Delete(ctx, node), errReadOnly)
	assert.ErrorIs(t, cluster.Core.Pods("shop").EvictV1(ctx, &policyv1.Eviction{ObjectMeta: object}), errReadOnly)
	_, err = cluster.Node(ctx, "node")
	require.NoError(t, err)
	assert.Equal(t, http.MethodGet, <-methods)
	assert.Empty(t, methods)
}
