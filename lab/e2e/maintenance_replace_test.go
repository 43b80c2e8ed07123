//go:build e2e

package e2e

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"go.temporal.io/api/enums/v1"
	"sigs.k8s.io/yaml"

	"github.com/decom/decom/internal/api/v1alpha1"
	"github.com/decom/decom/internal/teardown"
	"github.com/decom/decom/lab"
	"github.com/decom/decom/lab/journal"
	"github.com/decom/decom/lab/server"
)

// A cluster serves one Maintenance at a time, and mostly waits meanwhile, so these share a slot.
func TestMaintainingWorkers(t *testing.T) {
	parallel(t)
	together(t, subtests{"replacements": testReplacements, "reboots": testReboots, "under others' feet": testReplacementsAmidTrouble})
}

func testReplacements(t *testing.T) {
	c := startCluster(t, lab.ClusterSpec{Name: "renewed", Workers: 3, Owners: true})
	c.awaitSettled(t)
	inOrder(t, "every worker, with no fewer available and no Pod evicted twice", c.testReplacingEveryWorker)
	c.SetWorkersJoin(false)
	inOrder(t, "a replacement that never becomes available stops the rest", c.testReplacementNeverJoins)
	inOrder(t, "deleting the Maintenance undoes every mark", func(t *testing.T) {
		c.undoReplacement(t, "deleted", func(mt maintenance, _ machine) { mt.delete(t) })
	})
	inOrder(t, "a release undoes every mark", func(t *testing.T) {
		c.undoReplacement(t, "released", func(mt maintenance, m machine) {
			patch(t, mt.Maintenance, `{"spec":{"paused":true}}`)
			require.Regexp(t, `Machine `+c.Name+`-md-\S+ will go`, requireSuccess(t, cutOffFromTemporal(t), "release", "-n", c.Namespace, m.Name))
			mt.await(t, v1alpha1.MaintenancePaused)
			require.Equal(t, v1alpha1.MachineSkipped, mt.Status.Machine(m.target.UID).Phase)
			require.False(t, hasAwaitingTaint(c.nodes(t)[m.NodeName]))
			mt.delete(t)
		})
	})
}

func (c *cluster) testReplacingEveryWorker(t *testing.T) {
	const pods = 6
	_, err := c.AddReplicaSet(t.Context(), "web", pods, nil)
	require.NoError(t, err)
	_, err = c.AddBudget(t.Context(), "web", pods-2)
	require.NoError(t, err)
	old, generations, fewest := c.liveWorkers(t), c.generations(t), c.watchAvailable(t)
	fleet, err := shared.DecomWith().Start("list", "-n", c.Namespace, "--watch")
	require.NoError(t, err)
	t.Cleanup(fleet.Kill)

	// This is the way of GitOps: the object is printed, and somebody else creates it.
	var object v1alpha1.Maintenance
	printed := requireSuccess(t, shared.DecomWith(), "replace", "-n", c.Namespace, "--cluster", c.Name, "-l", everyWorker, "--name", "all", "--reason", "new image", "-o", "yaml")
	require.NoError(t, yaml.UnmarshalStrict([]byte(printed), &object))
	require.NoError(t, management.Create(t.Context(), &object))
	mt := c.maintenanceNamed(t, "all")
	mt.await(t, v1alpha1.MaintenanceDone, "replaced 3 machines")

	require.Equal(t, len(old), fewest())
	require.Equal(t, generations, c.generations(t))
	evicted := 0
	for _, m := range old {
		run := m.awaitClosed(t)
		require.Equal(t, teardown.Replacement, run.Trigger)
		require.Equal(t, "Maintenance all: new image", run.Receipt.Cause.String())
		m.requireGone(t)
		evicted += len(m.events(journal.PodDeletionBegan))
		recordHistory(t, "replaced-worker", run)
	}
	require.Equal(t, pods, evicted)
	require.Len(t, c.liveWorkers(t), len(old))
	c.requireUnmarked(t)
	mt.requireChildren(t, old)
	recordHistory(t, "maintenance", mt.run())
	awaitLog(t, fleet, "1 of 3 replaced", "Maintenance all", "running", "new image")
	awaitLog(t, fleet, "└ "+old[1].Name, "worker", "MachineDeployment "+c.MachineDeployment().Name, "Maintenance all")
	awaitLog(t, fleet, "3 of 3 replaced", "done")
	require.Len(t, strings.Split(strings.TrimSpace(requireSuccess(t, shared.DecomWith(), "list", "-n", c.Namespace)), "\n"), 2, "the heading, and one row for all")
}

