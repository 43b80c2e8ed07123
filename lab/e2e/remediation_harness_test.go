//go:build e2e

package e2e

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/decom/decom/internal/api/v1alpha1"
	"github.com/decom/decom/internal/runs"
	"github.com/decom/decom/internal/teardown"
	"github.com/decom/decom/lab"
	"github.com/decom/decom/lab/cloudstack"
	"github.com/decom/decom/lab/journal"
	"github.com/decom/decom/lab/kubelet"
)

const (
	rebootCommand        = "rebootVirtualMachine"
	hardReboot           = rebootCommand + " forced"
	startCommand         = "startVirtualMachine"
	skipRebootAnnotation = "decom.dev/skip-reboot"
	// keptFor is how long a cured machine is watched.
	keptFor = 2 * time.Minute
)

// shortTimeoutPolicy is a policy whose timeout a test waits out. The default's is longer than waitTimeout, so a test that
// passes with the default has waited for no timeout.
func shortTimeoutPolicy() v1alpha1.Policy {
	return v1alpha1.Policy{RebootTimeout: &metav1.Duration{Duration: 15 * time.Second}}
}

func (m machine) hang(t *testing.T, cure lab.Cure) {
	t.Helper()
	require.NoError(t, m.Hang(t.Context(), cure))
}

// check gives the machine a MachineHealthCheck of its own.
func (m machine) check(t *testing.T, policy v1alpha1.Policy) *clusterv1.MachineHealthCheck {
	t.Helper()
	check, err := m.cluster.AddHealthCheck(t.Context(), lab.HealthCheckSpec{Only: m.Machine, Policy: &policy})
	require.NoError(t, err)
	return check
}

// pause stops the controller of an object of Cluster API's, until resume is called.
func pause(t *testing.T, object client.Object) (resume func()) {
	t.Helper()
	patch(t, object, `{"metadata":{"annotations":{%q:""}}}`, clusterv1.PausedAnnotation)
	return func() { patch(t, object, `{"metadata":{"annotations":{%q:null}}}`, clusterv1.PausedAnnotation) }
}

// reportNotReady fails the Node but leaves all that runs on it, until SetReachable.
func (m machine) reportNotReady(t *testing.T) {
	t.Helper()
	require.NoError(t, kubelet.UpdateNodeStatus(t.Context(), m.cluster.Clientset, m.NodeName, func(status *corev1.NodeStatus) {
		status.Conditions = []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionFalse, LastTransitionTime: metav1.Now()}}
	}))
}

// addHealthyNodes keeps the breaker closed. It counts Nodes, which cost far less without Machines.
func (c *cluster) addHealthyNodes(t *testing.T, count int) {
	t.Helper()
	for n := range count {
		require.NoError(t, c.Workload.Client.Create(t.Context(), &corev1.Node{
			ObjectMeta: metav1.ObjectMeta{Name: fmt.Sprintf("healthy-%d", n)},
			Status:     corev1.NodeStatus{Conditions: []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionTrue}}},
		}))
	}
}

// askByHand makes a request as a person would, with no health check behind it.
func (m machine) askByHand(t *testing.T) (withdraw func()) {
	t.Helper()
	object, err := m.Get(t.Context())
	require.NoError(t, err)
	request := m.request()
	request.OwnerReferences = []metav1.OwnerReference{{APIVersion: clusterv1.GroupVersion.String(), Kind: "Machine", Name: m.Name, UID: object.UID}}
	require.NoError(t, management.Create(t.Context(), request))
	return func() { require.NoError(t, management.Delete(t.Context(), request)) }
}

func (m machine) request() *v1alpha1.MachineRemediation {
	return &v1alpha1.MachineRemediation{ObjectMeta: metav1.ObjectMeta{Namespace: m.target.Namespace, Name: m.Name}}
}

// awaitPhase waits until the request shows a phase short of success.
func (m machine) awaitPhase(t *testing.T, phase string) {
	t.Helper()
	request := m.request()
	eventually(t, "the request for "+m.Name+" is in phase "+phase, func() error {
		if err := management.Get(t.Context(), m.Key(), request); err != nil {
			return err
		}
		require.False(t, meta.IsStatusConditionTrue(request.Status.Conditions, v1alpha1.RemediatedCondition))
		return expect(request.Status.Phase == phase, "it has %+v", request.Status)
	})
}

