package simulation

import (
	"strings"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/decom/decom/internal/step/steptest"
	"github.com/decom/decom/internal/teardown"
)

// deleteWorker returns a world at rest in which worker-1 was deleted, under a Pod whose budget may allow nothing.
func deleteWorker(t *testing.T, mode teardown.Mode, protected bool) (*steptest.World, *steptest.Machine) {
	w := steptest.New(steptest.Config{Mode: mode, ControlPlanes: 3, Workers: 2})
	t.Cleanup(w.Close)
	m := w.Machine("worker-1")
	m.Node.Pods = []*steptest.Pod{{Name: "db", Protected: protected}}
	m.VM.Disks = []*steptest.Disk{{ID: "pv", Persistent: true}}
	w.Delete(m)
	w.Run()
	require.Empty(t, w.Judge())
	return w, m
}

func TestTheJudgeFlagsAnEndThatDiffersFromTheWorld(t *testing.T) {
	for _, c := range []struct {
		verdict string
		blocked bool
		falsify func(*steptest.Run)
	}{
		{"has no report", false, func(r *steptest.Run) { r.Outcomes = nil }},
		{"lists nic-0, which is gone in the end", false, func(r *steptest.Run) { r.Outcomes[0].Leftovers = []string{"nic-0"} }},
		{"hides vm-worker-1", false, func(r *steptest.Run) { r.Machine.VM.Power = teardown.PowerOn }},
		{"has not put its pre-terminate hook back", true, func(r *steptest.Run) { r.Machine.Holds.Terminate = false }},
		{"has not put its pause back", true, func(r *steptest.Run) { r.Machine.Infra.PausedByDecom = false }},
	} {
		t.Run(c.verdict, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				w, m := deleteWorker(t, teardown.ModeEnforce, c.blocked)
				c.falsify(w.RunOf(m))
				assert.Contains(t, strings.Join(w.Judge(), "\n"), c.verdict)
			})
		})
	}
}

func TestTheComparisonWithStockFlagsWorse(t *testing.T) {
	nothing := func(*steptest.World) {}
	for _, c := range []struct {
		verdict                    string
		stockBlocked, decomBlocked bool
		harm                       func(*steptest.World)
	}{
		{"stock finishes worker-1, and decom neither does nor names a rule", false, true, nothing},
		{"stock spares vm-worker-1, and decom does not", true, false, nothing},
		{"stock spares pv, and decom does not", false, false, func(w *steptest.World) { w.Machine("worker-1").VM.Disks[0].Gone = true }},
		{"stock spares Node worker-2, and decom does not", false, false, func(w *steptest.World) { w.Machine("worker-2").Node.Cordoned = true }},
		{"stock spares the member of cp-1, and decom does not", false, false, func(w *steptest.World) { w.Machine("cp-1").Member.Removed = true }},
	} {
		t.Run(c.verdict, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				stock, _ := deleteWorker(t, teardown.ModeObserve, c.stockBlocked)
				w, _ := deleteWorker(t, teardown.ModeEnforce, c.decomBlocked)
				c.harm(w)
				assert.Equal(t, []string{c.verdict}, CompareWithStock(stock, w, len(w.Machines)))
			})
		})
	}
}