// requireChildren fails unless the Maintenance's history links to a run of each machine, and to no other.
func (mt maintenance) requireChildren(t *testing.T, machines []machine) {
	history, err := readHistory(t.Context(), temporal, mt.run().WorkflowID, "")
	require.NoError(t, err)
	var want, linked []string
	for _, m := range machines {
		want = append(want, m.target.WorkflowID())
	}
	for _, event := range history.GetEvents() {
		if event.GetEventType() == enums.EVENT_TYPE_CHILD_WORKFLOW_EXECUTION_STARTED {
			linked = append(linked, event.GetChildWorkflowExecutionStartedEventAttributes().GetWorkflowExecution().GetWorkflowId())
		}
	}
	require.ElementsMatch(t, want, linked)
}

func (c *cluster) testReplacementNeverJoins(t *testing.T) {
	old := c.liveWorkers(t)
	result := decom(t, append(append([]string{"replace"}, namesOf(old)...), "-n", c.Namespace, "--machine-timeout", "5s", "--yes", "--wait")...)
	require.Equal(t, 4, result.ExitCode, result.Stderr)
	require.Regexp(t, `its replacement did not become available within 5s: MachineSet \S+ has 2 of its 3 replicas available. That stops the other 2 machines`, result.Stderr)
	require.Contains(t, result.Stdout, "0/3  "+old[0].Name+": ")
	c.requireSpared(t, old)
}

// undoReplacement calls undo while a replacement is awaited that never comes.
func (c *cluster) undoReplacement(t *testing.T, name string, undo func(maintenance, machine)) {
	old := c.liveWorkers(t)
	mt := c.maintain(t, name, "replace", "--cluster", c.Name, "-l", everyWorker)
	eventually(t, "a fourth Machine has a VM", func() error { return expect(len(c.liveWorkers(t)) > len(old), "there is none") })
	require.NoError(t, mt.read(t))
	begun := c.follow(t, c.MachineNamed(mt.Status.UnderWay[0]))
	begun.awaitOutsideItsSet(t)
	begun.recordOpen(t, "replace")
	for _, m := range old {
		require.True(t, hasAwaitingTaint(c.nodes(t)[m.NodeName]), m.Name)
	}
	undo(mt, begun)
	c.requireSpared(t, old)
}

// requireSpared fails unless just these worker machines are left, untouched and without a mark.
func (c *cluster) requireSpared(t *testing.T, workers []machine) {
	t.Helper()
	c.requireUnmarked(t)
	require.ElementsMatch(t, namesOf(workers), namesOf(c.liveWorkers(t)))
	for _, m := range workers {
		require.False(t, m.touched(), m.Name)
	}
}

// This cluster's decom has a Temporal of its own, to lose.
func testReplacementsAmidTrouble(t *testing.T) {
	own, err := shared.NewTemporal(t.Context(), server.DevelopmentServer)
	require.NoError(t, err)
	t.Cleanup(own.Close)
	require.NoError(t, own.Start(t.Context()))
	c := newCluster(t, lab.ClusterSpec{Name: "jostled", Workers: 3, Owners: true, Mode: lab.Enforce})
	ownDecom := shared.DecomWith("TEMPORAL_ADDRESS=" + own.Address())
	service := c.startWith(t, ownDecom, "run")
	c.awaitHeld(t)
	c.awaitSettled(t)

	old, fewest := c.liveWorkers(t), c.watchAvailable(t)
	letFirstStop, letStop := old[0].addSlowPod(t), old[1].addSlowPod(t)
	first := c.maintain(t, "first", "replace", old[0].Name, old[1].Name)
	first.await(t, v1alpha1.MaintenanceRunning, "under way")
	if first.Status.UnderWay[0] == old[1].Name {
		old[0], old[1], letFirstStop, letStop = old[1], old[0], letStop, letFirstStop
	}
	old[0].awaitOutsideItsSet(t)
	service.Kill()
	second := c.maintain(t, "second", "reboot", old[1].Name, old[2].Name)
	letFirstStop()
	c.startWith(t, ownDecom, "run")
	inOrder(t, "it survives SIGKILL and the loss of Temporal's database, and a second Maintenance waits", func(t *testing.T) {
		old[1].awaitEvent(t, journal.PodDeletionBegan)
		require.NoError(t, own.LoseDatabase())
		require.NoError(t, own.Start(t.Context()))
		require.False(t, old[2].touched())
		letStop()
		first.await(t, v1alpha1.MaintenanceDone, "replaced 2 machines")
		require.Equal(t, len(old), fewest())
		second.await(t, v1alpha1.MaintenanceDone, "rebooted 1 machine; skipped: "+old[1].Name)
		require.Equal(t, []string{rebootCommand}, old[2].restarts())
		require.Empty(t, old[1].restarts())
		require.True(t, old[2].awaitEvent(t, journal.NodeCordoned).Time.After(old[1].awaitEvent(t, journal.VMDestroyed).Time))
		c.requireUnmarked(t)
		require.Len(t, c.Machines(), 1+len(old)+2, "no Machine was created in vain")
	})
	inOrder(t, "a scale-down takes one of its machines", c.testScaleDownInMidReplacement)
	inOrder(t, "a rollout takes its machines", func(t *testing.T) { c.testRolloutInMidReplacement(t, ownDecom) })
}

