//go:build e2e

package e2e

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"go.temporal.io/api/enums/v1"
	temporalclient "go.temporal.io/sdk/client"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/decom/decom/internal/runs"
	"github.com/decom/decom/internal/teardown"
	"github.com/decom/decom/lab"
	"github.com/decom/decom/lab/journal"
)

func TestALostNodeStartsASweep(t *testing.T) {
	parallel(t)
	c := newCluster(t, lab.ClusterSpec{Name: "orphans", ControlPlanes: 7, Mode: lab.Enforce})
	// The Schedule stays out of it.
	c.start(t, "run", "--sweep-interval", "8760h")
	c.awaitHeld(t)
	planes := c.livePlanes(t)
	require.NoError(t, planes[0].Lead(t.Context()))
	joining := c.add(t, lab.MachineSpec{Name: "half-joined", ControlPlane: true, Join: lab.NamelessLearner})
	c.add(t, lab.MachineSpec{Name: "without-vm", ControlPlane: true, Stage: lab.NoVM})
	requireLeft := func(t *testing.T, voters int) {
		c.requireMembersOf(t, append(slices.Clone(planes[:voters]), joining)...)
	}

	inOrder(t, "that takes a full orphan and keeps a restarting and a joining member", func(t *testing.T) {
		restarting := planes[1]
		restarting.loseMember(t)
		c.awaitSwept(t, func() { require.NoError(t, planes[6].Orphan(t.Context())) }, planes[6])
		never(t, "the restarting member is removed", func() bool { return len(restarting.events(journal.MemberRemoved)) > 0 })
		require.NoError(t, restarting.StartEtcd(t.Context()))
		requireLeft(t, 6)
	})
	inOrder(t, "that takes a half-orphan", func(t *testing.T) {
		m := planes[5]
		// Otherwise its deletion would get a run, which takes the member out too.
		require.Zero(t, decom(t, "release", "-n", c.Namespace, m.Name).ExitCode)
		c.awaitSwept(t, func() { require.NoError(t, m.HalfOrphan(t.Context())) }, m)
		requireLeft(t, 5)
		patch(t, m.Object(), `{"metadata":{"finalizers":null}}`)
	})
	inOrder(t, "that takes two orphans among five", func(t *testing.T) {
		c.awaitSwept(t, func() {
			require.NoError(t, planes[4].Orphan(t.Context()))
			require.NoError(t, planes[3].Orphan(t.Context()))
		}, planes[3], planes[4])
		requireLeft(t, 3)
	})
	inOrder(t, "whose log names no host", c.requireNoHostInSweepLog)
	inOrder(t, "and the nameless learner goes with its Machine", func(t *testing.T) {
		id := fmt.Sprintf("%x", joining.member(t).ID)
		joining.delete(t)
		requireOutcome(t, joining.awaitRemoved(t), teardown.LeaveEtcd, teardown.Done, id)
		joining.requireOrder(t, journal.MemberRemoved, journal.VMStopped)
		c.requireMembersOf(t, planes[:3]...)
	})
}

// awaitSwept waits until the sweep has removed the members of the machines that removeOutOfBand orphans.
func (c *cluster) awaitSwept(t *testing.T, removeOutOfBand func(), orphans ...machine) {
	t.Helper()
	var ids []uint64
	for _, m := range orphans {
		ids = append(ids, m.member(t).ID)
	}
	// The journal may date a Node's deletion late, so this errs on the long side.
	began := time.Now()
	removeOutOfBand()
	for i, m := range orphans {
		removed := m.awaitEvent(t, journal.MemberRemoved).Time
		t.Logf("the member of %s was removed %.1f s after its Node, and %.1f s after the test began to take the machine away",
			m.Name, removed.Sub(m.awaitEvent(t, journal.NodeDeleted).Time).Seconds(), removed.Sub(began).Seconds())
		c.awaitMemberEvent(t, corev1.EventTypeNormal, "EtcdMemberRemoved", ids[i])
	}
}

