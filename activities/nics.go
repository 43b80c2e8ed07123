package activities

import (
	"context"

	"github.com/decom/decom/internal/cloud"
	"github.com/decom/decom/internal/teardown"
)

// deleteNICs sees to it that no NIC of the machine's outlives its VM.
func deleteNICs(ctx context.Context, a *attempt) (teardown.Outcome, error) {
	instance, err := a.locate(ctx)
	switch vm := a.input.VM; {
	case err != nil:
		return teardown.Outcome{}, err
	case instance.ID == "":
		return a.leftToProvider(), nil
	case vm != teardown.PowerGone && vm != teardown.PowerAbsent && len(instance.Observed.NICs) > 0:
		return teardown.Leave("the VM is not known to be gone, and its NICs go with it", instance.Observed.NICs...), nil
	case vm != teardown.PowerGone && vm != teardown.PowerAbsent:
		return teardown.Skip("the cloud never showed this VM's NICs"), nil
	}
	session, err := a.cloudSession(ctx)
	if err != nil {
		if a.machine.Cluster.Gone || a.machine.Cluster.Deleting {
			return teardown.Skip("not verified, since the Cluster's credentials went with it"), nil
		}
		return teardown.Outcome{}, err
	}
	var remaining []string
	if err := a.operate(ctx, teardown.DeleteNICs, func(op *cloud.Operation) (err error) {
		remaining, err = session.DeleteNICs(ctx, op)
		return err
	}); err != nil {
		return teardown.Outcome{}, err
	}
	if len(remaining) > 0 {
		return teardown.Leave("these NICs outlived the VM", remaining...), nil
	}
	return teardown.Did(a.actor(), "no NIC remains of the "+teardown.Count(len(instance.Observed.NICs), "NIC")+" recorded"), nil
}