// beginStuck begins the replacement of every worker machine, whose first replacement never joins. Later ones do.
func (c *cluster) beginStuck(t *testing.T, name string) (mt maintenance, begun, stuck machine) {
	old := c.liveWorkers(t)
	c.SetWorkersJoin(false)
	mt = c.maintain(t, name, "replace", "--cluster", c.Name, "-l", everyWorker)
	eventually(t, "a further Machine has a VM", func() error { return expect(len(c.liveWorkers(t)) > len(old), "there is none") })
	c.SetWorkersJoin(true)
	require.NoError(t, mt.read(t))
	return mt, c.follow(t, c.MachineNamed(mt.Status.UnderWay[0])), c.liveWorkers(t)[len(old)]
}

func (c *cluster) testScaleDownInMidReplacement(t *testing.T) {
	old := c.liveWorkers(t)
	mt, begun, stuck := c.beginStuck(t, "scaled")
	taken := old[len(old)-1]
	require.NotEqual(t, begun.Name, taken.Name)
	// This is how the cluster autoscaler removes a Node.
	taken.annotate(t, "cluster.x-k8s.io/delete-machine")
	require.NoError(t, c.Scale(t.Context(), lab.WorkerRole, len(old)-1))
	taken.awaitAbsent(t, taken.Object())
	require.Contains(t, namesOf(c.liveWorkers(t)), begun.Name)
	stuck.delete(t)
	mt.await(t, v1alpha1.MaintenanceDone, "replaced 2 machines; skipped: "+taken.Name)
	c.requireUnmarked(t)
	require.Len(t, c.liveWorkers(t), len(old)-1)
}

func (c *cluster) testRolloutInMidReplacement(t *testing.T, ownDecom lab.Decom) {
	old, fewest := c.liveWorkers(t), c.watchAvailable(t)
	mt, _, _ := c.beginStuck(t, "rolled")
	require.NoError(t, c.Roll(t.Context(), lab.WorkerRole))
	mt.await(t, v1alpha1.MaintenanceDone, "replaced 0 machines; skipped: ")
	c.requireUnmarked(t)
	require.Equal(t, len(old), fewest())
	require.NotSubset(t, namesOf(c.liveWorkers(t)), namesOf(old[:1]))
	eventually(t, "the list shows the rollout as one thing", func() error {
		list := requireSuccess(t, ownDecom, "list", "-n", c.Namespace)
		return expect(strings.Contains(list, "2 of 2 up to date") && strings.Count(list, " rollout ") == 1, "it shows\n%s", list)
	})
}

// All tests share the stop switch, so this one is not parallel.
func TestAnUninstallUndoesAMaintenance(t *testing.T) {
	ownStopSwitch(t)
	c := startCluster(t, lab.ClusterSpec{Name: "dropped", Workers: 2, Owners: true})
	c.awaitSettled(t)
	c.SetWorkersJoin(false)
	c.undoReplacement(t, "uninstalled", func(mt maintenance, _ machine) {
		report := requireSuccess(t, cutOffFromTemporal(t).As(lab.Uninstaller), "uninstall", "-n", c.Namespace, "--yes")
		require.Regexp(t, `Machine `+c.Name+`-md-\S+ will go`, report)
		mt.await(t, v1alpha1.MaintenanceCancelled, "decom was uninstalled")
	})
	require.Empty(t, c.markedMachines(t))
}
