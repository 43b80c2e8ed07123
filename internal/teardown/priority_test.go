package teardown

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestACrowdEndsWhatItHasBegunAndGivesWayToOtherClusters(t *testing.T) {
	order := []int{
		StepPriority(UrgentPriority, MarkDeleting), StepPriority(WorkerPriority, MarkDeleting),
		StepPriority(CrowdPriority, DestroyVM), StepPriority(CrowdPriority, Drain), StepPriority(CrowdPriority, MarkDeleting),
	}
	assert.Equal(t, []int{1, 2, 3, 4, 5}, order, "Temporal has only these keys by default")
	assert.Equal(t, StepPriority(CrowdPriority, DestroyVM), StepPriority(CrowdPriority, Finish))
}
