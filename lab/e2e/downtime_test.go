//go:build e2e

package e2e

import (
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	temporalclient "go.temporal.io/sdk/client"

	"github.com/decom/decom/internal/runs"
	"github.com/decom/decom/internal/teardown"
	"github.com/decom/decom/lab"
	"github.com/decom/decom/lab/cloudstack"
	"github.com/decom/decom/lab/journal"
)

func TestARemovalOutlastsItsProcesses(t *testing.T) {
	parallel(t)
	c := newCluster(t, lab.ClusterSpec{Name: "crashes", Workers: 1, Mode: lab.Enforce})

	inOrder(t, "a deletion made while starter and worker are down", c.testDeletionDuringDowntime)
	c.start(t, "starter")
	inOrder(t, "a worker killed in mid-drain and while a destroy job is pending", c.testKilledWorker)
	inOrder(t, "a release made while the worker is down", c.testReleaseWithoutWorker)
}

func (c *cluster) testDeletionDuringDowntime(t *testing.T) {
	m := c.follow(t, c.Worker(1))
	m.addPods(t, lab.PodSpec{})
	running := c.start(t, "run")
	c.awaitHeld(t)
	require.NoError(t, running.Stop())

	m.delete(t)
	m.requireUntouched(t)
	c.start(t, "starter")
	waiting := m.awaitRun(t, "is open with no worker", runs.Run.Open)
	require.False(t, m.touched())

	c.start(t, "worker")
	require.Equal(t, waiting.RunID, m.awaitRemoved(t).RunID)
	m.requireOrder(t, journal.PodGone, journal.VMDestroyed)
	m.requireDestroyedBy(t, journal.Decom)
}

func (c *cluster) testKilledWorker(t *testing.T) {
	worker := c.start(t, "worker")
	m := c.add(t, lab.MachineSpec{Name: "survivor"})
	letStop := m.addSlowPod(t)
	job := m.inject(t, cloudstack.Fault{Command: destroyCommand, Effect: cloudstack.HoldJob})

	m.delete(t)
	began := m.awaitStep(t, teardown.Drain, "1 Pod to end")
	worker.Kill()
	letStop()
	m.awaitEvent(t, journal.PodGone)
	require.True(t, m.held(t), "nothing goes on without a worker")

	worker = c.start(t, "worker")
	m.awaitStep(t, teardown.DestroyVM, "CloudStack job")
	worker.Kill()

	polls := func() int {
		return len(c.wireCalls(func(call cloudstack.Call) bool { return call.Command == "queryAsyncJobResult" }))
	}
	c.start(t, "worker")
	// A poll of the dead worker's may still be on its way.
	before := polls() + 1
	eventually(t, "the next worker resumes the job", func() error { return expect(polls() > before, "it has not asked about it") })
	job.Clear()

	require.Equal(t, began.RunID, m.awaitRemoved(t).RunID)
	require.Equal(t, []string{destroyCommand}, m.changes())
}

func (c *cluster) testReleaseWithoutWorker(t *testing.T) {
	worker := c.start(t, "worker")
	m := c.add(t, lab.MachineSpec{Name: "released"})
	provider := m.HoldDelete()
	defer provider.Release()
	allowDrain := m.annotate(t, foreignDrainHook)
	m.delete(t)
	m.awaitBlocked(t, teardown.Drain, teardown.ReasonForeignHook)
	worker.Kill()
	require.NotEmpty(t, m.infraMarks(t), "the provider is paused")

	noTemporal := shared.DecomWith("TEMPORAL_ADDRESS=" + hangUpAddress(t))
	result := decomWith(t, noTemporal, "release", "-n", c.Namespace, m.Name)
	require.Zero(t, result.ExitCode, result.Stderr)
	requireHandedBack := func() {
		require.Equal(t, []string{recordAnnotation}, marks(m.annotations(t)))
		require.Empty(t, m.infraMarks(t))
	}
	requireHandedBack()
	require.Contains(t, m.annotations(t), foreignDrainHook)
	allowDrain()
	awaitSignal(t, "Cluster API has gone on without decom", provider.Reached())

	// With no grace for the provider, only the release keeps the woken run from destroying the VM.
	c.start(t, "worker", "--provider-grace", "1ms")
	run := m.awaitClosed(t)
	require.Equal(t, runs.Stopped, run.State)
	require.Contains(t, run.Stopped, "released")
	requireHandedBack()
	recordHistory(t, "released", run)

	provider.Release()
	m.requireGone(t)
	m.requireDestroyedBy(t, journal.Provider)
	require.Empty(t, m.changes())
	require.Equal(t, run.RunID, m.awaitClosed(t).RunID, "a released Machine gets no new run")
}

