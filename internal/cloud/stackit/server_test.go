package stackit

import (
	"net/http"
	"os"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"sigs.k8s.io/yaml"

	"github.com/decom/decom/internal/cloud/cloudtest"
	"github.com/decom/decom/internal/teardown"
	sim "github.com/decom/decom/lab/stackit"
)

func TestConforms(t *testing.T) {
	cloudtest.Run(t, func(t *testing.T) cloudtest.Fixture {
		f := newFixture(t)
		f.cloud.Configure(func(s *sim.Settings) { s.DeleteDuration = 5 * time.Millisecond })
		return f
	}, cloudtest.Balancers, cloudtest.Restarts, cloudtest.DiskDeletion, cloudtest.Pages)
}

func TestAServerWithNoProviderIDIsFoundOnlyWithProof(t *testing.T) {
	f := newFixture(t)
	f.machine.ProviderID = ""
	key := map[string]string{"kubernetes.io-cluster-" + namespace: "1"}
	for _, c := range []struct {
		name, migrated   string
		labels, metadata map[string]string
		found, blocked   bool
	}{
		{name: "migrated, with the cluster's key", migrated: `"1"`, metadata: key, found: true},
		{name: "migrated, with no key", migrated: `"true"`, blocked: true},
		{name: "migrated, with another cluster's key", migrated: `"true"`, metadata: map[string]string{"kubernetes.io-cluster-" + namespace + "2": "1"}, blocked: true},
		{name: "migrated, labelled as another Machine's", migrated: `"true"`, metadata: key, labels: map[string]string{"kubernetes.io/machine": "other"}, blocked: true},
		{name: "not migrated, with the name alone", migrated: `"false"`, metadata: key},
		{name: "annotated with no boolean", migrated: `"yes"`, metadata: key},
		{name: "labelled", migrated: "null", labels: map[string]string{"kubernetes.io/machine": name, "kubernetes.io/machineclass": "pool-a"}, found: true},
		{name: "labelled by an early provider", migrated: "null", labels: map[string]string{"mcm.gardener.cloud/machine": name}, found: true},
		{name: "labelled with another class", migrated: "null", labels: map[string]string{"kubernetes.io/machine": name, "kubernetes.io/machineclass": "b"}, blocked: true},
	} {
		t.Log(c.name)
		f.annotateMigrated(c.migrated)
		f.cloud.EditServer(f.server, func(s *sim.Server) { s.Labels, s.Metadata = c.labels, c.metadata })
		id, err := f.connect(f.locate()).Seek(t.Context())
		if c.blocked {
			f.blocked(err, teardown.ReasonIdentity, f.server)
			f.blocked(f.destroy(t.Context(), f.locate()), teardown.ReasonIdentity, f.server)
		} else {
			require.NoError(t, err)
		}
		assert.Equal(t, c.found, id == f.server, c.name)
		assert.Equal(t, c.found, id != "", c.name)
	}
	assert.Zero(t, f.Changes())
}

func TestTwoServersOfOneNameBlock(t *testing.T) {
	f := newFixture(t)
	f.machine.ProviderID = ""
	twin := f.addMigrated(name)
	f.blocked(f.destroy(t.Context(), f.locate()), teardown.ReasonIdentity, f.server, twin)
	assert.Zero(t, f.Changes())

	f.cloud.Configure(func(s *sim.Settings) { s.ShowDeleted = true })
	f.cloud.EndServer(twin)
	require.NoError(t, f.destroy(t.Context(), f.locate()))
	assert.False(t, f.Truth().Exists)
	assert.True(t, f.cloud.Server(f.neighbour).Exists())
}

func TestAProviderIDThatNamesAnotherServerDestroysNothing(t *testing.T) {
	f := newFixture(t)
	f.machine.ProviderID = "openstack:///RegionOne/" + f.neighbour
	f.blocked(f.destroy(t.Context(), f.locate()), teardown.ReasonIdentity, f.neighbour)
	assert.Zero(t, f.Changes())
}

