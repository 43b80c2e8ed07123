package teardown

import (
	"encoding/json"
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestARecordedInstanceCountsOnlyIfTheRunKnowsTheSame(t *testing.T) {
	ref := ObjectRef{Kind: "VM", Namespace: "prod", Name: "a"}
	located := Inventory{Infra: ref, Instance: Instance{
		ID: "vm-a", Scope: Scope{Credentials: ObjectRef{Namespace: "prod", Name: "keys"}}, Detail: json.RawMessage(`{"machine":"a"}`),
	}}
	located.Infra.UID = "infra-uid"
	m := Machine{Infra: Infra{Ref: ref, Gone: true}, Record: Record{Inventory: located}}

	inventory, agreed := AdoptRecord(m, located)
	assert.True(t, agreed)
	assert.Equal(t, located, inventory)

	for name, forge := range map[string]func(*Inventory){
		"another VM":       func(i *Inventory) { i.Instance.ID = "vm-b" },
		"another Secret":   func(i *Inventory) { i.Instance.Scope.Credentials.Namespace = "other" },
		"other tags":       func(i *Inventory) { i.Instance.Detail = json.RawMessage(`{"machine":"b"}`) },
		"another balancer": func(i *Inventory) { i.Instance.Balancers = []Balancer{{ID: "lb"}} },
		"another disk":     func(i *Inventory) { i.Instance.OwnDisk.Name = "volumes" },
		"nothing":          func(i *Inventory) { *i = Inventory{} },
	} {
		forged := located
		forge(&forged)
		withForgedRecord := m
		withForgedRecord.Record.Inventory = forged

		inventory, agreed = AdoptRecord(withForgedRecord, located)
		assert.False(t, agreed, "%s in the record", name)
		assert.Equal(t, Inventory{Infra: ref}, inventory, "%s in the record", name)
		inventory, agreed = AdoptRecord(m, forged)
		assert.False(t, agreed, "%s in Temporal", name)
		assert.Equal(t, Inventory{Infra: ref}, inventory, "%s in Temporal", name)
	}
}

func TestADiskOrNICWasAttachedOnlyIfTheRecordAndTheRunBothSaySo(t *testing.T) {
	recorded := Instance{ID: "vm", Observed: ObservedState{NICs: []string{"nic", "forged"}, Disks: []string{"disk"}}.Witnessing("forged")}
	known := Instance{ID: "vm", Observed: ObservedState{}.Witnessing("nic", "disk", "unrecorded")}

	inventory, _ := AdoptRecord(Machine{Record: Record{Inventory: Inventory{Instance: recorded}}}, Inventory{Instance: known})
	for id, want := range map[string]bool{"nic": true, "disk": true, "forged": false, "unrecorded": false} {
		assert.Equal(t, want, inventory.Instance.Observed.WasAttached(id), id)
	}
	known.ID = "another"
	assert.False(t, recorded.ObservedBy(known).WasAttached("nic"))
}

func TestOnlyAnotherProviderIDMakesANodeForeign(t *testing.T) {
	m := Machine{ProviderID: "cloud:///a"}
	assert.True(t, m.OwnsNode("cloud:///a"))
	assert.True(t, m.OwnsNode(""))
	assert.False(t, m.OwnsNode("cloud:///b"))
}
