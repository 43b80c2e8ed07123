package step_test

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/decom/decom/internal/machines"
	"github.com/decom/decom/internal/remote"
	"github.com/decom/decom/internal/step"
	"github.com/decom/decom/internal/teardown"
)

// sameForEachStep returns complete entries for a removal.
func sameForEachStep(decide step.Func) map[teardown.Step]step.Step {
	skip := func(_ context.Context, _ *step.View, by string) step.Decision { return step.Skip(by) }
	entries := map[teardown.Step]step.Step{teardown.Finish: {Decide: decide}}
	for _, name := range append(teardown.Steps(), teardown.Custom) {
		entries[name] = step.Step{Decide: decide, Skip: skip}
	}
	return entries
}

func always(d step.Decision) step.Func {
	return func(context.Context, *step.View) step.Decision { return d }
}

func TestASetHasExactlyItsTriggersSteps(t *testing.T) {
	type entries = map[teardown.Step]step.Step
	decide := always(step.Skip("nothing to do"))
	for want, change := range map[string]func(entries){
		"step drain has no entry":       func(e entries) { delete(e, teardown.Drain) },
		"step finish has no entry":      func(e entries) { delete(e, teardown.Finish) },
		"step drain can be skipped":     func(e entries) { e[teardown.Drain] = step.Step{Decide: decide} },
		"a deletion has no step assess": func(e entries) { e[teardown.Assess] = step.Step{Decide: decide} },
	} {
		all := sameForEachStep(decide)
		change(all)
		_, err := step.NewSet(teardown.Deletion, all)
		assert.ErrorContains(t, err, want)
	}
}

// watches counts the watches that a runner starts.
type watches struct {
	remote.Cluster
	onMachine, onNode int
	drain             remote.Drain
}

type machineWatches struct {
	planMachines
	count *int
}

func (m machineWatches) Watch(context.Context, teardown.Machine, func()) { *m.count++ }

func (machineWatches) Edit(context.Context, *teardown.Machine, machines.Edit) error { return nil }

func (w *watches) Watch(context.Context, string, func()) { w.onNode++ }
func (*watches) Close()                                  {}

// begin starts a step of a deleting Machine, on a runner whose every step decides the same.
func begin(t *testing.T, name teardown.Step, decide step.Func) (*step.Execution, *watches) {
	return resume(t, name, teardown.Progress{}, decide)
}

// resume is begin from an earlier attempt's progress.
func resume(t *testing.T, name teardown.Step, last teardown.Progress, decide step.Func) (*step.Execution, *watches) {
	world, runner := newPlanWorld(t, func(w *planWorld) {
		w.machine.Mode, w.machine.DeletedAt, w.traits.PollInterval = teardown.ModeEnforce, time.Now(), 3*time.Second
	})
	set, err := step.NewSet(teardown.Deletion, sameForEachStep(decide))
	require.NoError(t, err)
	started := &watches{}
	runner.Sets = step.Sets{Removal: map[teardown.MachineAPI]step.Set{teardown.ClusterAPI: set}}
	runner.Machines = machineWatches{planMachines{world: world}, &started.onMachine}
	runner.Dial = func(context.Context, teardown.Target) (remote.Cluster, error) { return started, nil }
	input := teardown.StepInput{Request: teardown.Request{Machine: world.machine.Target, Trigger: teardown.Deletion}}
	return runner.Begin(name, input, last, func(teardown.Progress) {}), started
}

func TestOnlyAStepThatFollowsAWorkerMachinesDrainWaitsBeforeItsFirstPass(t *testing.T) {
	for name, c := range map[string]struct {
		change func(*teardown.StepInput, *teardown.Progress)
		waits  bool
	}{
		"as it is":          {func(*teardown.StepInput, *teardown.Progress) {}, true},
		"a control plane":   {func(in *teardown.StepInput, _ *teardown.Progress) { in.Inventory.ControlPlane = true }, false},
		"no drain of decom": {func(in *teardown.StepInput, _ *teardown.Progress) { in.Inventory.DrainReleased = false }, false},
		"an intervention":   {func(in *teardown.StepInput, _ *teardown.Progress) { in.Intervention = &teardown.Intervention{} }, false},
		"a later attempt":   {func(_ *teardown.StepInput, last *teardown.Progress) { last.Awaited = "it" }, false},
	} {
		world, runner := newPlanWorld(t, func(*planWorld) {})
		entries := sameForEachStep(always(step.Skip("nothing to do")))
		destroy := entries[teardown.DestroyVM]
		destroy.FollowsInfraDeletion = true
		entries[teardown.DestroyVM] = destroy
		set, err := step.NewSet(teardown.Deletion, entries)
		require.NoError(t, err)
		runner.Sets = step.Sets{Removal: map[teardown.MachineAPI]step.Set{teardown.ClusterAPI: set}}
		input, last := teardown.StepInput{Request: teardown.Request{Machine: world.machine.Target, Trigger: teardown.Deletion}}, teardown.Progress{}
		input.Inventory.DrainReleased, input.Inventory.Infra.UID = true, "infra"
		c.change(&input, &last)
		assert.Equal(t, c.waits, runner.Begin(teardown.DestroyVM, input, last, func(teardown.Progress) {}).WaitsFirst(), name)
		assert.False(t, runner.Begin(teardown.DeleteNICs, input, last, func(teardown.Progress) {}).WaitsFirst(), name)
	}
}

