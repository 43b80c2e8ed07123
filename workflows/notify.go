package workflows

import (
	"errors"
	"time"

	"go.temporal.io/sdk/temporal"
	"go.temporal.io/sdk/workflow"

	"github.com/decom/decom/internal/teardown"
)

// NotifyName is the workflow type that carries one notification. It is no part of the run that it tells of, so a
// receiver that is down keeps no run open.
const NotifyName = teardown.Notify

const (
	// deliveryTimeout covers one request, and is how long a killed worker delays a message.
	deliveryTimeout = 30 * time.Second
	// A message is tried for deliveryLife, at most longestDeliveryGap apart.
	deliveryLife       = 7 * 24 * time.Hour
	longestDeliveryGap = time.Minute
)

// notify delivers to all receivers side by side, so that none waits for another.
func notify(ctx workflow.Context, dispatch teardown.Dispatch) error {
	var deliveries []workflow.Future
	for _, receiver := range dispatch.Receivers {
		options := workflow.WithActivityOptions(ctx, workflow.ActivityOptions{
			StartToCloseTimeout: deliveryTimeout, ScheduleToCloseTimeout: deliveryLife,
			RetryPolicy: &temporal.RetryPolicy{InitialInterval: jitter(ctx, firstRetry), BackoffCoefficient: 2, MaximumInterval: jitter(ctx, longestDeliveryGap)},
			Summary:     teardown.Markdown("Deliver to `" + teardown.Clip(receiver, 100) + "`"),
		})
		delivery := teardown.Delivery{Notification: dispatch.Notification, Receiver: receiver, Installation: dispatch.Installation}
		deliveries = append(deliveries, workflow.ExecuteActivity(options, teardown.Deliver, delivery))
	}
	var failures []error
	for _, delivery := range deliveries {
		failures = append(failures, delivery.Get(ctx, nil))
	}
	err := errors.Join(failures...)
	if err != nil {
		workflow.GetLogger(ctx).Error("Gave up on a notification", "machine", dispatch.Notification.Machine.String(), "error", err.Error())
	}
	return err
}
