package hetzner

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/decom/decom/internal/cloud/cloudtest"
	"github.com/decom/decom/internal/teardown"
	sim "github.com/decom/decom/lab/hetzner"
)

func TestProviderIDsAreParsedStrictlyByKind(t *testing.T) {
	for kind, refused := range map[string][]string{
		cloudKind: {"hcloud://bm-123", "hrobot://123", "hcloud://+123", "hcloud://0123", "hcloud://-1", "hcloud://123/", "123"},
		metalKind: {"hcloud://123", "hrobot://bm-123", "hcloud://bm-", "hrobot://123/cancellation"},
	} {
		f := newFixture(t, kind)
		for _, f.machine.ProviderID = range refused {
			_, err := f.Provider().Locate(t.Context(), f.machine)
			f.assertBlocked(err, teardown.ReasonBadInput, f.machine.ProviderID)
		}
		f.machine.ProviderID = providerIDPrefixes(kind)[0] + "124"
		_, err := f.Provider().Locate(t.Context(), f.machine)
		f.assertBlocked(err, teardown.ReasonIdentity, "names server 124")
	}
}

func TestAServerWithOtherLabelsIsNeverChanged(t *testing.T) {
	for _, label := range []string{"caph-cluster-demo-x", "machine.caph-name"} {
		f := newFixture(t, cloudKind)
		session := cloudtest.Connect(t, f, cloudtest.Observe(t, f))
		f.cloud.EditServer(number, func(s *sim.Server) { s.Labels[label] = "other" })
		_, _, err := session.Inspect(t.Context())
		for _, err := range []error{
			err, f.destroy(session), session.Detach(t.Context(), cloudtest.Allowed(), nil),
			session.Attach(t.Context(), cloudtest.Allowed(), nil), session.Restart(t.Context(), cloudtest.Allowed(), teardown.Hard),
		} {
			f.assertBlocked(err, teardown.ReasonIdentity, label)
		}
		assert.Zero(t, f.Changes())
	}
}

func TestAProtectedServerBlocksUntilSomebodyLiftsThat(t *testing.T) {
	f := newFixture(t, cloudKind)
	f.cloud.EditServer(number, func(s *sim.Server) { s.Protected = true })
	f.assertBlocked(f.destroy(f.session()), teardown.ReasonCloudRefused, "server 123 is protected against deletion")
	assert.Zero(t, f.Changes())
	f.cloud.EditServer(number, func(s *sim.Server) { s.Protected = false })
	require.NoError(t, f.destroy(f.session()))
	assert.False(t, f.Truth().Exists)
}

func TestAnAcceptedDeletionIsNeitherDoneNorSentAgain(t *testing.T) {
	f := newFixture(t, cloudKind)
	session, op := f.session(), cloudtest.Allowed()
	hold := f.cloud.Inject(sim.Fault{Operation: sim.DeleteServer, Effect: sim.HoldAction})
	for range 3 {
		_, err := session.Destroy(t.Context(), op)
		require.ErrorAs(t, err, new(*teardown.Waiting))
	}
	hold.Clear()
	require.NoError(t, cloudtest.Settle(t.Context(), func() error { _, err := session.Destroy(t.Context(), op); return err }))
	assert.Equal(t, 1, f.Changes())
	assert.Empty(t, op.Job)
}

func TestAFailedActionOrAReadOnlyTokenBlocks(t *testing.T) {
	f := newFixture(t, cloudKind)
	f.cloud.Inject(sim.Fault{Operation: sim.DeleteServer, Effect: sim.FailAction, Times: 1})
	f.assertBlocked(f.destroy(f.session()), teardown.ReasonCloudRefused, "action_failed")
	f.useKeys(sim.Account{Token: f.account.ReadOnlyToken})
	f.assertBlocked(f.destroy(f.session()), teardown.ReasonCloudDenied, "Read & Write")
	assert.True(t, f.Truth().Exists)
}

