package steps

import (
	"slices"

	"github.com/decom/decom/internal/step"
	"github.com/decom/decom/internal/teardown"
)

// PastHolds is why the order is lost for a Machine whose VM may end at any moment.
const PastHolds = "the Machine got past decom's holds"

// LoseOrder says, once in a removal, that decom's holds no longer enforce the order of its steps.
func LoseOrder(v *step.View, why string) step.Decision {
	if v.Inventory.OrderLost {
		return step.Decision{}
	}
	v.Inventory.OrderLost = true
	return step.Do(step.Note(why+", so the order of the steps is not enforced"), step.Save())
}

// LacksDrainHook reports whether decom's pre-drain hook is missing although the run has yet to release it.
func LacksDrainHook(v *step.View) bool {
	order := teardown.Steps()
	return !v.Machine.Holds.Drain && !v.Inventory.DrainReleased && !v.Inventory.PastNoReturn &&
		slices.Index(order, v.Step) <= slices.Index(order, teardown.Drain)
}
