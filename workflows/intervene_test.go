package workflows

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/mock"
	"github.com/stretchr/testify/require"
	sdkpb "go.temporal.io/api/sdk/v1"
	"go.temporal.io/sdk/activity"
	"go.temporal.io/sdk/temporal"
	"go.temporal.io/sdk/testsuite"

	"github.com/decom/decom/internal/teardown"
)

// stuckRun is a run that is stuck at one step, and a script of what happens to it, a minute apart.
type stuckRun struct {
	*fakeSteps
	clock time.Duration
	// mended lets the step end, and verdict is why interventions are refused. The script sets them while no activity runs.
	mended  bool
	verdict string
	// given is every input of the stuck step.
	given []teardown.StepInput
}

func stuckAt(stuck teardown.Step) *stuckRun {
	s := &stuckRun{fakeSteps: newFakeSteps()}
	s.during = func(step teardown.Step, result *teardown.StepResult) error {
		s.mu.Lock()
		defer s.mu.Unlock()
		if step != stuck {
			return nil
		}
		in := s.inputs[step]
		s.given = append(s.given, in)
		switch {
		case in.Intervention != nil && (s.verdict != "" || in.Intervention.Action == teardown.ActionApprove):
			*result = teardown.StepResult{Inventory: in.Inventory, Unfinished: &teardown.Progress{Affected: 7}, Refused: s.verdict}
		case in.Intervention != nil:
			result.Outcome = teardown.Skip("skipped by " + in.Intervention.By())
		case in.Pause != nil || !s.mended:
			return activity.ErrResultPending
		}
		return nil
	}
	return s
}

func (s *stuckRun) then(do func()) {
	s.clock += time.Minute
	s.env.RegisterDelayedCallback(do, s.clock)
}

type reply struct {
	rejected, failed error
	done             bool
}

func (s *stuckRun) ask(action teardown.Action, i teardown.Intervention) *reply {
	r := &reply{}
	s.then(func() {
		s.env.UpdateWorkflow(string(action), "", &testsuite.TestUpdateCallback{
			OnAccept:   func() {},
			OnReject:   func(err error) { r.rejected = err },
			OnComplete: func(_ any, err error) { r.failed, r.done = err, err == nil },
		}, i)
	})
	return r
}

// letEnd comes last in every script.
func (s *stuckRun) letEnd() {
	s.then(func() { s.mended = true })
	s.ask(teardown.ActionRetry, onCall(""))
}

func (s *stuckRun) details(t *testing.T) string {
	answer, err := s.env.QueryWorkflow("__temporal_workflow_metadata")
	require.NoError(t, err)
	var metadata sdkpb.WorkflowMetadata
	require.NoError(t, answer.Get(&metadata))
	return metadata.GetCurrentDetails()
}

func (s *stuckRun) signal(blocker *teardown.Blocker) {
	s.env.SignalWorkflow(teardown.BlockerSignal, teardown.BlockerUpdate{Step: teardown.Drain, Blocker: blocker})
}

// positions notes every change of the search attributes.
func (s *stuckRun) positions(t *testing.T, startedWithThem bool) *[]string {
	step, blocked := temporal.NewSearchAttributeKeyKeyword("DecomStep"), temporal.NewSearchAttributeKeyBool("DecomBlocked")
	if startedWithThem {
		require.NoError(t, s.env.SetTypedSearchAttributesOnStart(temporal.NewSearchAttributes(blocked.ValueSet(false))))
	}
	var seen []string
	s.env.OnUpsertTypedSearchAttributes(mock.Anything).Return(nil).Run(func(args mock.Arguments) {
		at, _ := args.Get(0).(temporal.SearchAttributes).GetKeyword(step)
		if is, _ := args.Get(0).(temporal.SearchAttributes).GetBool(blocked); is {
			at += " blocked"
		}
		seen = append(seen, at)
	}).Maybe()
	return &seen
}

func onCall(step teardown.Step) teardown.Intervention {
	return teardown.Intervention{Step: step, Who: "on-call", Why: "testing"}
}

func actionsOf(report teardown.Report) (actions []string) {
	for _, i := range report.Interventions {
		actions = append(actions, strings.TrimSpace(fmt.Sprintf("%s %s %s %s", i.Who, i.Action, i.Step, i.Refused)))
	}
	return actions
}