func (m machine) infraMarks(t *testing.T) []string {
	t.Helper()
	infra := m.InfraObject()
	key := m.Key()
	key.Name = infra.GetName()
	require.NoError(t, management.Get(t.Context(), key, infra))
	return marks(infra.GetAnnotations())
}

// This test stops the Temporal that all share, so it is not parallel.
func TestTheStarterCatchesUpAfterTemporalWasAway(t *testing.T) {
	c := newCluster(t, lab.ClusterSpec{Name: "outage", NeverUp: true, Mode: lab.Enforce})
	running := c.start(t, "run")
	awaitLog(t, running, "Worker is serving runs")
	shared.Temporal.Stop()
	defer func() {
		require.NoError(t, shared.Temporal.Start(t.Context()))
	}()

	m := c.add(t, lab.MachineSpec{Name: "patient", Stage: lab.NoNode})
	m.delete(t)
	awaitLog(t, running, "cannot start the run of Machine "+m.target.String(), "Fix: restore Temporal")
	require.False(t, m.touched())

	require.NoError(t, shared.Temporal.Start(t.Context()))
	m.awaitRemoved(t)
	m.requireDestroyedBy(t, journal.Decom)
}

func TestRunBringsALocalTemporal(t *testing.T) {
	parallel(t)
	c := newCluster(t, lab.ClusterSpec{Name: "local", NeverUp: true, Mode: lab.Enforce})
	dir := t.TempDir()
	address, ui := freeTemporalAddresses(t)
	local := shared.DecomWith("TEMPORAL_ADDRESS="+address, "PATH="+shared.BinDir, "HOME="+dir)
	database := filepath.Join(dir, "state", "temporal.db")
	running := c.startWith(t, local, "run", "--local-temporal", "--local-temporal-db", database)
	awaitLog(t, running, "Local Temporal is running", ui)

	m := c.add(t, lab.MachineSpec{Name: "homely", Stage: lab.NoNode})
	m.delete(t)
	eventually(t, "the local Temporal has the finished run", func() error {
		status := decomWith(t, local, "status", "-n", c.Namespace, m.Name)
		return expect(strings.Contains(status.Stdout, "done, after"), "decom status shows %s%s", status.Stdout, status.Stderr)
	})
	m.requireGone(t)
	m.requireDestroyedBy(t, journal.Decom)
	server, err := temporalclient.DialContext(t.Context(), temporalclient.Options{HostPort: address, Logger: slog.New(slog.DiscardHandler)})
	require.NoError(t, err)
	defer server.Close()
	require.NoError(t, histories.keepRuns(t.Context(), server))

	request, err := http.NewRequestWithContext(t.Context(), http.MethodGet, "http://"+ui, nil)
	require.NoError(t, err)
	page, err := http.DefaultClient.Do(request)
	require.NoError(t, err)
	page.Body.Close()
	require.Equal(t, http.StatusOK, page.StatusCode)

	require.NoError(t, running.Stop())
	require.FileExists(t, database)
	require.True(t, isFree(t, address), "Temporal outlived decom")
}

// freeTemporalAddresses returns a loopback address, and the one on which --local-temporal then serves its UI.
func freeTemporalAddresses(t *testing.T) (address, ui string) {
	eventually(t, "two ports are free", func() error {
		listener := listen(t)
		defer listener.Close()
		address, ui = listener.Addr().String(), fmt.Sprintf("127.0.0.1:%d", listener.Addr().(*net.TCPAddr).Port+1000)
		return expect(isFree(t, ui), "%s is in use", ui)
	})
	return address, ui
}

func isFree(t *testing.T, address string) bool {
	listener, err := new(net.ListenConfig).Listen(t.Context(), "tcp", address)
	return err == nil && listener.Close() == nil
}

func listen(t *testing.T) net.Listener {
	listener, err := new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0")
	require.NoError(t, err)
	return listener
}

// hangUpAddress stands in for a server that is down. The test keeps the port, so no other server can get it.
func hangUpAddress(t *testing.T) string {
	listener := listen(t)
	t.Cleanup(func() { listener.Close() })
	go func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			conn.Close()
		}
	}()
	return listener.Addr().String()
}
