// Package gardener adapts Gardener's machine-controller-manager.
package gardener

import (
	"context"
	"errors"

	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/decom/decom/internal/machines"
)

// Group is the API group whose presence shows that it is installed.
const Group = "machine.sapcloud.io"

// Connect returns the adapter.
func Connect(context.Context, *rest.Config, client.WithWatch) (machines.Adapter, error) {
	return nil, errors.ErrUnsupported
}
