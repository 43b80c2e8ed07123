package starter

import (
	"context"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/decom/decom/internal/teardown"
)

func TestMarksFollowTheModeAndTheRecord(t *testing.T) {
	finalized := func(m *teardown.Machine) { m.Holds.Finalizer = true }
	for name, test := range map[string]struct{ before, after teardown.Machine }{
		"a live Machine is held":                 {machine(), machine(held)},
		"a paused one is not":                    {machine(paused), machine(paused)},
		"nor one that is being moved":            {machine(moving), machine(moving)},
		"nor one that has not opted in":          {machine(optedOut), machine(optedOut)},
		"opting out removes holds and record":    {machine(optedOut, held, finalized, recorded), machine(optedOut)},
		"so does observing":                      {machine(observed, held, recorded), machine(observed)},
		"marks with no run are removed":          {machine(held, marked), machine(held)},
		"a released Machine keeps only a record": {machine(released, recorded, held, marked), machine(released, recorded)},
	} {
		t.Run(name, func(t *testing.T) {
			withStarter(t, test.before, func(t *testing.T, f *fixture) {
				assert.Zero(t, f.see(test.before))
				assert.Equal(t, test.after, f.api.live)
				assert.Empty(t, f.temporal.started)
			})
		})
	}
}

func TestAMachineThatIsOwedNothingCostsNoRequest(t *testing.T) {
	withStarter(t, machine(held), func(t *testing.T, f *fixture) {
		assert.Zero(t, f.see(machine(held)))
		assert.Zero(t, f.api.reads)
		assert.Zero(t, f.temporal.describes)
	})
}

func TestAMistypedModeChangesNoHoldAndIsLogged(t *testing.T) {
	mistyped := func(m *teardown.Machine) { m.Mode = "Enforce" }
	for _, m := range []teardown.Machine{machine(mistyped), machine(mistyped, held)} {
		withStarter(t, m, func(t *testing.T, f *fixture) {
			f.see(m)
			assert.Equal(t, m, f.api.live)
			assert.Contains(t, f.log.String(), "cluster=prod/demo value=Enforce")
		})
	}
}

func TestAStaleCacheChangesNoMark(t *testing.T) {
	for name, test := range map[string]struct{ cached, live teardown.Machine }{
		"deleted before it was held":   {machine(), machine(deleting)},
		"opted in again":               {machine(optedOut, held), machine(held)},
		"the marks are a new run's":    {machine(held, marked), machine(held, marked, deleting, begun)},
		"replaced under the same name": {machine(), machine(func(m *teardown.Machine) { m.Target.UID = "uid-2" })},
		"uninstalled a moment ago":     {machine(held, marked), machine()},
	} {
		t.Run(name, func(t *testing.T) {
			withStarter(t, test.live, func(t *testing.T, f *fixture) {
				f.see(test.cached)
				assert.Equal(t, test.live, f.api.live)
			})
		})
	}
}

func TestAMachineIsHeldThoughTheObjectsAroundItAreBroken(t *testing.T) {
	withStarter(t, machine(), func(t *testing.T, f *fixture) {
		f.api.readErr = errAway
		f.see(machine())
		assert.Equal(t, machine(held), f.api.live)
	})
}

func TestAnOvertakenEditIsTriedSoonAndAFailedOneIsReported(t *testing.T) {
	withStarter(t, machine(), func(t *testing.T, f *fixture) {
		f.api.editErr = teardown.ErrChanged
		assert.Equal(t, soon, f.see(machine()))

		f.api.editErr = errAway
		_, err := f.handle(t.Context(), machine())
		assert.ErrorIs(t, err, errAway)
	})
}

func TestTheStatusStaysUntilThePauseIsLifted(t *testing.T) {
	m := machine(held, marked)
	withStarter(t, m, func(t *testing.T, f *fixture) {
		f.api.unpauseErr = errAway
		_, err := f.handle(t.Context(), m)
		assert.ErrorIs(t, err, errAway)
		assert.Equal(t, m, f.api.live)
	})
}

