//go:build e2e

package e2e

import (
	"encoding/json"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	coordinationv1 "k8s.io/api/coordination/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/decom/decom/internal/runs"
	"github.com/decom/decom/internal/teardown"
	"github.com/decom/decom/lab"
	"github.com/decom/decom/lab/cloudstack"
	"github.com/decom/decom/lab/journal"
)

// With external etcd, control planes that cost no servers still need the slot, and no quorum guard comes before
// the last backend's.
func TestIntervening(t *testing.T) {
	parallel(t)
	c := startCluster(t, lab.ClusterSpec{Name: "steer", ExternalEtcd: true})
	c.addHealthyNodes(t, 3)
	awaitAttributes(t, temporal)

	together(t, subtests{
		"a blocked drain shows its way out, and is skipped": c.testSkippedDrain,
		"a paused worker is left alone until it is resumed": c.testPausedWorker,
		"a paused control plane lets another pass":          c.testPausedControlPlane,
		"a skipped destroy is left to the provider":         c.testSkippedDestroy,
		"no destroy is skipped at the cost of a disk":       c.testRefusedDestroySkip,
		"an approval is for one request":                    c.testApproval,
		"a skipped reboot replaces nothing by itself":       c.testSkippedReboot,
		"a month of flapping keeps the history short":       c.testFlappingHistory,
		"a day's timeout adds nothing to the history":       c.testDailyTimeouts,
		"a cancelled run is followed by another":            c.testCancelledRun,
		"a terminated run is followed by another":           c.testTerminatedRun,
	})
	t.Run("the last backend is not skipped", func(t *testing.T) {
		m := c.follow(t, c.ControlPlane(1))
		m.delete(t)
		m.awaitBlocked(t, teardown.DetachLB, teardown.ReasonLastBackend)
		m.requireRefused(t, "bring another control-plane machine", "skip", "detach-lb", "--reason", "impatient")
		m.requireRefused(t, "quorum guard", "skip", "leave-etcd", "--reason", "impatient")
		m.requireUntouched(t)
		require.Len(t, m.awaitRun(t, "is open", runs.Run.Open).Interventions, 1, "only the refusal that needed a worker is on record")
	})
	t.Run("none of this is logged as an error", func(t *testing.T) {
		log := c.processes[0].Log()
		require.Contains(t, log, "level=INFO")
		require.Empty(t, regexp.MustCompile(`.*level=ERROR.*`).FindAllString(log, -1))
	})
}

// intervene runs an intervention that must succeed.
func (m machine) intervene(t *testing.T, verb string, args ...string) (recorded teardown.Intervention) {
	t.Helper()
	result := decom(t, slices.Concat([]string{verb, "-o", "json", "-n", m.target.Namespace, m.Name}, args)...)
	require.Zero(t, result.ExitCode, result.Stderr)
	require.NoError(t, json.Unmarshal([]byte(result.Stdout), &recorded))
	return recorded
}

func (m machine) requireRefused(t *testing.T, phrase, verb string, args ...string) {
	t.Helper()
	result := decom(t, slices.Concat([]string{verb, "-n", m.target.Namespace, m.Name}, args)...)
	require.Equal(t, 1, result.ExitCode, result.Stdout)
	require.Contains(t, result.Stderr, phrase)
	require.Contains(t, result.Stderr, "Fix: ")
}

// awaitShown waits until the Machine's annotation has every phrase.
func (m machine) awaitShown(t *testing.T, phrases ...string) {
	t.Helper()
	eventually(t, "the Machine shows its blocker", func() error {
		status := m.annotations(t)["decom.dev/status"]
		return expect(!slices.ContainsFunc(phrases, func(phrase string) bool { return !strings.Contains(status, phrase) }), "it shows %q", status)
	})
}

