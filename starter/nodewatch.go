package starter

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/temporal"
	"golang.org/x/sync/errgroup"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/decom/decom/internal/teardown"
	"github.com/decom/decom/internal/workload"
	"github.com/decom/decom/workflows"
)

const (
	// watchLife is short because a watch can end at the very machine that is dying, and then falls silent
	// without failing.
	watchLife = 15 * time.Second
	// connectionLife is how long a working connection is reused for one watch after another. A sweep reads the Cluster
	// for itself, so the starter need not read each of hundreds of Clusters more often than this.
	connectionLife = 2 * time.Minute
)

// watch starts to watch the control-plane Nodes of a Machine's cluster, unless they are watched already.
func (s *sweeps) watch(ctx context.Context, m teardown.Machine) {
	if !m.ControlPlane || m.Mode != teardown.ModeEnforce || m.NodeName == "" {
		return
	}
	cluster := teardown.ClusterRef{Namespace: m.Target.Namespace, Name: m.Target.Cluster, UID: m.Cluster.UID, API: m.Target.API, Installation: s.id}
	w := &nodeWatch{sweeps: s, cluster: cluster, nodes: map[string][]string{}}
	if running, already := s.watched.LoadOrStore(cluster, w); already {
		if m.Deleting() {
			running.(*nodeWatch).noteDeletion(m.Target.Name)
		}
		return
	}
	go func() {
		defer s.watched.Delete(cluster)
		_ = wait.PollUntilContextCancel(ctx, time.Second, true, func(ctx context.Context) (bool, error) { return w.watchOnce(ctx), nil })
	}()
}

// nodeWatch starts a cluster's sweep when an etcd member may have lost its Node or its Machine.
type nodeWatch struct {
	*sweeps
	cluster teardown.ClusterRef
	// sweepDue is set from such a loss until a sweep has been started or signalled.
	sweepDue atomic.Bool

	mu sync.Mutex
	// nodes are the UIDs last seen, by role.
	nodes map[string][]string
	// live names the Machines last seen not deleting, under an etcd operator. It is nil until a sweep could act.
	live []string
	// interrupt ends the current watch before its watchLife is over.
	interrupt context.CancelFunc
}

// watchOnce watches for the life of one connection, and reports whether the cluster needs no more watching.
func (w *nodeWatch) watchOnce(ctx context.Context) (done bool) {
	life, cancel := context.WithTimeout(ctx, watchLife)
	defer cancel()
	controlPlane, err := w.clusters.ReadControlPlane(life, w.cluster)
	if err == nil && (controlPlane.Cluster.Gone || controlPlane.Mode != teardown.ModeEnforce) {
		return true
	}
	if err == nil && controlPlane.Operator.Present {
		w.noteMachines(controlPlane, cancel)
	}
	if err != nil || controlPlane.NoSweep() != "" {
		<-life.Done()
		return false
	}
	if err := w.watchNodes(ctx, life, controlPlane); err != nil && life.Err() == nil {
		// The Schedule's next sweep reports a lasting fault.
		w.Logger.Debug("Cannot watch the control-plane Nodes", "cluster", w.cluster.String())
		select {
		case <-life.Done():
		case <-time.After(soon):
		}
	}
	return false
}

// noteMachines makes a sweep due when one first becomes possible, and for each Machine that goes. Under an etcd
// operator no run removes a member, and the Node may have gone long before its Machine.
func (w *nodeWatch) noteMachines(controlPlane teardown.ControlPlane, interrupt context.CancelFunc) {
	var live []string
	for _, machine := range controlPlane.Machines {
		if !machine.Deleting() && controlPlane.NoSweep() == "" {
			live = append(live, machine.Name)
		}
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.live == nil || lostAny(w.live, live) {
		w.sweepDue.Store(true)
	}
	w.live, w.interrupt = live, interrupt
}

// noteDeletion brings the next reading of the Machines forward, if the last one missed this deletion.
func (w *nodeWatch) noteDeletion(name string) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if slices.Contains(w.live, name) {
		w.interrupt()
	}
}

func lostAny(before, now []string) bool {
	return slices.ContainsFunc(before, func(one string) bool { return !slices.Contains(now, one) })
}

func (w *nodeWatch) watchNodes(ctx, life context.Context, controlPlane teardown.ControlPlane) error {
	config, err := w.machines.Workload(life, w.cluster.Target())
	if err != nil {
		return err
	}
	cluster, err := workload.Connect(config)
	if err != nil {
		return err
	}
	defer cluster.Close()
	if controlPlane.Operator.Present {
		if err := w.noteTombstones(life, cluster, controlPlane.Machines); err != nil {
			return err
		}
		return w.watchRoles(ctx, life, cluster, workload.EtcdHostRoles()...)
	}
	for connected := time.Now(); ctx.Err() == nil && time.Since(connected) < connectionLife; {
		life, cancel := context.WithTimeout(ctx, watchLife)
		err := w.watchRoles(ctx, life, cluster, workload.ControlPlaneRole)
		broke := life.Err() == nil
		cancel()
		if broke {
			return err
		}
	}
	return nil
}

func (w *nodeWatch) watchRoles(ctx, life context.Context, cluster *workload.Cluster, roles ...string) error {
	watches, life := errgroup.WithContext(life)
	for _, role := range roles {
		watches.Go(func() error {
			return cluster.WatchControlPlanes(life, role, func(now []string) {
				w.noteNodes(role, now)
				due := w.sweepDue.Swap(false)
				if !due {
					return
				}
				if started := w.startSweep(ctx); !started {
					w.sweepDue.Store(true)
				}
			})
		})
	}
	return watches.Wait()
}

// noteTombstones makes a sweep due for as long as a deleting Machine has no Node. Its member may die at any time, which
// no object shows, and its run waits for the sweep.
func (w *nodeWatch) noteTombstones(ctx context.Context, cluster *workload.Cluster, machines []teardown.Peer) error {
	for _, machine := range machines {
		if !machine.Deleting() || machine.Served {
			continue
		}
		node, err := cluster.Node(ctx, machine.NodeName)
		if err != nil {
			return err
		}
		if node == nil {
			w.sweepDue.Store(true)
		}
	}
	return nil
}

func (w *nodeWatch) noteNodes(role string, now []string) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if lostAny(w.nodes[role], now) {
		w.sweepDue.Store(true)
	}
	w.nodes[role] = now
}

func (w *nodeWatch) startSweep(ctx context.Context) (started bool) {
	ctx, cancel := context.WithTimeout(ctx, temporalTimeout)
	defer cancel()
	_, err := w.Temporal.SignalWithStartWorkflow(ctx, w.cluster.SweepID(), workflows.NodeGoneSignal, nil,
		client.StartWorkflowOptions{TaskQueue: w.queue(ctx), Priority: temporal.Priority{PriorityKey: teardown.SweepPriority}},
		workflows.SweepMembersName, w.cluster)
	if err != nil {
		w.Logger.Warn("A sweep is due, but Temporal cannot start it yet", "cluster", w.cluster.String(), "error", err.Error())
	}
	return err == nil
}
