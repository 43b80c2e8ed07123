package runs

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	workflowpb "go.temporal.io/api/workflow/v1"
	"go.temporal.io/api/workflowservice/v1"
	"go.temporal.io/sdk/client"
	"golang.org/x/sync/errgroup"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/decom/decom/internal/teardown"
)

// concurrentReads keeps a list of hundreds of runs quick, and Temporal's rate limit far off.
const concurrentReads = 8

// Filter selects runs. It needs no search attribute of decom's.
type Filter struct {
	// IDPrefix starts the workflow ID.
	IDPrefix string
	// Cluster, if set, is the name of the Machines' cluster.
	Cluster string
	// Closed is how many closed runs to return, beside all open ones.
	Closed int
}

// List returns the newest runs that match, newest first.
func List(ctx context.Context, c client.Client, filter Filter) ([]Run, error) {
	if err := checkPrefix(filter.IDPrefix); err != nil {
		return nil, err
	}
	open, err := filter.search(ctx, c, "= 'Running'", -1)
	if err != nil {
		return nil, err
	}
	closed, err := filter.search(ctx, c, "!= 'Running'", filter.Closed)
	if err != nil {
		return nil, err
	}
	listed := slices.Concat(open, closed)
	all := make([]Run, len(listed))
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(concurrentReads)
	for i, info := range listed {
		// Temporal's list of runs lags and has no heartbeats, so the run is read directly.
		group.Go(func() error {
			run, err := Get(ctx, c, info.GetExecution().GetWorkflowId(), info.GetExecution().GetRunId())
			if errors.Is(err, ErrNone) {
				return nil
			}
			all[i] = run
			return err
		})
	}
	if err := group.Wait(); err != nil {
		return nil, err
	}
	all = slices.DeleteFunc(all, func(run Run) bool { return run.RunID == "" })
	slices.SortFunc(all, func(a, b Run) int { return cmp.Or(b.Started.Compare(a.Started), cmp.Compare(a.RunID, b.RunID)) })
	// A run that closed between the two searches is in both.
	return slices.CompactFunc(all, func(a, b Run) bool { return a.RunID == b.RunID }), nil
}

// OpenIDs returns the workflow IDs of the runs that Temporal lists as open. The list lags behind.
func OpenIDs(ctx context.Context, c client.Client) (sets.Set[string], error) {
	open, err := Filter{IDPrefix: teardown.WorkflowIDPrefix()}.search(ctx, c, "= 'Running'", -1)
	ids := sets.New[string]()
	for _, info := range open {
		ids.Insert(info.GetExecution().GetWorkflowId())
	}
	return ids, err
}

// Recent returns the runs on the first page of Temporal's list, in one request. They lack their live progress.
func Recent(ctx context.Context, c client.Client) ([]Run, error) {
	page, err := c.ListWorkflow(ctx, &workflowservice.ListWorkflowExecutionsRequest{
		Query: fmt.Sprintf("WorkflowId STARTS_WITH '%s'", teardown.WorkflowIDPrefix()), PageSize: 500,
	})
	var recent []Run
	for _, info := range page.GetExecutions() {
		if run, unreadable := assemble(info, nil); unreadable == nil {
			recent = append(recent, run)
		}
	}
	return recent, err
}

// Any reports whether Temporal lists a run, open or closed, whose workflow ID has this prefix.
func Any(ctx context.Context, c client.Client, idPrefix string) (bool, error) {
	if err := checkPrefix(idPrefix); err != nil {
		return false, err
	}
	page, err := c.ListWorkflow(ctx, &workflowservice.ListWorkflowExecutionsRequest{Query: fmt.Sprintf("WorkflowId STARTS_WITH '%s'", idPrefix), PageSize: 1})
	return len(page.GetExecutions()) > 0, err
}

// checkPrefix refuses what would break out of a query's quotes.
func checkPrefix(idPrefix string) error {
	if strings.ContainsAny(idPrefix, `'"\`) {
		return fmt.Errorf("%q is not made of Kubernetes names", idPrefix)
	}
	return nil
}

func (f Filter) search(ctx context.Context, c client.Client, status string, limit int) ([]*workflowpb.WorkflowExecutionInfo, error) {
	var found []*workflowpb.WorkflowExecutionInfo
	request := &workflowservice.ListWorkflowExecutionsRequest{
		Query: fmt.Sprintf("WorkflowId STARTS_WITH '%s' AND ExecutionStatus %s", f.IDPrefix, status), PageSize: 200,
	}
	for limit < 0 || len(found) < limit {
		page, err := c.ListWorkflow(ctx, request)
		if err != nil {
			return nil, err
		}
		for _, info := range page.GetExecutions() {
			if f.Cluster == "" || clusterOf(info) == f.Cluster {
				found = append(found, info)
			}
		}
		request.NextPageToken = page.GetNextPageToken()
		if len(request.NextPageToken) == 0 {
			break
		}
	}
	if limit >= 0 {
		found = found[:min(limit, len(found))]
	}
	return found, nil
}

func clusterOf(info *workflowpb.WorkflowExecutionInfo) string {
	run, _ := assemble(info, nil)
	return run.Machine.Cluster
}
