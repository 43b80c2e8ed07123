package maintenance

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/decom/decom/internal/api/v1alpha1"
	"github.com/decom/decom/internal/teardown"
)

// Select returns those of a namespace's Machines that a spec selects now: control planes first, and the oldest first. Its
// error is a teardown.Blocker.
func Select(spec v1alpha1.MaintenanceSpec, all []teardown.Machine, now time.Time) ([]teardown.Machine, error) {
	selector, err := metav1.LabelSelectorAsSelector(cmp.Or(spec.Selector, &metav1.LabelSelector{}))
	if err != nil {
		return nil, teardown.Block(teardown.ReasonBadInput, "the selector is not valid: "+teardown.Clip(err.Error(), 300), "correct it")
	}
	missing := map[string]bool{}
	for _, name := range spec.Machines {
		missing[name] = true
	}
	var selected []teardown.Machine
	live := 0
	for _, m := range all {
		if m.Target.Cluster != spec.ClusterName {
			continue
		}
		named := missing[m.Target.Name]
		delete(missing, m.Target.Name)
		switch {
		case m.Deleting() && !named:
			continue
		case len(spec.Machines) > 0 && !named, !selector.Matches(labels.Set(m.Labels)):
		case spec.FailureDomain != "" && m.FailureDomain != spec.FailureDomain:
		case spec.OlderThan != nil && now.Sub(m.CreatedAt) < spec.OlderThan.Duration:
		default:
			selected = append(selected, m)
		}
		live++
	}
	switch {
	case len(missing) > 0:
		names := slices.DeleteFunc(slices.Clone(spec.Machines), func(name string) bool { return !missing[name] })
		return nil, teardown.Block(teardown.ReasonBadInput, fmt.Sprintf("cluster %s has no Machine %s", spec.ClusterName, teardown.Some(names)), "check the names")
	case len(selected) == 0:
		return nil, teardown.Block(teardown.ReasonBadInput, fmt.Sprintf("the selection is empty: it matches none of the %s of cluster %s",
			teardown.Count(live, "Machine"), spec.ClusterName), "check the cluster's name and namespace, the labels, the failure domain and the age")
	}
	slices.SortFunc(selected, func(a, b teardown.Machine) int {
		return cmp.Or(teardown.FalseFirst(b.ControlPlane, a.ControlPlane), a.CreatedAt.Compare(b.CreatedAt), cmp.Compare(a.Target.Name, b.Target.Name))
	})
	return selected, nil
}

// OptedIn returns nil if decom may act in the fleet's cluster, and otherwise a teardown.Blocker.
func OptedIn(fleet teardown.Fleet, cluster teardown.Target) error {
	switch {
	case fleet.Cluster.Gone:
		return teardown.Block(teardown.ReasonBadInput, fmt.Sprintf("there is no Cluster %s/%s", cluster.Namespace, cluster.Cluster), "check the name and the namespace")
	case fleet.Mode != teardown.ModeEnforce:
		return teardown.Block(teardown.ReasonBadInput, fmt.Sprintf("decom is not in charge of Cluster %s/%s", cluster.Namespace, cluster.Cluster),
			fmt.Sprintf("run `kubectl label cluster -n %s %s decom.dev/mode=enforce --overwrite`", cluster.Namespace, cluster.Cluster))
	}
	return nil
}
