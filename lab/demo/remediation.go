package demo

import (
	"context"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/decom/decom/internal/api/v1alpha1"
	"github.com/decom/decom/internal/teardown"
	"github.com/decom/decom/lab"
	"github.com/decom/decom/lab/cloudstack"
	"github.com/decom/decom/lab/journal"
)

// Remediation hangs two worker machines in turn. A reboot cures the first. The second is replaced, because a reboot
// would wipe its disk.
func Remediation(ctx context.Context, env *Environment) error {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	curable, volatile := env.Cluster.Worker(1), env.Cluster.Worker(2)
	env.Lab.Cloud.MakeVolatile(volatile.VMID)
	env.printf("Adding a MachineHealthCheck with decom's default policy. Cluster API passes over it at most every 15 s\n\n")
	if _, err := env.Cluster.AddHealthCheck(ctx, lab.HealthCheckSpec{Role: lab.WorkerRole, Policy: &v1alpha1.Policy{}}); err != nil {
		return err
	}
	before, err := env.node(ctx, curable)
	if err != nil {
		return err
	}

	env.began = time.Now()
	if err := env.hang(ctx, curable, "while the cloud says that its VM is running"); err != nil {
		return err
	}
	env.printf("\n")
	if err := env.hang(ctx, volatile, "but its service offering gives it a fresh root disk at each reboot"); err != nil {
		return err
	}
	if err := env.Cluster.AwaitSettled(ctx); err != nil {
		return err
	}

	env.printf("\nRead back from the cloud and Kubernetes:\n")
	if err := env.checkCured(ctx, curable, before); err != nil {
		return err
	}
	if err := env.checkReplaced(ctx, volatile, curable); err != nil {
		return err
	}
	return env.verdict()
}

// hang hangs a machine, and prints the steps of its remediation.
func (env *Environment) hang(ctx context.Context, m *lab.Machine, remark string) error {
	target, err := env.target(ctx, m)
	if err != nil {
		return err
	}
	env.logf("Machine %s hangs, %s", m.Name, remark)
	if err := m.Hang(ctx, lab.CuredByReboot); err != nil {
		return err
	}
	return env.watch(target).untilClosed(ctx)
}

func (env *Environment) node(ctx context.Context, m *lab.Machine) (*corev1.Node, error) {
	return env.Cluster.Clientset.CoreV1().Nodes().Get(ctx, m.NodeName, metav1.GetOptions{})
}

func ready(node *corev1.Node) bool {
	return slices.ContainsFunc(node.Status.Conditions, func(condition corev1.NodeCondition) bool {
		return condition.Type == corev1.NodeReady && condition.Status == corev1.ConditionTrue
	})
}

func (env *Environment) checkCured(ctx context.Context, m *lab.Machine, before *corev1.Node) error {
	vm := m.VM()
	env.check(vm.State == cloudstack.Running && vm.Reboots == 1, "VM %s: %s, after %s", vm.Name, strings.ToLower(string(vm.State)), teardown.Count(vm.Reboots, "reboot"))
	node, err := env.node(ctx, m)
	if err != nil {
		return err
	}
	env.check(ready(node) && !node.Spec.Unschedulable && node.Status.NodeInfo.BootID != before.Status.NodeInfo.BootID,
		"its Node is Ready and schedulable, with a new boot ID")
	object, err := m.Get(ctx)
	env.check(err == nil && object.DeletionTimestamp == nil, "Machine %s is kept", m.Name)
	err = env.Lab.Management.Client.Get(ctx, m.Key(), &v1alpha1.MachineRemediation{})
	env.check(apierrors.IsNotFound(err), "the health check has withdrawn its request")
	return nil
}

func (env *Environment) checkReplaced(ctx context.Context, m, kept *lab.Machine) error {
	vm := m.VM()
	env.check(vm.State == cloudstack.Expunged && vm.Reboots == 0, "VM %s: %s, after %s", vm.Name, strings.ToLower(string(vm.State)), teardown.Count(vm.Reboots, "reboot"))
	destroyed := env.Cluster.Journal.Of(m.VMName, journal.VMDestroyed)
	env.check(len(destroyed) == 1 && destroyed[0].By == journal.Decom, "it was decom that destroyed it")
	_, err := m.Get(ctx)
	env.check(apierrors.IsNotFound(err), "Machine %s is gone", m.Name)
	workers, err := env.Cluster.Live(ctx, lab.WorkerRole)
	if err != nil {
		return err
	}
	var successors []string
	for _, worker := range workers {
		if node, err := env.node(ctx, worker); worker != kept && err == nil && ready(node) {
			successors = append(successors, worker.Name)
		}
	}
	env.check(len(successors) == 1, "Ready in its place, from the MachineSet: %s", strings.Join(successors, ", "))
	return nil
}