// awaitCondition waits until a condition of the Machine is True.
func (m machine) awaitCondition(t *testing.T, condition string) {
	t.Helper()
	eventually(t, "Machine "+m.Name+" is "+condition, func() error {
		object, err := m.Get(t.Context())
		if err != nil {
			return err
		}
		found := meta.FindStatusCondition(object.Status.Conditions, condition)
		return expect(found != nil && found.Status == metav1.ConditionTrue, "it has %+v", found)
	})
}

// restarts returns decom's requests to reboot or start the VM, accepted or not.
func (m machine) restarts() []string {
	var commands []string
	for _, call := range shared.Cloud.WireCalls(rebootCommand, startCommand) {
		switch {
		case !call.Mentions(m.VMID):
		case call.Params["forced"] == "true":
			commands = append(commands, hardReboot)
		default:
			commands = append(commands, call.Command)
		}
	}
	return commands
}

func (m machine) bootID(t *testing.T) string {
	t.Helper()
	return m.cluster.nodes(t)[m.NodeName].Status.NodeInfo.BootID
}

func (m machine) handedOver(t *testing.T) bool {
	t.Helper()
	object, err := m.Get(t.Context())
	require.NoError(t, err)
	return object.DeletionTimestamp != nil || meta.FindStatusCondition(object.Status.Conditions, clusterv1.MachineOwnerRemediatedCondition) != nil
}

// awaitKept waits for a remediation to end, and then applies requireAsItWas.
func (m machine) awaitKept(t *testing.T) runs.Run {
	t.Helper()
	run := m.awaitClosed(t)
	require.Equal(t, teardown.Remediation, run.Trigger)
	m.requireAsItWas(t)
	return run
}

// requireAsItWas fails unless the machine is in service, with no request and no mark of decom's.
func (m machine) requireAsItWas(t *testing.T) {
	t.Helper()
	m.awaitAbsent(t, m.request())
	require.False(t, m.handedOver(t))
	require.True(t, m.held(t))
	require.Equal(t, cloudstack.Running, m.VM().State)
	require.Empty(t, m.events(journal.NodeCordoned, journal.PodDeletionBegan, journal.MemberRemoved))
	require.True(t, slices.ContainsFunc(m.cluster.nodes(t)[m.NodeName].Status.Conditions, func(condition corev1.NodeCondition) bool {
		return condition.Type == corev1.NodeReady && condition.Status == corev1.ConditionTrue
	}), "the Node is not Ready")
	if m.ControlPlane {
		require.Contains(t, m.cluster.RuleMembers(), m.VMName)
	}
	m.requireNoMarks(t)
}

// requireStillKept watches a cured machine until keptFor after its run.
func (m machine) requireStillKept(t *testing.T, cure runs.Run) {
	t.Helper()
	for time.Since(cure.Finished) < keptFor {
		require.False(t, m.handedOver(t))
		time.Sleep(time.Second)
	}
	require.Equal(t, cure.RunID, m.awaitKept(t).RunID)
	require.Equal(t, []string{rebootCommand}, m.restarts())
}

// awaitTakeover waits until the remediation's own run has begun to serve a deletion.
func (m machine) awaitTakeover(t *testing.T) {
	t.Helper()
	m.awaitRun(t, "serves the deletion too", func(run runs.Run) bool {
		return run.Trigger == teardown.Remediation && run.Outcome(teardown.MarkDeleting) != nil
	})
}

// awaitReplaced waits for one run to go from the request to the machine's end, and then applies requireGone.
func (m machine) awaitReplaced(t *testing.T) runs.Run {
	t.Helper()
	m.awaitTakeover(t)
	run := m.awaitClosed(t)
	require.Equal(t, teardown.Remediation, run.Trigger)
	require.Equal(t, runs.Done, run.State)
	require.Equal(t, clusterv1.MachineHealthCheckSucceededCondition, run.Receipt.Cause.Condition.Type)
	m.requireGone(t)
	return run
}

// remediationSteps is the part of a run before a deletion took over, since some steps come in both.
func remediationSteps(run runs.Run) runs.Run {
	run.Steps = run.Steps[:slices.IndexFunc(run.Steps, func(o teardown.Outcome) bool { return o.Step == teardown.MarkDeleting })]
	return run
}

func (c *cluster) awaitSettled(t *testing.T) {
	t.Helper()
	require.NoError(t, c.AwaitSettled(t.Context()))
}
