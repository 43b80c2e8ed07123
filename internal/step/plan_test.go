package step_test

import (
	"cmp"
	"context"
	"log/slog"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/decom/decom/internal/cloud"
	"github.com/decom/decom/internal/machines"
	"github.com/decom/decom/internal/step"
	"github.com/decom/decom/internal/steps/sets"
	"github.com/decom/decom/internal/teardown"
)

// planWorld is one worker machine that never got a Node, and its cloud. Any call that it does not expect panics.
type planWorld struct {
	machine teardown.Machine
	traits  cloud.Traits
	vm      teardown.Power
	remains cloud.Remains
	fault   error
	asked   int
}

type planMachines struct {
	machines.API
	world *planWorld
}

func (p planMachines) Read(context.Context, teardown.Target) (teardown.Machine, error) {
	return p.world.machine, nil
}

type planCloud struct {
	cloud.Session
	world *planWorld
}

func (p planCloud) Traits() cloud.Traits { return p.world.traits }
func (planCloud) Close()                 {}

func (planCloud) Locate(context.Context, teardown.Machine) (teardown.Instance, error) {
	return teardown.Instance{ID: "vm-1"}, nil
}

func (p planCloud) Connect(context.Context, teardown.Instance) (cloud.Session, error) { return p, nil }

func (p planCloud) Inspect(context.Context) (teardown.Power, teardown.ObservedState, error) {
	p.world.asked++
	return p.world.vm, teardown.ObservedState{NICs: []string{"nic-1"}}, p.world.fault
}

func (p planCloud) Remains(context.Context) (cloud.Remains, error) { return p.world.remains, nil }

func newPlanWorld(t *testing.T, change func(*planWorld)) (*planWorld, *step.Runner) {
	w := &planWorld{vm: teardown.PowerOn, traits: cloud.Traits{Kind: "Box"}, machine: teardown.Machine{
		Target: teardown.Target{Namespace: "prod", Name: "m", UID: "uid"}, Infra: teardown.Infra{Ref: teardown.ObjectRef{Kind: "Box", Name: "m"}},
	}}
	change(w)
	all, err := sets.All()
	require.NoError(t, err)
	return w, &step.Runner{Sets: all, Machines: planMachines{world: w}, Clouds: []cloud.Provider{planCloud{world: w}}, ProviderGrace: time.Minute, Logger: slog.New(slog.DiscardHandler)}
}

// inWords is "state by actor: summary", or the blocker's reason.
func inWords(o *teardown.Outcome) string {
	if o.Blocker != nil {
		return string(o.Blocker.Reason)
	}
	return string(o.State) + " by " + cmp.Or(string(o.Actor), "nobody") + ": " + o.Summary
}

func TestAPlanSaysWhoWouldEndTheVM(t *testing.T) {
	onGardener := func(w *planWorld) { w.machine.Target.API, w.machine.Gardener.Holds = teardown.Gardener, true }
	for name, c := range map[string]struct {
		change func(*planWorld)
		want   string
	}{
		"a provider that goes first": {func(*planWorld) {}, "done by native: would give the provider 1m0s"},
		"a provider that is paused":  {func(w *planWorld) { w.traits.PauseToRemove = true }, "done by decom: would destroy VM vm-1"},
		"keys that cannot expunge":   {func(w *planWorld) { w.traits.PauseToRemove, w.remains.Unexpunged = true, true }, "left-over by nobody: would destroy VM vm-1, and then report"},
		"a rented server":            {func(w *planWorld) { w.traits.ProviderDestroys = true }, "stays rented"},
		"no adapter":                 {func(w *planWorld) { w.traits.Kind = "Other" }, "skipped by native: left to the provider"},
		"an unproven scope":          {func(w *planWorld) { w.vm = teardown.PowerUnlisted }, "left-over"},
		"another party's hook":       {func(w *planWorld) { w.machine.Holds.OthersTerminate = []string{"backup"} }, "ForeignHook"},
		"OpenShift":                  {func(w *planWorld) { w.machine.Target.API = teardown.OpenShift }, "done by native: would verify that the Machine API"},
		"Gardener":                   {onGardener, "done by native: would verify that the machine controller has destroyed VM vm-1"},
	} {
		t.Run(name, func(t *testing.T) {
			w, runner := newPlanWorld(t, c.change)
			plan, err := runner.Plan(t.Context(), w.machine.Target)
			require.NoError(t, err)
			assert.False(t, plan.Incomplete())
			assert.Contains(t, inWords(plan.Outcome(teardown.DestroyVM)), c.want)
		})
	}
}

func TestAPlanAsksACloudThatFailsOnlyOnce(t *testing.T) {
	w, runner := newPlanWorld(t, func(w *planWorld) { w.fault = teardown.Block(teardown.ReasonCloudDenied, "bad keys", "renew them") })
	plan, err := runner.Plan(t.Context(), w.machine.Target)
	require.NoError(t, err)
	assert.Equal(t, teardown.MarkDeleting, plan.FirstBlocked().Step)
	assert.Equal(t, "CloudDenied", inWords(plan.Outcome(teardown.DestroyVM)))
	assert.Equal(t, 1, w.asked)
}

