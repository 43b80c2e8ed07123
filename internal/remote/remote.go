// Package remote is the interface between decom's decisions and a workload cluster with its etcd.
package remote

import (
	"context"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/decom/decom/internal/custom"
	"github.com/decom/decom/internal/drain"
	"github.com/decom/decom/internal/teardown"
)

// Dialer reads the credentials afresh, and returns a new connection to the target's cluster.
type Dialer func(ctx context.Context, target teardown.Target) (Cluster, error)

// Cluster is one connection to a workload cluster. No read is cached.
type Cluster interface {
	// Node returns the Node of this name, or nil if there is none.
	Node(ctx context.Context, name string) (*corev1.Node, error)
	// DeleteNode deletes a Node that was just read, and no later one of its name.
	DeleteNode(ctx context.Context, node *corev1.Node) error
	// EachNode visits every Node that the options select.
	EachNode(ctx context.Context, visit func(*corev1.Node), options ...client.ListOption) error
	// ServesAPI reports whether a control-plane Node is Ready, and its API server's Pod too.
	ServesAPI(ctx context.Context, nodeName string) (bool, error)
	// APIServerFault asks the API server on one Node whether it is ready, and says what is wrong, or returns "".
	APIServerFault(ctx context.Context, nodeName string) string
	// Drain returns the drain of a Node that was just read, under the Machine's rules. With force, Pods that a
	// disruption budget will not let go are deleted.
	Drain(m teardown.Machine, node *corev1.Node, force bool) Drain
	// APIServer returns the API server that runs on a Node.
	APIServer(nodeName string) APIServer
	// Jobs returns the Jobs of custom steps.
	Jobs() Jobs
	// Watch calls changed whenever the Node or one of its Pods changes, until ctx ends.
	Watch(ctx context.Context, nodeName string, changed func())
	// Etcd starts to probe the cluster's etcd members: where the operator has them, or else through their Pods.
	Etcd(ctx context.Context, access teardown.EtcdAccess, operator teardown.EtcdOperator) (Etcd, error)
	Close()
}

// Drain empties one Node.
type Drain interface {
	// NextWave returns the Pods that go next. It is empty once the Node is drained.
	NextWave(ctx context.Context) (drain.Wave, error)
	// AwaitVolumes returns nil when no volume is left to detach, and otherwise a blocker that names them.
	AwaitVolumes(ctx context.Context) error
	// Forecast returns what the whole drain would do now, and the blocker that its budgets would cause.
	Forecast(ctx context.Context) (teardown.DrainFacts, error)

	// Patch makes the Node what changed is, and updates changed from the reply. It returns teardown.ErrChanged if the
	// Node has changed since it was read, and a *drain.Refusal if the cluster does not allow the change.
	Patch(ctx context.Context, changed *corev1.Node) error
	// Evict starts to evict each Pod, and returns what became of the requests, also with an error. The error names
	// the Pods that were not evicted.
	Evict(ctx context.Context, pods []*corev1.Pod) (drain.Evictions, error)
}

// Jobs are those of custom steps. custom.Jobs documents the methods.
type Jobs interface {
	Read(ctx context.Context, job teardown.ObjectRef) (custom.JobState, error)
	Create(ctx context.Context, order custom.JobOrder) error
	Delete(ctx context.Context, job teardown.ObjectRef) error
}

// Etcd is a connection to every etcd member that could be reached.
type Etcd interface {
	// Settle waits for every probe, those of Pods that no listed member runs included.
	Settle()
	// Membership returns a linearizable member list, with each member's health. An error is never an empty list.
	Membership(ctx context.Context) (teardown.Membership, error)
	// Connected returns the IDs of the members with which some healthy voter has a peer connection.
	Connected(ctx context.Context) ([]string, error)

	// MoveLeader hands leadership from one member to another.
	MoveLeader(ctx context.Context, from, to string) error
	// Remove returns nil only when a fresh list lacks the ID. After an error the removal may still commit.
	Remove(ctx context.Context, id string) error
	Close()
}
