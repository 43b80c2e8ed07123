package steps

import (
	"time"

	"github.com/decom/decom/internal/step"
	"github.com/decom/decom/internal/teardown"
)

// helperTimeout is how long a helper's Pod that cannot be deleted delays the run. It holds up no Machine meanwhile.
const helperTimeout = time.Minute

// ReportStop adds to a Decision that ends its step what became of StopAPIServer.
func ReportStop(v *step.View, d step.Decision) step.Decision {
	stop := v.Inventory.APIServerStop
	switch {
	case !d.Ends() || stop == teardown.APIServerStop{}:
		return d
	case stop.GaveUp != "":
		return d.And(step.Note("its API server was not seen to stop first: " + stop.GaveUp))
	case stop.Seen.IsZero():
		return d.And(step.Note("its API server was not seen to stop first, since the run had to go on"))
	case stop.Lapsed(time.Now()):
		return d.And(step.Note("its API server was stopped, but may have come back after " + stop.Deadline().UTC().Format(time.RFC3339)))
	}
	return d.Amending(func(outcome teardown.Outcome) teardown.Outcome {
		outcome.Summary = "stopped its API server; " + outcome.Summary
		return outcome
	})
}

// DeleteHelpers deletes the Pods of StopAPIServer before a Decision ends its step. One that resists is left over.
func DeleteHelpers(v *step.View, d step.Decision) step.Decision {
	pods := v.Inventory.APIServerStop.Pods(v.Machine.Target)
	if len(pods) == 0 || !d.Ends() || v.Machine.ClusterEnding() != "" {
		return d
	}
	deleting := d
	for _, pod := range pods {
		deleting = deleting.After(step.DeleteHelper(pod))
	}
	return deleting.Catch(func(err error) step.Decision {
		if !teardown.HasReason(err, teardown.ReasonWorkloadAPI) {
			return step.Wait(err)
		}
		if teardown.Elapsed(&v.Clocks.HelperRemains) < helperTimeout {
			return step.Wait(&teardown.Waiting{For: "the deletion of the Pod that was to stop the API server", Cause: teardown.Cause(err)})
		}
		return d.Amending(func(outcome teardown.Outcome) teardown.Outcome {
			for _, pod := range pods {
				outcome.Leftovers = append(outcome.Leftovers, "pod/"+pod.Namespace+"/"+pod.Name)
			}
			outcome.State = teardown.LeftOver
			outcome.Summary += "; the Pod that was to stop its API server may remain (" + teardown.Cause(err) + "), so delete it in the workload cluster"
			return outcome
		})
	})
}
