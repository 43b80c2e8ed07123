//go:build e2e

package e2e

import (
	"encoding/json"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	temporalclient "go.temporal.io/sdk/client"
	coordinationv1 "k8s.io/api/coordination/v1"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/decom/decom/internal/teardown"
	"github.com/decom/decom/lab"
	"github.com/decom/decom/lab/journal"
	"github.com/decom/decom/workflows"
)

// All tests share the stop switch and the starter's Lease, so the two here are not parallel.

func TestStoppingAndLeaving(t *testing.T) {
	ownStopSwitch(t)
	c := newCluster(t, lab.ClusterSpec{Name: "leaving", Workers: 6, Mode: lab.Enforce})
	starter := c.startWatched(t, shared.DecomWith(), "starter", "--sweep-interval", "8760h")
	c.awaitHeld(t)

	inOrder(t, "the stop switch halts runs and sweeps until it is lifted", func(t *testing.T) { c.testStopSwitch(t, starter) })
	inOrder(t, "an uninstall with 100 more held Machines and three runs open", c.testUninstall)
	inOrder(t, "the kubectl recipe", c.testUninstallRecipe)
}

func (c *cluster) testStopSwitch(t *testing.T, starter watchedService) {
	worker := c.startWatched(t, shared.DecomWith(), "worker")
	draining, late := c.follow(t, c.Worker(1)), c.follow(t, c.Worker(2))
	letStop := draining.addSlowPod(t)
	draining.delete(t)
	draining.awaitStep(t, teardown.Drain, "1 Pod to end")

	noTemporal := cutOffFromTemporal(t)
	requireSuccess(t, noTemporal, "stop", "--reason", "a drill")
	late.delete(t)
	why := []string{"a drill", string(lab.Operator), "`decom start`"}
	draining.awaitBlocked(t, teardown.Drain, teardown.ReasonPaused, why...)
	late.awaitBlocked(t, teardown.MarkDeleting, teardown.ReasonPaused, why...)
	letStop()
	draining.awaitEvent(t, journal.PodGone)
	never(t, "a run goes on", func() bool { return !draining.held(t) || late.touched() || len(marks(late.annotations(t))) > 2 })
	require.Contains(t, c.sweepSkipped(t), "a drill")

	worker.awaitValue(t, `decom_steps_blocked{reason="Paused"}`, 2)
	worker.awaitValue(t, `decom_stop_switch{state="stopped"}`, 1)
	worker.awaitValue(t, "decom_temporal_up", 1)
	starter.awaitValue(t, "decom_held_deletions", 2)
	starter.awaitAbove(t, "decom_oldest_hold_seconds", watchTime.Seconds())

	requireSuccess(t, noTemporal, "start")
	for _, m := range []machine{draining, late} {
		m.awaitRemoved(t)
		m.requireDestroyedBy(t, journal.Decom)
	}
	worker.awaitValue(t, `decom_steps_blocked{reason="Paused"}`, 0)
	worker.awaitValue(t, `decom_step_duration_seconds_count{state="done",step="destroy-vm"}`, 2)
	worker.awaitAbove(t, `decom_step_duration_seconds_sum{state="done",step="drain"}`, watchTime.Seconds())
	worker.awaitAbove(t, `decom_cloud_calls_total{operation="destroy",provider="CloudStackMachine",result="ok"}`, 1)
	starter.awaitValue(t, "decom_held_deletions", 0)
	require.NoError(t, worker.Stop())
}

// sweepSkipped runs a sweep, and returns why it looked at no member.
func (c *cluster) sweepSkipped(t *testing.T) string {
	plane, err := c.ControlPlane(1).Get(t.Context())
	require.NoError(t, err)
	require.NotEmpty(t, plane.OwnerReferences, "its Cluster")
	ref := teardown.ClusterRef{Namespace: c.Namespace, Name: c.Name, UID: string(plane.OwnerReferences[0].UID)}
	run, err := temporal.ExecuteWorkflow(t.Context(), temporalclient.StartWorkflowOptions{ID: ref.SweepID(), TaskQueue: c.Namespace}, workflows.SweepMembersName, ref)
	require.NoError(t, err)
	var report teardown.SweepReport
	require.NoError(t, run.Get(t.Context(), &report))
	return report.Skipped
}

func TestAStarterThatTakesOverFailsOpenOnlyForWorkers(t *testing.T) {
	ownStopSwitch(t)
	c := newCluster(t, lab.ClusterSpec{Name: "fail-open", NeverUp: true, Mode: lab.Enforce})
	file := filepath.Join(t.TempDir(), "decom.yaml")
	require.NoError(t, os.WriteFile(file, []byte("\uFEFFleaderElect: true\r\nlogFormat: json\r\n"), 0o600))
	noTemporal := cutOffFromTemporal(t).With("DECOM_CONFIG=" + file)
	holding := c.startWatched(t, noTemporal, "starter")
	holding.awaitValue(t, "decom_leader", 1)
	failing := c.startWatched(t, noTemporal, "starter", "--fail-open-after", "1s")
	c.awaitHeld(t)
	plane, worker := c.follow(t, c.ControlPlane(1)), c.add(t, lab.MachineSpec{Name: "impatient", Stage: lab.NoNode})
	plane.delete(t)
	worker.delete(t)

	inOrder(t, "by default the holds stay, and a starter that stands by does nothing", func(t *testing.T) {
		for _, starter := range []watchedService{holding, failing} {
			starter.awaitAbove(t, "decom_temporal_down_seconds", 1)
			starter.awaitValue(t, "decom_temporal_up", 0)
			for _, probe := range []string{"/healthz", "/readyz"} {
				status, _ := starter.get(t, probe)
				require.Equal(t, http.StatusOK, status, probe)
			}
		}
		never(t, "the worker is released", func() bool { return !worker.held(t) })
		holding.awaitValue(t, "decom_held_deletions", 2)
		failing.awaitValue(t, "decom_leader", 0)
	})
	inOrder(t, "SIGTERM hands the Lease over, and the stop switch keeps the holds", func(t *testing.T) {
		requireSuccess(t, noTemporal, "stop", "--reason", "not yet")
		first := leadingStarter(t)
		require.Contains(t, holding.Log(), first)
		require.NoError(t, holding.Stop())
		require.NotEqual(t, first, leadingStarter(t), "the Lease was left to expire")
		for line := range strings.Lines(holding.Log()) {
			require.True(t, json.Valid([]byte(line)), line)
		}
		failing.awaitValue(t, "decom_held_deletions", 2)
		never(t, "the worker is released", func() bool { return !worker.held(t) })
	})
	inOrder(t, "with failOpenAfter the worker goes, and the control plane stays", func(t *testing.T) {
		requireSuccess(t, noTemporal, "start")
		// Any change brings the starter's next look forward.
		plane.annotate(t, "example.com/touched")
		require.NoError(t, client.IgnoreNotFound(management.Patch(t.Context(), worker.Object(), mergePatch(`{"metadata":{"labels":{"touched":"yes"}}}`))))
		worker.requireGone(t)
		worker.requireDestroyedBy(t, journal.Provider)
		failing.awaitValue(t, "decom_fail_open_releases_total", 1)
		require.True(t, plane.held(t))
		require.False(t, plane.touched())
	})
	require.NoError(t, failing.Stop())
	require.Empty(t, leadingStarter(t))
}

func leadingStarter(t *testing.T) string {
	var lease coordinationv1.Lease
	require.NoError(t, management.Get(t.Context(), client.ObjectKey{Namespace: "decom-system", Name: "decom-starter"}, &lease))
	return ptr.Deref(lease.Spec.HolderIdentity, "")
}
