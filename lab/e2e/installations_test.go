//go:build e2e

package e2e

import (
	"log/slog"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"go.temporal.io/api/workflowservice/v1"
	temporalclient "go.temporal.io/sdk/client"
	"google.golang.org/protobuf/types/known/durationpb"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/decom/decom/deploy"
	"github.com/decom/decom/internal/check"
	"github.com/decom/decom/internal/runs"
	"github.com/decom/decom/internal/teardown"
	"github.com/decom/decom/lab"
	"github.com/decom/decom/lab/journal"
)

func TestOneInstallationServesAMachine(t *testing.T) {
	parallel(t)
	c := newCluster(t, lab.ClusterSpec{Name: "served", Workers: 3, Mode: lab.Enforce})
	c.start(t, "starter")
	c.awaitHeld(t)

	// This comes first, since it needs a starter that has yet to see a worker of its own.
	inOrder(t, "not that of another management cluster on the same task queue", c.testForeignWorker)
	inOrder(t, "not a second one in the same management cluster", c.testRival)
}

func (c *cluster) testForeignWorker(t *testing.T) {
	crds, err := lab.ManagementCRDs(t.Context())
	require.NoError(t, err)
	server, err := shared.StartAPIServer(t.Context(), "foreign", crds...)
	require.NoError(t, err)
	t.Cleanup(server.Stop)
	foreign, err := shared.InstallDecom(t.Context(), server, deploy.ClusterAPI)
	require.NoError(t, err)
	c.startWith(t, foreign, "run")

	// This run is on the configured queue, so the foreign worker gets its steps.
	onShared, onOwn := c.follow(t, c.Worker(1)), c.follow(t, c.Worker(2))
	onShared.addPods(t, lab.PodSpec{})
	onShared.delete(t)
	began := onShared.awaitStep(t, teardown.MarkDeleting, "waiting for a worker of the decom in namespace "+deploy.Namespace)
	onShared.requireWaiting(t)
	worker := c.start(t, "worker")
	run := onShared.awaitRemoved(t)
	require.Equal(t, began.RunID, run.RunID)
	onShared.requireOrder(t, journal.PodGone, journal.VMDestroyed)
	onShared.requireDestroyedBy(t, journal.Decom)
	recordHistory(t, "installation", run)

	allowDrain := onOwn.annotate(t, foreignDrainHook)
	onOwn.delete(t)
	onOwn.awaitBlocked(t, teardown.Drain, teardown.ReasonForeignHook)
	began = onOwn.awaitRun(t, "is open", runs.Run.Open)
	require.NoError(t, worker.Stop())
	allowDrain()
	onOwn.requireWaiting(t)
	c.start(t, "worker")
	require.Equal(t, began.RunID, onOwn.awaitRemoved(t).RunID)

	for _, installed := range []*lab.APIServer{shared.Management, server} {
		queue, err := installed.OwnQueue(t.Context(), c.Namespace)
		require.NoError(t, err)
		schedule := c.scheduleOf(t, installed)
		eventually(t, "Schedule "+schedule.GetID()+" sweeps on its installation's queue", func() error {
			description, err := schedule.Describe(t.Context())
			if err != nil {
				return err
			}
			action, ok := description.Schedule.Action.(*temporalclient.ScheduleWorkflowAction)
			return expect(ok && action.TaskQueue == queue, "its action is %+v", description.Schedule.Action)
		})
	}
	require.NotEqual(t, c.scheduleOf(t, shared.Management).GetID(), c.scheduleOf(t, server).GetID())
}

// requireWaiting fails if the machine is disrupted, loses a hold, or has no open run.
func (m machine) requireWaiting(t *testing.T) {
	t.Helper()
	never(t, "the run of "+m.Name+" acts or ends", func() bool {
		open, err := runs.IsOpen(t.Context(), temporal, m.target.WorkflowID())
		require.NoError(t, err)
		return !open || m.touched() || !m.held(t)
	})
}

func (c *cluster) testRival(t *testing.T) {
	// The name is that of both the rival's system namespace and its Temporal namespace.
	name := c.Namespace + "-rival"
	require.NoError(t, management.Create(t.Context(), &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: name}}))
	rivalsTemporal := addTemporalNamespace(t, name)
	rival := shared.DecomWith("POD_NAMESPACE="+name, "TEMPORAL_NAMESPACE="+name).As(lab.Admin)
	const served = "is served by the decom in namespace " + deploy.Namespace
	c.start(t, "worker")
	running := c.startWith(t, rival, "run")
	awaitLog(t, running, "Leaving a cluster alone", served)
	awaitLog(t, running, "Worker is serving runs")

	m := c.follow(t, c.Worker(3))
	allowDrain := m.annotate(t, foreignDrainHook)
	m.delete(t)
	m.awaitBlocked(t, teardown.Drain, teardown.ReasonForeignHook)
	m.intervene(t, "pause")
	m.awaitBlocked(t, teardown.Drain, teardown.ReasonPaused)
	allowDrain()
	m.requireWaiting(t)
	checkWith(t, rival, 1, "-n", c.Namespace, "--task-queue", c.Namespace).require(t, check.Claim, check.Failed, served)

	m.intervene(t, "resume")
	m.awaitRemoved(t)
	require.Equal(t, []string{destroyCommand}, m.changes())
	_, err := runs.Get(t.Context(), rivalsTemporal, m.target.WorkflowID(), "")
	require.ErrorIs(t, err, runs.ErrNone)
	c.requireClaimed(t, deploy.Namespace)
}

// addTemporalNamespace returns a client for a new namespace, once that is served.
func addTemporalNamespace(t *testing.T, name string) temporalclient.Client {
	t.Helper()
	_, err := temporal.WorkflowService().RegisterNamespace(t.Context(), &workflowservice.RegisterNamespaceRequest{
		Namespace: name, WorkflowExecutionRetentionPeriod: durationpb.New(24 * time.Hour),
	})
	require.NoError(t, err)
	added, err := temporalclient.NewClientFromExisting(temporal, temporalclient.Options{Namespace: name, Logger: slog.New(slog.DiscardHandler)})
	require.NoError(t, err)
	t.Cleanup(added.Close)
	eventually(t, "Temporal serves namespace "+name, func() error {
		_, err := added.CountWorkflow(t.Context(), &workflowservice.CountWorkflowExecutionsRequest{})
		return err
	})
	return added
}
