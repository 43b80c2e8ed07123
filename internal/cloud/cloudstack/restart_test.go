package cloudstack

import (
	"context"
	"net/http"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/decom/decom/internal/cloud"
	"github.com/decom/decom/internal/cloud/cloudtest"
	"github.com/decom/decom/internal/teardown"
	sim "github.com/decom/decom/lab/cloudstack"
)

const (
	rebootCommand   = "rebootVirtualMachine"
	assignCommand   = "assignToLoadBalancerRule"
	offeringCommand = "listServiceOfferings"
)

func (f *fixture) restart(op *cloud.Operation, way teardown.Restart) error {
	session := f.session()
	return cloudtest.Settle(f.t.Context(), func() error { return session.Restart(f.t.Context(), op, way) })
}

func TestAnOrdinaryVMOffersASoftRebootAndThenAHardOne(t *testing.T) {
	for _, project := range []string{"", "shop"} {
		offered, err := newFixture(t, project).session().Restarts(t.Context())
		require.NoError(t, err)
		assert.Equal(t, teardown.Restarts{Ways: []teardown.Restart{teardown.Soft, teardown.Hard}}, offered)
	}
}

func TestNoRebootIsOfferedThatCannotHelpOrMightWipeTheDisk(t *testing.T) {
	for obstacle, change := range map[string]func(*fixture){
		"is volatile":    func(f *fixture) { f.cloud.MakeVolatile(f.vm.ID) },
		"is not listed":  func(f *fixture) { f.cloud.RetireOffering(f.vm.ID) },
		"in state Error": func(f *fixture) { f.cloud.SetState(f.vm.ID, sim.Errored) },
		"there is no VM": (*fixture).EndVM,
	} {
		t.Run(obstacle, func(t *testing.T) {
			f := newFixture(t, "")
			session := f.session()
			change(f)
			offered, err := session.Restarts(t.Context())
			require.NoError(t, err)
			assert.Contains(t, offered.Obstacle, obstacle)
			assert.Empty(t, offered.Ways)
		})
	}
}

func TestAnOfferingThatCannotBeReadIsNeitherSafeNorAnObstacle(t *testing.T) {
	for effect, reason := range map[sim.Effect]teardown.Reason{
		sim.Deny: teardown.ReasonCloudDenied, sim.Throttle: teardown.ReasonCloudUnavailable, sim.HTML: teardown.ReasonCloudUnavailable,
	} {
		f := newFixture(t, "")
		f.cloud.Inject(sim.Fault{Command: offeringCommand, Effect: effect})
		offered, err := f.session().Restarts(t.Context())
		f.assertBlocked(err, reason, offeringCommand)
		assert.Zero(t, offered)
	}
}

func TestEachWayToRestartSendsItsOwnRequestOnce(t *testing.T) {
	for way, want := range map[teardown.Restart]struct {
		from            sim.State
		command, forced string
		reboots         int
	}{
		teardown.Soft:  {sim.Running, rebootCommand, "", 1},
		teardown.Hard:  {sim.Running, rebootCommand, "true", 1},
		teardown.Start: {sim.Stopped, "startVirtualMachine", "", 0},
	} {
		t.Run(string(way), func(t *testing.T) {
			f, op := newFixture(t, ""), cloudtest.Allowed()
			f.cloud.SetState(f.vm.ID, want.from)
			require.NoError(t, f.restart(op, way))
			require.Equal(t, 1, f.Changes())
			require.Len(t, f.cloud.WireCalls(want.command), 1)
			assert.Equal(t, want.forced, f.cloud.WireCalls(want.command)[0].Params["forced"])
			assert.Equal(t, sim.Running, f.cloud.VM(f.vm.ID).State)
			assert.Equal(t, want.reboots, f.cloud.VM(f.vm.ID).Reboots)
			assert.Empty(t, op.Job)
		})
	}
}

func TestANewSessionResumesARebootWithoutASecondOne(t *testing.T) {
	f, op := newFixture(t, ""), cloudtest.Allowed()
	held := f.cloud.Inject(sim.Fault{Command: rebootCommand, Effect: sim.HoldJob})
	for range 2 {
		require.ErrorAs(t, f.session().Restart(t.Context(), op, teardown.Soft), new(*teardown.Waiting))
	}
	held.Clear()
	require.NoError(t, f.restart(op, teardown.Soft))
	assert.Equal(t, 1, f.Changes())
	assert.Equal(t, 1, f.cloud.VM(f.vm.ID).Reboots)
}

