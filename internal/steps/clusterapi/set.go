// Package clusterapi has the steps of a removal on Cluster API, where decom holds the native controller with hooks
// and does the work itself.
package clusterapi

import (
	"github.com/decom/decom/internal/step"
	"github.com/decom/decom/internal/steps"
	"github.com/decom/decom/internal/teardown"
)

// Set returns the steps.
func Set() (step.Set, error) {
	destroy := steps.Destroy(destroyVM)
	destroy.FollowsInfraDeletion = true
	return step.NewSet(teardown.Deletion, step.KeepingOrder(keepOrder, map[teardown.Step]step.Step{
		teardown.MarkDeleting: {Decide: steps.ListingCustomSteps(markDeleting)},
		teardown.DetachLB:     {Decide: balancer().Detach, Skip: balancer().SkipDetach, Readmit: admitRemoval},
		teardown.Reboot:       {Decide: steps.NoReboot, Skip: steps.SkipOnly, Readmit: admitRemoval},
		teardown.Drain:        {Decide: drain, Skip: skipDrain, Readmit: admitRemoval},
		teardown.LeaveEtcd:    {Decide: leaveEtcd, KeepsLeases: steps.MemberMayBeLeaving},
		teardown.DestroyVM:    destroy,
		teardown.DeleteNICs:   {Decide: steps.DeleteNICs, Skip: steps.SkipNICs},
		teardown.PruneEtcd:    {Decide: pruneEtcd, Skip: steps.SkipPrune},
		teardown.Custom:       customStep(),
		teardown.Finish:       {Decide: steps.FinishStep},
	}))
}

func balancer() steps.Balancer { return steps.Balancer{Serves: steps.ServesAPI} }
