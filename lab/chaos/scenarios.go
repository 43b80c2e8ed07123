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
	// longestFreeze stays below rebootTimeout. Nothing can call back a reboot that is on its way for longer.
	longestFreeze = 22 * time.Second
	// podStop is well above the lag that the checker allows a watch.
	podStop = 2 * time.Second
	// unhealthyAfter is the health checks' timeout.
	unhealthyAfter = time.Second
	// slowJobTime outlasts a kill and the next worker's takeover.
	slowJobTime = 18 * time.Second
)

// scenario is one way for a machine to go out of service.
type scenario struct {
	name         string
	goal         check.Goal
	controlPlane bool
	// hang is how the machine answers a reboot. It is zero for a machine that is deleted.
	hang lab.Cure
	// owned machines belong to a MachineDeployment, which replaces them.
	owned bool
	// secondPeer gives the cluster a second lasting control plane, without which no voter may be rebooted.
	secondPeer bool
	// slow runs get only the kills, and only at changes to the cloud and to the provider's object.
	slow bool
}

var (
	controlPlaneDeletion = &scenario{name: "control-plane-deletion", goal: check.Deletion, controlPlane: true}
	workerDeletion       = &scenario{name: "worker-deletion", goal: check.Deletion}
	cure                 = &scenario{name: "cure", goal: check.Cure, hang: lab.CuredByReboot}
	replacement          = &scenario{name: "replacement", goal: check.Replacement, hang: lab.StaysBroken, owned: true}
	controlPlaneCure     = &scenario{
		name: "control-plane-cure", goal: check.Cure, controlPlane: true, hang: lab.CuredByReboot, secondPeer: true, slow: true,
	}
)

func allScenarios() []*scenario {
	return []*scenario{controlPlaneDeletion, workerDeletion, cure, replacement, controlPlaneCure}
}

// provide gives the trial its machine.
func (t *trial) provide(ctx context.Context) (err error) {
	l := t.lane
	if t.scenario.owned {
		t.machine, err = l.takeOwned(ctx)
	} else {
		t.machine, err = l.AddMachine(ctx, lab.MachineSpec{Name: l.nextName(), ControlPlane: t.scenario.controlPlane, DataDisk: true})
	}
	if err != nil {
		return err
	}
	// The kubelet of a machine that stays broken would keep a Pod, and with it the drain, for ever.
	if t.run.Machine, err = l.furnish(ctx, t.machine, t.scenario.hang != lab.StaysBroken); err != nil {
		return err
	}
	t.run.Goal, t.run.Bystanders = t.scenario.goal, l.bystanders
	t.names = []string{t.run.Name, t.run.UID, t.run.VMName, t.run.VMID}
	if t.scenario == controlPlaneDeletion {
		// A leader has one more side effect.
		return t.machine.Lead(ctx)
	}
	return nil
}

// takeOwned returns a Machine of the MachineDeployment's that no trial has had.
func (l *lane) takeOwned(ctx context.Context) (taken *lab.Machine, _ error) {
	err := proc.Await(ctx, "a Machine of the MachineDeployment", func(ctx context.Context) error {
		var machines clusterv1.MachineList
		owned := client.HasLabels{clusterv1.MachineDeploymentNameLabel}
		if err := l.lab.Management.Client.List(ctx, &machines, client.InNamespace(l.Namespace), owned); err != nil {
			return err
		}
		for _, machine := range machines.Items {
			if !machine.Status.NodeRef.IsDefined() {
				continue
			}
			if _, had := l.taken.LoadOrStore(machine.Name, true); !had {
				taken = l.MachineNamed(machine.Name)
				return nil
			}
		}
		return errors.New("each is taken, or has no Node yet")
	})
	return taken, err
}

// furnish gives a machine a disk that is not its own and maybe a Pod, and describes it for the checker.
func (l *lane) furnish(ctx context.Context, m *lab.Machine, withPod bool) (check.Machine, error) {
	object, err := m.Get(ctx)
	if err != nil {
		return check.Machine{}, err
	}
	described := check.Machine{
		Name: m.Name, UID: string(object.UID), VMName: m.VMName, VMID: m.VMID, ControlPlane: m.ControlPlane,
		ForeignDisks: []string{l.lab.Cloud.AttachDisk(m.VMID, "pvc-"+m.VMName, uuid.NewString()).ID},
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

// prime does what must come just before the request.
func (t *trial) prime(ctx context.Context) error {
	if t.scenario.hang == 0 {
		return nil
	}
	t.run.MaxReboots = maxReboots
	if err := t.machine.Hang(ctx, t.scenario.hang); err != nil {
		return err
	}
	// A health check whose first pass finds its timeout still running comes back only after 15 s.
	pause(ctx, unhealthyAfter+time.Second)
	return nil
}

// request deletes the Machine, or gives it a health check, which finds it hung.
func (t *trial) request(ctx context.Context) error {
	if !t.pass(ctx, atRequest) {
		return context.Cause(ctx)
	}
	if t.fault.slowJob {
		go t.slowJob(ctx, t.lane.lab.Cloud.Inject(cloudstack.Fault{
			Command: strings.TrimPrefix(t.point.name, string(cloudAPI)+":"), Mentions: t.run.VMID, Effect: cloudstack.HoldJob, Times: 1,
		}))
	}
	t.mu.Lock()
	t.asked = time.Now()
	t.mu.Unlock()
	t.note("the request is made")
	if t.scenario.hang == 0 {
		return t.machine.Delete(ctx)
	}
	_, err := t.lane.AddHealthCheck(ctx, lab.HealthCheckSpec{Only: t.machine, Timeout: unhealthyAfter, Policy: &v1alpha1.Policy{
		// Faults can take every reboot that is allowed, and the run must still end.
		MaxReboots: new(int32(maxReboots)), RebootTimeout: &metav1.Duration{Duration: rebootTimeout}, DeleteOwnerless: true,
	}})
	return err
}

func (t *trial) slowJob(ctx context.Context, job *cloudstack.InjectedFault) {
	defer job.Clear()
	select {
	case <-job.Hit():
		pause(ctx, slowJobTime)
	case <-ctx.Done():
	}
}

// clearAway removes what a judged trial has left, such as a cured machine, so that its cluster does not grow.
func (t *trial) clearAway(ctx context.Context) error {
	if t.scenario.hang != 0 {
		name := metav1.ObjectMeta{Namespace: t.lane.Namespace, Name: t.machine.Name}
		for _, object := range []client.Object{&clusterv1.MachineHealthCheck{ObjectMeta: name}, &v1alpha1.MachineRemediationTemplate{ObjectMeta: name}} {
			if err := client.IgnoreNotFound(t.lane.lab.Management.Client.Delete(ctx, object)); err != nil {
				return fmt.Errorf("delete the health check of %s: %w", t.machine.Name, err)
			}
		}
	}
	if t.scenario != controlPlaneCure {
		return t.machine.Orphan(ctx)
	}
	// A member that was only orphaned would keep the next one from joining.
	if err := client.IgnoreNotFound(t.machine.Delete(ctx)); err != nil {
		return err
	}
	return t.machine.AwaitGone(ctx)
}