func (c *cluster) awaitMemberEvent(t *testing.T, kind, reason string, id uint64) {
	t.Helper()
	eventually(t, fmt.Sprintf("the Cluster has the event %s for member %x", reason, id), func() error {
		var events corev1.EventList
		if err := management.List(t.Context(), &events, client.InNamespace(c.Namespace), client.MatchingFields{"involvedObject.kind": "Cluster"}); err != nil {
			return err
		}
		return expect(slices.ContainsFunc(events.Items, func(event corev1.Event) bool {
			return event.Type == kind && event.Reason == reason && strings.Contains(event.Message, fmt.Sprintf("member %x:", id))
		}), "it has %v", events.Items)
	})
}

// requireNoHostInSweepLog searches every line that is not about one Machine's holds or run.
func (c *cluster) requireNoHostInSweepLog(t *testing.T) {
	var lines []string
	for _, process := range c.processes {
		for line := range strings.Lines(process.Log()) {
			if !strings.Contains(line, " machine=") && !strings.Contains(line, "Decommission") {
				lines = append(lines, line)
			}
		}
	}
	log := strings.Join(lines, "")
	require.Contains(t, log, "verdict=removed")
	for _, m := range c.Machines() {
		require.NotContains(t, log, m.NodeName)
		require.NotContains(t, log, m.IP.String())
	}
}

func TestTheScheduledSweep(t *testing.T) {
	parallel(t)
	c := newCluster(t, lab.ClusterSpec{Name: "scheduled", ControlPlanes: 3, Mode: lab.Enforce, OddMemberNames: true})
	planes := c.livePlanes(t)
	schedule := c.scheduleOf(t, shared.Management)
	c.start(t, "worker")

	inOrder(t, "keeps healthy members whose names match no Machine and warns of them", func(t *testing.T) {
		c.start(t, "starter", "--sweep-interval", "2s")
		for _, m := range planes {
			c.awaitMemberEvent(t, corev1.EventTypeWarning, "EtcdMemberKept", m.member(t).ID)
		}
		requireNoWorkflowOfItsOwn(t, schedule)
		c.requireMembersOf(t, planes...)
	})
	// No starter runs now, so nothing watches the Nodes.
	inOrder(t, "takes an orphan that no starter saw", func(t *testing.T) {
		require.NoError(t, planes[0].Lead(t.Context()))
		c.awaitSwept(t, func() { require.NoError(t, planes[2].Orphan(t.Context())) }, planes[2])
		c.recordSweeps(t, schedule)
		c.requireMembersOf(t, planes[:2]...)
		c.requireNoHostInSweepLog(t)
	})
	c.start(t, "starter", "--sweep-interval", "8760h")
	inOrder(t, "follows a changed interval", func(t *testing.T) {
		eventually(t, "the Schedule has it", func() error {
			description, err := schedule.Describe(t.Context())
			if err != nil {
				return err
			}
			intervals := description.Schedule.Spec.Intervals
			return expect(len(intervals) == 1 && intervals[0].Every == 8760*time.Hour, "it has %v", intervals)
		})
	})
	require.NoError(t, schedule.Delete(t.Context()))
	inOrder(t, "and a run spare a newcomer with the old name and address", func(t *testing.T) { c.testNewcomer(t, planes[0], planes[1]) })
	inOrder(t, "comes back after it was lost, and frees the slot of a lost run", func(t *testing.T) {
		slot := &coordinationv1.Lease{
			ObjectMeta: metav1.ObjectMeta{Namespace: c.Namespace, Name: "decom-slot-" + c.Name},
			Spec:       coordinationv1.LeaseSpec{HolderIdentity: new(teardown.Target{Namespace: c.Namespace, Name: "lost", UID: "lost"}.WorkflowID())},
		}
		require.NoError(t, management.Create(t.Context(), slot))
		eventually(t, "the Schedule is back", func() error { return schedule.Trigger(t.Context(), temporalclient.ScheduleTriggerOptions{}) })
		eventually(t, "the slot is free", func() error {
			err := management.Get(t.Context(), client.ObjectKeyFromObject(slot), slot)
			return expect(apierrors.IsNotFound(err), "its Lease remains (error: %v)", err)
		})
	})
}

