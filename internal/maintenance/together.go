package maintenance

import (
	"fmt"
	"maps"
	"slices"

	"github.com/decom/decom/internal/teardown"
)

// spares reports whether some worker machine is there all the time to take evicted Pods: one outside the set, or a selected
// one for which covered is true. A cluster without worker machines runs its Pods on the control planes.
func (s Set) spares(covered func(teardown.Machine) bool) bool {
	selected := map[teardown.Target]bool{}
	for _, m := range s.Selected {
		selected[m.Target] = true
	}
	workers := slices.DeleteFunc(slices.Clone(s.Cluster), func(m teardown.Machine) bool { return m.ControlPlane || m.Deleting() })
	return len(workers) == 0 || slices.ContainsFunc(workers, func(m teardown.Machine) bool { return !selected[m.Target] || covered(m) })
}

// budgetsTogether finds the budgets whose room the set's earlier drains would use up for good. An evicted Pod gives its room
// back only if a controller replaces it, and the replacement has somewhere to run.
func budgetsTogether(plans []teardown.Plan, homeless bool) (blockers []teardown.Blocker) {
	type spending struct {
		budget     teardown.Budget
		machines   []string
		pods, lost int
		blocks     bool
	}
	all := map[string]spending{}
	for _, plan := range plans {
		if plan.Drain == nil {
			continue
		}
		for _, budget := range plan.Drain.Budgets {
			s := all[budget.Name]
			s.budget, s.machines, s.pods, s.blocks = budget, append(s.machines, plan.Machine.Name), s.pods+len(budget.Pods), s.blocks || budget.Blocks
			if s.lost += budget.Unowned; homeless {
				s.lost = s.pods
			}
			all[budget.Name] = s
		}
	}
	for _, name := range slices.Sorted(maps.Keys(all)) {
		s := all[name]
		if s.blocks || s.pods <= s.budget.Allowed || s.lost < s.budget.Allowed || s.lost == 0 {
			continue
		}
		why, fix := "no controller replaces "+teardown.Count(s.lost, "Pod")+" of those", "give the budget room, or put those Pods under a controller"
		if homeless {
			why, fix = "no worker machine would be left to run their replacements", "take fewer machines at once, or add one"
		}
		blockers = append(blockers, teardown.Blocker{Reason: teardown.ReasonEviction, Fix: fix, What: fmt.Sprintf("disruption budget %s allows %s and has %s on Machine %s, and %s",
			name, teardown.Count(s.budget.Allowed, "eviction"), teardown.Count(s.pods, "Pod"), teardown.Some(s.machines), why)})
	}
	return blockers
}

// quorumTogether takes the set's members out of etcd one after another, under the guard that each run would apply. An owner
// that rolls out replaces each machine before the next goes, so then nothing adds up.
func (s Set) quorumTogether(plans []teardown.Plan) []teardown.Blocker {
	var membership teardown.Membership
	var going []int
	var ids []string
	for i, plan := range plans {
		if m := s.Selected[i]; plan.Etcd != nil && plan.Etcd.Member != "" && plan.Etcd.Needed > 0 && (s.AtOnce || m.Health.Owner == "") {
			membership, going, ids = plan.Etcd.Membership(), append(going, i), append(ids, plan.Etcd.Member)
		}
	}
	var gone []string
	for n, i := range going {
		m := s.Selected[i]
		member, _ := membership.Find(ids[n])
		var leaving []string
		if m.OwnerWill(teardown.AsLastHook) {
			// KubeadmControlPlane does not count on the members of other deleting Machines.
			leaving = ids[n+1:]
		}
		if refusal := teardown.AsBlocker(teardown.GuardRemoval(membership, member, leaving)); refusal != nil && !blockedBy(plans[i], teardown.ReasonQuorum) {
			when := "while the others are deleting"
			if len(leaving) == 0 {
				when = "once Machine " + teardown.Some(gone) + " has gone"
			}
			return []teardown.Blocker{{
				Reason: refusal.Reason, What: fmt.Sprintf("Machine %s would be blocked %s: %s", m.Target.Name, when, refusal.What),
				Fix: "delete one control plane at a time, and have it replaced before the next",
			}}
		} else if refusal == nil {
			membership.Members = slices.DeleteFunc(membership.Members, func(other teardown.Member) bool { return other.ID == member.ID })
			gone = append(gone, m.Target.Name)
		}
	}
	return nil
}

func blockedBy(plan teardown.Plan, reason teardown.Reason) bool {
	return slices.ContainsFunc(plan.Steps, func(o teardown.Outcome) bool { return o.Blocker != nil && o.Blocker.Reason == reason })
}
