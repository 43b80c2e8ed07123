package runs

import (
	"context"
	"fmt"

	"go.temporal.io/sdk/client"
)

// ScheduleID names the Schedule of the sweeps on a task queue. An installation's is that of its own queue.
func ScheduleID(queue string) string { return "decom-sweep:" + queue }

// HasSchedule reports whether Temporal has a Schedule.
func HasSchedule(ctx context.Context, c client.Client, id string) (bool, error) {
	_, err := c.ScheduleClient().GetHandle(ctx, id).Describe(ctx)
	if err != nil && !isNotFound(err) {
		return false, fmt.Errorf("reading Schedule %s: %w", id, err)
	}
	return err == nil, nil
}

// DeleteSchedule deletes a Schedule, and reports whether Temporal had it.
func DeleteSchedule(ctx context.Context, c client.Client, id string) (deleted bool, _ error) {
	handle := c.ScheduleClient().GetHandle(ctx, id)
	_, err := handle.Describe(ctx)
	if err == nil {
		err = handle.Delete(ctx)
	}
	if err != nil && !isNotFound(err) {
		return false, fmt.Errorf("deleting Schedule %s: %w", id, err)
	}
	return err == nil, nil
}
