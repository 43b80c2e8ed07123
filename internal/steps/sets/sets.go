// Package sets gathers the steps of every machine API.
package sets

import (
	"fmt"

	"github.com/decom/decom/internal/step"
	"github.com/decom/decom/internal/steps/clusterapi"
	"github.com/decom/decom/internal/steps/gardener"
	"github.com/decom/decom/internal/steps/openshift"
	"github.com/decom/decom/internal/steps/remediation"
	"github.com/decom/decom/internal/teardown"
)

// All returns the sets, and fails if one lacks a step.
func All() (sets step.Sets, err error) {
	if sets.Remediation, err = remediation.Set(); err != nil {
		return step.Sets{}, fmt.Errorf("the steps of a remediation: %w", err)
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
