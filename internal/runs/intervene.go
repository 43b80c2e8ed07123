package runs

import (
	"context"
	"errors"
	"fmt"
	"time"

	"go.temporal.io/api/serviceerror"
	"go.temporal.io/sdk/client"
	sdk "go.temporal.io/sdk/temporal"

	"github.com/decom/decom/internal/teardown"
)

// workerTimeout covers a worker that has to replay the run first.
const workerTimeout = 5 * time.Second

// Intervene sends an operator's request to a run, and returns it as recorded once it is in effect. If the run turns
// it down, Refused is set beside the error. Unlike the rest of this package, it needs a worker.
func Intervene(ctx context.Context, c client.Client, run Run, request teardown.Intervention) (teardown.Intervention, error) {
	status := "`" + run.Machine.Command("status") + "`"
	ended := fmt.Errorf("its run has ended. Fix: see %s", status)
	switch {
	case run.Observed:
		return request, errors.New("decom only observes it, so there is nothing to intervene in. Fix: set decom.dev/mode=enforce to have decom act")
	case !run.Open():
		return request, ended
	}
	if err := awaitWorker(ctx, c, run); err != nil {
		return request, err
	}
	update, err := c.UpdateWorkflow(ctx, client.UpdateWorkflowOptions{
		WorkflowID: run.WorkflowID, RunID: run.RunID, UpdateName: string(request.Action), Args: []any{request},
		WaitForStage: client.WorkflowUpdateStageCompleted,
	})
	if err == nil {
		err = update.Get(ctx, &request)
	}
	var refusal *sdk.ApplicationError
	var denied *serviceerror.PermissionDenied
	switch {
	case err == nil:
		return request, nil
	case errors.As(err, &refusal) && refusal.Type() == teardown.RefusedError:
		request.Refused = refusal.Message()
		return request, errors.New("refused: " + request.Refused)
	case isNotFound(err):
		return request, ended
	case errors.As(err, &denied):
		return request, fmt.Errorf("the update is denied by Temporal: %w. Fix: use credentials that may write to its namespace", err)
	}
	return request, fmt.Errorf("sent, but not confirmed (%w), so it may still take effect. Fix: see %s", err, status)
}

// awaitWorker sends a query to find out whether a worker is alive. An update that nobody answers would stay with
// Temporal, and take effect whenever a worker returns.
func awaitWorker(ctx context.Context, c client.Client, run Run) error {
	ctx, cancel := context.WithTimeout(ctx, workerTimeout)
	defer cancel()
	if _, err := c.QueryWorkflow(ctx, run.WorkflowID, run.RunID, client.QueryTypeStackTrace); err != nil {
		return fmt.Errorf("no worker answers for its run (%w), so nothing was sent. Fix: start `decom worker` on the starter's task queue, or %s",
			err, teardown.ReleaseHint(run.Machine))
	}
	return nil
}
