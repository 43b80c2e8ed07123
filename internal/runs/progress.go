package runs

import (
	"fmt"
	"slices"
	"time"

	"go.temporal.io/api/enums/v1"
	failurepb "go.temporal.io/api/failure/v1"
	workflowpb "go.temporal.io/api/workflow/v1"
	"go.temporal.io/sdk/client"

	"github.com/decom/decom/internal/teardown"
)

const (
	// blockedFromAttempt lets a failure or two pass, as in a rolling upgrade, before a run asks for a person.
	blockedFromAttempt = 4
	// recoveryTime is how long an attempt must send heartbeats to count as sound. Temporal shows the last failure for
	// as long as the activity is pending, which can be hours.
	recoveryTime = 30 * time.Second
	// overdueAfter is how long after a parked step's last pass the next one is clearly late.
	overdueAfter = 30 * time.Second
)

// showActivity adds what only a pending activity knows to the outcome of its step.
func (r *Run) showActivity(activity *workflowpb.PendingActivityInfo) {
	step, failure := teardown.Step(activity.GetActivityType().GetName()), activity.GetLastFailure()
	outcome := r.Outcome(step)
	if current := r.Current(); current != nil && current.Step.Activity() == step {
		// All custom steps share an activity, and run one at a time.
		outcome = current
	}
	if outcome == nil && step == teardown.Finish && isFault(failure) {
		outcome = r.addFinish()
	}
	if outcome == nil {
		return
	}
	var progress teardown.Progress
	if activity.GetHeartbeatDetails() != nil && client.NewValue(activity.GetHeartbeatDetails()).Get(&progress) == nil {
		outcome.Summary, outcome.Blocker = progress.Detail, progress.Blocker
		outcome.WasBlockedBy, outcome.Blockages = progress.WasBlockedBy, progress.Blockages
	}
	switch kind := failure.GetApplicationFailureInfo().GetType(); {
	case isFault(failure):
		r.showFault(outcome, activity)
	case kind == teardown.Parked && !progress.Parked.At.IsZero():
		showParked(outcome, activity)
	case activity.GetState() != enums.PENDING_ACTIVITY_STATE_SCHEDULED:
	case kind == teardown.Queued && activity.GetNextAttemptScheduleTime() != nil:
		outcome.Summary = failure.GetMessage()
	case kind == teardown.OtherInstallation:
		outcome.Summary = "waiting for a worker of " + r.Installation.String()
	default:
		outcome.Summary = "waiting for a worker"
	}
	if outcome.Blocker != nil {
		outcome.State = teardown.Blocked
	}
}

// showParked takes what the step waits for from its last attempt's failure, since a parked step sends no heartbeat for a
// change of wording. Temporal drops the details of a failure that is too large.
func showParked(outcome *teardown.Outcome, activity *workflowpb.PendingActivityInfo) {
	var latest teardown.Progress
	if details := activity.GetLastFailure().GetApplicationFailureInfo().GetDetails(); details != nil && client.NewValue(details).Get(&latest) == nil {
		outcome.Summary, outcome.Blocker = latest.Detail, latest.Blocker
	}
	outcome.Parked = true
	if activity.GetState() == enums.PENDING_ACTIVITY_STATE_SCHEDULED && time.Since(activity.GetLastAttemptCompleteTime().AsTime()) > overdueAfter &&
		activity.GetNextAttemptScheduleTime() == nil {
		outcome.Summary = "waiting for a worker"
	}
}

// isFault tells a failure that another attempt may well repeat, such as a panic, from a change of worker or a wait.
func isFault(failure *failurepb.Failure) bool {
	application := failure.GetApplicationFailureInfo()
	return failure != nil && failure.GetTimeoutFailureInfo() == nil && failure.GetCanceledFailureInfo() == nil &&
		application.GetCategory() != enums.APPLICATION_ERROR_CATEGORY_BENIGN &&
		!slices.Contains([]string{teardown.Parked, teardown.Queued, teardown.OtherInstallation, teardown.WorkerStopping, teardown.Interrupted}, application.GetType())
}

// showFault keeps the attempt's number out of the blocker, so that the blocker does not change every second.
func (r *Run) showFault(outcome *teardown.Outcome, activity *workflowpb.PendingActivityInfo) {
	attempt, cause := activity.GetAttempt(), teardown.Clip(teardown.OneLine(activity.GetLastFailure().GetMessage()), 500)
	if kind := activity.GetLastFailure().GetApplicationFailureInfo().GetType(); kind != "" {
		cause = teardown.Clip(kind, 100) + ": " + cause
	}
	history := fmt.Sprintf("attempt %d; the one before failed with %s", attempt, cause)
	recovered := activity.GetState() != enums.PENDING_ACTIVITY_STATE_SCHEDULED && activity.GetLastStartedTime() != nil &&
		activity.GetLastHeartbeatTime().AsTime().Sub(activity.GetLastStartedTime().AsTime()) >= recoveryTime
	switch {
	case recovered && outcome.Summary != "":
		outcome.Summary += " (" + history + ")"
	case recovered || attempt < blockedFromAttempt:
		outcome.Summary = history
	default:
		outcome.Summary = fmt.Sprintf("attempt %d", attempt)
		outcome.Blocker = &teardown.Blocker{
			Reason: teardown.ReasonUnexpected, What: fmt.Sprintf("activity %s keeps failing with %s", outcome.Step, cause),
			Fix: "read the workers' log, and check that all of them run the starter's version of decom; or " + teardown.ReleaseHint(r.Machine),
		}
	}
}

// showWorkflowTask blocks a run whose workflow code keeps failing. Temporal's description has the count, but not the
// failure.
func (r *Run) showWorkflowTask(task *workflowpb.PendingWorkflowTaskInfo) {
	if task.GetAttempt() < blockedFromAttempt {
		return
	}
	outcome := r.Current()
	if next := slices.IndexFunc(r.Steps, func(o teardown.Outcome) bool { return o.State == teardown.Pending }); outcome == nil && next >= 0 {
		outcome = &r.Steps[next]
		outcome.Started = r.lastChange()
	}
	if outcome == nil {
		outcome = r.addFinish()
	}
	outcome.State, outcome.Summary = teardown.Blocked, fmt.Sprintf("attempt %d", task.GetAttempt())
	outcome.Blocker = &teardown.Blocker{
		Reason: teardown.ReasonUnexpected, What: "the run's workflow task keeps failing, as after a panic or a history that the workers cannot replay",
		Fix: fmt.Sprintf("read the failure in the workers' log or in `temporal workflow show -w %s`, and run workers of the version that began the run, or a later one; or %s",
			r.WorkflowID, teardown.ReleaseHint(r.Machine)),
	}
}

// addFinish adds the run's last activity to its steps. The report leaves it out, so a fault there would not show.
func (r *Run) addFinish() *teardown.Outcome {
	r.Steps = append(r.Steps, teardown.Outcome{Step: teardown.Finish, State: teardown.Running, Started: r.lastChange()})
	return &r.Steps[len(r.Steps)-1]
}

// lastChange returns when the latest step ended, or else when the run began.
func (r *Run) lastChange() time.Time {
	last := r.Started
	for _, step := range r.Steps {
		if step.Finished.After(last) {
			last = step.Finished
		}
	}
	return last
}
