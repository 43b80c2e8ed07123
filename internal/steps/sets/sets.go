// Package sets gathers the steps of every machine API.
package sets

import (
	"fmt"

	"github.com/decom/decom/internal/step"
	"github.com/decom/decom/internal/steps/clusterapi"
	"github.com/decom/decom/internal/steps/gardener"
	"github.com/decom/decom/internal/steps/openshift"
	"github.com/decom/decom/internal/steps/planned"
	"github.com/decom/decom/internal/steps/remediation"
	"github.com/decom/decom/internal/teardown"
)

// All returns the sets, and fails if one lacks a step.
func All() (sets step.Sets, err error) {
	sets.Live = map[teardown.Trigger]step.Set{}
	for trigger, newSet := range map[teardown.Trigger]func() (step.Set, error){
		teardown.Remediation:   remediation.Set,
		teardown.PlannedReboot: planned.RebootSet,
		teardown.Replacement:   planned.ReplacementSet,
	} {
		if sets.Live[trigger], err = newSet(); err != nil {
			return step.Sets{}, fmt.Errorf("the steps of a %s: %w", trigger, err)
		}
	}
	sets.Removal = map[teardown.MachineAPI]step.Set{}
	for api, newSet := range map[teardown.MachineAPI]func() (step.Set, error){
		teardown.ClusterAPI: clusterapi.Set,
		teardown.OpenShift:  openshift.Set,
		teardown.Gardener:   gardener.Set,
	} {
		if sets.Removal[api], err = newSet(); err != nil {
			return step.Sets{}, fmt.Errorf("the steps of machine API %q: %w", api, err)
		}
	}
	return sets, nil
}