func TestAPlanLooksPastAPause(t *testing.T) {
	w, runner := newPlanWorld(t, func(w *planWorld) { w.machine.Paused = "Cluster prod/demo" })
	plan, err := runner.Plan(t.Context(), w.machine.Target)
	require.NoError(t, err)
	assert.Equal(t, "Paused", inWords(plan.Outcome(teardown.MarkDeleting)))
	assert.Equal(t, teardown.Done, plan.Outcome(teardown.DestroyVM).State)
}

func TestAPlanStaysAwayFromTheCloudWhereARunWould(t *testing.T) {
	for why, change := range map[string]func(*planWorld){
		"released": func(w *planWorld) { w.machine.Record.Released = time.Now() },
		"a pool":   func(w *planWorld) { w.machine.Pooled = true },
		"moved":    func(w *planWorld) { w.machine.Target.API, w.machine.DeletedAt = teardown.Gardener, time.Now() },
	} {
		w, runner := newPlanWorld(t, change)
		plan, err := runner.Plan(t.Context(), w.machine.Target)
		require.NoError(t, err)
		assert.Contains(t, plan.Stopped, why)
		assert.Zero(t, w.asked, why)
	}
}

func TestAnObservedRunLooksOnlyAtWhatKubernetesAsksFor(t *testing.T) {
	for name, c := range map[string]struct {
		mode                 teardown.Mode
		deleting, infraGoing bool
		stopped              string
		asked                int
	}{
		"in time":      {mode: teardown.ModeObserve, deleting: true, asked: 1},
		"too late":     {mode: teardown.ModeObserve, deleting: true, infraGoing: true, stopped: "seen too late", asked: 1},
		"not deleting": {mode: teardown.ModeObserve, stopped: "nothing in Kubernetes asks"},
		"not opted in": {deleting: true, stopped: "not in mode observe"},
	} {
		t.Run(name, func(t *testing.T) {
			w, runner := newPlanWorld(t, func(w *planWorld) {
				if w.machine.Mode, w.machine.Infra.Gone = c.mode, c.infraGoing; c.deleting {
					w.machine.DeletedAt = time.Now()
				}
			})
			plan, err := runner.Observe(t.Context(), teardown.Observation{Request: teardown.Request{Machine: w.machine.Target, Trigger: teardown.Deletion}})
			require.NoError(t, err)
			assert.Equal(t, c.stopped == "", plan.Stopped == "")
			assert.Contains(t, plan.Stopped, c.stopped)
			assert.Equal(t, c.asked, w.asked)
		})
	}
}

func (planMachines) Claimant(context.Context, string, teardown.Target) (*teardown.Target, error) {
	return nil, nil
}

func TestAnObservedRunSaysWhatIsLeftOfAMachineThatIsGone(t *testing.T) {
	w, runner := newPlanWorld(t, func(w *planWorld) { w.machine.Mode, w.machine.Gone = teardown.ModeObserve, true })
	plan, err := runner.Observe(t.Context(), teardown.Observation{
		Request:  teardown.Request{Machine: w.machine.Target, Trigger: teardown.Deletion},
		Snapshot: teardown.Snapshot{Infra: w.machine.Infra.Ref},
	})
	require.NoError(t, err)
	assert.Contains(t, plan.Stopped, "the Machine was gone")
	assert.Equal(t, "skipped by nobody: not seen", inWords(plan.Outcome(teardown.Drain)))
	assert.Equal(t, "skipped by nobody: the cloud showed VM vm-1 as on", inWords(plan.Outcome(teardown.DestroyVM)))
}

func TestAPlanDoesNotGuessWhereTheCloudMakesItWait(t *testing.T) {
	w, runner := newPlanWorld(t, func(w *planWorld) { w.fault = teardown.Wait("the account's API limit") })
	plan, err := runner.Plan(t.Context(), w.machine.Target)
	require.NoError(t, err)
	assert.True(t, plan.Incomplete())
	assert.Equal(t, "pending by nobody: not known yet: waiting for the account's API limit", inWords(plan.Outcome(teardown.DestroyVM)))
}

func TestASurveyAsksTheCloudAboutTheVM(t *testing.T) {
	w, runner := newPlanWorld(t, func(w *planWorld) { w.vm = teardown.PowerOff })
	survey, err := runner.Survey(t.Context(), w.machine.Target)
	require.NoError(t, err)
	defer survey.Close()
	instance, vm, session, err := survey.Cloud(t.Context())
	require.NoError(t, err)
	assert.Equal(t, w.machine, survey.Machine())
	assert.Equal(t, []string{"nic-1"}, instance.Observed.NICs)
	assert.Equal(t, teardown.PowerOff, vm)
	assert.NotNil(t, session)
}
