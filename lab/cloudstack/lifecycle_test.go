package cloudstack

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const destroy = "destroyVirtualMachine"

func TestExpungeFreesAllButUnnamedDisks(t *testing.T) {
	f := newFixture(t, Settings{})
	disks := f.Disks(f.vm.ID)
	claimed := f.AttachDisk(f.vm.ID, "pvc-1", "csi")
	var events []EventKind
	f.Observe(func(e Event) { events = append(events, e.Kind) })

	assert.Equal(t, 431, f.job(destroy, "id", f.vm.ID, "volumeids", disks[0].ID).Code, "the root disk cannot be named")
	require.Zero(t, f.job(destroy, "id", f.vm.ID, "expunge", "true", "volumeids", disks[1].ID))

	assert.Equal(t, []EventKind{VMStopped, VMDestroyed, VMDetached, VMExpunged}, events)
	assert.Empty(t, f.VM(f.vm.ID).NICs)
	assert.True(t, f.Volume(disks[0].ID).Deleted)
	assert.True(t, f.Volume(disks[1].ID).Deleted)
	assert.False(t, f.Volume(claimed.ID).Deleted)
	assert.Equal(t, "{}", f.call(f.admin, listVMs, "id", f.vm.ID).body)
	assert.Equal(t, 530, f.call(f.user, "listNics", "virtualmachineid", f.vm.ID).status)
	assert.Contains(t, f.job(destroy, "id", f.vm.ID).Text, "Unable to find UUID for id")

	f.Purge(f.vm.ID)
	assert.Equal(t, 9999, f.call(f.user, destroy, "id", f.vm.ID).CSCode)
}

func TestWithoutTheExpungeRight(t *testing.T) {
	f := newFixture(t, Settings{ForbidUserExpunge: true})
	assert.False(t, f.call(f.user, "listCapabilities").Capability.MayExpunge)
	assert.Equal(t, 530, f.job(destroy, "id", f.vm.ID, "expunge", "true").Code)
	assert.Equal(t, Running, f.VM(f.vm.ID).State)

	require.Zero(t, f.job(destroy, "id", f.vm.ID))
	assert.Equal(t, "{}", f.call(f.user, listVMs, "id", f.vm.ID).body)
	assert.Equal(t, Destroyed, f.call(f.admin, listVMs, "id", f.vm.ID).VMs[0].State)
	assert.Equal(t, "{}", f.call(f.user, "listLoadBalancerRuleInstances", "id", f.rule.ID).body)
	assert.Equal(t, 1, f.call(f.user, "listLoadBalancerRules", "virtualmachineid", f.vm.ID).Count)
}

func TestFailedExpungeLeavesDisksDetached(t *testing.T) {
	f := newFixture(t, Settings{})
	disk := f.Disks(f.vm.ID)[1]
	f.SetObstacles(f.vm.ID, Obstacles{DeleteProtection: true})
	assert.Equal(t, 431, f.job(destroy, "id", f.vm.ID).Code)

	f.SetObstacles(f.vm.ID, Obstacles{HasBackups: true})
	assert.Equal(t, 530, f.job(destroy, "id", f.vm.ID, "expunge", "true", "volumeids", disk.ID).Code)
	assert.Equal(t, Expunging, f.VM(f.vm.ID).State)
	assert.False(t, f.Volume(disk.ID).Deleted)
	assert.Equal(t, 200, f.call(f.user, "deleteVolume", "id", disk.ID).status)
	assert.True(t, f.Volume(disk.ID).Deleted)
}

func TestRuleMembership(t *testing.T) {
	f := newFixture(t, Settings{})
	change := func(command string) Error { return f.job(command, "id", f.rule.ID, "virtualmachineids", f.vm.ID) }
	assert.Equal(t, 431, change("assignToLoadBalancerRule").Code)
	assert.Zero(t, change("removeFromLoadBalancerRule"))
	assert.Zero(t, change("removeFromLoadBalancerRule"), "removing a non-member succeeds")
	assert.Empty(t, f.Rule(f.rule.ID).Members)
	assert.Zero(t, change("assignToLoadBalancerRule"))
	assert.Len(t, f.call(f.user, "listLoadBalancerRuleInstances", "id", f.rule.ID).Members, 1)

	f.DeleteRule(f.rule.ID)
	assert.Equal(t, "{}", f.call(f.user, "listLoadBalancerRules", "id", f.rule.ID).body)
	assert.Equal(t, 530, f.call(f.user, "listLoadBalancerRuleInstances", "id", f.rule.ID).status)
}

func TestPowerCommandsCheckState(t *testing.T) {
	f := newFixture(t, Settings{})
	assert.Contains(t, f.job("startVirtualMachine", "id", f.vm.ID).Text, "already running")
	assert.Equal(t, 530, f.job("expungeVirtualMachine", "id", f.vm.ID).Code)
	f.SetState(f.vm.ID, Stopped)
	assert.Equal(t, 431, f.job("rebootVirtualMachine", "id", f.vm.ID).Code)
	assert.Zero(t, f.job("startVirtualMachine", "id", f.vm.ID))
	assert.Equal(t, Running, f.VM(f.vm.ID).State)
}

func TestRebootWipesOnlyAVolatileRootDisk(t *testing.T) {
	f := newFixture(t, Settings{})
	root := f.Disks(f.vm.ID)[0]
	var events []EventKind
	f.Observe(func(e Event) { events = append(events, e.Kind) })
	volatile := func() bool {
		id := f.VM(f.vm.ID).OfferingID
		assert.Contains(t, f.call(f.user, listVMs, "id", f.vm.ID).body, `"serviceofferingid":"`+id)
		offerings := f.call(f.user, "listServiceOfferings", "id", id).Offerings
		require.Len(t, offerings, 1)
		return offerings[0].Volatile
	}

	assert.False(t, volatile())
	require.Zero(t, f.job("rebootVirtualMachine", "id", f.vm.ID, "forced", "true"))
	assert.False(t, f.Volume(root.ID).Deleted)

	f.MakeVolatile(f.vm.ID)
	assert.True(t, volatile())
	require.Zero(t, f.job("rebootVirtualMachine", "id", f.vm.ID))
	assert.True(t, f.Volume(root.ID).Deleted)
	assert.Equal(t, RootDisk, f.Disks(f.vm.ID)[0].Type)
	assert.Equal(t, []EventKind{VMReset, VMRebooted}, events)
}
