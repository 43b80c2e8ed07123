package check

import (
	"context"
	"fmt"
	"time"

	"github.com/prometheus/common/model"
	"go.temporal.io/api/enums/v1"
	"go.temporal.io/api/workflowservice/v1"
	"go.temporal.io/sdk/client"

	"github.com/decom/decom/internal/runs"
	"github.com/decom/decom/internal/teardown"
)

// pollLife is longer than one long poll. Temporal goes on listing a worker for minutes after its last poll.
const pollLife = 90 * time.Second

// Pollers finds out whether a worker serves the task queue.
func Pollers(ctx context.Context, temporal client.Client, queue string) Finding {
	workers, err := pollers(ctx, temporal, queue, enums.TASK_QUEUE_TYPE_ACTIVITY)
	if err != nil {
		return Fail(Workers, fmt.Errorf("describing task queue %q: %w", queue, err))
	}
	if len(workers) == 0 {
		return Finding{Check: Workers, Result: Failed, Detail: fmt.Sprintf("no worker polls task queue %q", queue),
			Fix: "start `decom worker`, or give this command the workers' --task-queue"}
	}
	return Pass(Workers, fmt.Sprintf("task queue %q is polled by %s", queue, teardown.Some(workers)))
}

// OwnPollers finds out whether a worker of this installation's serves it. Any worker polls the configured task queue,
// but only the installation's own poll the one that carries its ID.
func OwnPollers(ctx context.Context, temporal client.Client, id teardown.Installation, configured string) Finding {
	own := Pollers(ctx, temporal, id.Queue(configured))
	if own.Result == Passed {
		return own
	}
	shared := Pollers(ctx, temporal, configured)
	if shared.Result != Passed {
		return shared
	}
	return Finding{
		Check: Workers, Result: Warning,
		Detail: fmt.Sprintf("%s; %s, but those workers are of an older version or of another installation, or have another --system-namespace", own.Detail, shared.Detail),
		Fix:    fmt.Sprintf("run `decom worker` of this version against this management cluster with --system-namespace %s, or give this command the workers' --system-namespace", id.Namespace),
	}
}

// Attributes only warns of search attributes that are missing, since runs go on without them.
func Attributes(ctx context.Context, temporal client.Client, namespace string) Finding {
	missing, err := runs.MissingAttributes(ctx, temporal)
	switch {
	case err != nil:
		return Fail(SearchAttributes, fmt.Errorf("querying runs: %w", err))
	case len(missing) > 0:
		return Finding{Check: SearchAttributes, Result: Warning, Detail: "runs cannot be searched by " + teardown.Some(missing),
			Fix: runs.AttributesFix(namespace, missing)}
	}
	return Pass(SearchAttributes, "all are registered")
}

func pollers(ctx context.Context, temporal client.Client, queue string, kind enums.TaskQueueType) (workers []string, _ error) {
	description, err := temporal.DescribeTaskQueue(ctx, queue, kind)
	for _, poller := range description.GetPollers() {
		if time.Since(poller.GetLastAccessTime().AsTime()) < pollLife {
			workers = append(workers, poller.GetIdentity())
		}
	}
	return workers, err
}

// RunsWorkflows reports whether any worker polls a task queue for workflows.
func RunsWorkflows(ctx context.Context, temporal client.Client, queue string) (bool, error) {
	workers, err := pollers(ctx, temporal, queue, enums.TASK_QUEUE_TYPE_WORKFLOW)
	return len(workers) > 0, err
}

// KeptFor shows how long Temporal keeps a closed run, and so its receipt.
func KeptFor(ctx context.Context, temporal client.Client, namespace string) Finding {
	description, err := temporal.WorkflowService().DescribeNamespace(ctx, &workflowservice.DescribeNamespaceRequest{Namespace: namespace})
	if err != nil {
		return Fail(Retention, fmt.Errorf("describing namespace %q: %w", namespace, err))
	}
	config := description.GetConfig()
	then := "to keep receipts for longer, store the workers' log or their notifications"
	if config.GetHistoryArchivalState() == enums.ARCHIVAL_STATE_ENABLED {
		then = "it then archives the history, which `decom history` does not read"
	}
	return Pass(Retention, fmt.Sprintf("Temporal keeps a closed run for %s; %s", model.Duration(config.GetWorkflowExecutionRetentionTtl().AsDuration()), then))
}

// overdue is how old a notification is that has had several attempts.
const overdue = 2 * time.Minute

// Undelivered warns of notifications that some receiver has long failed to take.
func Undelivered(ctx context.Context, temporal client.Client) []Finding {
	query := fmt.Sprintf("WorkflowType = '%s' AND ExecutionStatus = 'Running' AND StartTime < '%s'", teardown.Notify, time.Now().Add(-overdue).UTC().Format(time.RFC3339))
	// The check of the search attributes reports a Temporal that answers no query.
	waiting, _ := temporal.CountWorkflow(ctx, &workflowservice.CountWorkflowExecutionsRequest{Query: query})
	if waiting.GetCount() == 0 {
		return nil
	}
	return []Finding{{
		Check: Notifications, Result: Warning, Detail: teardown.Count(int(waiting.GetCount()), "notification") + " could not be delivered so far",
		Fix: "see why in the workers' log; they keep trying",
	}}
}
