package cli

import (
	"context"
	"fmt"
	"io"
	"strings"

	"github.com/decom/decom/internal/runs"
	"github.com/decom/decom/internal/teardown"
)

// removeSchedules deletes the sweep's Schedules, or in a dry run looks for them, and says what it did. An uninstall
// must work with Temporal down, so a fault is only reported.
func (u *uninstallCommand) removeSchedules(ctx context.Context, stderr io.Writer, cluster managementCluster) []string {
	ctx, cancel := context.WithTimeout(ctx, temporalTimeout)
	defer cancel()
	// A starter of an older version named its Schedule after the configured task queue.
	ids := []string{runs.ScheduleID(u.settings.TaskQueue)}
	var lines []string
	if id, err := cluster.installation.ID(ctx); err == nil {
		ids = append([]string{runs.ScheduleID(id.Queue(u.settings.TaskQueue))}, ids...)
	} else {
		lines = append(lines, fmt.Sprintf("The Schedule whose ID starts with %s- stays, since the rest of its ID is unknown: %s.", ids[0], teardown.Cause(err)))
	}
	temporal, err := u.connectTemporal(ctx, stderr)
	if err != nil {
		return append(lines, scheduleStays(ids, temporal, err))
	}
	defer temporal.Close()
	remove, verb := runs.DeleteSchedule, "Deleted"
	if u.dryRun {
		remove, verb = runs.HasSchedule, "Would delete"
	}
	for _, id := range ids {
		if found, err := remove(ctx, temporal, id); err != nil {
			lines = append(lines, scheduleStays([]string{id}, temporal, err))
		} else if found {
			lines = append(lines, fmt.Sprintf("%s the sweep's Schedule %s.", verb, id))
		}
	}
	if len(lines) == 0 {
		return []string{fmt.Sprintf("Temporal namespace %s at %s has no Schedule %s. If the starter had another task queue, give that with --task-queue.",
			temporal.options.Namespace, temporal.options.HostPort, ids[0])}
	}
	return lines
}

func scheduleStays(ids []string, temporal temporalConnection, err error) string {
	commands := make([]string, len(ids))
	for i, id := range ids {
		commands[i] = "temporal schedule delete --schedule-id " + id
		if namespace := temporal.options.Namespace; namespace != "" {
			commands[i] += " --namespace " + namespace
		}
	}
	cause, _, _ := strings.Cut(err.Error(), ". Fix: ")
	return fmt.Sprintf("The sweep's Schedule stays: %s. Fix: run `%s`.", cause, strings.Join(commands, "` and, if an older decom made one, `"))
}