func TestOnlyARebootThatCertainlyDidNotHappenCountsAsRefused(t *testing.T) {
	for name, c := range map[string]struct {
		fault   sim.Fault
		refused bool
	}{
		"denied":               {sim.Fault{Command: rebootCommand, Effect: sim.Deny}, true},
		"throttled":            {sim.Fault{Command: rebootCommand, Effect: sim.Throttle}, true},
		"bad keys":             {sim.Fault{Command: rebootCommand, Effect: sim.Fail, Code: codeUnauthenticated}, true},
		"a bad parameter":      {sim.Fault{Command: rebootCommand, Effect: sim.Fail, Code: codeBadParameter}, true},
		"another's VM":         {sim.Fault{Command: rebootCommand, Effect: sim.Fail, Code: codeNotPermitted}, true},
		"a lost reply":         {sim.Fault{Command: rebootCommand, Effect: sim.DropReply}, false},
		"a server fault":       {sim.Fault{Command: rebootCommand, Effect: sim.Fail}, false},
		"a proxy's page":       {sim.Fault{Command: rebootCommand, Effect: sim.HTML, Code: http.StatusTooManyRequests}, false},
		"a failed job":         {sim.Fault{Command: rebootCommand, Effect: sim.FailJob, Code: codeBadParameter}, false},
		"a throttled job poll": {sim.Fault{Command: queryJob, Effect: sim.Throttle}, false},
	} {
		t.Run(name, func(t *testing.T) {
			f, op := newFixture(t, ""), cloudtest.Allowed()
			f.cloud.Inject(c.fault)
			require.ErrorAs(t, f.restart(op, teardown.Soft), new(*teardown.Blocker))
			assert.Equal(t, c.refused, op.Refused)
			assert.Equal(t, 1, f.Changes())
			if c.refused {
				assert.Zero(t, f.cloud.VM(f.vm.ID).Reboots)
			}
		})
	}
}

func TestNothingIsRestartedOrAttachedWithoutConfirmation(t *testing.T) {
	f := newFixture(t, "")
	f.cloud.Detach(f.rule.ID, f.vm.ID)
	op := &cloud.Operation{Confirm: func(context.Context) error { return &teardown.Stop{Why: "released"} }}
	assert.ErrorAs(t, f.restart(op, teardown.Hard), new(*teardown.Stop))
	assert.ErrorAs(t, f.attach(op, func() {}), new(*teardown.Stop))
	assert.Zero(t, f.Changes())
}

// attach calls meanwhile between reading the pools and acting on them.
func (f *fixture) attach(op *cloud.Operation, meanwhile func()) error {
	session := f.session()
	pools, err := session.Pools(f.t.Context())
	require.NoError(f.t, err)
	meanwhile()
	return cloudtest.Settle(f.t.Context(), func() error { return session.Attach(f.t.Context(), op, pools) })
}

func TestAttachPutsOnlyAMissingMemberBack(t *testing.T) {
	f := newFixture(t, "")
	bystanders := f.Bystanders()
	f.cloud.Detach(f.rule.ID, f.vm.ID)
	for range 2 {
		require.NoError(t, f.attach(cloudtest.Allowed(), func() {}))
		assert.True(t, f.Truth().Attached)
		assert.Equal(t, 1, f.Changes())
	}
	assert.Equal(t, bystanders, f.Bystanders())
}

func TestAttachSucceedsWhenTheProviderWasQuicker(t *testing.T) {
	f := newFixture(t, "")
	f.cloud.Detach(f.rule.ID, f.vm.ID)
	require.NoError(t, f.attach(cloudtest.Allowed(), func() { f.cloud.Attach(f.rule.ID, f.vm.ID) }))
	assert.Len(t, f.cloud.Rule(f.rule.ID).Members, 3)
}

func TestAFailedAttachIsReported(t *testing.T) {
	for effect, reason := range map[sim.Effect]teardown.Reason{sim.Deny: teardown.ReasonCloudDenied, sim.FailJob: teardown.ReasonCloudRefused} {
		f := newFixture(t, "")
		f.cloud.Detach(f.rule.ID, f.vm.ID)
		f.cloud.Inject(sim.Fault{Command: assignCommand, Effect: effect})
		f.assertBlocked(f.attach(cloudtest.Allowed(), func() {}), reason, assignCommand)
		assert.False(t, f.Truth().Attached)
	}
}
