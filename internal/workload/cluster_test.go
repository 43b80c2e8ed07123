package workload

import (
	"errors"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"

	"github.com/decom/decom/internal/teardown"
)

func TestAFailedRequestGetsTheFixOfItsCause(t *testing.T) {
	status := func(code int32, message string) error {
		return &apierrors.StatusError{ErrStatus: metav1.Status{Code: code, Message: message}}
	}
	cluster := &Cluster{Config: &rest.Config{Host: "api"}}
	const denied = `admission webhook "guard.example.com" denied the request: no`
	for _, c := range []struct {
		err error
		fix string
	}{
		{status(401, "Unauthorized"), "renew the Cluster's kubeconfig"},
		{status(403, `nodes "n" is forbidden: User "ops" cannot patch resource "nodes" in API group "" at the cluster scope`), "to user ops"},
		{status(403, denied), "admission webhook guard.example.com"},
		{status(401, denied), "admission webhook guard.example.com"},
		{status(409, denied), "admission webhook guard.example.com"},
		{status(422, `nodes "n" is forbidden: ValidatingAdmissionPolicy 'freeze' with binding 'all' denied request: no`), "ValidatingAdmissionPolicy freeze"},
		{status(500, `Internal error occurred: failed calling webhook "guard.example.com": no endpoints`), "restore the server of admission webhook"},
		{status(403, `nodes "n" is forbidden: not yet ready to handle request`), "lift the restriction"},
		{status(429, "Too many requests"), "throttling"},
		{errors.New("connection refused"), "regardless of their budgets"},
	} {
		blocker := teardown.AsBlocker(cluster.Failed("cordoning Node n", c.err))
		require.Equal(t, teardown.ReasonWorkloadAPI, blocker.Reason, c.err)
		assert.Equal(t, "cordoning Node n at api: "+c.err.Error(), blocker.What)
		assert.Contains(t, blocker.Fix, c.fix)
	}
	assert.ErrorIs(t, cluster.Failed("cordoning", status(409, "the object has been modified")), teardown.ErrChanged)
	assert.Equal(t, "read tcp 10.0.0.2:6443: reset", Diagnose(errors.New("read tcp 10.0.0.1:50123->10.0.0.2:6443: reset")).Message)
}
