package chaos

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"syscall"

	"go.temporal.io/api/workflowservice/v1"
	temporalclient "go.temporal.io/sdk/client"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/decom/decom/deploy"
	"github.com/decom/decom/lab"
	"github.com/decom/decom/lab/chaos/check"
	"github.com/decom/decom/lab/proc"
)

// shardSpec says which scenarios a shard is for.
type shardSpec struct {
	// A shard with controlPlanes removes only control-plane machines, and any other shard only worker machines. width is how
	// many machines it removes at once.
	controlPlanes              bool
	width                      int
	owners, secondControlPlane bool
	// build is the path of the worker's binary, if the shard does not use the lab's own build.
	build string
}

func (s shardSpec) accepts(sc *scenario) bool {
	return sc.controlPlane == s.controlPlanes && sc.secondControlPlane == s.secondControlPlane && (sc.goal == check.Rollout) == s.hasKCP()
}

// hasKCP reports whether a KubeadmControlPlane has the shard's one control plane, so that none is permanent.
func (s shardSpec) hasKCP() bool { return s.controlPlanes && s.owners }

// shard is a cluster with up to two permanent control planes, and its own starter, Temporal worker and proxies. One round
// at a time uses it.
type shard struct {
	shardSpec
	*lab.Cluster
	lab         *lab.Lab
	temporal    temporalclient.Client
	ownQueue    string
	interceptor interceptor
	// ctx lasts until the shard is closed.
	ctx context.Context
	end context.CancelFunc

	starterEnv, workerEnv lab.Decom
	starter               *proc.Process
	workers               []*proc.Process
	// logs names the logs of the processes that ran in this round.
	logs []string

	bystanders []check.Machine
	targets    []string
	serial     atomic.Int32
	taken      sync.Map // of Machine names
}

func (c *campaign) openShard(ctx context.Context, spec shardSpec) (_ *shard, err error) {
	sh := &shard{shardSpec: spec, lab: c.lab, temporal: c.temporal}
	workspace := c.lab.NewWorkspace("chaos")
	cluster := lab.ClusterSpec{Name: workspace.Name, Namespace: workspace.Name, ControlPlanes: 1, Mode: lab.Enforce}
	if spec.secondControlPlane {
		cluster.ControlPlanes++
	}
	if spec.hasKCP() {
		cluster.Owners = true
	} else if spec.owners {
		cluster.Owners, cluster.NoKCP, cluster.Workers = true, true, spec.width
	}
	if sh.ownQueue, err = c.lab.Management.OwnQueue(ctx, cluster.Namespace); err != nil {
		return nil, err
	}
	if sh.Cluster, err = c.lab.NewCluster(ctx, cluster); err != nil {
		return nil, err
	}
	sh.ctx, sh.end = context.WithCancel(c.lab.Context())
	proxyErr := sh.installProxies(ctx, workspace.DataDir)
	bystanderErr := sh.addBystanders(ctx)
	if err := errors.Join(proxyErr, bystanderErr); err != nil {
		closeErr := sh.close(ctx)
		return nil, errors.Join(err, closeErr)
	}
	starterErr := sh.startStarter()
	workerErr := sh.startWorker()
	if err := errors.Join(starterErr, workerErr); err != nil {
		closeErr := sh.close(ctx)
		return nil, errors.Join(err, closeErr)
	}
	return sh, nil
}

// addBystanders adds the machines that no run may touch. It also adds enough healthy Nodes that decom does not take a round
// of hung machines for a cluster-wide outage.
func (sh *shard) addBystanders(ctx context.Context) error {
	worker, err := sh.AddMachine(ctx, lab.MachineSpec{Name: sh.Name + "-bystander", DataDisk: true})
	if err != nil {
		return err
	}
	permanent := []*lab.Machine{worker}
	if !sh.hasKCP() {
		permanent = append(permanent, sh.Machines()[:sh.ControlPlanes]...)
	}
	for _, m := range permanent {
		bystander, err := sh.prepareMachine(ctx, m, true)
		if err != nil {
			return err
		}
		sh.bystanders = append(sh.bystanders, bystander)
	}
	for n := range sh.width {
		err = errors.Join(err, sh.Workload.Client.Create(ctx, &corev1.Node{
			ObjectMeta: metav1.ObjectMeta{Name: fmt.Sprintf("healthy-%d", n)},
			Status:     corev1.NodeStatus{Conditions: []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionTrue}}},
		}))
	}
	return err
}

