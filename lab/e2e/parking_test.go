//go:build e2e

package e2e

import (
	"testing"

	"github.com/stretchr/testify/require"
	workflowpb "go.temporal.io/api/workflow/v1"

	"github.com/decom/decom/internal/runs"
	"github.com/decom/decom/internal/teardown"
	"github.com/decom/decom/lab"
	"github.com/decom/decom/lab/journal"
)

func TestALongWaitIsParked(t *testing.T) {
	parallelIdle(t)
	c := newCluster(t, lab.ClusterSpec{Name: "parking", Mode: lab.Enforce})
	service := c.startWatched(t, shared.DecomWith(), "run")
	c.awaitHeld(t)
	left, steered := c.add(t, lab.MachineSpec{Name: "left-alone"}), c.add(t, lab.MachineSpec{Name: "steered"})
	steered.addPods(t, lab.PodSpec{App: "free", Count: 2})
	relaxLeft, relaxSteered := left.block(t), steered.block(t)
	parked := func(run runs.Run) bool { return run.State == runs.Blocked && run.Current().Parked }
	run := left.awaitRun(t, "is parked", parked)
	steered.awaitRun(t, "is parked", parked)
	steered.recordOpen(t, "parked")

	inOrder(t, "it still shows in the status and the metrics", func(t *testing.T) {
		status := decom(t, "status", "-n", left.target.Namespace, left.Name).Stdout
		require.Contains(t, status, "parked between passes")
		require.Contains(t, status, "budget "+left.Name)
		service.awaitValue(t, "decom_steps_parked", 2)
		service.awaitValue(t, `decom_steps_blocked{reason="Eviction"}`, 2)
	})
	inOrder(t, "an intervention reaches it with no worker's attempt, and its progress survives", func(t *testing.T) {
		steered.intervene(t, "pause")
		steered.intervene(t, "resume")
		relaxSteered(t)
		removed := steered.awaitRemoved(t)
		require.Equal(t, "evicted 3 Pods", removed.Outcome(teardown.Drain).Summary)
		require.Contains(t, removed.Outcome(teardown.Drain).WasBlockedBy[0], "budget "+steered.Name)
		recordHistory(t, "parked-and-paused", removed)
	})
	inOrder(t, "its attempts add no event and send no heartbeat", func(t *testing.T) {
		var first *workflowpb.PendingActivityInfo
		awaitActivity(t, run, "is between two attempts", func(activity *workflowpb.PendingActivityInfo) bool {
			first = activity
			return activity.GetNextAttemptScheduleTime() != nil
		})
		before, err := readHistory(t.Context(), temporal, run.WorkflowID, run.RunID)
		require.NoError(t, err)
		last := first
		// A pass that a busy computer holds up for seconds must send one, so the test looks for an attempt that has not.
		awaitActivity(t, run, "has made an attempt without a heartbeat", func(activity *workflowpb.PendingActivityInfo) bool {
			quiet := activity.GetAttempt() > last.GetAttempt() && activity.GetLastHeartbeatTime().AsTime().Equal(last.GetLastHeartbeatTime().AsTime())
			if activity.GetAttempt() > last.GetAttempt() {
				last = activity
			}
			return quiet
		})
		after, err := readHistory(t.Context(), temporal, run.WorkflowID, run.RunID)
		require.NoError(t, err)
		require.Len(t, after.GetEvents(), len(before.GetEvents()))
	})
	inOrder(t, "it goes on by itself", func(t *testing.T) {
		left.requirePodAndVMStay(t)
		relaxLeft(t)
		removed := left.awaitRemoved(t)
		left.requireOrder(t, journal.PodGone, journal.VMDestroyed)
		require.Equal(t, 1, activitiesOf(t, removed, teardown.Drain))
		for _, idle := range []teardown.Step{teardown.DetachLB, teardown.Reboot, teardown.LeaveEtcd, teardown.PruneEtcd} {
			require.Equal(t, teardown.Skipped, removed.Outcome(idle).State, idle)
			require.Zero(t, activitiesOf(t, removed, idle), idle)
		}
		require.Contains(t, summariesOf(t, removed), teardown.Drain.Purpose()+". Nothing to do at detach-lb, reboot")
		service.awaitValue(t, "decom_steps_running", 0)
		recordHistory(t, "passed-over", removed)
	})
}
