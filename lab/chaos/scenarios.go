package chaos

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/google/uuid"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/decom/decom/internal/api/v1alpha1"
	"github.com/decom/decom/lab"
	"github.com/decom/decom/lab/chaos/check"
	"github.com/decom/decom/lab/cloudstack"
	"github.com/decom/decom/lab/proc"
)

const (
	maxReboots    = 1
	rebootTimeout = 30 * time.Second
	// longestFreeze stays below rebootTimeout. decom cannot cancel a reboot request that is held for longer.
	longestFreeze = 22 * time.Second
	// podStop is well above the lag that the checker allows a watch.
	podStop = 2 * time.Second
	// unhealthyAfter is the health checks' timeout.
	unhealthyAfter = time.Second
	// slowJobTime is longer than the next worker needs to take over after a kill.
	slowJobTime = 18 * time.Second
)

// scenario is one way for a machine to go out of service.
type scenario struct {
	name         string
	goal         check.Goal
	controlPlane bool
	// hang is how the machine answers a reboot. It is zero for a machine that is deleted.
	hang lab.Cure
	// owned machines belong to a MachineDeployment or a KubeadmControlPlane, which replaces them.
	owned bool
	// secondControlPlane gives the cluster a second permanent control plane, without which no voter may be rebooted.
	secondControlPlane bool
	// stopsAPIServer has the Cluster ask for the machine's API server to be stopped first.
	stopsAPIServer bool
	// A scenario with long runs gets only these families of fault, and only at the points in its focus.
	families []string
	focus    func(point) bool
}

var (
	controlPlaneDeletion = &scenario{name: "control-plane-deletion", goal: check.Deletion, controlPlane: true}
	workerDeletion       = &scenario{name: "worker-deletion", goal: check.Deletion}
	cure                 = &scenario{name: "cure", goal: check.Cure, hang: lab.CuredByReboot}
	replacement          = &scenario{name: "replacement", goal: check.Replacement, hang: lab.StaysBroken, owned: true}
	controlPlaneCure     = &scenario{
		name: "control-plane-cure", goal: check.Cure, controlPlane: true, hang: lab.CuredByReboot, secondControlPlane: true,
		families: []string{"kill"}, focus: point.concernsTheProvider,
	}
	rollout = &scenario{
		name: "rollout", goal: check.Rollout, controlPlane: true, owned: true,
		families: []string{"kill", "freeze", "kill-starter", "cut-management", "cut-workload"},
		focus: func(p point) bool {
			return p.concernsTheProvider() || p.concernsTheOwner() || strings.HasSuffix(p.name, ".eviction")
		},
	}
	gracefulDeletion = &scenario{
		name: "graceful-deletion", goal: check.Deletion, controlPlane: true, stopsAPIServer: true,
		families: []string{"kill", "freeze", "cut-workload", stayAway}, focus: point.concernsTheStop,
	}
	gracefulRollout = &scenario{
		name: "graceful-rollout", goal: check.Rollout, controlPlane: true, owned: true, stopsAPIServer: true,
		families: []string{"kill"}, focus: func(p point) bool { return p.concernsTheHelper() || strings.Contains(p.name, "pre-terminate") },
	}
)

func allScenarios() []*scenario {
	return []*scenario{controlPlaneDeletion, workerDeletion, cure, replacement, controlPlaneCure, rollout, gracefulDeletion, gracefulRollout}
}

// addMachine gives the trial its machine.
func (t *trial) addMachine(ctx context.Context) (err error) {
	sh := t.shard
	switch {
	case t.scenario.goal == check.Rollout:
		t.machine, err = sh.settledControlPlane(ctx)
	case t.scenario.owned:
		t.machine, err = sh.takeOwned(ctx)
	default:
		t.machine, err = sh.AddMachine(ctx, lab.MachineSpec{
			Name: sh.nextName("victim"), VMName: sh.nextName("vm"), ControlPlane: t.scenario.controlPlane, DataDisk: true,
		})
	}
	if err != nil {
		return err
	}
	// The kubelet of a machine that stays broken would keep a Pod, and with it the drain, for ever.
	if t.run.Machine, err = sh.prepareMachine(ctx, t.machine, t.scenario.hang != lab.StaysBroken); err != nil {
		return err
	}
	t.run.Goal, t.run.Bystanders = t.scenario.goal, sh.bystanders
	t.names = []string{t.run.Name, t.run.UID, t.run.VMName, t.run.VMID, t.run.NodeName}
	if t.scenario.controlPlane {
		// A freeze or a cut can outlast the time for which decom waits for the stop.
		t.run.StopsAPIServer, t.run.MustStop = t.scenario.stopsAPIServer, t.fault == noFault || t.fault.family == "kill" || t.fault.family == stayAway
		if err := sh.SetStopAPIServer(ctx, t.scenario.stopsAPIServer); err != nil {
			return err
		}
	}
	if t.scenario.controlPlane && t.scenario.goal == check.Deletion {
		// Removing etcd's leader has one more side effect, the transfer of leadership.
		return t.machine.Lead(ctx)
	}
	return nil
}