func TestAPausedRunGoesNoFurtherUntilItIsResumed(t *testing.T) {
	s := stuckAt(teardown.Drain)
	paused := s.ask(teardown.ActionPause, onCall(""))
	s.then(func() {
		s.mended = true
		assert.True(t, paused.done)
		assert.Contains(t, s.details(t), "**Paused** by on-call (testing)")
		assert.Contains(t, s.details(t), "| drain | paused |")
	})
	var refused []*reply
	for _, action := range []teardown.Action{teardown.ActionPause, teardown.ActionRetry, teardown.ActionSkip, teardown.ActionApprove} {
		refused = append(refused, s.ask(action, onCall(teardown.Drain)))
	}
	s.then(func() { assert.NotContains(t, s.started(), teardown.LeaveEtcd) })
	resumed := s.ask(teardown.ActionResume, teardown.Intervention{Who: "next-shift", Refused: "forged", Action: teardown.ActionSkip})
	report := s.report(t)

	for _, r := range refused {
		assert.ErrorContains(t, r.rejected, "`decom resume -n prod cp-1`")
	}
	assert.True(t, resumed.done)
	require.Len(t, s.given, 3)
	assert.Equal(t, "on-call", s.given[1].Pause.Who)
	assert.Nil(t, s.given[2].Pause)
	assert.Equal(t, []string{"on-call pause drain", "next-shift resume drain"}, actionsOf(report))
	assert.Equal(t, report.Outcome(teardown.Drain).Started.Add(time.Minute), report.Interventions[0].At)
	assert.False(t, report.Paused)
}

func TestACancelledRunFinishesThoughPaused(t *testing.T) {
	s := stuckAt(teardown.Drain)
	s.ask(teardown.ActionPause, onCall(""))
	s.then(s.env.CancelWorkflow)
	s.env.ExecuteWorkflow(DecommissionName, aDeletion)

	assert.True(t, temporal.IsCanceledError(s.env.GetWorkflowError()), s.env.GetWorkflowError())
	assert.Equal(t, teardown.Finish, s.order[len(s.order)-1])
	assert.Nil(t, s.inputs[teardown.Finish].Pause)
	assert.NotContains(t, s.order, teardown.LeaveEtcd)
}

func TestASkipEndsTheStepOnlyIfItsActivityAgrees(t *testing.T) {
	s := stuckAt(teardown.DetachLB)
	s.verdict = "it is the last backend"
	refused := s.ask(teardown.ActionSkip, onCall(teardown.DetachLB))
	s.then(func() {
		assert.NotContains(t, s.started(), teardown.Drain)
		s.verdict = ""
	})
	accepted := s.ask(teardown.ActionSkip, onCall(teardown.DetachLB))
	report := s.report(t)

	assert.ErrorContains(t, refused.failed, "it is the last backend")
	assert.True(t, accepted.done)
	require.Len(t, s.given, 4)
	assert.Nil(t, s.given[2].Intervention, "a refused intervention is not sent again")
	assert.Empty(t, s.given[2].Skipped)
	assert.Equal(t, 7, s.given[2].Progress.Affected)
	assert.Equal(t, []teardown.Step{teardown.DetachLB}, s.inputs[teardown.LeaveEtcd].Skipped)
	assert.Nil(t, s.inputs[teardown.LeaveEtcd].Intervention)
	assert.Equal(t, "skipped by on-call (testing)", report.Outcome(teardown.DetachLB).Summary)
	assert.Equal(t, []string{"on-call skip detach-lb it is the last backend", "on-call skip detach-lb"}, actionsOf(report))
	assert.True(t, s.inputs[teardown.Finish].Completed)
}

func TestAnApprovalIsHandedOverOnce(t *testing.T) {
	s := stuckAt(teardown.Assess)
	approved := s.ask(teardown.ActionApprove, onCall(""))
	s.letEnd()
	report := s.reportOf(t, aRemediation)

	assert.True(t, approved.done)
	require.Len(t, s.given, 4)
	assert.Equal(t, report.Interventions[0], *s.given[1].Intervention)
	assert.Nil(t, s.given[2].Intervention)
	assert.Equal(t, []string{"on-call approve assess", "on-call retry assess"}, actionsOf(report))
}

