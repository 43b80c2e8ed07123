// Package remediation has the steps that try to cure an unhealthy machine by a reboot, and otherwise have its owner
// replace it. The deletion that follows takes the run over.
package remediation

import (
	"context"
	"time"

	"github.com/decom/decom/internal/step"
	"github.com/decom/decom/internal/teardown"
)

// Set returns the steps.
func Set() (step.Set, error) {
	entries := map[teardown.Step]step.Step{
		teardown.Assess: {Decide: assess, Passed: func(a *step.Assumptions) {
			a.NothingFurther("depends on the choice between reboot and replacement")
		}},
		teardown.DetachLB:        {Decide: detach, Skip: balancer().SkipDetach, Readmit: readmitDetach},
		teardown.Reboot:          {Decide: reboot, Skip: skipReboot},
		teardown.HandOver:        {Decide: handOver, TakenOver: handedOver, Passed: machineIsDeleted},
		teardown.Restore:         {Decide: restore, Skip: skipRestore},
		teardown.AwaitWithdrawal: {Decide: awaitWithdrawal},
		teardown.Finish:          {Decide: finish},
	}
	for name, entry := range entries {
		entry.KeepsLeases = restartUnderWay
		entries[name] = entry
	}
	return step.NewSet(teardown.Remediation, step.KeepingOrder(keepPause, entries))
}

func restartUnderWay(_ context.Context, v *step.View) bool {
	return v.Machine.Record.Remediation.UnderWay(time.Now())
}

// saveState makes state the remediation's.
func saveState(v *step.View, state teardown.RemediationState) step.Action {
	return step.Mark(v, func(record *teardown.Record) { record.Remediation = state })
}

// waitWithoutLeases lets other machines be repaired while this one waits.
func waitWithoutLeases(why error) step.Decision { return step.Do(step.ReleaseLeases()).AndWait(why) }