func (c *cluster) testSkippedDrain(t *testing.T) {
	m := c.add(t, lab.MachineSpec{Name: "budgeted"})
	pod := m.addPods(t, lab.PodSpec{App: "ledger"})[0]
	_, err := c.AddBudget(t.Context(), "ledger", 1)
	require.NoError(t, err)
	m.delete(t)

	skip := "`decom skip -n " + c.Namespace + " budgeted drain --reason WHY`"
	m.awaitShown(t, "blocked at drain (Eviction)", pod.Name, skip)
	m.awaitEventOnMachine(t, pod.Name)
	m.awaitFound(t, "DecomCluster = 'steer' AND DecomMachine = 'budgeted' AND DecomRole = 'worker' AND DecomStep = 'drain' AND DecomBlocked = true")
	details := m.details(t)
	for _, phrase := range []string{"**Blocked at drain:**", pod.Name, skip, "| mark-deleting | done |"} {
		require.Contains(t, details, phrase)
	}

	m.requireRefused(t, "the run is at drain", "skip", "destroy-vm", "--reason", "too early")
	require.Equal(t, cloudstack.Running, m.VM().State)
	recorded := m.intervene(t, "skip", "drain", "--reason", "the ledger is retired")
	run := m.awaitRemoved(t)
	require.Empty(t, m.evicted())
	require.True(t, strings.HasPrefix(recorded.Who, "system:serviceaccount:"), recorded.Who)
	require.Equal(t, []teardown.Intervention{recorded}, run.Interventions)
	requireOutcome(t, run, teardown.Drain, teardown.Skipped, "the ledger is retired")
	m.awaitFound(t, "DecomMachine = 'budgeted' AND DecomStep = 'none' AND DecomBlocked = false")
	requireReadableHistory(t, run, "Deletion of worker `"+c.Namespace+"/budgeted`")
	m.requireRefused(t, "has ended", "retry")
}

func (c *cluster) testPausedWorker(t *testing.T) {
	m := c.add(t, lab.MachineSpec{Name: "paused"})
	m.addPods(t, lab.PodSpec{})
	allowDrain := m.annotate(t, foreignDrainHook)
	m.delete(t)
	m.awaitBlocked(t, teardown.Drain, teardown.ReasonForeignHook)
	m.requireRefused(t, foreignDrainHook, "skip", "drain", "--reason", "impatient")

	// Kubernetes may be what is broken.
	paused := time.Now()
	result := decomWith(t, shared.DecomWith("KUBECONFIG="+t.TempDir()+"/none"), "pause", "-n", c.Namespace, m.Name, "--reason", "a backup runs")
	require.Zero(t, result.ExitCode, result.Stderr)
	require.Contains(t, result.Stdout, "Paused the run of Machine "+c.Namespace+"/paused, as os:")
	allowDrain()
	m.awaitShown(t, "a backup runs", "`decom resume -n "+c.Namespace+" paused`")
	m.requireUntouched(t)
	recordHistory(t, "paused", m.awaitRun(t, "is paused", func(run runs.Run) bool { return run.Paused }))

	resumed := time.Now()
	m.intervene(t, "resume")
	run := m.awaitRemoved(t)
	m.requireOrder(t, journal.PodGone, journal.VMDestroyed)
	require.Contains(t, run.Outcome(teardown.Drain).WasBlockedBy[0], foreignDrainHook, "what the step knew outlasts the interruptions")
	m.requirePauseInHistory(t, run.Outcome(teardown.Drain), paused, resumed)
}

// requirePauseInHistory fails unless `decom history` dates a step's pause by the interventions, and not by the step.
func (m machine) requirePauseInHistory(t *testing.T, step *teardown.Outcome, paused, resumed time.Time) {
	t.Helper()
	at := slices.IndexFunc(step.Blockages, func(blockage teardown.Blockage) bool { return blockage.Reason == teardown.ReasonPaused })
	require.Positive(t, at, "the pause does not follow the first blocker in %+v", step.Blockages)
	pause := step.Blockages[at]
	require.WithinRange(t, pause.From, paused, resumed)
	require.WithinRange(t, pause.Until, resumed, step.Finished)
	line := regexp.MustCompile(pause.From.UTC().Format(time.RFC3339) + ` +drain +was-blocked +Paused: .*until ` + pause.Until.UTC().Format(time.RFC3339))
	eventually(t, "the history has the pause", func() error {
		history := decom(t, "history", "-n", m.target.Namespace, m.Name)
		return expect(line.MatchString(history.Stdout), "it has %s%s", history.Stdout, history.Stderr)
	})
}

