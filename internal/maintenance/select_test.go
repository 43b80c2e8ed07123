package maintenance

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/decom/decom/internal/api/v1alpha1"
	"github.com/decom/decom/internal/teardown"
)

var now = time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)

func machine(name, cluster, pool, domain string, days int) teardown.Machine {
	return teardown.Machine{
		Target: teardown.Target{Name: name, Cluster: cluster}, ControlPlane: pool == "", Labels: map[string]string{"pool": pool},
		FailureDomain: domain, CreatedAt: now.AddDate(0, 0, -days), Health: teardown.MachineHealth{Owner: "owner"},
	}
}

func TestASelectionTakesWhatMeetsEveryCriterion(t *testing.T) {
	going := machine("going", "prod", "gpu", "a", 90)
	going.DeletedAt = now
	all := []teardown.Machine{
		machine("young", "prod", "gpu", "a", 1), machine("old", "prod", "gpu", "b", 40), machine("cp", "prod", "", "a", 2), machine("other", "test", "gpu", "a", 90), going,
	}
	gpu, month := &metav1.LabelSelector{MatchLabels: map[string]string{"pool": "gpu"}}, &metav1.Duration{Duration: 720 * time.Hour}
	for _, c := range []struct {
		spec    v1alpha1.MaintenanceSpec
		want    []string
		refusal string
	}{
		{spec: v1alpha1.MaintenanceSpec{Selector: &metav1.LabelSelector{}}, want: []string{"cp", "old", "young"}},
		{spec: v1alpha1.MaintenanceSpec{Selector: gpu, FailureDomain: "a"}, want: []string{"young"}},
		{spec: v1alpha1.MaintenanceSpec{OlderThan: month}, want: []string{"old"}},
		{spec: v1alpha1.MaintenanceSpec{Machines: []string{"young", "cp", "young"}, Selector: gpu}, want: []string{"young"}},
		{spec: v1alpha1.MaintenanceSpec{Machines: []string{"going"}}, want: []string{"going"}},
		{spec: v1alpha1.MaintenanceSpec{Machines: []string{"old", "other"}}, refusal: "cluster prod has no Machine other"},
		{spec: v1alpha1.MaintenanceSpec{OlderThan: month, FailureDomain: "a"}, refusal: "it matches none of the 3 Machines of cluster prod"},
		{spec: v1alpha1.MaintenanceSpec{Selector: &metav1.LabelSelector{MatchLabels: map[string]string{"a b": ""}}}, refusal: "the selector is not valid"},
	} {
		c.spec.ClusterName = "prod"
		selected, err := Select(c.spec, all, now)
		var names []string
		for _, m := range selected {
			names = append(names, m.Target.Name)
		}
		if assert.Equal(t, c.want, names); c.want == nil {
			assert.ErrorContains(t, err, c.refusal)
		}
	}
}
