package starter

import (
	"context"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/decom/decom/internal/outage"
	"github.com/decom/decom/internal/teardown"
)

// loseTemporal begins an outage, for a starter that fails open after a minute.
func (f *fixture) loseTemporal() {
	f.FailOpenAfter = time.Minute
	f.temporal.setErr(errAway)
	go f.temporalOutage.Watch(f.t.Context(), func(ctx context.Context) error { return outage.Probe(ctx, f.temporal) })
}

// assertUntouched shows that a cached reading leads to no release, whatever else it leads to.
func (f *fixture) assertUntouched(cached teardown.Machine) {
	f.t.Helper()
	before := f.api.live
	again, err := f.handle(f.t.Context(), cached)
	assert.True(f.t, again > 0 || err != nil || cached.Moving || !cached.Deleting(), "the starter must come back to a held deletion")
	assert.Equal(f.t, before, f.api.live)
	assert.Zero(f.t, f.metric("decom_fail_open_releases_total"))
}

func TestAWorkerMachineIsReleasedOnceTemporalHasBeenAwayLongEnough(t *testing.T) {
	m := machine(held, marked, deleting, begun)
	withStarter(t, m, func(t *testing.T, f *fixture) {
		f.loseTemporal()
		advance(time.Minute - time.Second)
		f.assertUntouched(m)

		advance(time.Second)
		assert.Zero(t, f.see(m))
		want := machine(deleting)
		want.Record.Released = time.Now().UTC()
		assert.Equal(t, want, f.api.live)
		assert.EqualValues(t, 1, f.metric("decom_fail_open_releases_total"))
	})
}

func TestABreakInTheOutageBeginsTheWaitAgain(t *testing.T) {
	m := machine(held, deleting)
	withStarter(t, m, func(_ *testing.T, f *fixture) {
		f.loseTemporal()
		advance(50 * time.Second)
		f.temporal.setErr(nil)
		advance(time.Second)
		f.temporal.setErr(errAway)
		advance(50 * time.Second)
		f.assertUntouched(m)
	})
}

func TestOnlyADeletingWorkerMachineFailsOpen(t *testing.T) {
	for name, exempt := range map[string]change{
		"a control plane":                     controlPlane,
		"a control plane by its InfraMachine": func(m *teardown.Machine) { m.Infra.ControlPlane = true },
		"a control plane by its record":       func(m *teardown.Machine) { m.Record.Inventory.ControlPlane = true },
		"a live Machine":                      func(m *teardown.Machine) { m.DeletedAt = time.Time{} },
		"a record that cannot be read":        func(m *teardown.Machine) { m.BadRecord = errAway },
		"a paused Machine":                    paused,
		"a Machine that is being moved":       moving,
	} {
		t.Run(name, func(t *testing.T) {
			m := machine(held, deleting, exempt)
			withStarter(t, m, func(_ *testing.T, f *fixture) {
				f.loseTemporal()
				advance(2 * time.Minute)
				f.assertUntouched(m)
				// This cached reading lacks the exemption, which only the live one shows.
				f.assertUntouched(machine(held, deleting))
			})
		})
	}
}

func TestNothingFailsOpenWithoutTheSettingOrInDoubt(t *testing.T) {
	for name, prevent := range map[string]func(*fixture){
		"the setting is off":             func(f *fixture) { f.FailOpenAfter = 0 },
		"the stop switch is on":          func(f *fixture) { require.NoError(f.t, f.stopSwitch.Set(f.t.Context(), "ann", "an incident")) },
		"the stop switch cannot be read": func(f *fixture) { f.management.getErr = errAway },
		"the Machine cannot be read":     func(f *fixture) { f.api.readErr = errAway },
		"the Machine has just changed":   func(f *fixture) { f.api.editErr = teardown.ErrChanged },
		"the Machine cannot be written":  func(f *fixture) { f.api.editErr = errAway },
	} {
		t.Run(name, func(t *testing.T) {
			m := machine(held, marked, deleting)
			withStarter(t, m, func(_ *testing.T, f *fixture) {
				f.loseTemporal()
				advance(2 * time.Minute)
				prevent(f)
				f.assertUntouched(m)
			})
		})
	}
}

func failedCheck(m *teardown.Machine) {
	m.Health.Request, m.Health.CheckFailed, m.Health.Owner = "request-1", true, "MachineSet md"
}

func TestAStandingRequestIsHandedToTheOwnerOnceTemporalHasBeenAwayLongEnough(t *testing.T) {
	m := machine(held, failedCheck)
	withStarter(t, m, func(t *testing.T, f *fixture) {
		f.loseTemporal()
		advance(time.Minute - time.Second)
		f.assertUntouched(m)

		advance(time.Second)
		f.see(m)
		assert.True(t, f.api.live.Health.OwnerAsked)
		assert.True(t, f.api.live.Held(), "its deletion fails open by itself")
	})
}

func TestNoRequestIsHandedOverThatARunWouldHoldBack(t *testing.T) {
	for name, exempt := range map[string]change{
		"a control plane":     controlPlane,
		"a paused Machine":    paused,
		"an operator's pause": func(m *teardown.Machine) { m.Record.Paused = true },
		"a missing approval":  func(m *teardown.Machine) { m.Health.Policy.RequireApproval = true },
		"no failed check":     func(m *teardown.Machine) { m.Health.CheckFailed = false },
		"no owner":            func(m *teardown.Machine) { m.Health.Owner = "" },
		"a reboot is under way": func(m *teardown.Machine) {
			m.Record.Remediation = teardown.RemediationState{Tries: 1, Sent: longAgo, Timeout: 100_000 * time.Hour}
		},
	} {
		t.Run(name, func(t *testing.T) {
			m := machine(held, failedCheck, exempt)
			withStarter(t, m, func(_ *testing.T, f *fixture) {
				f.loseTemporal()
				advance(2 * time.Minute)
				f.assertUntouched(m)
			})
		})
	}
}
