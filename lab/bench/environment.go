package bench

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"go.temporal.io/api/enums/v1"
	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/decom/decom/internal/config"
	"github.com/decom/decom/lab"
	"github.com/decom/decom/lab/cloudstack"
	"github.com/decom/decom/lab/proc"
)

const (
	// maxConcurrentRequests bounds the lab's own requests. With more new Machines, Cluster API's cache lags and its writes conflict.
	maxConcurrentRequests = 12
	closeTimeout          = 2 * time.Minute
)

// environment is the cluster that both sides are measured in, one after the other. The Cluster's mode label decides which
// side removes its Machines.
type environment struct {
	*trial
	cluster *lab.Cluster
	tracker *tracker
	worker  *proc.Process
	added   int
	// nodesLeft has, for each of stock's removals of control planes, how many Nodes it left behind.
	nodesLeft []float64
}

func (t *trial) newCluster(ctx context.Context, spec lab.ClusterSpec) (*lab.Cluster, error) {
	spec.Name = cmp.Or(spec.Name, t.Name)
	spec.Namespace = "bench-" + spec.Name
	cluster, err := t.lab.NewCluster(ctx, spec)
	if err != nil {
		return nil, err
	}
	t.addCleanup(func() {
		ctx, cancel := context.WithTimeout(t.lab.Context(), closeTimeout)
		defer cancel()
		if err := cluster.Close(ctx); err != nil {
			t.logf("could not close the cluster: %v", err)
		}
	})
	return cluster, auditWorkloadCalls(ctx, t.lab, cluster)
}

func (t *trial) newEnvironment(ctx context.Context, spec lab.ClusterSpec) (*environment, error) {
	env, err := t.newTrackedCluster(ctx, spec)
	if err != nil {
		return nil, err
	}
	if _, err := t.start(t.decom(), "starter"); err != nil {
		return nil, err
	}
	return env, env.startWorker(ctx)
}

// newNeighbour adds a cluster that the decom of the row's environment serves too, and returns once decom holds it.
func (t *trial) newNeighbour(ctx context.Context, spec lab.ClusterSpec) (*environment, error) {
	spec.Name = t.Name + "-neighbour"
	env, err := t.newTrackedCluster(ctx, spec)
	if err != nil {
		return nil, err
	}
	return env, env.tracker.awaitStable(ctx, true)
}

func (t *trial) newTrackedCluster(ctx context.Context, spec lab.ClusterSpec) (_ *environment, err error) {
	env := &environment{trial: t}
	if env.cluster, err = t.newCluster(ctx, spec); err != nil {
		return nil, err
	}
	env.tracker, err = track(ctx, t.lab.Management.Config, env.cluster.Namespace)
	return env, err
}

func (t *trial) start(decom lab.Decom, command string) (*proc.Process, error) {
	process, err := decom.Start(command)
	if err == nil {
		// A killed Temporal worker would leave a poll open, which could take a later row's task, so the process is stopped
		// gracefully.
		t.addCleanup(func() { _ = process.Stop() })
	}
	return process, err
}

func (env *environment) startWorker(ctx context.Context) (err error) {
	own, err := env.lab.Management.OwnQueue(ctx, config.DefaultTaskQueue)
	if err != nil {
		return err
	}
	started := time.Now()
	if env.worker, err = env.start(env.decom(), "worker"); err != nil {
		return err
	}
	return env.worker.Await(ctx, func(ctx context.Context) error {
		queue, err := env.temporal.DescribeTaskQueue(ctx, own, enums.TASK_QUEUE_TYPE_ACTIVITY)
		for _, poller := range queue.GetPollers() {
			if poller.GetLastAccessTime().AsTime().After(started) {
				return nil
			}
		}
		return errors.Join(errors.New("it does not poll yet"), err)
	})
}

// selectSide labels the Cluster for a side, and returns when its Machines are ready to be deleted.
func (env *environment) selectSide(ctx context.Context, who side) error {
	mode := "null"
	if who != stock {
		mode = `"` + string(lab.Enforce) + `"`
	}
	cluster := &clusterv1.Cluster{}
	cluster.Namespace, cluster.Name = env.cluster.Namespace, env.cluster.Name
	patch := client.RawPatch(types.MergePatchType, fmt.Appendf(nil, `{"metadata":{"labels":{%q:%s}}}`, lab.ModeLabel, mode))
	if err := env.lab.Management.Client.Patch(ctx, cluster, patch); err != nil {
		return err
	}
	return env.tracker.awaitStable(ctx, who != stock)
}