func TestAServerThatWasNeverSeenIsGoneOnlyInAProvenProject(t *testing.T) {
	f := newFixture(t, cloudKind)
	f.EndVM()
	assert.Equal(t, teardown.PowerGone, f.power(f.unobserved()), "by the load balancer")
	f.cloud.EditBalancer(f.balancer, func(b *sim.Balancer) { b.Deleted = true })
	assert.Equal(t, teardown.PowerGone, f.power(f.unobserved()), "by a neighbour")
	f.machine.Peers = nil
	assert.Equal(t, teardown.PowerUnlisted, f.power(f.unobserved()))
}

func TestPrimaryIPsThatSurviveAreReportedAndNeverDeleted(t *testing.T) {
	f := newFixture(t, cloudKind)
	kept, session := f.server.PrimaryIPs[0], f.session()
	f.cloud.EditPrimaryIP(kept, func(ip *sim.PrimaryIP) { ip.AutoDelete = false })
	f.EndVM()
	remaining, err := session.DeleteNICs(t.Context(), cloudtest.Allowed())
	require.NoError(t, err)
	assert.Equal(t, []string{decimal(kept)}, remaining)

	f.cloud.EditPrimaryIP(kept, func(ip *sim.PrimaryIP) { ip.Assignee = 777 })
	remaining, err = session.DeleteNICs(t.Context(), cloudtest.Allowed())
	require.NoError(t, err)
	assert.Empty(t, remaining, "it is another server's now")
	assert.Zero(t, f.Changes())
}

func TestEachWayOfRestartingSendsItsOwnRequest(t *testing.T) {
	f := newFixture(t, cloudKind)
	offer, err := f.session().Restarts(t.Context())
	require.NoError(t, err)
	require.Equal(t, teardown.Restarts{Ways: []teardown.Restart{teardown.Soft, teardown.Hard}}, offer)
	for _, way := range offer.Ways {
		require.NoError(t, f.session().Restart(t.Context(), cloudtest.Allowed(), way))
	}
	f.cloud.SetStatus(number, sim.Off)
	assert.Equal(t, teardown.PowerOff, f.power(f.session()))
	require.NoError(t, f.session().Restart(t.Context(), cloudtest.Allowed(), teardown.Start))
	assert.Equal(t, []sim.EventKind{sim.VMRebooted, sim.VMReset, sim.VMStopped, sim.VMStarted}, f.heard())
}

func TestARestartIsSentOnceAndCountsAsRefusedOnlyWhenThatIsCertain(t *testing.T) {
	for kind, operation := range map[string]sim.Operation{cloudKind: sim.Reset, metalKind: sim.RobotReset} {
		for fault, refused := range map[sim.Fault]bool{
			{Effect: sim.Throttle}: true, {Effect: sim.Deny}: true, {Effect: sim.Fail, Status: 409, Code: "conflict"}: true,
			{Effect: sim.Fail}: false, {Effect: sim.HTML}: false, {Effect: sim.HTML, Status: 403}: false, {Effect: sim.DropReply}: false,
		} {
			f, op := newFixture(t, kind), cloudtest.Allowed()
			fault.Operation = operation
			f.cloud.Inject(fault)
			require.ErrorAs(t, f.session().Restart(t.Context(), op, teardown.Hard), new(*teardown.Blocker), "%+v", fault)
			assert.Equal(t, refused, op.Refused, "%+v", fault)
			assert.Equal(t, 1, f.Changes(), "%+v", fault)
		}
	}
}

func TestARestartUnderWayIsOnlyFollowed(t *testing.T) {
	f, op := newFixture(t, cloudKind), cloudtest.Allowed()
	f.cloud.Inject(sim.Fault{Operation: sim.Reboot, Effect: sim.HoldAction})
	for range 2 {
		require.ErrorAs(t, f.session().Restart(t.Context(), op, teardown.Soft), new(*teardown.Waiting))
	}
	assert.Equal(t, 1, f.Changes())
}