func (c *cluster) testTerminatedRun(t *testing.T) {
	m := c.add(t, lab.MachineSpec{Name: "terminated"})
	relax := m.block(t)
	m.awaitNewRun(t, m.terminate(t))
	m.awaitBlocked(t, teardown.Drain, teardown.ReasonEviction)
	relax(t)
	m.awaitRemoved(t)
	m.requireOrder(t, journal.PodGone, journal.VMDestroyed)
}

func (c *cluster) testPausedControlPlane(t *testing.T) {
	first, second := c.addPlane(t, "plane-a"), c.addPlane(t, "plane-b")
	first.inject(t, cloudstack.Fault{Command: detachCommand, Effect: cloudstack.Deny})
	stuck := second.inject(t, cloudstack.Fault{Command: detachCommand, Effect: cloudstack.Deny})
	first.delete(t)
	first.awaitBlocked(t, teardown.DetachLB, teardown.ReasonCloudDenied)
	second.delete(t)
	second.awaitBlocked(t, teardown.MarkDeleting, teardown.ReasonSlot)

	first.intervene(t, "pause")
	calls := len(first.changes())
	awaitSignal(t, "the later deletion has its turn", stuck.Hit())
	require.Equal(t, second.target.WorkflowID(), c.slotHolder(t))
	first.intervene(t, "resume")
	first.awaitBlocked(t, teardown.DetachLB, teardown.ReasonSlot)
	require.Len(t, first.changes(), calls, "it acted while paused, or without the slot")

	stuck.Clear()
	second.awaitEvent(t, journal.VMDestroyed)
	first.awaitBlocked(t, teardown.DetachLB, teardown.ReasonCloudDenied)
	first.intervene(t, "skip", "detach-lb", "--reason", "the role lacks the command")
	run := first.awaitClosed(t)
	require.Equal(t, []string{c.RuleID + "/" + first.VMID}, run.Outcome(teardown.DetachLB).Leftovers)
	first.requireGone(t)
	second.awaitRemoved(t)
	recordHistory(t, "steered", run)
}

func (c *cluster) testRefusedDestroySkip(t *testing.T) {
	m := c.add(t, lab.MachineSpec{Name: "laden"})
	disk := m.attachVolume(t, "precious")
	m.annotate(t, clusterv1.ExcludeWaitForNodeVolumeDetachAnnotation)
	denied := m.inject(t, cloudstack.Fault{Command: destroyCommand, Effect: cloudstack.Deny})
	m.delete(t)
	m.awaitBlocked(t, teardown.DestroyVM, teardown.ReasonCloudDenied)

	m.requireRefused(t, disk, "skip", "destroy-vm", "--reason", "let the provider do it")
	never(t, "the provider gets to the VM", func() bool { return m.VM().State != cloudstack.Running })
	require.Equal(t, teardown.DestroyVM, m.intervene(t, "retry").Step)
	denied.Clear()
	run := m.awaitRemoved(t)
	m.requireDestroyedBy(t, journal.Decom)
	require.False(t, shared.Cloud.Volume(disk).Deleted)
	require.Equal(t, 4, activitiesOf(t, run, teardown.DestroyVM), "the first, the skip, and one each after the refusal and the retry")
	recordHistory(t, "refused-and-retried", run)
}