// settledControlPlane returns the KubeadmControlPlane's only Machine, which the last rollout may have made.
func (sh *shard) settledControlPlane(ctx context.Context) (*lab.Machine, error) {
	if err := sh.AwaitSettled(ctx); err != nil {
		return nil, err
	}
	planes, err := sh.Live(ctx, lab.ControlPlaneRole)
	if err != nil {
		return nil, err
	}
	return planes[0], nil
}

// takeOwned returns a Machine of the MachineDeployment's that no trial has had.
func (sh *shard) takeOwned(ctx context.Context) (taken *lab.Machine, _ error) {
	err := proc.Await(ctx, "a Machine of the MachineDeployment", func(ctx context.Context) error {
		var machines clusterv1.MachineList
		owned := client.HasLabels{clusterv1.MachineDeploymentNameLabel}
		if err := sh.lab.Management.Client.List(ctx, &machines, client.InNamespace(sh.Namespace), owned); err != nil {
			return err
		}
		for _, machine := range machines.Items {
			if !machine.Status.NodeRef.IsDefined() {
				continue
			}
			if _, had := sh.taken.LoadOrStore(machine.Name, true); !had {
				taken = sh.MachineNamed(machine.Name)
				return nil
			}
		}
		return errors.New("each is taken, or has no Node yet")
	})
	return taken, err
}

// prepareMachine gives a machine a disk that is not its own and maybe a Pod, and describes it for the checker.
func (sh *shard) prepareMachine(ctx context.Context, m *lab.Machine, withPod bool) (check.Machine, error) {
	object, err := m.Get(ctx)
	if err != nil {
		return check.Machine{}, err
	}
	described := check.Machine{
		Name: m.Name, UID: string(object.UID), VMName: m.VMName, VMID: m.VMID, NodeName: m.NodeName, ControlPlane: m.ControlPlane,
		ForeignDisks: []string{sh.lab.Cloud.AttachDisk(m.VMID, "pvc-"+m.VMName, uuid.NewString()).ID},
	}
	for _, disk := range m.Disks {
		described.OwnDisks = append(described.OwnDisks, disk.ID)
	}
	if !withPod {
		return described, nil
	}
	pods, err := m.AddPods(ctx, lab.PodSpec{StopAfter: podStop})
	for _, pod := range pods {
		described.Pods = append(described.Pods, client.ObjectKeyFromObject(pod).String())
	}
	return described, err
}

// hangIfNeeded hangs the machine of a remediation scenario. It must come just before the request.
func (t *trial) hangIfNeeded(ctx context.Context) error {
	if t.scenario.hang == 0 {
		return nil
	}
	t.run.MaxReboots = maxReboots
	if err := t.machine.Hang(ctx, t.scenario.hang); err != nil {
		return err
	}
	// A health check whose first reconcile finds its timeout still running reconciles again only after 15 s.
	sleep(ctx, unhealthyAfter+time.Second)
	return nil
}

// request begins a rollout, deletes the Machine, or gives it a health check, which finds it hung.
func (t *trial) request(ctx context.Context) error {
	if !t.holdAt(ctx, atRequest) {
		return context.Cause(ctx)
	}
	if t.fault.slowJob {
		go t.slowJob(ctx, t.shard.lab.Cloud.Inject(cloudstack.Fault{
			Command: strings.TrimPrefix(t.point.name, string(cloudAPI)+":"), Mentions: t.run.VMID, Effect: cloudstack.HoldJob, Times: 1,
		}))
	}
	t.mu.Lock()
	t.requested = time.Now()
	t.mu.Unlock()
	t.note("the request is made")
	if t.scenario.goal == check.Rollout {
		return t.shard.Roll(ctx, lab.ControlPlaneRole)
	}
	if t.scenario.hang == 0 {
		return t.machine.Delete(ctx)
	}
	_, err := t.shard.AddHealthCheck(ctx, lab.HealthCheckSpec{Only: t.machine, Timeout: unhealthyAfter, Policy: &v1alpha1.Policy{
		// Faults can use up every reboot that is allowed, and the run must still end.
		MaxReboots: new(int32(maxReboots)), RebootTimeout: &metav1.Duration{Duration: rebootTimeout}, DeleteOwnerless: true,
	}})
	return err
}

func (t *trial) slowJob(ctx context.Context, job *cloudstack.InjectedFault) {
	defer job.Clear()
	select {
	case <-job.Hit():
		sleep(ctx, slowJobTime)
	case <-ctx.Done():
	}
}

// cleanUp removes what a judged trial has left, such as a cured machine, so that its cluster does not grow.
func (t *trial) cleanUp(ctx context.Context) error {
	if t.scenario.hang != 0 {
		name := metav1.ObjectMeta{Namespace: t.shard.Namespace, Name: t.machine.Name}
		for _, object := range []client.Object{&clusterv1.MachineHealthCheck{ObjectMeta: name}, &v1alpha1.MachineRemediationTemplate{ObjectMeta: name}} {
			if err := client.IgnoreNotFound(t.shard.lab.Management.Client.Delete(ctx, object)); err != nil {
				return fmt.Errorf("delete the health check of %s: %w", t.machine.Name, err)
			}
		}
	}
	if t.scenario != controlPlaneCure {
		return t.machine.Orphan(ctx)
	}
	// A member that was only orphaned would keep the next member from joining.
	if err := client.IgnoreNotFound(t.machine.Delete(ctx)); err != nil {
		return err
	}
	return t.machine.AwaitGone(ctx)
}
