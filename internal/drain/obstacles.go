package drain

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/decom/decom/internal/teardown"
)

const (
	// causesShown is as many as Cluster API shows.
	causesShown = 5
	budgetFix   = "give the budget room by adding healthy replicas or relaxing it"
	// orTimeout ends every fix, as the way out that is always there.
	orTimeout = "; or set the Machine's spec.deletion.nodeDrainTimeoutSeconds, " +
		"which ends the remaining Pods with the VM regardless of their budgets and can lose unwritten data"
)

// obstacle is one cause that keeps Pods on the Node.
type obstacle struct {
	reason     teardown.Reason
	cause, fix string
}

func severalBudgets(which string) obstacle {
	return obstacle{
		reason: teardown.ReasonEviction,
		cause:  "an eviction allows one disruption budget, and it has " + which,
		fix:    "change the budgets' selectors, or delete a budget, so that only one covers each Pod",
	}
}

// obstacles groups Pods by what keeps them.
type obstacles map[obstacle][]*corev1.Pod

func (o *obstacles) add(what obstacle, pods ...*corev1.Pod) {
	if *o == nil {
		*o = obstacles{}
	}
	(*o)[what] = append((*o)[what], pods...)
}

// describe lists the Pods by cause, and each fix once. The reason is Eviction if any cause has that one.
func (o obstacles) describe() (reason teardown.Reason, what, fix string) {
	sorted := slices.SortedFunc(maps.Keys(o), func(a, b obstacle) int {
		return cmp.Or(cmp.Compare(a.reason, b.reason), cmp.Compare(a.cause, b.cause), cmp.Compare(a.fix, b.fix))
	})
	var groups, fixes []string
	for _, one := range sorted[:min(len(sorted), causesShown)] {
		names := podNames(o[one])
		for i := range names {
			names[i] = "Pod " + names[i]
		}
		groups = append(groups, fmt.Sprintf("%s (%s)", teardown.Some(names), one.cause))
		if !slices.Contains(fixes, one.fix) {
			fixes = append(fixes, one.fix)
		}
	}
	var others []*corev1.Pod
	for _, one := range sorted[len(groups):] {
		others = append(others, o[one]...)
	}
	if len(others) > 0 {
		groups = append(groups, teardown.Count(len(slices.Compact(podNames(others))), "Pod")+" with other causes")
	}
	return sorted[0].reason, strings.Join(groups, "; "), strings.Join(fixes, "; ")
}

func (o obstacles) cannotEvict() error {
	reason, what, fix := o.describe()
	return teardown.Block(reason, "cannot evict "+what, fix+orTimeout)
}
