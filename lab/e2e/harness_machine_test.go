//go:build e2e

package e2e

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"github.com/decom/decom/internal/runs"
	"github.com/decom/decom/internal/teardown"
	"github.com/decom/decom/lab"
	"github.com/decom/decom/lab/cloudstack"
	"github.com/decom/decom/lab/journal"
)

// Keys that users store. They are spelled out here so that renaming one fails a test.
const (
	drainHook            = "pre-drain.delete.hook.machine.cluster.x-k8s.io/decom"
	terminateHook        = "pre-terminate.delete.hook.machine.cluster.x-k8s.io/decom"
	recordAnnotation     = "decom.dev/record"
	foreignDrainHook     = "pre-drain.delete.hook.machine.cluster.x-k8s.io/backup"
	foreignTerminateHook = "pre-terminate.delete.hook.machine.cluster.x-k8s.io/backup"
)

const destroyCommand = "destroyVirtualMachine"

// machine is a lab machine whose run can be found after its Machine is gone.
type machine struct {
	*lab.Machine
	cluster *cluster
	target  teardown.Target
}

// follow notes a Machine's UID, and shows its status and journal if t fails.
func (c *cluster) follow(t *testing.T, m *lab.Machine) machine {
	t.Helper()
	object, err := m.Get(t.Context())
	require.NoError(t, err)
	t.Cleanup(func() {
		if t.Failed() {
			status := decom(t, "status", "-n", c.Namespace, m.Name)
			t.Logf("%s%s\njournal: %v", status.Stdout, status.Stderr, c.Journal.Of(m.VMName))
		}
	})
	return machine{m, c, teardown.Target{Namespace: c.Namespace, Name: m.Name, UID: string(object.UID), Cluster: c.Name}}
}

// add adds a Machine, and returns once decom holds it.
func (c *cluster) add(t *testing.T, spec lab.MachineSpec) machine {
	t.Helper()
	added, err := c.AddMachine(t.Context(), spec)
	require.NoError(t, err)
	m := c.follow(t, added)
	eventually(t, "decom holds "+m.Name, func() error { return expect(m.held(t), "it lacks a hook") })
	return m
}

func (m machine) delete(t *testing.T) {
	t.Helper()
	require.NoError(t, m.Delete(t.Context()))
}

func (m machine) annotations(t *testing.T) map[string]string {
	t.Helper()
	object, err := m.Get(t.Context())
	require.NoError(t, err)
	return object.Annotations
}

func (m machine) held(t *testing.T) bool {
	t.Helper()
	annotations := m.annotations(t)
	return annotations[drainHook] != "" && annotations[terminateHook] != ""
}

// annotate sets an annotation on the Machine, and returns what removes it.
func (m machine) annotate(t *testing.T, key string) (remove func()) {
	t.Helper()
	patch(t, m.Object(), `{"metadata":{"annotations":{%q:"test"}}}`, key)
	return func() { patch(t, m.Object(), `{"metadata":{"annotations":{%q:null}}}`, key) }
}

func (m machine) addPods(t *testing.T, spec lab.PodSpec) []*corev1.Pod {
	t.Helper()
	pods, err := m.AddPods(t.Context(), spec)
	require.NoError(t, err)
	return pods
}

// addSlowPod adds a Pod that keeps a drain going until letStop is called.
func (m machine) addSlowPod(t *testing.T) (letStop func()) {
	t.Helper()
	pods := m.addPods(t, lab.PodSpec{App: "slow", StopAfter: time.Hour})
	return func() { require.NoError(t, m.cluster.LetStop(t.Context(), pods...)) }
}

// protect adds a Pod under a budget that allows nothing until relax is called. Both are named after the Machine.
func (m machine) protect(t *testing.T) (relax func(*testing.T)) {
	t.Helper()
	m.addPods(t, lab.PodSpec{App: m.Name})
	budget, err := m.cluster.AddBudget(t.Context(), m.Name, 1)
	require.NoError(t, err)
	return func(t *testing.T) {
		require.NoError(t, m.cluster.Workload.Client.Patch(t.Context(), budget, mergePatch(`{"spec":{"minAvailable":0}}`)))
	}
}

// block deletes the Machine, and returns once a budget blocks its drain.
func (m machine) block(t *testing.T) (relax func(*testing.T)) {
	t.Helper()
	relax = m.protect(t)
	m.delete(t)
	m.awaitBlocked(t, teardown.Drain, teardown.ReasonEviction, "budget "+m.Name)
	return relax
}