// nextName returns a name that is no substring of any other name, so a call that contains it is about its machine.
func (sh *shard) nextName(kind string) string {
	return fmt.Sprintf("%s-%s-%04d", sh.Name, kind, sh.serial.Add(1))
}

func (sh *shard) close(ctx context.Context) error {
	sh.starter.Kill()
	sh.killWorkers(0)
	sh.end()
	return sh.Close(ctx)
}

func (sh *shard) start(env lab.Decom, args ...string) (*proc.Process, error) {
	process, err := env.StartBuild(sh.build, append(args, "--namespace", sh.Namespace, "--task-queue", sh.Namespace)...)
	if err == nil {
		sh.logs = append(sh.logs, process.LogPath())
	}
	return process, err
}

func (sh *shard) startStarter() (err error) {
	sh.starter, err = sh.start(sh.starterEnv, "starter")
	return err
}

func (sh *shard) startWorker() error {
	worker, err := sh.start(sh.workerEnv, "worker", "--max-concurrent-reboots", strconv.Itoa(sh.width))
	if err == nil {
		sh.workers = append(sh.workers, worker)
	}
	return err
}

// killWorkers kills the shard's Temporal workers, oldest first, until only spared of them are left.
func (sh *shard) killWorkers(spared int) {
	for len(sh.workers) > spared {
		sh.workers[0].Kill()
		sh.workers = sh.workers[1:]
	}
}

func (sh *shard) signalWorkers(signal syscall.Signal) (err error) {
	for _, worker := range sh.workers {
		if !ended(worker) {
			err = errors.Join(err, syscall.Kill(worker.PID(), signal))
		}
	}
	return err
}

func ended(process *proc.Process) bool {
	select {
	case <-process.Done():
		return true
	default:
		return false
	}
}

// restartExited restarts a starter or worker that has exited by itself, as its Deployment would, and returns the names of
// their logs.
func (sh *shard) restartExited() (logs []string, err error) {
	if ended(sh.starter) {
		logs = append(logs, filepath.Base(sh.starter.LogPath()))
		err = sh.startStarter()
	}
	if newest := sh.workers[len(sh.workers)-1]; ended(newest) {
		logs = append(logs, filepath.Base(newest.LogPath()))
		err = errors.Join(err, sh.startWorker())
	}
	return logs, err
}

// voters fails for a member that is no machine's, since the checker could not follow its VM.
func (sh *shard) voters(ctx context.Context) (voters []check.Voter, _ error) {
	names, err := sh.MemberNames(ctx)
	machines := sh.Machines()
	for _, name := range names {
		i := slices.IndexFunc(machines, func(m *lab.Machine) bool { return m.MemberName() == name })
		if i < 0 {
			return nil, fmt.Errorf("etcd's member %q runs on no machine", name)
		}
		voters = append(voters, check.Voter{Member: name, VMName: machines[i].VMName})
	}
	return voters, err
}

func (sh *shard) snapshot(ctx context.Context, runs []check.Run) check.World {
	return check.Sources{
		Management: sh.lab.Management.Client, Workload: sh.Workload.Client, Cloud: sh.lab.Cloud, Journal: sh.Journal,
		Members: sh.MemberNames, OpenRuns: sh.openRuns, Namespace: sh.Namespace, SystemNamespace: deploy.Namespace,
		Account: sh.Account.Name, RuleID: sh.RuleID,
	}.Snapshot(ctx, runs)
}

func (sh *shard) openRuns(ctx context.Context) (ids []string, _ error) {
	// A run that begins before a worker has polled the installation's own queue is on the configured one.
	open, err := sh.temporal.ListWorkflow(ctx, &workflowservice.ListWorkflowExecutionsRequest{
		Query: fmt.Sprintf("TaskQueue IN ('%s', '%s') AND ExecutionStatus = 'Running'", sh.Namespace, sh.ownQueue),
	})
	for _, run := range open.GetExecutions() {
		ids = append(ids, run.GetExecution().GetWorkflowId())
	}
	return ids, err
}