// addWorkers adds worker machines that each run these Pods.
func (env *environment) addWorkers(ctx context.Context, count int, pods ...lab.PodSpec) ([]*lab.Machine, error) {
	workers, first := make([]*lab.Machine, count), env.added+1
	env.added += count
	return workers, each(ctx, count, func(ctx context.Context, i int) (err error) {
		if workers[i], err = env.cluster.AddMachine(ctx, lab.MachineSpec{Name: fmt.Sprintf("%s-worker-%d", env.Name, first+i)}); err != nil {
			return err
		}
		for _, spec := range pods {
			if _, err := workers[i].AddPods(ctx, spec); err != nil {
				return err
			}
		}
		return nil
	})
}

func each(ctx context.Context, count int, do func(context.Context, int) error) error {
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(maxConcurrentRequests)
	for i := range count {
		group.Go(func() error { return do(ctx, i) })
	}
	return group.Wait()
}

// span is a stretch of time.
type span struct{ from, to time.Time }

func (s span) seconds() float64 { return s.to.Sub(s.from).Seconds() }

func (s span) has(moment time.Time) bool { return !moment.Before(s.from) && !moment.After(s.to) }

// remove deletes Machines together. The span is from just before the first request until the last Machine is gone.
func (env *environment) remove(ctx context.Context, machines ...*lab.Machine) (took span, err error) {
	took.from = time.Now()
	if err := each(ctx, len(machines), func(ctx context.Context, i int) error { return machines[i].Delete(ctx) }); err != nil {
		return took, err
	}
	took.to, err = env.tracker.awaitGone(ctx, names(machines)...)
	return took, err
}

func names(machines []*lab.Machine) (all []string) {
	for _, m := range machines {
		all = append(all, m.Name)
	}
	return all
}

// checkRemoved fails unless the machines are really gone, and the right side destroyed their VMs.
// Otherwise the measured time does not count.
func (env *environment) checkRemoved(ctx context.Context, who side, machines ...*lab.Machine) error {
	var nodes corev1.NodeList
	var pods corev1.PodList
	if err := proc.Await(ctx, "the workload API", func(ctx context.Context) error {
		return errors.Join(env.cluster.Workload.Client.List(ctx, &nodes), env.cluster.Workload.Client.List(ctx, &pods, client.InNamespace(corev1.NamespaceDefault)))
	}); err != nil {
		return err
	}
	wantSource := map[side]cloudstack.Source{stock: cloudstack.FromProvider, decom: cloudstack.FromWire, decomWithStop: cloudstack.FromWire}[who]
	for _, m := range machines {
		switch vm := m.VM(); {
		case vm.State != cloudstack.Expunged:
			return fmt.Errorf("%s let Machine %s go, but its VM is %s", who, m.Name, vm.State)
		case vm.DestroyedBy != wantSource:
			return fmt.Errorf("it was %s's turn, but the VM of %s was destroyed from the %s", who, m.Name, vm.DestroyedBy)
		case slices.ContainsFunc(pods.Items, func(pod corev1.Pod) bool { return pod.Spec.NodeName == m.NodeName }):
			return fmt.Errorf("%s let Machine %s go, but did not drain it", who, m.Name)
		case slices.ContainsFunc(nodes.Items, func(node corev1.Node) bool { return node.Name == m.NodeName }):
			return fmt.Errorf("%s let Machine %s go, but its Node remains", who, m.Name)
		}
	}
	return nil
}

// finishRemoval checks a removal that began at a time, and lets decom's runs end, so that they are in no later span.
func (env *environment) finishRemoval(ctx context.Context, who side, began time.Time, meter *costMeter, machines ...*lab.Machine) error {
	if who != stock {
		if err := meter.addRemovals(ctx, began, len(machines)); err != nil {
			return err
		}
	}
	return env.checkRemoved(ctx, who, machines...)
}
