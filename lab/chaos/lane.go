package chaos

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"strconv"
	"sync"
	"sync/atomic"
	"syscall"

	"go.temporal.io/api/workflowservice/v1"
	temporalclient "go.temporal.io/sdk/client"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/decom/decom/lab"
	"github.com/decom/decom/lab/chaos/check"
	"github.com/decom/decom/lab/proc"
)

// laneSpec says what a lane is for.
type laneSpec struct {
	// controlPlanes lanes take only those, and the others only workers. width is how many at once.
	controlPlanes      bool
	width              int
	owners, secondPeer bool
	// build is the path of the worker's binary, if that is not the lab's.
	build string
}

func (s laneSpec) suits(sc *scenario) bool {
	return sc.controlPlane == s.controlPlanes && sc.secondPeer == s.secondPeer
}

// lane is a cluster with one or two lasting control planes, and a starter, a worker and proxies of its own.
// One round at a time uses it.
type lane struct {
	laneSpec
	*lab.Cluster
	lab      *lab.Lab
	temporal temporalclient.Client
	wire     wire
	// ctx lasts until the lane is closed.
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

func (c *campaign) openLane(ctx context.Context, spec laneSpec) (_ *lane, err error) {
	l := &lane{laneSpec: spec, lab: c.lab, temporal: c.temporal}
	site := c.lab.NewSite("chaos")
	cluster := lab.ClusterSpec{Name: site.Name, Namespace: site.Name, ControlPlanes: 1, Mode: lab.Enforce}
	if spec.secondPeer {
		cluster.ControlPlanes++
	}
	if spec.owners {
		cluster.Owners, cluster.NoKCP, cluster.Workers = true, true, spec.width
	}
	if l.Cluster, err = c.lab.NewCluster(ctx, cluster); err != nil {
		return nil, err
	}
	l.ctx, l.end = context.WithCancel(c.lab.Context())
	if err := errors.Join(l.interpose(ctx, site.DataDir), l.populate(ctx)); err != nil {
		return nil, errors.Join(err, l.close(ctx))
	}
	if err := errors.Join(l.startStarter(), l.startWorker()); err != nil {
		return nil, errors.Join(err, l.close(ctx))
	}
	return l, nil
}

// populate adds the bystanders, and enough healthy Nodes that a round of hung machines does not look like a storm.
func (l *lane) populate(ctx context.Context) error {
	worker, err := l.AddMachine(ctx, lab.MachineSpec{Name: l.Name + "-bystander", DataDisk: true})
	if err != nil {
		return err
	}
	lasting := []*lab.Machine{l.ControlPlane(1), worker}
	if l.secondPeer {
		lasting = append(lasting, l.ControlPlane(2))
	}
	for _, m := range lasting {
		bystander, err := l.furnish(ctx, m, true)
		if err != nil {
			return err
		}
		l.bystanders = append(l.bystanders, bystander)
	}
	for n := range l.width {
		err = errors.Join(err, l.Workload.Client.Create(ctx, &corev1.Node{
			ObjectMeta: metav1.ObjectMeta{Name: fmt.Sprintf("healthy-%d", n)},
			Status:     corev1.NodeStatus{Conditions: []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionTrue}}},
		}))
	}
	return err
}

// nextName is no part of any other name, so a call that has it is about this machine. It has the lane's name, because
// Cluster API takes a new Node for that of any Machine whose Node has the same name, in whichever cluster.
func (l *lane) nextName() string { return fmt.Sprintf("%s-victim-%04d", l.Name, l.serial.Add(1)) }

func (l *lane) close(ctx context.Context) error {
	l.starter.Kill()
	l.killWorkers(0)
	l.end()
	return l.Close(ctx)
}

func (l *lane) start(env lab.Decom, args ...string) (*proc.Process, error) {
	process, err := env.StartBuild(l.build, append(args, "--namespace", l.Namespace, "--task-queue", l.Namespace)...)
	if err == nil {
		l.logs = append(l.logs, process.LogPath())
	}
	return process, err
}

func (l *lane) startStarter() (err error) {
	l.starter, err = l.start(l.starterEnv, "starter")
	return err
}

func (l *lane) startWorker() error {
	worker, err := l.start(l.workerEnv, "worker", "--max-concurrent-reboots", strconv.Itoa(l.width))
	if err == nil {
		l.workers = append(l.workers, worker)
	}
	return err
}

// killWorkers spares the newest few.
func (l *lane) killWorkers(spared int) {
	for ; len(l.workers) > spared; l.workers = l.workers[1:] {
		l.workers[0].Kill()
	}
}

func (l *lane) signalWorkers(signal syscall.Signal) (err error) {
	for _, worker := range l.workers {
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

// revive starts a process again that has ended by itself, as its Deployment would, and names its log.
func (l *lane) revive() (logs []string, err error) {
	if ended(l.starter) {
		logs = append(logs, filepath.Base(l.starter.LogPath()))
		err = l.startStarter()
	}
	if newest := l.workers[len(l.workers)-1]; ended(newest) {
		logs = append(logs, filepath.Base(newest.LogPath()))
		err = errors.Join(err, l.startWorker())
	}
	return logs, err
}

func (l *lane) look(ctx context.Context, runs []check.Run) check.World {
	return check.Sources{
		Management: l.lab.Management.Client, Workload: l.Workload.Client, Cloud: l.lab.Cloud, Journal: l.Journal,
		Members: l.MemberNames, OpenRuns: l.openRuns, Namespace: l.Namespace, Account: l.Account.Name, RuleID: l.RuleID,
	}.Look(ctx, runs)
}

func (l *lane) openRuns(ctx context.Context) (ids []string, _ error) {
	open, err := l.temporal.ListWorkflow(ctx, &workflowservice.ListWorkflowExecutionsRequest{
		Query: fmt.Sprintf("TaskQueue = '%s' AND ExecutionStatus = 'Running'", l.Namespace),
	})
	for _, run := range open.GetExecutions() {
		ids = append(ids, run.GetExecution().GetWorkflowId())
	}
	return ids, err
}
