// Package machines is the interface between decom and a machine API.
package machines

import (
	"context"
	"crypto/tls"
	"time"

	"k8s.io/client-go/rest"

	"github.com/decom/decom/internal/teardown"
)

// API reads and marks Machines. No read is cached, but for what ListPeers and kube.Replies say.
type API interface {
	// Read returns the target as it is now. An error never means that it is gone.
	Read(ctx context.Context, target teardown.Target) (teardown.Machine, error)
	// Find returns the Machine that has this name now. It reads nothing else, so that it works when the objects
	// around the Machine are broken.
	Find(ctx context.Context, namespace, name string) (teardown.Machine, error)
	// All returns the Machines of one namespace or of all, each as Find would.
	All(ctx context.Context, namespace string) ([]teardown.Machine, error)
	// Claimant returns a Machine other than self, deleting or not and in any namespace, that has this instance, or nil.
	// The answer comes from a list that began after the call did, which concurrent calls may share.
	Claimant(ctx context.Context, instanceID string, self teardown.Target) (*teardown.Target, error)
	// Edit changes decom's own annotations, and updates m to match. It returns teardown.ErrChanged if the
	// Machine was deleted, moved, paused or released since m was read.
	Edit(ctx context.Context, m *teardown.Machine, edit Edit) error
	// ReadInfra returns a provider's object by itself, for when its Machine is gone.
	ReadInfra(ctx context.Context, infra teardown.ObjectRef) (teardown.Infra, error)
	// Paused returns the providers' objects that have decom's pause, in one namespace or in all.
	Paused(ctx context.Context, namespace string) ([]teardown.Infra, error)
	// Pause stops the provider from acting on the object, unless it is deleting or already paused.
	Pause(ctx context.Context, infra teardown.ObjectRef) error
	// Unpause lifts decom's pause, and nobody else's. It is a no-op when there is none.
	Unpause(ctx context.Context, infra teardown.ObjectRef) error
	// Watch calls changed whenever the Machine or its provider's object may have changed, until ctx ends.
	Watch(ctx context.Context, m teardown.Machine, changed func())
	// WatchInfraDeletion is Watch for a caller that waits only for the deletion of the provider's object. It may leave
	// out other changes.
	WatchInfraDeletion(ctx context.Context, m teardown.Machine, changed func())
	// Workload returns the configuration for the cluster's own API server.
	Workload(ctx context.Context, target teardown.Target) (*rest.Config, error)
	// EtcdTLS returns a client configuration for the cluster's etcd.
	EtcdTLS(ctx context.Context, target teardown.Target) (*tls.Config, error)
}

// Edit is one atomic change to a Machine. The zero value changes nothing.
type Edit struct {
	// Record replaces the record; Forget removes it.
	Record *teardown.Record
	Forget bool
	// Status shows a run's state on the Machine, and keeps the Machine from being moved. SkipRemediation keeps health checks
	// off it. Unmark undoes all of that.
	Status                  string
	SkipRemediation, Unmark bool
	// Hold places every hold that the machine API allows. HoldDrain and HoldTerminate each put one of Cluster API's
	// hooks back.
	Hold, HoldDrain, HoldTerminate                   bool
	ReleaseDrain, ReleaseTerminate, ReleaseFinalizer bool
	// SkipNativeDrain keeps the native controller from a drain of its own, which would wait for what decom gave up on, or could hang.
	SkipNativeDrain bool
}

// Handler is called with a Machine, as a cache shows it. It returns the delay until it is called again, or 0 to
// wait for the next change. An error brings a retry.
type Handler func(ctx context.Context, m teardown.Machine) (time.Duration, error)

// Source follows all Machines.
type Source interface {
	API
	// Follow calls handle for every Machine, and again after each change, until ctx ends. Its readings lack Peers and
	// the state of the control plane. That of a Machine that has gone has only its API, namespace and name.
	Follow(ctx context.Context, namespace string, handle Handler) error
}

// Adapter is all that a machine API must offer. One that can remediate offers a Remediator too, and one
// that can be maintained offers Fleets.
type Adapter interface {
	Source
	Clusters
}