func TestAMachineIsHeldWhileTemporalIsAway(t *testing.T) {
	withStarter(t, machine(unhealthy), func(t *testing.T, f *fixture) {
		f.temporal.setErr(errAway)
		_, err := f.handle(t.Context(), machine(unhealthy))
		assert.ErrorIs(t, err, errAway)
		assert.Equal(t, machine(unhealthy, held), f.api.live)
	})
}

func TestAnUninstallStopsHoldsAndRunsUntilItIsLifted(t *testing.T) {
	for _, namespace := range []string{"", "prod"} {
		m := machine(unhealthy)
		withStarter(t, m, func(t *testing.T, f *fixture) {
			require.NoError(t, f.stopSwitch.SetUninstalled(t.Context(), "ann", namespace))
			assert.Equal(t, openRunCheck, f.see(m))
			assert.Equal(t, m, f.api.live)
			assert.Empty(t, f.temporal.started)

			_, err := f.stopSwitch.Lift(t.Context())
			require.NoError(t, err)
			f.see(m)
			assert.True(t, f.api.live.Held())
			assert.Len(t, f.temporal.started, 1)
		})
	}
}

func TestNeitherAStopNorAnUninstallElsewhereStopsHolds(t *testing.T) {
	withStarter(t, machine(), func(t *testing.T, f *fixture) {
		require.NoError(t, f.stopSwitch.Set(t.Context(), "ann", "an incident"))
		require.NoError(t, f.stopSwitch.SetUninstalled(t.Context(), "ann", "staging"))
		f.see(machine())
		assert.True(t, f.api.live.Held())
	})
}

func TestAnUnreadableSwitchCountsAsItLastWas(t *testing.T) {
	withStarter(t, machine(), func(t *testing.T, f *fixture) {
		require.NoError(t, f.stopSwitch.SetUninstalled(t.Context(), "ann", ""))
		f.see(machine())
		f.management.getErr = errAway
		f.see(machine())
		assert.False(t, f.api.live.Held())
	})
	withStarter(t, machine(), func(t *testing.T, f *fixture) {
		f.management.getErr = errAway
		f.see(machine())
		assert.True(t, f.api.live.Held(), "a switch that was never read counts as off")
	})
}

func TestAHeldDeletionIsCountedUntilItsMachineIsKnownToBeGone(t *testing.T) {
	m := machine(held, deleting)
	for name, successor := range map[string]teardown.Machine{
		"deleted":  {},
		"replaced": machine(func(m *teardown.Machine) { m.Target.UID = "uid-2" }),
	} {
		t.Run(name, func(t *testing.T) {
			withStarter(t, m, func(t *testing.T, f *fixture) {
				recount := func() float64 {
					f.recountHolds(t.Context())
					return f.metric("decom_held_deletions")
				}
				f.metrics.Saw(m)
				assert.EqualValues(t, 1, recount())
				assert.Zero(t, f.api.reads, "it was seen a moment ago")

				advance(time.Minute)
				assert.EqualValues(t, 1, recount(), "it still exists")
				f.api.live, f.api.readErr = successor, errAway
				assert.EqualValues(t, 1, recount(), "an error is not absence")
				f.api.readErr = nil
				assert.Zero(t, recount())
			})
		})
	}
}

func TestAStarterAtWorkServesMachinesAndSetsUpTemporal(t *testing.T) {
	withStarter(t, machine(held, deleting), func(t *testing.T, f *fixture) {
		ctx, cancel := context.WithCancel(t.Context())
		ended := make(chan error)
		go func() { ended <- f.follow(ctx) }()
		advance(time.Second)
		f.temporal.locked(func() {
			assert.Len(t, f.temporal.started, 1)
			assert.Len(t, f.temporal.schedules, 1)
			assert.Equal(t, 1, f.temporal.attributeChecks)
		})
		assert.EqualValues(t, 1, f.metric("decom_leader"))
		assert.EqualValues(t, 1, f.metric("decom_held_deletions"))

		cancel()
		require.NoError(t, <-ended)
		assert.Zero(t, f.metric("decom_leader"))
		assert.Zero(t, f.metric("decom_held_deletions"))
	})
}