// An obstacle would have the Machine replaced, so these two are blockers.
func TestAMachineThatTheProviderRemediatesIsLeftAlone(t *testing.T) {
	for kind, request := range map[string]string{cloudKind: "HCloudRemediation", metalKind: "HetznerBareMetalRemediation"} {
		f := newFixture(t, kind)
		restartsWithRequestFor := func(machine string) error {
			f.create(request, machine, `{"metadata":{"ownerReferences":[{"apiVersion":"cluster.x-k8s.io/v1beta2","kind":"Machine","uid":"u","name":"`+machine+`"}]}}`)
			_, err := f.session().Restarts(t.Context())
			return err
		}
		require.NoError(t, restartsWithRequestFor("cp-2"))
		f.assertBlocked(restartsWithRequestFor("cp-1"), teardown.ReasonBadInput, request+" cp-1")
	}
}

func TestAnIrrecoverableErrorBlocksARemediationButNoDeletion(t *testing.T) {
	f := newFixture(t, cloudKind)
	f.patch(f.infra, `{"status":{"conditions":[{"type":"ServerCreateSucceeded","status":"False","reason":"ServerCreateFailedIrrecoverableError"}]}}`)
	f.machine.DeletedAt = time.Time{}
	_, err := f.servers.Locate(t.Context(), f.machine)
	f.assertBlocked(err, teardown.ReasonBadInput, "irrecoverable")
	f.machine.DeletedAt = time.Now()
	_, err = f.servers.Locate(t.Context(), f.machine)
	require.NoError(t, err)
}

func TestTheProvidersObjectsCanRuleARebootOut(t *testing.T) {
	infra := func(patch string) func(*fixture) { return func(f *fixture) { f.patch(f.infra, patch) } }
	hostSpec := func(spec string) func(*fixture) { return func(f *fixture) { f.patch(f.host, `{"spec":`+spec+`}`) } }
	for _, c := range []struct {
		kind, obstacle string
		arrange        func(*fixture)
	}{
		{cloudKind, "boot state ProvisioningFailed", infra(`{"status":{"bootState":"ProvisioningFailed"}}`)},
		{cloudKind, "^$", infra(`{"status":{"bootState":null}}`)},
		{metalKind, "permanent error", hostSpec(`{"status":{"errorType":"permanent error"}}`)},
		{metalKind, "fatal error", hostSpec(`{"status":{"errorType":"fatal error"}}`)},
		{metalKind, "^$", hostSpec(`{"status":{"errorType":"connection error"}}`)},
		{metalKind, "maintenance mode", hostSpec(`{"maintenanceMode":true}`)},
		{metalKind, "not provisioned", hostSpec(`{"status":{"provisioningState":"image-installing"}}`)},
		{metalKind, "no host", hostSpec(`{"consumerRef":null}`)},
		{metalKind, "no host", infra(`{"metadata":{"annotations":null}}`)},
		{metalKind, "no host", func(f *fixture) { require.NoError(t, f.management.Delete(t.Context(), f.host)) }},
		{metalKind, "no hardware reset", func(f *fixture) {
			f.cloud.EditMetal(number, func(m *sim.Metal) { m.ResetTypes = []string{"sw", "man"} })
		}},
		{metalKind, "no hardware reset", func(f *fixture) { f.cloud.EditMetal(number, func(m *sim.Metal) { m.ResetTypes = nil }) }},
	} {
		f := newFixture(t, c.kind)
		c.arrange(f)
		assert.False(t, teardown.NoVM(f.power(f.session())), "that would hide the obstacle")
		offer, err := f.session().Restarts(t.Context())
		require.NoError(t, err)
		assert.Regexp(t, c.obstacle, offer.Obstacle)
		assert.Equal(t, offer.Obstacle == "", len(offer.Ways) > 0)
		if c.kind == metalKind && offer.Obstacle != "" {
			f.assertBlocked(f.session().Restart(t.Context(), cloudtest.Allowed(), teardown.Hard), teardown.ReasonCloudRefused, c.obstacle)
			assert.Zero(t, f.Changes())
		}
	}
}

func TestRemainsTellWhichPrimaryIPOutlivesTheServer(t *testing.T) {
	f := newFixture(t, cloudKind)
	kept := f.server.PrimaryIPs[0]
	f.cloud.EditPrimaryIP(kept, func(ip *sim.PrimaryIP) { ip.AutoDelete = false })
	assert.Equal(t, []string{decimal(kept)}, cloudtest.CheckRemains(t, f, cloudtest.Observe(t, f)).KeptNICs)
}
