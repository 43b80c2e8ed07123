package remote

import (
	"context"

	"github.com/decom/decom/internal/apiserver"
	"github.com/decom/decom/internal/teardown"
)

// APIServer is the kube-apiserver of one control-plane Node, and the helper that can stop it.
type APIServer interface {
	// Describe reads the server's mirror Pod. It returns nil for a Node that has none.
	Describe(ctx context.Context) (*apiserver.Server, error)
	// Accepts reports whether the server takes a new connection. It is false only if the kubelet was refused one.
	Accepts(ctx context.Context, server apiserver.Server) (bool, error)
	// HelperStatus returns what the kubelet has last said of a helper's Pod.
	HelperStatus(ctx context.Context, pod teardown.ObjectRef) (apiserver.HelperStatus, error)

	// StartHelper creates the helper's Pod, unless it exists. An *apiserver.RefusedError proves that it was not created.
	StartHelper(ctx context.Context, helper apiserver.Helper) error
	// DeleteHelper deletes a helper's Pod with no grace period. One that does not exist is no fault.
	DeleteHelper(ctx context.Context, pod teardown.ObjectRef) error
}
