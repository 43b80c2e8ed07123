package runs

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"
	"time"

	"go.temporal.io/api/workflowservice/v1"
	"go.temporal.io/sdk/client"

	"github.com/decom/decom/internal/teardown"
)

// pageTimeout bounds each request of a search, which as a whole takes as long as Temporal's retention makes it.
const pageTimeout = time.Minute

// Period selects the runs that ended in it. A zero time leaves that side open.
type Period struct{ Since, Until time.Time }

// Has reports whether a run has ended in the period. One that is open on both sides has open runs too.
func (p Period) Has(run Run) bool {
	return p == Period{} || !run.Open() && !run.Finished.Before(p.Since) && (p.Until.IsZero() || run.Finished.Before(p.Until))
}

// Each visits every run whose workflow ID has the prefix, as Temporal's list shows it: the latest to end first, and without
// live progress.
func Each(ctx context.Context, c client.Client, idPrefix string, period Period, visit func(Run) error) error {
	if err := checkPrefix(idPrefix); err != nil {
		return err
	}
	request := &workflowservice.ListWorkflowExecutionsRequest{Query: fmt.Sprintf("WorkflowId STARTS_WITH '%s'", idPrefix), PageSize: 200}
	for comparison, at := range map[string]time.Time{">=": period.Since, "<": period.Until} {
		if !at.IsZero() {
			request.Query += fmt.Sprintf(" AND CloseTime %s '%s'", comparison, at.UTC().Format(time.RFC3339Nano))
		}
	}
	for {
		call, cancel := context.WithTimeout(ctx, pageTimeout)
		page, err := c.ListWorkflow(call, request)
		cancel()
		if err != nil {
			return fmt.Errorf("listing runs: %w", err)
		}
		for _, info := range page.GetExecutions() {
			run, err := assemble(info, nil)
			if err == nil && period.Has(run) {
				err = visit(run)
			}
			if err != nil && !errors.Is(err, ErrNone) {
				return err
			}
		}
		if request.NextPageToken = page.GetNextPageToken(); len(request.NextPageToken) == 0 {
			return nil
		}
	}
}

// Has reports whether the run's machine had this Node name, VM ID or provider ID.
func (r Run) Has(id string) bool {
	known := []string{r.Node, r.ProviderID, path.Base("/" + r.ProviderID)}
	if r.Receipt != nil {
		known = append(known, r.Receipt.Machine.Node, r.Receipt.Machine.ProviderID, r.Receipt.Machine.VMID)
	} else if mark := r.Outcome(teardown.MarkDeleting); mark != nil {
		// The run of an older decom names its VM only in these words.
		if words := strings.Fields(mark.Summary); len(words) > 2 && words[0] == "recorded" && words[1] == "VM" {
			known = append(known, words[2])
		}
	}
	return id != "" && id != "/" && slices.ContainsFunc(known, func(name string) bool { return strings.EqualFold(name, id) })
}

// AsReceipt returns the receipt of a closed run that acted. One that was terminated, or that an older decom ran, has issued
// none, and gets one with only what its report shows.
func (r Run) AsReceipt() (_ teardown.Receipt, ok bool) {
	if r.Open() || r.Observed {
		return teardown.Receipt{}, false
	}
	if r.Receipt != nil {
		return *r.Receipt, true
	}
	if r.State == Aborted {
		r.Stopped = cmp.Or(r.Stopped, "the run was ended in Temporal")
	}
	receipt := teardown.NewReceipt(r.Report, teardown.Ending{
		WorkflowID: r.WorkflowID, RunID: r.RunID, Started: r.Started, Finished: r.Finished, Resumed: true,
		Inventory: teardown.Inventory{NodeName: r.Node, ProviderID: r.ProviderID, Cause: teardown.RunCause{Kind: teardown.ByUnknown, Owner: r.Owner}},
	})
	receipt.Machine.Role = r.Role
	return receipt, true
}
