package steps_test

import (
	"strconv"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/decom/decom/internal/step/steptest"
	"github.com/decom/decom/internal/teardown"
)

func TestIdentity(t *testing.T) {
	play(t, []scenario{
		{"a Node that registers again with the same provider ID is still drained", paused, func(s *stage) {
			unblock := s.block(s.worker)
			s.do("pauses the Machine", func() { s.worker.Paused = true })
			s.blocked(s.worker, teardown.Drain, teardown.ReasonPaused)
			s.Register(s.worker, s.worker.ProviderID)
			s.do("unpauses the Machine", func() { s.worker.Paused = false })
			s.blocked(s.worker, teardown.Drain, teardown.ReasonEviction)
			s.never("excludes", "destroys")
			unblock()
			s.removed(s.worker)
		}},
		{"a Node that has no provider ID yet is still drained", paused, func(s *stage) {
			s.Register(s.worker, "")
			s.block(s.worker)
			s.never("excludes", "destroys")
		}},
		{"a newcomer with the Node's name and address is not touched", paused, func(s *stage) {
			s.block(s.cp)
			s.PowerOff(s.cp)
			newcomer := s.TakeName(s.cp)
			s.pod(newcomer, "web")
			s.removed(s.cp)
			s.never("evicts Pod web", "detaches vm-cp-4", "member m-cp-4")
			s.times(1, "cordons")
			s.saw("another Node has taken its name")
		}},
		{"a move changes nothing in the cloud, in etcd or on a Node", paused, func(s *stage) {
			s.do("the move pauses the Cluster and marks the Machine", func() { s.Cluster.Paused, s.cp.Moving = true, true })
			s.Delete(s.cp)
			s.Run()
			s.Strip(s.cp)
			s.Run()
			s.never("decom ", "starts a run")
		}},
		{"a move that overtakes a run stops it", paused, func(s *stage) {
			s.Delete(s.worker)
			s.untilCall(steptest.Destroy)
			s.do("the move marks the Machine", func() { s.worker.Moving = true })
			s.stopped(s.worker, "being moved")
			s.never("destroys")
		}},
		{"a pause that comes right before the destroy is honoured", paused, func(s *stage) {
			s.Delete(s.worker)
			s.untilCall(steptest.Destroy)
			s.do("pauses the Cluster", func() { s.Cluster.Paused = true })
			s.blocked(s.worker, teardown.DestroyVM, teardown.ReasonPaused)
			s.never("destroys")
			s.do("unpauses the Cluster", func() { s.Cluster.Paused = false })
			s.removed(s.worker)
		}},
		{"a hook that comes right before the destroy is honoured", paused, func(s *stage) {
			s.Delete(s.worker)
			s.untilCall(steptest.Destroy)
			s.do("adds a hook", func() { s.worker.Holds.OthersTerminate = []string{"backup"} })
			s.blocked(s.worker, teardown.DestroyVM, teardown.ReasonForeignHook)
			s.never("destroys")
		}},
		{"a record that cannot be read blocks the run", paused, func(s *stage) {
			s.do("damages the record", func() { s.worker.SetRecord("{") })
			s.Delete(s.worker)
			s.blocked(s.worker, teardown.MarkDeleting, teardown.ReasonBadInput)
			s.never("decom pauses")
		}},
		{"an InfraMachine that is made again for the same VM is adopted", paused, func(s *stage) {
			unblock := s.block(s.worker)
			s.RecreateInfra(s.worker, s.worker.VM.ID)
			s.blocked(s.worker, teardown.Drain, teardown.ReasonEviction)
			assert.True(s.t, s.worker.Infra.PausedByDecom)
			unblock()
			s.removed(s.worker)
		}},
		{"an InfraMachine that is made again for another VM blocks the run", paused, func(s *stage) {
			victim := s.Stranger()
			unblock := s.block(s.worker)
			s.RecreateInfra(s.worker, victim.VM.ID)
			unblock()
			s.blocked(s.worker, teardown.Drain, teardown.ReasonIdentity)
			s.RecreateInfra(s.worker, s.worker.VM.ID)
			s.removed(s.worker)
			s.intact(victim)
		}},
		{"a forged record does not choose the VM", paused, func(s *stage) {
			victim := s.Stranger()
			s.loseInfra(s.worker, "")
			s.forgeRecord(s.worker, victim)
			s.Delete(s.worker)
			s.intact(victim)
			s.never("destroys")
		}},
		{"a forged record and provider ID do not choose the VM", paused, func(s *stage) {
			victim := s.Stranger()
			s.loseInfra(s.worker, victim.ProviderID)
			s.forgeRecord(s.worker, victim)
			s.Delete(s.worker)
			s.intact(victim)
			s.never("destroys")
			s.saw("belongs to Machine other/worker-3")
		}},
		{"a forged provider ID does not choose a VM that no Machine has", paused, func(s *stage) {
			victim := s.Stranger()
			victim.Gone, victim.Infra.Gone = true, true
			s.loseInfra(s.worker, victim.ProviderID)
			s.forgeRecord(s.worker, victim)
			s.Delete(s.worker)
			s.intact(victim)
			s.never("destroys")
		}},
		{"a record that is forged in mid-run does not choose the VM", paused, func(s *stage) {
			victim := s.Stranger()
			unblock := s.block(s.worker)
			s.forgeRecord(s.worker, victim)
			unblock()
			s.removed(s.worker)
			s.intact(victim)
		}},
		{"a record and provider ID that are forged in mid-run do not choose the VM", paused, func(s *stage) {
			victim := s.Stranger()
			s.block(s.worker)
			s.loseInfra(s.worker, victim.ProviderID)
			s.forgeRecord(s.worker, victim)
			s.intact(victim)
			s.never("destroys vm-worker-3")
		}},
		{"a forged record does not choose a disk", paused, func(s *stage) {
			victim := s.Stranger()
			disk := s.disk(victim, steptest.Disk{ID: "their-data", Outlives: true})
			s.Vanish(victim)
			s.Vanish(s.worker)
			require.NoError(s.t, s.ClaimDisk(s.worker, disk))
			s.Delete(s.worker)
			s.ended(s.worker, teardown.DestroyVM, teardown.LeftOver, disk.ID)
			assert.False(s.t, disk.Gone)
			s.saw("check whose it is")
		}},
		{"a disk that a lost run saw is deleted on its authority", paused, func(s *stage) {
			disk := s.loseRunAndVM()
			s.removed(s.worker)
			assert.True(s.t, disk.Gone)
		}},
		{"a disk that only a lost run with no authority saw is left over", paused, func(s *stage) {
			s.NoSystemNamespace = true
			s.ended(s.worker, teardown.DestroyVM, teardown.LeftOver, s.loseRunAndVM().ID)
		}},
		{"a disk that the run saw before a crash is deleted", paused, func(s *stage) {
			disk := s.disk(s.worker, steptest.Disk{ID: "data", Outlives: true})
			unblock := s.block(s.worker)
			assert.Empty(s.t, s.worker.Record().Inventory.Instance.Observed.Witnessed, "only the authority has this")
			s.Vanish(s.worker)
			s.Crash()
			unblock()
			s.removed(s.worker)
			assert.True(s.t, disk.Gone)
		}},
		{"a forged record does not choose the etcd member", paused, func(s *stage) {
			record := s.cp.Record()
			record.Inventory.EtcdMember = s.cp2.Member.ID
			s.forge(s.cp, record, "the member of cp-2")
			s.Delete(s.cp)
			s.removed(s.cp)
			s.intact(s.cp2)
		}},
		{"a forged run for a live Machine stops at once", paused, func(s *stage) {
			s.Forge(s.worker, teardown.Deletion, teardown.DestroyVM, s.inventoryOf(s.worker), "")
			s.stopped(s.worker, "nothing in Kubernetes asks")
			s.intact(s.worker)
		}},
		{"a forged input does not choose the VM of a deleting Machine", paused, func(s *stage) {
			victim := s.Stranger()
			s.Delete(s.worker)
			s.Forge(s.worker, teardown.Deletion, teardown.MarkDeleting, s.inventoryOf(victim), "")
			s.removed(s.worker)
			s.intact(victim)
		}},
		{"a forged input for a Machine that is gone destroys no VM that another has", awsLike, func(s *stage) {
			victim := s.Stranger()
			s.Delete(s.worker)
			s.removed(s.worker)
			s.Forge(s.worker, teardown.Deletion, teardown.DestroyVM, s.inventoryOf(victim), "")
			s.intact(victim)
			assert.False(s.t, victim.VM.NICs[0].Gone)
		}},
		{"a forged input destroys no VM that was moved to another management cluster", awsLike, func(s *stage) {
			s.do("a move takes worker-1 away", func() { s.worker.Moving, s.worker.Gone, s.worker.Infra.Gone = true, true, true })
			s.Forge(s.worker, teardown.Deletion, teardown.DestroyVM, s.inventoryOf(s.worker), "")
			s.intact(s.worker)
		}},
		{"a forged input deletes no NIC and no Node of a Machine that is gone", awsLike, func(s *stage) {
			s.do("worker-1 goes without a run", func() { s.worker.Gone, s.worker.Infra.Gone = true, true })
			s.Vanish(s.worker)
			inventory := s.inventoryOf(s.worker)
			inventory.NodeName, inventory.ProviderID = s.worker.NodeName, s.worker.ProviderID
			s.Forge(s.worker, teardown.Deletion, teardown.DestroyVM, inventory, "")
			s.ended(s.worker, teardown.DestroyVM, teardown.LeftOver, "node/worker-1")
			s.ended(s.worker, teardown.DeleteNICs, teardown.LeftOver, "nic-worker-1")
			s.never("decom deletes")
		}},
		{"a forged input lifts no other run's pause", paused, func(s *stage) {
			other := s.Machine("worker-2")
			s.Delete(s.worker)
			s.removed(s.worker)
			s.block(other)
			s.Forge(s.worker, teardown.Deletion, teardown.Finish, s.inventoryOf(other), "")
			s.Run()
			s.never("unpauses InfraMachine worker-2")
		}},
		{"a control plane that loses its label keeps its guard", paused, func(s *stage) {
			unblock := s.block(s.cp)
			s.do("takes the control-plane label off cp-1 and its InfraMachine", func() { s.cp.Unlabelled = true })
			s.CrashMember(s.cp2)
			unblock()
			s.blocked(s.cp, teardown.LeaveEtcd, teardown.ReasonQuorum)
		}},
		{"a forged input removes no living member", paused, func(s *stage) {
			s.Delete(s.cp)
			s.removed(s.cp)
			inventory := s.inventoryOf(s.cp)
			inventory.EtcdMember = s.cp2.Member.ID
			s.Forge(s.cp, teardown.Deletion, teardown.PruneEtcd, inventory, teardown.PowerGone)
			s.intact(s.cp2)
			s.saw("lives on, since another Machine has it")
		}},
		{"a forged input removes no silent member of a live Machine", paused, func(s *stage) {
			s.Delete(s.cp)
			s.removed(s.cp)
			s.Create(true)
			s.Run()
			s.do("the member of cp-2 crashes", func() { s.cp2.Member.Crashed = true })
			inventory := s.inventoryOf(s.cp)
			inventory.EtcdMember = s.cp2.Member.ID
			s.Forge(s.cp, teardown.Deletion, teardown.PruneEtcd, inventory, teardown.PowerGone)
			s.intact(s.cp2)
			s.saw("no authority to remove it")
		}},
		{"a VM that two Machines have is not destroyed", paused, func(s *stage) {
			other := s.Machine("worker-2")
			s.do("gives worker-1 the VM of worker-2", func() { s.worker.ProviderID, s.worker.Infra.InstanceID = other.ProviderID, other.VM.ID })
			s.Delete(s.worker)
			s.blocked(s.worker, teardown.DestroyVM, teardown.ReasonIdentity)
			s.intact(other)
		}},
	})
}

