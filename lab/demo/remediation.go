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

// Remediation hangs two workers in turn. A reboot cures the first. It would wipe the second, which is replaced.
func Remediation(ctx context.Context, s *Stage) error {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	curable, volatile := s.Cluster.Worker(1), s.Cluster.Worker(2)
	s.Lab.Cloud.MakeVolatile(volatile.VMID)
	s.printf("Adding a MachineHealthCheck with decom's default policy. Cluster API passes over it at most every 15 s\n\n")
	if _, err := s.Cluster.AddHealthCheck(ctx, lab.HealthCheckSpec{Role: lab.WorkerRole, Policy: &v1alpha1.Policy{}}); err != nil {
		return err
	}
	before, err := s.node(ctx, curable)
	if err != nil {
		return err
	}

	s.began = time.Now()
	if err := s.hang(ctx, curable, "while the cloud says that its VM is running"); err != nil {
		return err
	}
	s.printf("\n")
	if err := s.hang(ctx, volatile, "but its service offering gives it a fresh root disk at each reboot"); err != nil {
		return err
	}
	if err := s.Cluster.AwaitSettled(ctx); err != nil {
		return err
	}

	s.printf("\nRead back from the cloud and Kubernetes:\n")
	if err := s.checkCured(ctx, curable, before); err != nil {
		return err
	}
	if err := s.checkReplaced(ctx, volatile, curable); err != nil {
		return err
	}
	return s.verdict()
}

// hang shows the run that a hung machine gets.
func (s *Stage) hang(ctx context.Context, m *lab.Machine, remark string) error {
	target, err := s.target(ctx, m)
	if err != nil {
		return err
	}
	s.say("Machine %s hangs, %s", m.Name, remark)
	if err := m.Hang(ctx, lab.CuredByReboot); err != nil {
		return err
	}
	return s.follow(target).untilClosed(ctx)
}

func (s *Stage) node(ctx context.Context, m *lab.Machine) (*corev1.Node, error) {
	return s.Cluster.Clientset.CoreV1().Nodes().Get(ctx, m.NodeName, metav1.GetOptions{})
}

func ready(node *corev1.Node) bool {
	return slices.ContainsFunc(node.Status.Conditions, func(condition corev1.NodeCondition) bool {
		return condition.Type == corev1.NodeReady && condition.Status == corev1.ConditionTrue
	})
}

func (s *Stage) checkCured(ctx context.Context, m *lab.Machine, before *corev1.Node) error {
	vm := m.VM()
	s.check(vm.State == cloudstack.Running && vm.Reboots == 1, "VM %s: %s, after %s", vm.Name, strings.ToLower(string(vm.State)), teardown.Count(vm.Reboots, "reboot"))
	node, err := s.node(ctx, m)
	if err != nil {
		return err
	}
	s.check(ready(node) && !node.Spec.Unschedulable && node.Status.NodeInfo.BootID != before.Status.NodeInfo.BootID,
		"its Node is Ready and schedulable, with a new boot ID")
	object, err := m.Get(ctx)
	s.check(err == nil && object.DeletionTimestamp == nil, "Machine %s is kept", m.Name)
	err = s.Lab.Management.Client.Get(ctx, m.Key(), &v1alpha1.MachineRemediation{})
	s.check(apierrors.IsNotFound(err), "the health check has withdrawn its request")
	return nil
}

func (s *Stage) checkReplaced(ctx context.Context, m, kept *lab.Machine) error {
	vm := m.VM()
	s.check(vm.State == cloudstack.Expunged && vm.Reboots == 0, "VM %s: %s, after %s", vm.Name, strings.ToLower(string(vm.State)), teardown.Count(vm.Reboots, "reboot"))
	destroyed := s.Cluster.Journal.Of(m.VMName, journal.VMDestroyed)
	s.check(len(destroyed) == 1 && destroyed[0].By == journal.Decom, "it was decom that destroyed it")
	_, err := m.Get(ctx)
	s.check(apierrors.IsNotFound(err), "Machine %s is gone", m.Name)
	workers, err := s.Cluster.Live(ctx, lab.WorkerRole)
	if err != nil {
		return err
	}
	var successors []string
	for _, worker := range workers {
		if node, err := s.node(ctx, worker); worker != kept && err == nil && ready(node) {
			successors = append(successors, worker.Name)
		}
	}
	s.check(len(successors) == 1, "Ready in its place, from the MachineSet: %s", strings.Join(successors, ", "))
	return nil
}
