package drain

import (
	"context"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/utils/ptr"

	"github.com/decom/decom/internal/teardown"
)

// forecastBudgets applies the API server's rules for an eviction itself, since asking the server would be a write.
func (n Node) forecastBudgets(ctx context.Context, pods []*corev1.Pod) (budgets []teardown.Budget, refused obstacles, _ error) {
	if len(pods) == 0 {
		return nil, nil, nil
	}
	all, err := n.Cluster.Policy.PodDisruptionBudgets(metav1.NamespaceAll).List(ctx, metav1.ListOptions{})
	if err != nil {
		return nil, nil, n.Cluster.Failed("listing PodDisruptionBudgets", err)
	}
	for _, object := range all.Items {
		covered := slices.DeleteFunc(slices.Clone(pods), func(pod *corev1.Pod) bool { return !covers(object, pod) })
		if len(covered) == 0 {
			continue
		}
		status := object.Status
		budget := teardown.Budget{
			Name: object.Namespace + "/" + object.Name, Pods: podNames(covered),
			Healthy: int(status.CurrentHealthy), Needed: int(status.DesiredHealthy), Allowed: int(status.DisruptionsAllowed),
			Unowned: countUnowned(covered),
		}
		if stuck := stuckBehind(object, covered); len(stuck) > 0 && !n.Force {
			budget.Blocks = true
			refused.add(obstacle{reason: teardown.ReasonEviction, fix: budgetFix, cause: fmt.Sprintf("disruption budget %s needs %s and has %d",
				budget.Name, teardown.Count(budget.Needed, "healthy Pod"), budget.Healthy)}, stuck...)
		}
		budgets = append(budgets, budget)
	}
	for _, pod := range pods {
		if names := covering(all.Items, pod); len(names) > 1 {
			refused.add(severalBudgets(teardown.Some(names)), pod)
		}
	}
	return budgets, refused, nil
}

// covering names the budgets that protect a Pod.
func covering(budgets []policyv1.PodDisruptionBudget, pod *corev1.Pod) []string {
	var names []string
	for _, budget := range budgets {
		if covers(budget, pod) {
			names = append(names, budget.Namespace+"/"+budget.Name)
		}
	}
	return names
}

// covers leaves out Pods that do not run, which no budget protects.
func covers(budget policyv1.PodDisruptionBudget, pod *corev1.Pod) bool {
	selector, err := metav1.LabelSelectorAsSelector(budget.Spec.Selector)
	idle := slices.Contains([]corev1.PodPhase{corev1.PodPending, corev1.PodSucceeded, corev1.PodFailed}, pod.Status.Phase)
	return err == nil && !idle && budget.Namespace == pod.Namespace && selector.Matches(labels.Set(pod.Labels))
}

// stuckBehind returns the Pods that need room in the budget, if it has too little and would get no more.
// A Pod's replacement gives its room back, but nothing replaces one that has no controller.
func stuckBehind(budget policyv1.PodDisruptionBudget, pods []*corev1.Pod) []*corev1.Pod {
	status := budget.Status
	unreadyGoFree := ptr.Deref(budget.Spec.UnhealthyPodEvictionPolicy, "") == policyv1.AlwaysAllow ||
		status.DesiredHealthy > 0 && status.CurrentHealthy >= status.DesiredHealthy
	var needy []*corev1.Pod
	for _, pod := range pods {
		if !unreadyGoFree || isReady(pod) {
			needy = append(needy, pod)
		}
	}
	if room := int(status.DisruptionsAllowed); len(needy) <= room || countUnowned(needy) < room {
		return nil
	}
	return needy
}

func countUnowned(pods []*corev1.Pod) (n int) {
	for _, pod := range pods {
		if metav1.GetControllerOf(pod) == nil {
			n++
		}
	}
	return n
}

func isReady(pod *corev1.Pod) bool {
	return slices.ContainsFunc(pod.Status.Conditions, func(condition corev1.PodCondition) bool {
		return condition.Type == corev1.PodReady && condition.Status == corev1.ConditionTrue
	})
}
