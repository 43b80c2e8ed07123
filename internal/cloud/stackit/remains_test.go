package stackit

import (
	"net/http"
	"testing"

	iaas "github.com/stackitcloud/stackit-sdk-go/services/iaas/v2api"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/decom/decom/internal/cloud"
	"github.com/decom/decom/internal/cloud/cloudtest"
	"github.com/decom/decom/internal/teardown"
	sim "github.com/decom/decom/lab/stackit"
)

const (
	uuidA = "aaaaaaaa-0000-4000-8000-000000000000"
	uuidB = "bbbbbbbb-0000-4000-8000-000000000000"
	uuidC = "cccccccc-0000-4000-8000-000000000000"
)

func TestTheNICRule(t *testing.T) {
	type facts struct {
		detail
		nic      iaas.NIC
		server   string
		recorded []string
		forged   bool
	}
	for title, c := range map[string]struct {
		change func(*facts)
		want   fate
	}{
		"all holds":                       {func(*facts) {}, deleted},
		"still on our deleted server":     {func(f *facts) { f.nic.SetDevice("ours") }, deleted},
		"server never seen":               {func(f *facts) { f.server = "" }, deleted},
		"not migrated":                    {func(f *facts) { f.Migrated = false }, ignored},
		"not migrated, but recorded":      {func(f *facts) { f.Migrated, f.recorded = false, []string{uuidA} }, reported},
		"longer name":                     {func(f *facts) { f.nic.SetName(name + "0") }, ignored},
		"name in another case":            {func(f *facts) { f.nic.SetName("POOL-A-1") }, ignored},
		"no name, but recorded":           {func(f *facts) { f.nic.Name, f.recorded = nil, []string{uuidA} }, reported},
		"other network":                   {func(f *facts) { f.nic.SetNetworkId(uuidC) }, ignored},
		"other network, but recorded":     {func(f *facts) { f.nic.SetNetworkId(uuidC); f.recorded = []string{uuidA} }, reported},
		"network not shown":               {func(f *facts) { f.nic.NetworkId = nil }, reported},
		"network neither shown nor known": {func(f *facts) { f.nic.NetworkId, f.Network, f.recorded = nil, "", []string{uuidA} }, reported},
		"the user's":                      {func(f *facts) { f.UserNICs, f.recorded = []string{uuidA}, []string{uuidA} }, ignored},
		"on another server":               {func(f *facts) { f.nic.SetDevice("theirs"); f.recorded = []string{uuidA} }, ignored},
		"on a server, ours never seen":    {func(f *facts) { f.nic.SetDevice("whose"); f.server = "" }, reported},
		"gateway":                         {func(f *facts) { f.nic.SetType("gateway") }, ignored},
		"metadata":                        {func(f *facts) { f.nic.SetType("metadata") }, ignored},
		"no ID":                           {func(f *facts) { f.nic.Id = nil }, ignored},
		"class without network":           {func(f *facts) { f.Network = "" }, reported},
		"class without network, recorded": {func(f *facts) { f.Network, f.recorded = "", []string{uuidA} }, deleted},
		"class without network, forged":   {func(f *facts) { f.Network, f.recorded, f.forged = "", []string{uuidA}, true }, reported},
	} {
		f := facts{detail: detail{Machine: name, Migrated: true, Network: uuidB}, server: "ours"}
		f.nic.SetId(uuidA)
		f.nic.SetName(name)
		f.nic.SetNetworkId(uuidB)
		c.change(&f)
		observed := teardown.ObservedState{NICs: f.recorded}
		if !f.forged {
			observed = observed.Witnessing(f.recorded...)
		}
		assert.Equal(t, c.want, f.fateOf(&f.nic, f.server, observed), title)
	}
}

func TestNICsWaitForTheServerAndForTheirRelease(t *testing.T) {
	f := newFixture(t)
	instance, bystanders := cloudtest.Observe(t, f), f.Bystanders()
	pass := func() ([]string, error) { return f.connect(instance).DeleteNICs(t.Context(), cloudtest.Allowed()) }
	for _, status := range []sim.Status{sim.Active, sim.Deleting, "ERROR"} {
		f.cloud.EditServer(f.server, func(s *sim.Server) { s.Status = status })
		_, err := pass()
		assert.ErrorAs(t, err, new(*teardown.Waiting))
	}
	assert.Zero(t, f.Changes())

	f.EndVM()
	remaining, err := f.connect(instance).DeleteNICs(t.Context(), &cloud.Operation{})
	require.NoError(t, err)
	assert.ElementsMatch(t, f.ports, remaining)
	assert.Zero(t, f.Changes(), "it may only look")

	mend := f.inject(sim.Fault{Effect: sim.Fail, Status: http.StatusConflict, Mentions: f.ports[0]}, sim.DeleteNIC)
	remaining, err = pass()
	assert.ErrorAs(t, err, new(*teardown.Waiting))
	assert.Equal(t, f.ports[:1], remaining)
	assert.Equal(t, f.ports[:1], f.Truth().NICs)
	mend()

	mend = f.inject(sim.Fault{Effect: sim.Fail, Status: http.StatusBadRequest}, sim.DeleteNIC)
	_, err = pass()
	f.blocked(err, teardown.ReasonCloudRefused, f.ports[0])
	mend()

	remaining, err = pass()
	require.NoError(t, err)
	assert.Empty(t, remaining)
	assert.Empty(t, f.Truth().NICs)
	assert.Equal(t, bystanders, f.Bystanders())
}