func TestOnlyTheAPIsOwn404BackedByAListMeansGone(t *testing.T) {
	f := newFixture(t)
	notFound := sim.Fault{Effect: sim.Fail, Status: http.StatusNotFound}
	for _, c := range []struct {
		fault      sim.Fault
		operations []sim.Operation
		reason     teardown.Reason
	}{
		{notFound, []sim.Operation{sim.IssueToken}, teardown.ReasonCloudUnavailable},
		{sim.Fault{Effect: sim.Deny}, []sim.Operation{sim.IssueToken}, teardown.ReasonCloudDenied},
		{sim.Fault{Effect: sim.Throttle}, []sim.Operation{sim.IssueToken}, teardown.ReasonCloudUnavailable},
		{sim.Fault{Effect: sim.HTML, Status: http.StatusOK}, []sim.Operation{sim.IssueToken}, teardown.ReasonCloudUnavailable},
		{sim.Fault{Effect: sim.HTML, Status: http.StatusNotFound}, []sim.Operation{sim.GetServer}, teardown.ReasonCloudUnavailable},
		{sim.Fault{Effect: sim.HTML, Status: http.StatusOK}, []sim.Operation{sim.GetServer}, teardown.ReasonCloudUnavailable},
		{sim.Fault{Effect: sim.Fail, Status: http.StatusNoContent}, []sim.Operation{sim.GetServer}, teardown.ReasonCloudUnavailable},
		{sim.Fault{Effect: sim.Fail, Status: http.StatusUnauthorized}, []sim.Operation{sim.GetServer}, teardown.ReasonCloudDenied},
		{notFound, []sim.Operation{sim.GetServer, sim.ListServers}, teardown.ReasonIdentity},
	} {
		mend := f.inject(c.fault, c.operations...)
		_, err := f.inspect()
		f.blocked(err, c.reason)
		mend()
	}

	mend := f.inject(notFound, sim.GetServer)
	_, err := f.inspect()
	assert.ErrorAs(t, err, new(*teardown.Waiting), "the list still has it")
	mend()

	f.EndVM()
	for _, shown := range []bool{false, true} {
		f.cloud.Configure(func(s *sim.Settings) { s.ShowDeleted = shown })
		power, err := f.inspect()
		require.NoError(t, err)
		assert.Equal(t, teardown.PowerGone, power)
	}
}

func TestAnEmptyListOfTheWrongScopeProvesNothing(t *testing.T) {
	f := newFixture(t)
	observed := cloudtest.Observe(t, f)
	f.change(f.class, "{providerSpec: {region: "+sim.OtherRegion+"}}")
	_, err := f.inspect()
	f.blocked(err, teardown.ReasonIdentity, f.network)

	f.change(f.class, "{providerSpec: {networking: {networkId: null}}}")
	moved := f.locate()
	moved.Observed = observed.Observed
	_, _, err = f.connect(moved).Inspect(t.Context())
	f.blocked(err, teardown.ReasonIdentity, "was seen in")

	f.change(f.class, "{providerSpec: {region: "+sim.Region+"}}")
	f.logInAs(f.newAccount("stranger"))
	for _, providerID := range []string{"", "openstack:///RegionOne/" + f.server} {
		f.machine.ProviderID = providerID
		power, err := f.inspect()
		require.NoError(t, err)
		assert.Equal(t, teardown.PowerUnlisted, power)
		_, err = f.connect(f.locate()).DeleteNICs(t.Context(), cloudtest.Allowed())
		f.blocked(err, teardown.ReasonIdentity)
	}
	assert.Zero(t, f.Changes())
}

func TestTheListedCallsAreExactlyThoseSent(t *testing.T) {
	f := newFixture(t)
	f.cloud.EndServer(f.neighbour)
	require.NoError(t, f.destroy(t.Context(), f.locate()))
	session := f.connect(f.locate())
	_, err := session.DeleteNICs(t.Context(), cloudtest.Allowed())
	require.NoError(t, err)
	_, err = session.DeleteDisks(t.Context(), cloudtest.Allowed())
	require.NoError(t, err)

	var sent []string
	for _, call := range f.cloud.Calls() {
		sent = append(sent, string(call.Operation))
	}
	text, err := os.ReadFile("../../../deploy/clouds/stackit-calls.yaml")
	require.NoError(t, err)
	var listed map[string][]string
	require.NoError(t, yaml.Unmarshal(text, &listed))
	assert.ElementsMatch(t, slices.Concat(listed["token"], listed["iaas"]), slices.Compact(slices.Sorted(slices.Values(sent))))
}
