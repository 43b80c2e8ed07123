package cloudstack

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/decom/decom/internal/cloud"
	"github.com/decom/decom/internal/cloud/cloudtest"
	sim "github.com/decom/decom/lab/cloudstack"
)

func TestKeysThatMayNotExpungeLeaveTheVMAndItsNICs(t *testing.T) {
	for _, destroyed := range []bool{false, true} {
		f := newFixture(t, "")
		f.cloud.Configure(func(s *sim.Settings) { s.ForbidUserExpunge = true })
		instance, nics := cloudtest.Observe(t, f), f.Truth().NICs
		if destroyed {
			_, err := f.destroy(cloudtest.Connect(t, f, instance), cloudtest.Allowed())
			require.NoError(t, err)
		}
		assert.Equal(t, cloud.Remains{Unexpunged: true, KeptNICs: nics}, cloudtest.CheckRemains(t, f, instance))
	}
}

func TestTheVMsOwnDiskIsRecorded(t *testing.T) {
	f := newFixture(t, "")
	observed := cloudtest.Observe(t, f).Observed
	assert.Equal(t, []string{f.ownDisk}, observed.Disks)
	assert.ElementsMatch(t, f.volumes, observed.KeptDisks)
}

func TestADiskThatOnlyTheRecordNamesIsReportedAndKept(t *testing.T) {
	detached := func(f *fixture, name, offeringID string) string {
		vm := f.cloud.AddVM(sim.VMSpec{Name: "earlier", Owner: f.vm.Owner})
		id := f.cloud.AttachDisk(vm.ID, name, offeringID).ID
		f.cloud.SetState(vm.ID, sim.Expunged)
		require.Empty(f.t, f.cloud.Volume(id).VMID)
		return id
	}
	for name, victim := range map[string]func(*fixture) string{
		"an attached PersistentVolume": func(f *fixture) string { return f.volumes[0] },
		"a detached PersistentVolume":  func(f *fixture) string { return detached(f, "pvc-3", offering) },
		"a disk of another offering":   func(f *fixture) string { return detached(f, "DATA-99", "0ffe0ffe-0000-4000-8000-000000000002") },
		"the disk of an earlier VM":    func(f *fixture) string { return detached(f, "DATA-98", offering) },
		"another VM's own disk":        func(f *fixture) string { return f.cloud.Disks(f.cloud.VMs()[0].ID)[1].ID },
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t, "")
			forged, instance := victim(f), cloudtest.Observe(t, f)
			instance.Observed.Disks = append(instance.Observed.Disks, forged)
			assert.Equal(t, []string{forged}, cloudtest.CheckRemains(t, f, instance).Disks)
			assert.False(t, f.cloud.Volume(forged).Deleted)
			assert.True(t, f.cloud.Volume(f.ownDisk).Deleted)
		})
	}
}
