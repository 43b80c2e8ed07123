package simulation

import (
	"fmt"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/decom/decom/internal/step/steptest"
	"github.com/decom/decom/internal/teardown"
)

func TestAPlanAgreesWithItsRun(t *testing.T) {
	t.Run("in random worlds", func(t *testing.T) { playSeeds(t, PlayPlan, *runs/4) })

	clusterAPI := func(provider steptest.Provider) steptest.Config {
		return steptest.Config{Provider: provider, ControlPlanes: 3, Workers: 2}
	}
	for _, c := range []struct {
		name  string
		world steptest.Config
		check func(*testing.T, *steptest.World, *steptest.Machine) []string
	}{
		{"OpenShift has left the VM running", steptest.Config{API: teardown.OpenShift, ControlPlanes: 3, Workers: 1},
			func(t *testing.T, w *steptest.World, m *steptest.Machine) []string {
				w.Delete(m)
				w.StripController(m)
				differences := CheckDeletion(w, m)
				assert.Equal(t, []string{m.VM.ID}, w.RunOf(m).Outcome(teardown.DestroyVM).Leftovers)
				return differences
			}},
		{"the VM is expunged already", clusterAPI(steptest.PauseToRemove),
			func(_ *testing.T, w *steptest.World, m *steptest.Machine) []string {
				w.Vanish(m)
				return CheckDeletion(w, m)
			}},
		{"the VM will not be expunged", clusterAPI(steptest.PauseToRemove),
			func(t *testing.T, w *steptest.World, m *steptest.Machine) []string {
				w.Cloud.NoExpunge = true
				differences := CheckDeletion(w, m)
				assert.Equal(t, teardown.LeftOver, w.RunOf(m).Outcome(teardown.DestroyVM).State)
				return differences
			}},
		{"no reboot permit is free", clusterAPI(steptest.PauseToRemove),
			func(t *testing.T, w *steptest.World, m *steptest.Machine) []string {
				other := w.Machine("worker-2")
				other.VM.Cure = steptest.NoBoot
				w.Hang(other)
				require.True(t, w.Until("a new boot ID"))
				w.Cluster.Mode = teardown.ModeObserve
				w.Hang(m)
				require.True(t, w.Until("requests the remediation of worker-1"))
				differences := CheckRemediation(w, m)
				assert.Contains(t, w.RunOf(m).Blocks, steptest.Block{Step: teardown.Assess, Reason: teardown.ReasonStorm})
				return differences
			}},
		{"decom deletes the NICs", clusterAPI(steptest.ProviderFirst),
			func(t *testing.T, w *steptest.World, m *steptest.Machine) []string {
				differences := CheckDeletion(w, m)
				assert.Equal(t, teardown.Decom, w.RunOf(m).Outcome(teardown.DeleteNICs).Actor)
				return differences
			}},
	} {
		t.Run(c.name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				w := steptest.New(c.world)
				defer w.Close()
				assert.Empty(t, c.check(t, w, w.Machine("worker-1")), w.Transcript())
				assert.Empty(t, w.Judge())
			})
		})
	}
}

// No quorum guard keeps the last API server of an external etcd, and nobody can delete a Node after it.
func TestAPlanForeseesTheEndOfTheLastAPIServer(t *testing.T) {
	for _, provider := range []steptest.Provider{
		steptest.NoAdapter, steptest.PauseToRemove, steptest.ProviderFirst, steptest.PauseToDetach, steptest.ProviderDestroys,
	} {
		for _, kubeadm := range []bool{false, true} {
			t.Run(fmt.Sprint(provider, " kubeadm ", kubeadm), func(t *testing.T) {
				synctest.Test(t, func(t *testing.T) {
					w := steptest.New(steptest.Config{Provider: provider, Kubeadm: kubeadm, ExternalEtcd: true, ControlPlanes: 3, Workers: 1})
					defer w.Close()
					w.PowerOff(w.Machine("cp-2"))
					w.PowerOff(w.Machine("cp-3"))
					assert.Empty(t, CheckDeletion(w, w.Machine("cp-1")), w.Transcript())
					assert.Empty(t, w.Judge())
				})
			})
		}
	}
}