// requireNoWorkflowOfItsOwn waits for a run of the Schedule that has looked at the cluster, and started nothing.
func requireNoWorkflowOfItsOwn(t *testing.T, schedule temporalclient.ScheduleHandle) {
	since := time.Now()
	eventually(t, "a scheduled sweep has found nothing to look into", func() error {
		description, err := schedule.Describe(t.Context())
		if err != nil {
			return err
		}
		actions := description.Info.RecentActions
		if len(actions) == 0 || actions[len(actions)-1].ActualTime.Before(since) {
			return errors.New("none has begun")
		}
		var started int
		latest := actions[len(actions)-1].StartWorkflowResult
		err = temporal.GetWorkflow(t.Context(), latest.WorkflowID, latest.FirstExecutionRunID).Get(t.Context(), &started)
		return errors.Join(err, expect(started == 0, "it started %d", started))
	})
}

// recordSweeps waits for a whole sweep that the Schedule began.
func (c *cluster) recordSweeps(t *testing.T, schedule temporalclient.ScheduleHandle) {
	var parent, child runs.Run
	eventually(t, "the Schedule has started a sweep", func() error {
		description, err := schedule.Describe(t.Context())
		if err != nil {
			return err
		}
		for _, action := range description.Info.RecentActions {
			parent = runs.Run{WorkflowID: action.StartWorkflowResult.WorkflowID, RunID: action.StartWorkflowResult.FirstExecutionRunID}
			history, err := readHistory(t.Context(), temporal, parent.WorkflowID, parent.RunID)
			if err != nil {
				return err
			}
			for _, event := range history.Events {
				if event.GetEventType() == enums.EVENT_TYPE_CHILD_WORKFLOW_EXECUTION_STARTED {
					execution := event.GetChildWorkflowExecutionStartedEventAttributes().GetWorkflowExecution()
					child = runs.Run{WorkflowID: execution.GetWorkflowId(), RunID: execution.GetRunId()}
					return nil
				}
			}
		}
		return fmt.Errorf("its actions are %v", description.Info.RecentActions)
	})
	for name, run := range map[string]runs.Run{"sweep-clusters": parent, "sweep-members": child} {
		require.NoError(t, temporal.GetWorkflow(t.Context(), run.WorkflowID, run.RunID).Get(t.Context(), nil))
		recordHistory(t, name, run)
	}
}

func (c *cluster) testNewcomer(t *testing.T, stays, old machine) {
	c.awaitHeld(t)
	goOn := old.annotate(t, foreignDrainHook)
	old.delete(t)
	old.awaitBlocked(t, teardown.Drain, teardown.ReasonForeignHook)
	// The lab destroys the VM before it removes the member, which two voters would not survive.
	etcd, err := stays.Etcd()
	require.NoError(t, err)
	defer etcd.Close()
	require.NoError(t, stays.Lead(t.Context()))
	_, err = etcd.MemberRemove(t.Context(), old.member(t).ID)
	require.NoError(t, err)
	newcomer := c.add(t, lab.MachineSpec{Name: "newcomer", ControlPlane: true, Succeeds: old.Machine})
	newcomer.addPods(t, lab.PodSpec{})
	id, joined := newcomer.member(t).ID, time.Now()

	goOn()
	old.awaitAbsent(t, old.Object())
	requireOutcome(t, old.awaitClosed(t), teardown.Drain, teardown.Skipped, "another Node has taken its name")
	// Cluster API deletes the Node by name, which starts a sweep.
	eventually(t, "a sweep keeps the member", func() error {
		return expect(strings.Contains(c.processes[0].Log(), fmt.Sprintf("member=%x verdict=has-machine", id)), "none says so")
	})
	newcomer.requireUntouched(t)
	for _, event := range old.events(journal.NodeCordoned, journal.PodDeletionBegan) {
		require.True(t, event.Time.Before(joined) || strings.HasPrefix(event.Pod, "kube-system/"), "%v", event)
	}
	require.Equal(t, id, newcomer.member(t).ID)
	require.Equal(t, []string{"newcomer", stays.VMName}, c.RuleMembers())
}
