package steps

import (
	"slices"

	"github.com/decom/decom/internal/step"
	"github.com/decom/decom/internal/teardown"
)

// PastHolds is why the order is lost for a Machine whose VM may end at any moment.
const PastHolds = "the Machine got past decom's holds"

// LoseOrder adds to a decision the remark, once in a run, that decom's holds no longer enforce the order of the steps.
func LoseOrder(v *step.View, d step.Decision, why string) step.Decision {
	if v.Inventory.OrderLost && v.Step != teardown.MarkDeleting {
		return d
	}
	v.Inventory.OrderLost = true
	return d.After(step.Note(why + ", so the order of the steps is not enforced")).And(step.Save())
}

// LacksDrainHook reports whether decom's pre-drain hook is missing although the run has yet to release it.
func LacksDrainHook(v *step.View) bool {
	order := teardown.Steps()
	needed := slices.Index(order, v.Step) <= slices.Index(order, teardown.Drain)
	if entry, isCustom := v.CustomEntry(); isCustom {
		needed = entry.When == teardown.BeforeDrain
	}
	return needed && !v.Machine.Holds.Drain && !v.Inventory.DrainReleased && !v.Inventory.PastNoReturn
}