func (c *cluster) testSkippedDestroy(t *testing.T) {
	m := c.add(t, lab.MachineSpec{Name: "undying", Stage: lab.NoNode})
	nics := len(m.VM().NICs)
	m.inject(t, cloudstack.Fault{Command: destroyCommand, Effect: cloudstack.Deny})
	m.delete(t)
	m.awaitBlocked(t, teardown.DestroyVM, teardown.ReasonCloudDenied)

	m.intervene(t, "skip", "destroy-vm", "--reason", "let the provider do it")
	run := m.awaitClosed(t)
	require.Equal(t, runs.LeftOver, run.State)
	require.Equal(t, []string{m.VMID}, run.Outcome(teardown.DestroyVM).Leftovers)
	// The provider's destroy races the next step, which lists the NICs unless it finds them gone.
	if outcome := run.Outcome(teardown.DeleteNICs); outcome.State == teardown.Done {
		require.Len(t, m.events(journal.VMExpunged), 1)
	} else {
		require.Len(t, outcome.Leftovers, nics)
	}
	recordHistory(t, "left-over", run)
	m.requireGone(t)
	m.requireDestroyedBy(t, journal.Provider)
}

// addMachineToRemediate adds a Machine whose marks the other subtests overlook.
func (c *cluster) addMachineToRemediate(t *testing.T, name string) machine {
	t.Helper()
	m := c.add(t, lab.MachineSpec{Name: name})
	patch(t, m.Object(), `{"metadata":{"labels":{%q:%q}}}`, lab.OwnCheckLabel, name)
	return m
}

// askWithApproval is askByHand under a policy that demands approval.
func (m machine) askWithApproval(t *testing.T) (withdraw func()) {
	t.Helper()
	request := m.request()
	request.Spec.RequireApproval = true
	request.OwnerReferences = []metav1.OwnerReference{{APIVersion: clusterv1.GroupVersion.String(), Kind: "Machine", Name: m.Name, UID: types.UID(m.target.UID)}}
	require.NoError(t, management.Create(t.Context(), request))
	return func() { require.NoError(t, management.Delete(t.Context(), request)) }
}

func (c *cluster) testApproval(t *testing.T) {
	m := c.addMachineToRemediate(t, "asked")
	m.hang(t, lab.CuredByReboot)
	withdraw := m.askWithApproval(t)
	m.awaitShown(t, "blocked at assess (Approval)", "`decom approve -n "+c.Namespace+" asked`")
	m.recordOpen(t, "assess")
	m.requireRefused(t, "approval", "skip", "assess", "--reason", "impatient")
	m.requireUntouched(t)
	var leases coordinationv1.LeaseList
	require.NoError(t, management.List(t.Context(), &leases, client.InNamespace(c.Namespace)))
	for _, lease := range leases.Items {
		require.NotEqual(t, new(m.target.WorkflowID()), lease.Spec.HolderIdentity, "it holds Lease %s while it waits", lease.Name)
	}

	m.intervene(t, "approve")
	m.awaitStep(t, teardown.AwaitWithdrawal, "withdraw")
	m.recordOpen(t, "await-withdrawal")
	withdraw()
	recordHistory(t, "approved", m.awaitKept(t))
	require.Equal(t, []string{rebootCommand}, m.changes())

	m.hang(t, lab.CuredByReboot)
	withdraw = m.askWithApproval(t)
	m.awaitBlocked(t, teardown.Assess, teardown.ReasonApproval, "have it replaced")
	require.False(t, m.handedOver(t))
	withdraw()
	m.awaitClosed(t)
}

func (c *cluster) testSkippedReboot(t *testing.T) {
	m := c.addMachineToRemediate(t, "hopeless")
	m.hang(t, lab.IgnoresReboots)
	withdraw := m.askByHand(t)
	m.awaitStep(t, teardown.Reboot, "a new boot ID")
	m.requireRefused(t, "demands no approval", "approve")
	m.intervene(t, "skip", "reboot", "--reason", "its disk is dead")
	m.awaitBlocked(t, teardown.HandOver, teardown.ReasonOwner, "no health check has marked")
	require.False(t, m.handedOver(t))
	require.Equal(t, []string{rebootCommand}, m.changes())
	withdraw()
	m.awaitClosed(t)
}
