package maintenance

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/decom/decom/internal/teardown"
)

func TestABudgetBlocksASetOnlyIfItsRoomNeverComesBack(t *testing.T) {
	for name, c := range map[string]struct {
		allowed, unowned int
		homeless         bool
		want             string
	}{
		"controllers replace the Pods":    {allowed: 1},
		"nobody replaces them":            {allowed: 1, unowned: 1, want: "no controller replaces 2 Pods"},
		"their replacements have no Node": {allowed: 1, homeless: true, want: "no worker machine would be left"},
		"the budget has room for both":    {allowed: 2, unowned: 1, homeless: true},
	} {
		var plans []teardown.Plan
		for _, pod := range []string{"db-0", "db-1"} {
			plans = append(plans, teardown.Plan{Drain: &teardown.DrainFacts{Budgets: []teardown.Budget{{Name: "shop/db", Pods: []string{pod}, Allowed: c.allowed, Unowned: c.unowned}}}})
		}
		if blockers := budgetsTogether(plans, c.homeless); c.want == "" {
			assert.Empty(t, blockers, name)
		} else if assert.Len(t, blockers, 1, name) {
			assert.Contains(t, blockers[0].What, c.want, name)
		}
	}
}

func TestQuorumLimitsAddUpOnlyWhereNobodyReplacesInBetween(t *testing.T) {
	// Of five voters one is down, so two healthy ones can go, and not three.
	facts := teardown.EtcdFacts{Needed: 3, Members: []teardown.MemberFacts{{ID: "down", Name: "down", Health: teardown.Unreachable}}}
	var all []teardown.Machine
	for n := range 4 {
		all = append(all, machine(fmt.Sprint("cp-", n), "prod", "", "", 1))
		facts.Members = append(facts.Members, teardown.MemberFacts{ID: all[n].Target.Name, Name: all[n].Target.Name, Health: teardown.Healthy})
	}
	together := func(count int, atOnce bool) []teardown.Blocker {
		var plans []teardown.Plan
		for _, m := range all[:count] {
			own := facts
			own.Member = m.Target.Name
			plans = append(plans, teardown.Plan{Etcd: &own})
		}
		return Set{Selected: all[:count], AtOnce: atOnce}.quorumTogether(plans)
	}
	assert.Empty(t, together(2, true))
	assert.Empty(t, together(3, false))
	if blockers := together(3, true); assert.Len(t, blockers, 1) {
		assert.Contains(t, blockers[0].What, "Machine cp-2 would be blocked once Machine cp-0, cp-1 has gone")
	}
}
