package check

import (
	"context"
	"fmt"
	"time"

	"go.temporal.io/api/enums/v1"
	"go.temporal.io/sdk/client"

	"github.com/decom/decom/internal/runs"
	"github.com/decom/decom/internal/teardown"
)

// pollLife is longer than one long poll. Temporal goes on listing a worker for minutes after its last poll.
const pollLife = 90 * time.Second

// Pollers finds out whether a worker serves the task queue.
func Pollers(ctx context.Context, temporal client.Client, queue string) Finding {
	description, err := temporal.DescribeTaskQueue(ctx, queue, enums.TASK_QUEUE_TYPE_ACTIVITY)
	if err != nil {
		return Fail(Workers, fmt.Errorf("describing task queue %q: %w", queue, err))
	}
	var workers []string
	for _, poller := range description.GetPollers() {
		if time.Since(poller.GetLastAccessTime().AsTime()) < pollLife {
			workers = append(workers, poller.GetIdentity())
		}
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