func TestRemainsAreFoundThoughTheServerWasNeverSeenAndOneNICVanishes(t *testing.T) {
	f := newFixture(t)
	f.machine.ProviderID = ""
	f.EndVM()
	bystanders, session := f.Bystanders(), f.connect(f.locate())
	f.inject(sim.Fault{Effect: sim.Vanish, Times: 1}, sim.DeleteNIC)
	remaining, err := session.DeleteNICs(t.Context(), cloudtest.Allowed())
	require.NoError(t, err)
	assert.Empty(t, remaining)
	assert.Empty(t, f.Truth().NICs)
	assert.Equal(t, bystanders, f.Bystanders())

	disks, err := session.DeleteDisks(t.Context(), cloudtest.Allowed())
	require.NoError(t, err)
	assert.Equal(t, []string{f.boot}, disks)
}

func TestWithoutANetworkOnlyRecordedNICsAreDeleted(t *testing.T) {
	for title, networking := range map[string]string{"nil": "null", "empty": "{networkId: null, nicIds: null}", "nicIds": `{networkId: ""}`} {
		t.Run(title, func(t *testing.T) {
			f := newFixture(t)
			f.change(f.class, "{providerSpec: {networking: "+networking+"}}")
			if title != "nicIds" {
				// No class names it, so it is one more port.
				f.ports = append(f.ports, f.userNIC)
			}
			observed, bystanders := cloudtest.Observe(t, f), f.Bystanders()
			f.EndVM()

			remaining, err := f.connect(f.locate()).DeleteNICs(t.Context(), cloudtest.Allowed())
			require.NoError(t, err)
			assert.ElementsMatch(t, f.ports, remaining)
			assert.Zero(t, f.Changes())

			remaining, err = f.connect(observed).DeleteNICs(t.Context(), cloudtest.Allowed())
			require.NoError(t, err)
			assert.Empty(t, remaining)
			assert.Empty(t, f.Truth().NICs)
			assert.Equal(t, bystanders, f.Bystanders())
		})
	}
}

func TestRemainsLeaveOutWhatGoesWithTheServer(t *testing.T) {
	f := newFixtureWithBoot(t, true)
	f.cloud.AddNIC(sim.NIC{Resource: f.named("made by the cloud"), Network: f.network, Device: f.server, GoesWithServer: true})
	remains := cloudtest.CheckRemains(t, f, cloudtest.Observe(t, f))
	assert.ElementsMatch(t, f.ports, remains.DeletedNICs)
	assert.Empty(t, remains.KeptNICs)
	assert.Empty(t, remains.Disks)
}

func TestWhatOnlyTheRecordNamesIsReportedAndKept(t *testing.T) {
	f := newFixture(t)
	nic := f.addNIC(name+"0", "")
	instance, bystanders := cloudtest.Observe(t, f), f.Bystanders()
	instance.Observed.NICs = append(instance.Observed.NICs, nic)
	instance.Observed.Disks = append(instance.Observed.Disks, f.data)
	assert.Equal(t, []string{nic}, cloudtest.CheckRemains(t, f, instance).KeptNICs)
	assert.Equal(t, bystanders, f.Bystanders())
}

func TestAServerThatOnlyTheRecordNamesIsNotDestroyed(t *testing.T) {
	for title, victim := range map[string]func(*fixture) string{
		"a neighbour": func(f *fixture) string { return f.neighbour },
		"a namesake":  func(f *fixture) string { return f.addMigrated(name) },
	} {
		t.Run(title, func(t *testing.T) {
			f := newFixture(t)
			f.machine.ProviderID = ""
			instance := f.locate()
			instance.ID = victim(f)
			f.blocked(f.destroy(t.Context(), instance), teardown.ReasonIdentity, instance.ID)
			assert.Zero(t, f.Changes())
		})
	}
}
