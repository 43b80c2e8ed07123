package activities

import (
	"context"
	"errors"
	"slices"
	"time"

	"go.temporal.io/api/enums/v1"
	"go.temporal.io/sdk/activity"
	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/temporal"

	"github.com/decom/decom/internal/notify"
	"github.com/decom/decom/internal/teardown"
	"github.com/decom/decom/internal/webhook"
)

// rolloutTime is how long workers may disagree about the receivers. After that, a message for one that this worker lacks
// is dropped.
const rolloutTime = 10 * time.Minute

// dispatch hands a notification to Temporal, which refuses one that it has already.
func (a *Activities) dispatch(ctx context.Context, notification teardown.Notification, from teardown.Installation) error {
	ctx, cancel := context.WithTimeout(ctx, signalTimeout)
	defer cancel()
	info := activity.GetInfo(ctx)
	notification.Link = teardown.Link(a.UIAddress, info.Namespace, notification.WorkflowID, notification.RunID)
	dispatch := teardown.Dispatch{Notification: notification, Receivers: a.NotifySecrets, Installation: from}
	_, err := activity.GetClient(ctx).ExecuteWorkflow(ctx, client.StartWorkflowOptions{
		ID: dispatch.WorkflowID(), TaskQueue: teardown.WorkflowQueue(info.TaskQueue), WorkflowIDReusePolicy: enums.WORKFLOW_ID_REUSE_POLICY_REJECT_DUPLICATE,
		WorkflowTaskTimeout: teardown.WorkflowTaskTimeout, Priority: temporal.Priority{PriorityKey: teardown.BackgroundPriority},
		StaticSummary: "Notification: " + string(notification.Event),
	}, teardown.Notify, dispatch)
	return err
}

// issueReceipt comes before the run's last activity ends, so that no crash loses it. One may log it twice.
func (a *Activities) issueReceipt(ctx context.Context, in teardown.StepInput) error {
	if len(a.NotifySecrets) > 0 {
		if err := a.dispatch(ctx, teardown.NotifyOfEnd(*in.Receipt), in.Installation); err != nil {
			return handBack("the receipt could not be handed to Temporal", teardown.Interrupted, err)
		}
	}
	a.Logger.Info("Receipt", "machine", in.Machine.String(), "receipt", *in.Receipt)
	return nil
}

// notifyIfDue tells people of a blocker that lasts.
func (s *attempt) notifyIfDue(ctx context.Context) {
	if len(s.NotifySecrets) == 0 {
		return
	}
	now := time.Now()
	_, state := s.heartbeat.update(func(state *teardown.Progress) { state.Notices = state.Notices.Following(*state, s.NotifyAfter, now) })
	known := s.known.Load()
	if known == nil || !state.Notices.Due(state.Blocker, s.NotifyAfter, now) {
		return
	}
	runID := activity.GetInfo(ctx).WorkflowExecution.RunID
	if err := s.dispatch(ctx, teardown.NotifyOfBlocker(s.input.Machine, runID, *known, s.name, *state.Blocker, now), s.input.Installation); err != nil {
		s.Logger.Debug("Could not hand a notification to Temporal yet", "machine", s.input.Machine.String(), "error", err.Error())
		return
	}
	s.heartbeat.update(func(after *teardown.Progress) {
		after.Notices.Sent = append(slices.Clip(after.Notices.Sent), state.Blocker.Reason)
	})
}

// deliver makes one attempt. It takes the receiver's name from Temporal only if this worker's own configuration has it too.
func (a *Activities) deliver(ctx context.Context, in teardown.Delivery) error {
	if err := a.handBackForeign(ctx, in.Installation); err != nil {
		return err
	}
	if !slices.Contains(a.NotifySecrets, in.Receiver) {
		return temporal.NewApplicationErrorWithOptions("the receiver is not in this worker's notifySecrets", undelivered, temporal.ApplicationErrorOptions{
			Category: temporal.ApplicationErrorCategoryBenign, NonRetryable: time.Since(activity.GetInfo(ctx).ScheduledTime) > rolloutTime,
		})
	}
	receiver, err := notify.Read(ctx, a.Management, a.systemNamespace(), in.Receiver)
	if err == nil && receiver.Wants(in.Notification.Event) {
		err = receiver.Deliver(ctx, in.Notification)
	}
	if err == nil {
		return nil
	}
	a.Logger.Warn("A notification was not delivered, and will be tried again", "receiver", in.Receiver, "machine", in.Notification.Machine.String(), "error", err.Error())
	options := temporal.ApplicationErrorOptions{Category: temporal.ApplicationErrorCategoryBenign}
	if failure, ok := errors.AsType[*webhook.Failure](err); ok {
		options.NextRetryDelay = failure.RetryAfter
	}
	return temporal.NewApplicationErrorWithOptions(err.Error(), undelivered, options)
}

// undelivered is the type of a delivery's failure.
const undelivered = "Undelivered"
