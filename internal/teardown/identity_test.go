package teardown

import (
	"encoding/json"
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestWithoutAnAuthorityOnlyWhatTheRecordAndTheRunAgreeOnCounts(t *testing.T) {
	located := Inventory{Infra: ObjectRef{Kind: "VM", Namespace: "prod", Name: "a", UID: "infra-uid"}, Instance: Instance{
		ID: "vm-a", Scope: Scope{Credentials: ObjectRef{Namespace: "prod", Name: "keys"}}, Detail: json.RawMessage(`{"machine":"a"}`),
	}}
	assert.Equal(t, located, Corroborated(Machine{Record: Record{Inventory: located}}, located))

	for name, forge := range map[string]func(*Inventory){
		"another VM":           func(i *Inventory) { i.Instance.ID = "vm-b" },
		"another Secret":       func(i *Inventory) { i.Instance.Scope.Credentials.Namespace = "other" },
		"other tags":           func(i *Inventory) { i.Instance.Detail = json.RawMessage(`{"machine":"b"}`) },
		"another balancer":     func(i *Inventory) { i.Instance.Balancers = []Balancer{{ID: "lb"}} },
		"another disk":         func(i *Inventory) { i.Instance.OwnDisk.Name = "volumes" },
		"another InfraMachine": func(i *Inventory) { i.Infra.Name = "b" },
		"only a member":        func(i *Inventory) { *i = Inventory{EtcdMember: "b2"} },
	} {
		forged := located
		forge(&forged)
		assert.Zero(t, Corroborated(Machine{Record: Record{Inventory: forged}}, located), "%s in the record", name)
		assert.Zero(t, Corroborated(Machine{Record: Record{Inventory: located}}, forged), "%s in Temporal", name)
	}
}

func TestWithoutAnAuthorityADiskOrNICWasAttachedOnlyIfTheRecordAndTheRunBothSaySo(t *testing.T) {
	infra := ObjectRef{UID: "infra-uid"}
	recorded := Instance{ID: "vm", Observed: ObservedState{NICs: []string{"nic", "forged"}, Disks: []string{"disk"}}.Witnessing("forged")}
	carried := Instance{ID: "vm", Observed: ObservedState{}.Witnessing("nic", "disk", "unrecorded")}

	inventory := Corroborated(Machine{Record: Record{Inventory: Inventory{Infra: infra, Instance: recorded}}}, Inventory{Infra: infra, Instance: carried})
	for id, want := range map[string]bool{"nic": true, "disk": true, "forged": false, "unrecorded": false} {
		assert.Equal(t, want, inventory.Instance.Observed.WasAttached(id), id)
	}
}

func TestWithoutAnAuthorityAHookThatIsStillThereWasReleasedOnlyIfTheRecordAndTheRunBothSaySo(t *testing.T) {
	released, held := Inventory{DrainReleased: true, PastNoReturn: true}, Holds{Drain: true, Terminate: true}
	assert.Equal(t, released, Corroborated(Machine{Holds: held, Record: Record{Inventory: released}}, released))
	assert.Zero(t, Corroborated(Machine{Holds: held, Record: Record{Inventory: released}}, Inventory{}))
	assert.Zero(t, Corroborated(Machine{Holds: held}, released))
}

func TestAMissingHookWasReleasedOnlyIfARunHadBegun(t *testing.T) {
	released := Inventory{DrainReleased: true, PastNoReturn: true}
	assert.Equal(t, released, Corroborated(Machine{Record: Record{Open: Deletion, Inventory: released}}, Inventory{}))
	assert.Zero(t, Corroborated(Machine{Record: Record{Inventory: released}}, Inventory{}))
}

func TestOnlyAnotherProviderIDMakesANodeForeign(t *testing.T) {
	m := Machine{ProviderID: "cloud:///a"}
	assert.True(t, m.OwnsNode("cloud:///a"))
	assert.True(t, m.OwnsNode(""))
	assert.False(t, m.OwnsNode("cloud:///b"))
}
