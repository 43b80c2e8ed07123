package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/prometheus/common/model"
	"github.com/spf13/cobra"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/decom/decom/internal/api/v1alpha1"
	"github.com/decom/decom/internal/maintenance"
	"github.com/decom/decom/internal/teardown"
)

// selection is the flags that choose a set of machines.
type selection struct {
	cluster, labels, failureDomain string
	olderThan                      longDuration
}

// longDuration is a flag that also takes days and weeks.
type longDuration struct{ model.Duration }

func (d *longDuration) Set(text string) error {
	if err := d.Duration.Set(text); err != nil || time.Duration(d.Duration) < time.Second {
		return errors.New("give a duration such as 90s, 4h or 30d")
	}
	return nil
}

// orNil returns nil for a flag that was not given.
func (d *longDuration) orNil() *metav1.Duration {
	if d.Duration == 0 {
		return nil
	}
	return &metav1.Duration{Duration: time.Duration(d.Duration).Truncate(time.Second)}
}

func addSelectionFlags(command *cobra.Command) *selection {
	s, flags := &selection{}, command.Flags()
	flags.StringVar(&s.cluster, "cluster", "", "select among the Machines of this cluster")
	flags.StringVarP(&s.labels, "selector", "l", "", "select the Machines with these labels, as kubectl does")
	flags.StringVar(&s.failureDomain, "failure-domain", "", "select the Machines in this failure domain")
	flags.Var(&s.olderThan, "older-than", "select the Machines of at least this age, such as 30d")
	return s
}

// narrows reports whether a flag leaves some of a cluster's machines out.
func (s *selection) narrows() bool {
	return s.labels != "" || s.failureDomain != "" || s.olderThan.Duration != 0
}

// parse returns the selection as a Maintenance has it.
func (s *selection) parse(command *cobra.Command, args []string) (spec v1alpha1.MaintenanceSpec, err error) {
	// A script's variable that is not set must not widen the selection.
	for _, name := range []string{"cluster", "selector", "failure-domain"} {
		if flag := command.Flag(name); flag.Changed && strings.TrimSpace(flag.Value.String()) == "" {
			return spec, usagef("--%s is empty", name)
		}
	}
	spec = v1alpha1.MaintenanceSpec{ClusterName: s.cluster, FailureDomain: s.failureDomain, OlderThan: s.olderThan.orNil()}
	if s.labels != "" {
		// A LabelSelector has no operator for "not equal", and "not in" means the same.
		if spec.Selector, err = metav1.ParseToLabelSelector(notEqual.ReplaceAllString(s.labels, " notin ($1)")); err != nil {
			return spec, usagef("--selector is not valid: %w", err)
		}
	}
	for i, arg := range args {
		name, err := machineName(arg)
		if slip, isSlip := errors.AsType[noMachineError](err); isSlip {
			slip.arg = i
			return spec, usageError{slip}
		}
		spec.Machines = append(spec.Machines, name)
	}
	return spec, nil
}

var notEqual = regexp.MustCompile(`!=\s*([^,\s]*)`)

// resolve returns the machines that a spec selects now. It fills in a cluster's name that was left out.
func (p preview) resolve(ctx context.Context, spec *v1alpha1.MaintenanceSpec) (maintenance.Set, error) {
	all, err := p.apis.All(ctx, p.namespace)
	if err != nil {
		return maintenance.Set{}, err
	}
	for i, name := range spec.Machines {
		if !slices.ContainsFunc(all, func(m teardown.Machine) bool { return m.Target.Name == name }) {
			return maintenance.Set{}, noMachineError{what: fmt.Sprintf("there is no Machine %s/%s", p.namespace, name), fix: "check the name and -n", arg: i}
		}
	}
	if spec.ClusterName == "" {
		if spec.ClusterName, err = onlyCluster(*spec, all); err != nil {
			return maintenance.Set{}, err
		}
	}
	selected, err := maintenance.Select(*spec, all, time.Now())
	others := func(m teardown.Machine) bool { return m.Target.Cluster != spec.ClusterName }
	return maintenance.Set{Selected: selected, Cluster: slices.DeleteFunc(all, others)}, err
}

// onlyCluster returns the name of the cluster that has all the machines which a spec's names and labels select.
func onlyCluster(spec v1alpha1.MaintenanceSpec, all []teardown.Machine) (string, error) {
	selector, err := metav1.LabelSelectorAsSelector(cmp.Or(spec.Selector, &metav1.LabelSelector{}))
	if err != nil {
		return "", err
	}
	clusters := sets.New[string]()
	for _, m := range all {
		if slices.Contains(spec.Machines, m.Target.Name) || len(spec.Machines) == 0 && selector.Matches(labels.Set(m.Labels)) {
			clusters.Insert(m.Target.Cluster)
		}
	}
	switch names := clusters.UnsortedList(); len(names) {
	case 0:
		return "", errors.New("the selection is empty: no Machine in the namespace matches it. Fix: check the labels and -n")
	case 1:
		return names[0], nil
	default:
		return "", fmt.Errorf("the selection has Machines of the clusters %s. Fix: take one at a time, with --cluster", teardown.Some(names))
	}
}
