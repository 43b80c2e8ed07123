package cli

import (
	"cmp"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/decom/decom/internal/teardown"
)

// writePlan writes the steps, then what they decided from, and last what would block them.
func writePlan(out io.Writer, plan teardown.Plan) error {
	verdict := "nothing would block its deletion now"
	if step := plan.FirstBlocked(); step != nil {
		verdict = "its deletion would be blocked at " + string(step.Step)
	} else if plan.Incomplete() {
		verdict = "some steps cannot be foreseen yet"
	}
	head := [][]string{{"Machine:", fmt.Sprintf("%s of cluster %s", plan.Machine, plan.Machine.Cluster)}, {"Plan:", verdict}}
	if plan.Stopped != "" {
		return table(out, [][]string{head[0], {"Plan:", "decom would do nothing: " + plan.Stopped}})
	}
	for _, note := range plan.Notes {
		head = append(head, []string{"Note:", note})
	}
	steps := [][]string{{"STEP", "WOULD BE", "BY", "DETAIL"}}
	var blockers [][][]string
	var shown []teardown.Blocker
	for _, step := range plan.Steps {
		detail := step.Summary
		if blocker := step.Blocker; blocker != nil {
			detail = strings.TrimSuffix(string(blocker.Reason)+"; "+detail, "; ")
			if !slices.Contains(shown, *blocker) {
				shown, blockers = append(shown, *blocker), append(blockers, [][]string{{"Blocked:", blocker.What}, {"Fix:", blocker.Fix}})
			}
		}
		steps = append(steps, []string{string(step.Step), string(step.State), string(step.Actor), detail})
	}
	if err := table(out, head); err != nil {
		return err
	}
	for _, rows := range slices.Concat([][][]string{steps, plannedFacts(plan), plannedMembers(plan.Etcd), plannedPods(plan.Drain), plannedBudgets(plan.Drain)}, blockers) {
		if len(rows) == 0 {
			continue
		}
		if err := table(out, slices.Concat([][]string{{}}, rows)); err != nil {
			return err
		}
	}
	return nil
}

func plannedFacts(plan teardown.Plan) (rows [][]string) {
	list := func(label string, names []string) {
		if len(names) > 0 {
			rows = append(rows, []string{label, strings.Join(names, ", ")})
		}
	}
	if vm := plan.VM; vm != nil {
		rows = append(rows, []string{"VM:", fmt.Sprintf("%s (%s)", vm.ID, vm.Power)})
		list("NICs:", vm.NICs)
		list("Own disks:", vm.Disks)
		list("Kept disks:", vm.KeptDisks)
	}
	for _, pool := range plan.Balancers {
		has := "does not have this machine"
		if pool.Attached {
			has = fmt.Sprintf("has this machine, and %s up", teardown.Count(pool.Others, "other backend"))
		}
		rows = append(rows, []string{"Balancer:", pool.ID + " " + has})
	}
	if turn := plan.Turn; turn != nil {
		rows = append(rows, []string{"Slot:", cmp.Or(turn.SlotHolder, "free")})
		list("Also deleting:", turn.Deleting)
	}
	if etcd := plan.Etcd; etcd != nil {
		quorum := teardown.Count(etcd.Voters, "voter")
		if etcd.Needed > 0 {
			quorum += fmt.Sprintf("; this needs %d of the others healthy, and has %d", etcd.Needed, etcd.HealthyOthers)
		}
		rows = append(rows, []string{"Quorum:", quorum})
	}
	if plan.Drain != nil {
		list("Volumes:", plan.Drain.Volumes)
	}
	return rows
}

func plannedMembers(etcd *teardown.EtcdFacts) [][]string {
	if etcd == nil {
		return nil
	}
	rows := [][]string{{"ETCD MEMBER", "NAME", "HEALTH", "ROLE"}}
	for _, member := range etcd.Members {
		role := "voter"
		if member.Learner {
			role = "learner"
		} else if member.Leader {
			role = "leader"
		}
		if member.ID == etcd.Member {
			role += ", on this machine"
		}
		rows = append(rows, []string{member.ID, member.Name, string(member.Health), role})
	}
	return rows
}

func plannedPods(drain *teardown.DrainFacts) [][]string {
	if drain == nil || len(drain.Waves)+len(drain.Staying) == 0 {
		return nil
	}
	rows := [][]string{{"WAVE", "POD", "WOULD BE"}}
	add := func(wave, fate string, pods []string) {
		for _, pod := range pods {
			rows = append(rows, []string{wave, pod, fate})
		}
	}
	for i, wave := range drain.Waves {
		add(fmt.Sprint(i+1), "evicted", wave.Evict)
		add(fmt.Sprint(i+1), "awaited", wave.Await)
	}
	add("-", "left running", drain.Staying)
	return rows
}

func plannedBudgets(drain *teardown.DrainFacts) [][]string {
	if drain == nil || len(drain.Budgets) == 0 {
		return nil
	}
	rows := [][]string{{"BUDGET", "PODS HERE", "HEALTHY", "NEEDED", "ALLOWED", "EFFECT"}}
	for _, budget := range drain.Budgets {
		effect := "none"
		if budget.Blocks {
			effect = "blocks"
		} else if len(budget.Pods) > budget.Allowed {
			effect = "may make the drain wait for replacements"
		}
		rows = append(rows, []string{
			budget.Name, fmt.Sprint(len(budget.Pods)), fmt.Sprint(budget.Healthy), fmt.Sprint(budget.Needed), fmt.Sprint(budget.Allowed), effect,
		})
	}
	return rows
}
