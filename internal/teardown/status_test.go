package teardown

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"
)

func TestTheStatusHasTheStepTheBlockerAndTheCommands(t *testing.T) {
	target := Target{Namespace: "prod", Name: "w-1"}
	blocker := &Blocker{Reason: ReasonEviction, What: "cannot evict\n\x1b[2JPod a", Fix: "give the budget room", Skippable: true}
	assert.Equal(t, "blocked at drain (Eviction): cannot evict [2JPod a\n"+
		"Fix: give the budget room\n"+
		"Then, to try again at once: `decom retry -n prod w-1`\n"+
		"Or, to end its Pods with the VM whatever their budgets say, which can lose unwritten data: `decom skip -n prod w-1 drain --reason WHY`", blocker.Status(target, Drain))

	target.Name = strings.Repeat("n", 80)
	assert.Contains(t, blocker.Status(target, Drain), "\n`decom skip -n prod "+target.Name+" drain --reason WHY`", "a command stays on one line")
}

func TestKubectlCutsNothingOffAStatus(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		text := strings.Join(rapid.SliceOf(rapid.SampledFrom([]string{" ", "`", "word ", strings.Repeat("é", 40), "x"})).Draw(t, "pieces"), "")
		lines := wrap(text, statusWidth)
		for _, line := range lines {
			require.LessOrEqual(t, len(line), statusWidth)
		}
		require.Equal(t, strings.ReplaceAll(text, " ", ""), strings.ReplaceAll(strings.Join(lines, ""), " ", ""))
	})
}

func TestAHeadlineFitsTemporalsLimit(t *testing.T) {
	m := Machine{Target: Target{Namespace: "prod", Name: "cp-1"}, ControlPlane: true}
	assert.Equal(t, "Deletion of control plane `prod/cp-1`", Headline("Deletion", m))
	m.Target.Name = strings.Repeat("n", 253)
	assert.LessOrEqual(t, len(Headline("Deletion of the infrastructure", m)), 200)
}