func TestAStepThatItsRunLacksStopsTheRun(t *testing.T) {
	execution, _ := begin(t, teardown.Assess, always(step.Skip("nothing to do")))
	result, err := execution.Pass(t.Context())
	require.NoError(t, err)
	assert.True(t, result.Stop)
	assert.Contains(t, result.Outcome.Summary, "has no step assess")
}

func TestAStepThatNeverDecidesDoesNotSpin(t *testing.T) {
	execution, _ := begin(t, teardown.Drain, always(step.Decision{}))
	_, err := execution.Pass(t.Context())
	require.ErrorContains(t, err, "neither ends nor waits")
	assert.Equal(t, teardown.ReasonUnexpected, execution.Unfinished().Unfinished.Blocker.Reason)
}

func TestTheDelayBeforeTheNextPass(t *testing.T) {
	waiting, blocked := teardown.Wait("it"), teardown.Block(teardown.ReasonQuorum, "it", "wait")
	askCloud := func(ctx context.Context, v *step.View) { _, _ = v.VM(ctx) }
	for name, c := range map[string]struct {
		waited          time.Duration
		look            func(context.Context, *step.View)
		why             error
		atLeast, atMost time.Duration
	}{
		"a new blocker":               {why: blocked, atMost: 200 * time.Millisecond},
		"a blocker that has lasted":   {waited: 20 * time.Second, why: blocked, atMost: 5 * time.Second},
		"a blocker of hours":          {waited: time.Hour, why: blocked, atMost: 10 * time.Second},
		"a wait that a watch reports": {why: waiting, atMost: time.Second},
		"a wait with a known end":     {waited: time.Hour, why: &teardown.Waiting{AtMost: time.Second}, atMost: time.Second},
		"a race that was lost":        {look: askCloud, why: teardown.ErrChanged, atMost: step.EventDelay},
		"a first look at the cloud":   {look: askCloud, why: waiting, atLeast: time.Second, atMost: time.Second},
		"hours of looks at the cloud": {waited: time.Hour, look: askCloud, why: waiting, atLeast: 24 * time.Second, atMost: 24 * time.Second},
		"a timeout that is near": {waited: time.Hour, why: blocked, atMost: 2 * time.Second, look: func(_ context.Context, v *step.View) {
			v.LookAgainBy(time.Now().Add(2 * time.Second))
			v.LookAgainBy(time.Now().Add(5 * time.Second))
		}},
		"a wait for the InfraMachine": {why: waiting, atMost: 5 * time.Second, look: func(_ context.Context, v *step.View) { v.WatchOnlyInfraDeletion() }},
		"a back-off":                  {why: blocked, atLeast: time.Second, atMost: time.Second, look: func(_ context.Context, v *step.View) { v.BackOff(time.Second) }},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				execution, _ := begin(t, teardown.DestroyVM, func(ctx context.Context, v *step.View) step.Decision {
					if c.look != nil {
						c.look(ctx, v)
					}
					return step.Wait(c.why)
				})
				time.Sleep(c.waited)
				_, err := execution.Pass(t.Context())
				require.ErrorIs(t, err, c.why)
				atLeast, atMost := execution.Delay()
				assert.Equal(t, []time.Duration{c.atLeast, c.atMost}, []time.Duration{atLeast, atMost})
			})
		})
	}
}

func TestEachWatchIsStartedOnceAndOnlyWhenNeeded(t *testing.T) {
	watchNode := false
	execution, started := begin(t, teardown.Drain, func(_ context.Context, v *step.View) step.Decision {
		if watchNode {
			v.WatchNode()
		}
		return step.Wait(teardown.Wait("it"))
	})
	for _, wantOnNode := range []int{0, 1, 1} {
		_, err := execution.Pass(t.Context())
		require.Error(t, err)
		execution.Watch(t.Context(), func() {})
		assert.Equal(t, []int{1, wantOnNode}, []int{started.onMachine, started.onNode})
		watchNode = true
	}
}