func TestARejectedUpdateSaysWhyAndDisturbsNothing(t *testing.T) {
	s := stuckAt(teardown.LeaveEtcd)
	replies := map[string]*reply{
		"quorum guard":       s.ask(teardown.ActionSkip, onCall(teardown.LeaveEtcd)),
		"is at leave-etcd":   s.ask(teardown.ActionSkip, onCall(teardown.DestroyVM)),
		"no such step":       s.ask(teardown.ActionSkip, onCall(teardown.Finish)),
		"needs a reason":     s.ask(teardown.ActionSkip, teardown.Intervention{Step: teardown.Drain, Who: "on-call", Why: " \n"}),
		"does not say who":   s.ask(teardown.ActionPause, teardown.Intervention{}),
		"shorten it":         s.ask(teardown.ActionPause, teardown.Intervention{Who: "on-call", Why: strings.Repeat("x", 501)}),
		"is not paused":      s.ask(teardown.ActionResume, onCall("")),
		"only a remediation": s.ask(teardown.ActionApprove, onCall("")),
	}
	s.letEnd()
	report := s.report(t)

	for phrase, r := range replies {
		assert.ErrorContains(t, r.rejected, phrase)
		assert.ErrorContains(t, r.rejected, "Fix: ")
	}
	assert.Len(t, s.given, 2)
	assert.Equal(t, []string{"on-call retry leave-etcd"}, actionsOf(report))
}

func TestEndlessRetriesLeaveRoomForAPause(t *testing.T) {
	s := stuckAt(teardown.Drain)
	var last *reply
	for range maxRetries + 1 {
		last = s.ask(teardown.ActionRetry, onCall(""))
	}
	paused := s.ask(teardown.ActionPause, onCall(""))
	s.then(func() { s.mended = true })
	s.ask(teardown.ActionResume, onCall(""))

	assert.Len(t, s.report(t).Interventions, maxRetries+2)
	assert.ErrorContains(t, last.rejected, "no more retries")
	assert.True(t, paused.done)
}

func TestTheUIShowsABlockerUntilItIsGone(t *testing.T) {
	s := stuckAt(teardown.Drain)
	seen := s.positions(t, true)
	s.then(func() {
		s.signal(&teardown.Blocker{Reason: teardown.ReasonEviction, What: "a webhook says [fix](https://x)\n|", Fix: "relax it", Skippable: true})
	})
	s.then(func() {
		for _, phrase := range []string{
			`**Blocked at drain:** a webhook says \[fix\](https\://x) \|`, "**Fix:** relax it", "`decom skip -n prod cp-1 drain --reason WHY`",
			"| detach-lb | done | did detach-lb (decom, 0.0 s) |", "| drain | blocked | Eviction |", "| destroy-vm | pending |",
		} {
			assert.Contains(t, s.details(t), phrase)
		}
		s.signal(nil)
	})
	s.then(func() { assert.NotContains(t, s.details(t), "locked") })
	s.letEnd()
	s.report(t)

	assert.Equal(t, []string{"mark-deleting", "detach-lb", "reboot", "drain", "drain blocked", "drain", "leave-etcd", "destroy-vm", "delete-nics"}, (*seen)[:9])
	assert.Equal(t, []string{"finish", "none"}, (*seen)[len(*seen)-2:])
}

func TestARunThatStartedWithoutAttributesSetsNone(t *testing.T) {
	s := stuckAt(teardown.Drain)
	seen := s.positions(t, false)
	s.then(func() { s.signal(&teardown.Blocker{Reason: teardown.ReasonEviction}) })
	s.letEnd()
	assert.Empty(t, s.report(t).Stopped)
	assert.Empty(t, *seen)
}

func TestABlockerThatFlapsForThirtyDaysKeepsTheHistoryShort(t *testing.T) {
	// A signal brings a workflow task of three events. A run that is never blocked has fewer than 100.
	const perSignal, smoothRun, month = 4, 100, 30 * 24 * time.Hour
	s := stuckAt(teardown.Drain)
	upserts, memos, signals := s.positions(t, true), 0, 0
	s.env.OnUpsertMemo(mock.Anything).Return(nil).Run(func(mock.Arguments) { memos++ })

	var lastSignal teardown.LastSignal
	for start := time.Now(); s.clock < month; s.clock += time.Second {
		// The worst blocker is always the opposite of what the run was last told.
		var blocker *teardown.Blocker
		if lastSignal.Digest == "" {
			blocker = &teardown.Blocker{Reason: teardown.ReasonEviction}
		}
		if now := start.Add(s.clock); lastSignal.Due(blocker, now) {
			lastSignal, signals = lastSignal.After(blocker, now), signals+1
			s.env.RegisterDelayedCallback(func() { s.signal(blocker) }, s.clock+time.Second)
		}
	}
	s.letEnd()
	s.report(t)

	events := smoothRun + perSignal*signals + len(*upserts) + memos
	t.Logf("%d signals, at most %d events", signals, events)
	assert.Greater(t, len(*upserts), signals, "every signal was heard")
	assert.Less(t, events, 2000)
}