func (m machine) requirePodAndVMStay(t *testing.T) {
	t.Helper()
	never(t, "the Pod or the VM goes", func() bool { return len(m.changes())+len(m.events(journal.PodDeletionBegan, journal.VMStopped)) > 0 })
}

// strip removes the Machine by force.
func (m machine) strip(t *testing.T) {
	t.Helper()
	patch(t, m.Object(), `{"metadata":{"finalizers":null}}`)
}

func (m machine) events(kinds ...journal.Kind) []journal.Entry {
	return m.cluster.Journal.Of(m.VMName, kinds...)
}

// awaitEvent returns the machine's first event of a kind.
func (m machine) awaitEvent(t *testing.T, kind journal.Kind) journal.Entry {
	t.Helper()
	eventually(t, fmt.Sprintf("the journal of %s says %q", m.Name, kind), func() error {
		return expect(len(m.events(kind)) > 0, "it has %v", m.events())
	})
	return m.events(kind)[0]
}

// changes returns decom's requests to change the VM, accepted or not.
func (m machine) changes() []string {
	var commands []string
	for _, call := range shared.Cloud.WireCalls() {
		if call.Changes() && m.VMID != "" && call.Mentions(m.VMID) {
			commands = append(commands, call.Command)
		}
	}
	return commands
}

// inject disturbs the calls that mention the machine's VM.
func (m machine) inject(t *testing.T, fault cloudstack.Fault) *cloudstack.InjectedFault {
	fault.Mentions = m.VMID
	injected := shared.Cloud.Inject(fault)
	t.Cleanup(injected.Clear)
	return injected
}

// awaitRun returns what `decom status -o json` shows once it passes check. A process costs too much to
// poll with, so the command runs only when Temporal has the answer.
func (m machine) awaitRun(t *testing.T, what string, check func(runs.Run) bool) runs.Run {
	t.Helper()
	var shown runs.Run
	eventually(t, "the run of "+m.Name+" "+what, func() error {
		run, err := runs.Get(t.Context(), temporal, m.target.WorkflowID(), "")
		if err != nil {
			return err
		}
		if !check(run) {
			return fmt.Errorf("it is %s, at %+v", run.State, run.Current())
		}
		status := decom(t, "status", "-n", m.target.Namespace, m.Name, "-o", "json")
		shown = runs.Run{}
		if err := json.Unmarshal([]byte(status.Stdout), &shown); err != nil {
			return fmt.Errorf("%w: %s", err, status.Stderr)
		}
		return expect(shown.RunID == run.RunID && check(shown), "decom status shows %s", status.Stdout)
	})
	return shown
}

func (m machine) awaitClosed(t *testing.T) runs.Run {
	t.Helper()
	return m.awaitRun(t, "closes", func(run runs.Run) bool { return !run.Open() })
}

// awaitStep waits until a step is under way, and its summary has the phrase.
func (m machine) awaitStep(t *testing.T, step teardown.Step, phrase string) runs.Run {
	t.Helper()
	return m.awaitRun(t, fmt.Sprintf("says %q at %s", phrase, step), func(run runs.Run) bool {
		return run.Outcome(step).State == teardown.Running && strings.Contains(run.Outcome(step).Summary, phrase)
	})
}

// awaitBlocked waits until a step is blocked for the reason, with a fix and a message that names everything given.
func (m machine) awaitBlocked(t *testing.T, step teardown.Step, reason teardown.Reason, names ...string) {
	t.Helper()
	run := m.awaitRun(t, fmt.Sprintf("is blocked at %s by %s, naming %q", step, reason, names), func(run runs.Run) bool {
		blocker := run.Outcome(step).Blocker
		return blocker != nil && blocker.Reason == reason &&
			!slices.ContainsFunc(names, func(name string) bool { return !strings.Contains(blocker.Error(), name) })
	})
	require.NotEmpty(t, run.Outcome(step).Blocker.Fix)
}

func requireOutcome(t *testing.T, run runs.Run, step teardown.Step, state teardown.State, phrase string) {
	t.Helper()
	outcome := run.Outcome(step)
	require.Equal(t, state, outcome.State, "%s: %s", step, outcome.Summary)
	require.Contains(t, outcome.Summary, phrase, step)
}
