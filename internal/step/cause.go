package step

import (
	"context"

	"github.com/decom/decom/internal/teardown"
)

// noteCause finds out once why the run's trigger was made. The evidence fades, since an owner goes on with its work.
func (v *View) noteCause(ctx context.Context) {
	earlier := v.Inventory.Cause
	if earlier.Trigger == v.Trigger && (earlier.Kind != teardown.ByUnknown || v.Step != teardown.MarkDeleting) {
		return
	}
	v.Inventory.Cause = teardown.FindCause(v.Machine, v.Trigger, earlier, func() *teardown.OwnerState {
		if v.runner().Fleets == nil || v.Machine.Target.API != teardown.ClusterAPI {
			return nil
		}
		owner, err := v.runner().Fleets.ReadOwner(ctx, v.Machine)
		if err != nil {
			v.Log.Warn("The cause of the deletion is unknown, since its owner cannot be read", "error", err.Error())
		}
		return owner
	})
}
