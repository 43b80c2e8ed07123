package aws

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/decom/decom/internal/cloud/cloudtest"
	"github.com/decom/decom/internal/teardown"
	sim "github.com/decom/decom/lab/aws"
)

func (f *fixture) deleteNICs(instance teardown.Instance) (remaining []string) {
	require.NoError(f.t, cloudtest.Settle(f.t.Context(), func() (err error) {
		remaining, err = f.connect(instance).DeleteNICs(f.t.Context(), cloudtest.Allowed())
		return err
	}))
	return remaining
}

func TestInterfacesAreJudgedAsTheyStandAtTheEnd(t *testing.T) {
	f := newFixture(t, "nlb")
	bystanders := f.Bystanders()
	var kept []string
	edits := []func(*sim.Interface){
		func(n *sim.Interface) { n.RequesterManaged = true },
		func(n *sim.Interface) { n.OperatorManaged = true },
		func(n *sim.Interface) { n.Type = "trunk" },
		func(n *sim.Interface) { n.Tags = nil },
		func(n *sim.Interface) { n.Tags[cniTag] = f.peers[0].ID },
		func(n *sim.Interface) { n.InstanceID = f.peers[0].ID },
	}
	for range edits {
		kept = append(kept, f.addNIC(sim.Interface{Tags: f.vm.Tags}))
	}
	instance := f.observe()
	for i, edit := range edits {
		f.cloud.EditInterface(kept[i], edit)
	}
	f.EndVM()
	assert.Equal(t, kept, f.deleteNICs(instance))
	assert.Empty(t, f.Truth().NICs)
	assert.ElementsMatch(t, append(bystanders, kept...), f.Bystanders())
}

func TestInterfacesAddUpOverObservationsAndAfterTheLast(t *testing.T) {
	f := newFixture(t, "nlb")
	bystanders, instance := f.Bystanders(), f.observe()
	f.cloud.EditInterface(f.nics[1], func(n *sim.Interface) { n.InstanceID = "" })
	f.addNIC(sim.Interface{Tags: f.vm.Tags})
	var err error
	_, instance.Observed, err = f.connect(instance).Inspect(t.Context())
	require.NoError(t, err)
	f.addNIC(sim.Interface{Tags: map[string]string{cniTag: f.vm.ID}})
	f.EndVM()
	assert.Empty(t, f.deleteNICs(instance))
	assert.Empty(t, f.Truth().NICs)
	assert.Equal(t, bystanders, f.Bystanders())
}

func TestOfAnInstanceNeverSeenOnlyInterfacesTaggedWithItsIDAreDeleted(t *testing.T) {
	for _, listed := range []bool{true, false} {
		f := newFixture(t, "nlb")
		f.machine.Peers = nil
		f.cloud.AddInstance(sim.Instance{Place: home, Name: "namesake", Tags: f.vm.Tags})
		bystanders := f.Bystanders()
		if f.EndVM(); !listed {
			f.unlist()
		}
		assert.Equal(t, f.nics[1:2], f.deleteNICs(f.observe()))
		assert.Equal(t, f.nics[1:2], f.Truth().NICs)
		assert.Equal(t, bystanders, f.Bystanders())
	}
}

func TestNoInterfaceIsDeletedIfTheUsersAreUnknown(t *testing.T) {
	f := newFixture(t, "nlb")
	require.NoError(t, f.management.Delete(t.Context(), f.infra))
	f.machine.Infra.Gone = true
	instance := f.observe()
	f.EndVM()
	assert.Len(t, f.deleteNICs(instance), 3)
	assert.Zero(t, f.Changes())
}

func TestNoInterfaceIsDeletedWhileTheInstanceExists(t *testing.T) {
	f := newFixture(t, "nlb")
	instance := f.observe()
	f.cloud.EditInterface(f.nics[2], func(n *sim.Interface) { n.InstanceID = "" })
	_, err := f.connect(instance).DeleteNICs(t.Context(), cloudtest.Allowed())
	f.assertBlocked(err, teardown.ReasonIdentity, "not known to be gone")
	assert.Zero(t, f.Changes())
}

func TestAnInterfaceThatEC2HasYetToReleaseIsWaitedFor(t *testing.T) {
	f := newFixture(t, "nlb")
	instance := f.observe()
	f.EndVM()
	f.deleteNICs(instance)
	f.cloud.EditInterface(f.nics[0], func(n *sim.Interface) { n.Deleted, n.InstanceID = false, f.vm.ID })
	_, err := f.connect(instance).DeleteNICs(t.Context(), cloudtest.Allowed())
	require.ErrorAs(t, err, new(*teardown.Waiting))
	assert.ErrorContains(t, err, f.nics[0])
}

func TestRemainsTellWhichInterfacesOutliveTheInstance(t *testing.T) {
	f := newFixture(t, "nlb")
	untagged := f.addNIC(sim.Interface{})
	f.addNIC(sim.Interface{DeleteOnTermination: true})
	remains := cloudtest.CheckRemains(t, f, f.observe())
	assert.Equal(t, f.nics[1:], remains.DeletedNICs)
	assert.Equal(t, []string{untagged}, remains.KeptNICs)
}

func TestAnInterfaceThatOnlyTheRecordNamesIsReportedAndKept(t *testing.T) {
	f := newFixture(t, "nlb")
	other := f.peers[0]
	var forged []string
	ofEarlierMachine := sim.Interface{Tags: f.vm.Tags}
	for _, nic := range []sim.Interface{
		{}, {Tags: other.Tags}, {Tags: map[string]string{cniTag: other.ID}}, {Tags: other.Tags, InstanceID: other.ID}, ofEarlierMachine,
	} {
		nic.Place = home
		forged = append(forged, f.cloud.AddInterface(nic).ID)
	}
	instance, bystanders := f.observe(), f.Bystanders()
	instance.Observed.NICs = append(instance.Observed.NICs, forged...)
	assert.ElementsMatch(t, forged, cloudtest.CheckRemains(t, f, instance).KeptNICs)
	assert.Equal(t, bystanders, f.Bystanders())
}