// loseRunAndVM terminates a blocked run, and destroys its VM by hand. It returns the disk that the run had seen.
func (s *stage) loseRunAndVM() *steptest.Disk {
	disk := s.disk(s.worker, steptest.Disk{ID: "data", Outlives: true})
	unblock := s.block(s.worker)
	s.Terminate(s.worker)
	s.Vanish(s.worker)
	unblock()
	return disk
}

// inventoryOf returns all that a forger would claim to have a run destroy the victim.
func (s *stage) inventoryOf(victim *steptest.Machine) teardown.Inventory {
	instance := s.InstanceOf(victim)
	instance.Observed = teardown.ObservedState{Endpoint: "cloud", NICs: []string{victim.VM.NICs[0].ID}}
	return teardown.Inventory{
		ClusterUID: s.Cluster.UID, ControlPlane: victim.ControlPlane, Instance: instance, PastNoReturn: true,
		Infra: teardown.ObjectRef{Group: "infrastructure", Kind: "InfraMachine", Namespace: victim.Namespace, Name: victim.Name, UID: victim.Infra.UID},
	}
}

// forgeRecord writes a record that names the victim's VM and Secret.
func (s *stage) forgeRecord(m, victim *steptest.Machine) {
	record := m.Record()
	record.Open, record.Inventory = teardown.Deletion, s.inventoryOf(victim)
	record.Inventory.Infra.Namespace, record.Inventory.Infra.Name, record.Inventory.Infra.UID = m.Namespace, m.Name, m.Infra.UID
	s.forge(m, record, victim.VM.ID)
}

func (s *stage) forge(m *steptest.Machine, record teardown.Record, named string) {
	text, err := record.Encode()
	require.NoError(s.t, err)
	s.do("forges a record on "+m.Name+" that names "+named, func() { m.SetRecord(text) })
}

// loseInfra leaves the Machine without an InfraMachine, and with this provider ID.
func (s *stage) loseInfra(m *steptest.Machine, providerID string) {
	s.do(m.Name+" has no InfraMachine, and provider ID "+strconv.Quote(providerID), func() { m.Infra.Gone, m.ProviderID = true, providerID })
}
