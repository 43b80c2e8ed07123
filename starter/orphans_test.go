package starter

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/decom/decom/internal/installation"
	"github.com/decom/decom/internal/teardown"
)

var vanished = teardown.Target{Namespace: "prod", Name: "md-2", UID: "uid-2", Cluster: "demo"}

// leavePause leaves the InfraMachine of a Machine that is gone paused.
func (f *fixture) leavePause() {
	ref := teardown.ObjectRef{Kind: "AWSMachine", Namespace: "prod", Name: "md-2", UID: "infra-2"}
	f.api.orphan = teardown.Infra{Ref: ref, Owner: vanished, PausedByDecom: true}
}

func (f *fixture) leaveAuthority() {
	record := teardown.Record{Version: 1, UID: vanished.UID, Open: teardown.Deletion, Inventory: teardown.Inventory{Infra: f.api.orphan.Ref}}
	require.NoError(f.t, f.installation.WriteAuthority(f.t.Context(), &teardown.Authority{Machine: vanished, Record: record}))
}

// look makes one look at everything, and reports whether another must follow.
func (f *fixture) look() bool {
	f.orphans.setPausesDue(true)
	unsettled, err := f.orphans.look(f.t.Context())
	require.NoError(f.t, err)
	return unsettled
}

func TestALostRunIsOpenedAgainFromItsAuthority(t *testing.T) {
	withStarter(t, machine(held), func(t *testing.T, f *fixture) {
		f.leavePause()
		f.leaveAuthority()
		assert.True(t, f.look())
		assert.True(t, f.look())
		require.Len(t, f.temporal.started, 1)
		assert.Equal(t, teardown.Request{Machine: vanished, Trigger: teardown.Deletion, Installation: ownID}, f.temporal.started[0].input)
		assert.True(t, f.api.orphan.PausedByDecom, "the run lifts it, once that is safe")
	})
}

func TestAPauseWithNoMachineIsLiftedOnceItHasNoRunEither(t *testing.T) {
	withStarter(t, machine(held, marked, deleting, begun), func(t *testing.T, f *fixture) {
		f.leavePause()
		f.temporal.open[vanished.WorkflowID()] = true
		assert.True(t, f.look())
		assert.True(t, f.api.orphan.PausedByDecom)

		f.temporal.open[vanished.WorkflowID()] = false
		assert.False(t, f.look())
		assert.False(t, f.api.orphan.PausedByDecom)
		assert.True(t, f.api.live.Infra.PausedByDecom, "this one has its Machine")
		assert.Empty(t, f.temporal.started)
	})
}

func TestOrphansAreLeftInDoubtAndToARival(t *testing.T) {
	for name, prevent := range map[string]func(*fixture){
		"Temporal is away":     func(f *fixture) { f.temporal.setErr(errAway) },
		"decom is uninstalled": func(f *fixture) { require.NoError(f.t, f.stopSwitch.SetUninstalled(f.t.Context(), "ann", "")) },
		"a rival serves":       func(f *fixture) { f.claimFor("other", "default") },
	} {
		t.Run(name, func(t *testing.T) {
			withStarter(t, machine(held), func(t *testing.T, f *fixture) {
				f.leaveAuthority()
				f.leavePause()
				prevent(f)
				f.orphans.setPausesDue(true)
				unsettled, _ := f.orphans.look(t.Context())
				assert.True(t, unsettled)
				assert.True(t, f.api.orphan.PausedByDecom)
				assert.Empty(t, f.temporal.started)
			})
		})
	}
}

func TestTheEndOfAPausedMachineBringsALookForward(t *testing.T) {
	withStarter(t, machine(held), func(t *testing.T, f *fixture) {
		f.SweepInterval = time.Hour
		go f.orphans.keepLooking(t.Context())
		f.orphans.saw(machine(held, marked, func(m *teardown.Machine) { m.Target = vanished }))
		advance(time.Minute)

		f.leavePause()
		f.orphans.saw(teardown.Machine{Target: teardown.Target{Namespace: vanished.Namespace, Name: vanished.Name}, Gone: true})
		advance(0)
		assert.False(t, f.api.orphan.PausedByDecom)
	})
}

func TestAClaimGoesWithTheClustersLastMark(t *testing.T) {
	withStarter(t, machine(), func(t *testing.T, f *fixture) {
		claims := func() []installation.Claim {
			f.look()
			own, _, err := f.installation.Claims(t.Context(), "")
			require.NoError(t, err)
			return own
		}
		f.see(machine())
		advance(time.Minute)
		assert.Len(t, claims(), 1)

		f.api.live = machine(optedOut)
		assert.Empty(t, claims())
	})
}
