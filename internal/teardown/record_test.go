package teardown

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// versionOne is stored on users' Machines. Never edit it to suit the code.
const versionOne = `{"version":1,"uid":"uid-b","open":"deletion","served":["infra-deletion"],"released":"2030-01-01T12:00:00Z",
"inventory":{"clusterUID":"c","controlPlane":true,"infra":{"group":"g","kind":"K","namespace":"prod","name":"cp-b","uid":"i"},
"nodeName":"node-b","nodeUID":"n","instance":{"id":"vm","noID":"x","scope":{"credentials":{"kind":"Secret","name":"keys"},"project":"p"},
"balancers":[{"id":"rule"}],"noBalancer":"y","ownDisk":{"id":"o","name":"small"},"neighbours":["vm-a"],
"sighting":{"endpoint":"https://cloud.example","nics":["nic"],"disks":["own"],"keptDisks":["pv"]}},
"etcdCluster":"ffffffffffffffff","etcdMember":"b2"},
"drainStarted":"2030-01-01T12:00:00Z","volumesStarted":"2030-01-01T12:00:00Z","job":{"step":"destroy-vm","id":"j"}}`

func TestAVersionOneRecordKeepsItsMeaning(t *testing.T) {
	record, err := ParseRecord(versionOne, "uid-b")
	require.NoError(t, err)
	assert.Equal(t, Record{
		Version: 1, UID: "uid-b", Open: Deletion, Served: []Trigger{InfraDeletion},
		Released: noon, DrainStarted: noon, VolumesStarted: noon, Job: Job{Step: DestroyVM, ID: "j"},
		Inventory: Inventory{
			ClusterUID: "c", ControlPlane: true, NodeName: "node-b", NodeUID: "n", EtcdCluster: "ffffffffffffffff", EtcdMember: "b2",
			Infra: ObjectRef{Group: "g", Kind: "K", Namespace: "prod", Name: "cp-b", UID: "i"},
			Instance: Instance{
				ID: "vm", NoID: "x", NoBalancer: "y", Scope: Scope{Credentials: ObjectRef{Kind: "Secret", Name: "keys"}, Project: "p"},
				Balancers: []Balancer{{ID: "rule"}}, OwnDisk: DiskKind{ID: "o", Name: "small"}, Neighbours: []string{"vm-a"},
				Observed: ObservedState{Endpoint: "https://cloud.example", NICs: []string{"nic"}, Disks: []string{"own"}, KeptDisks: []string{"pv"}},
			},
		},
	}, record)

	text, err := record.Encode()
	require.NoError(t, err)
	assert.JSONEq(t, versionOne, text)
}

func TestACopiedRecordKeepsOnlyTheRelease(t *testing.T) {
	record, err := ParseRecord(versionOne, "uid-copy")
	require.NoError(t, err)
	assert.Equal(t, Record{Version: 1, UID: "uid-copy", Released: noon}, record)
}

func TestNoRecordAndUnknownFieldsAreNoFault(t *testing.T) {
	for _, text := range []string{"", `{"version":1,"uid":"uid-b","addedLater":true}`} {
		record, err := ParseRecord(text, "uid-b")
		require.NoError(t, err)
		assert.Equal(t, Record{Version: 1, UID: "uid-b"}, record)
	}
}

func TestARecordKeepsTheFieldsOfALaterDecom(t *testing.T) {
	const later = `{"version":1,"uid":"uid-b","open":"deletion","receipt":{"serial":12345678901234567890},
		"inventory":{"nodeName":"node-b","rack":"r7"},"job":{"step":"destroy-vm","id":"j","attempt":2}}`
	record, err := ParseRecord(later, "uid-b")
	require.NoError(t, err)
	record.Open, record.Inventory.PastNoReturn, record.Job = "", true, Job{}

	text, err := record.EncodeOver(later)
	require.NoError(t, err)
	assert.JSONEq(t, `{"version":1,"uid":"uid-b","receipt":{"serial":12345678901234567890},"inventory":{"nodeName":"node-b","rack":"r7","pastNoReturn":true}}`, text)
	assert.Contains(t, text, "12345678901234567890")

	copied, err := Record{Version: 1, UID: "uid-copy"}.EncodeOver(later)
	require.NoError(t, err)
	assert.JSONEq(t, `{"version":1,"uid":"uid-copy"}`, copied)
}

func TestAnUnreadableRecordIsRefusedWhole(t *testing.T) {
	for text, want := range map[string]string{
		`{"version":2,"uid":"uid-b","open":"deletion"}`: "format version 2",
		`{"version":1,"open":"deletion","served":7}`:    "not a record",
		`null`:           "format version 0",
		`[]`:             "not a record",
		versionOne[:100]: "not a record",
	} {
		record, err := ParseRecord(text, "uid-b")
		assert.ErrorContains(t, err, want)
		assert.Equal(t, Record{Version: 1, UID: "uid-b"}, record)
	}
}

func TestMessagesAreStableAndBounded(t *testing.T) {
	assert.Equal(t, "a, b", Some([]string{"b", "a", "b"}))
	assert.Equal(t, "a, b, c, d, e and 2 more", Some([]string{"g", "f", "e", "d", "c", "b", "a"}))
	assert.Equal(t, "a…", Clip("aéb", 2))
}
