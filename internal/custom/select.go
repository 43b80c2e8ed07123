package custom

import (
	"cmp"
	"fmt"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/decom/decom/internal/api/v1alpha1"
	"github.com/decom/decom/internal/teardown"
)

// Labels are those by which a CustomStep selects a machine.
type Labels struct{ Namespace, Cluster, Machine map[string]string }

// Selects reports whether the step is for a machine. A selector that is not valid selects every machine, for which
// Validate then fails the step, since leaving it out might cost data.
func Selects(spec v1alpha1.CustomStepSpec, of Labels) bool {
	matches := func(selector *metav1.LabelSelector, set map[string]string) bool {
		parsed, err := parse(selector)
		return err != nil || parsed.Matches(labels.Set(set))
	}
	return matches(spec.NamespaceSelector, of.Namespace) && matches(spec.ClusterSelector, of.Cluster) && matches(spec.MachineSelector, of.Machine)
}

func parse(selector *metav1.LabelSelector) (labels.Selector, error) {
	return metav1.LabelSelectorAsSelector(cmp.Or(selector, &metav1.LabelSelector{}))
}

// Validate returns a blocker for what the CRD's own rules cannot see.
func Validate(object *v1alpha1.CustomStep) error {
	spec := object.Spec
	refuse := func(field string, err error) error {
		return teardown.Block(teardown.ReasonBadInput,
			fmt.Sprintf("spec.%s of CustomStep %s is not valid: %s", field, object.Name, teardown.Clip(teardown.OneLine(err.Error()), 300)), "correct it")
	}
	for _, selector := range []struct {
		field string
		value *metav1.LabelSelector
	}{{"namespaceSelector", spec.NamespaceSelector}, {"clusterSelector", spec.ClusterSelector}, {"machineSelector", spec.MachineSelector}} {
		if _, err := parse(selector.value); err != nil {
			return refuse(selector.field, err)
		}
	}
	if spec.Job != nil {
		if _, err := podTemplate(*spec.Job); err != nil {
			return refuse("job.template", err)
		}
	}
	return nil
}
