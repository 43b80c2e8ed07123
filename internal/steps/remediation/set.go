// Package remediation has the steps that try to cure an unhealthy machine by a reboot, and otherwise have its owner
// replace it. The deletion that follows takes the run over.
package remediation

import (
	"github.com/decom/decom/internal/step"
	"github.com/decom/decom/internal/steps"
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
		teardown.Restore:         {Decide: restore, Skip: steps.SkipRestore},
		teardown.AwaitWithdrawal: {Decide: awaitWithdrawal},
		teardown.Finish:          {Decide: finish},
	}
	return step.NewSet(teardown.Remediation, step.KeepingOrder(keepPause, step.KeepingLeases(steps.RestartUnderWay, entries)))
}
