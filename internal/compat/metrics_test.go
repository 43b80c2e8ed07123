package compat

import (
	"strings"
	"testing"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/stretchr/testify/require"

	"github.com/decom/decom/internal/cloud"
	"github.com/decom/decom/internal/cloud/cloudstack"
	"github.com/decom/decom/internal/flow"
	"github.com/decom/decom/internal/metrics"
	"github.com/decom/decom/internal/outage"
)

func TestReleasedMetricsAndLabelsRemain(t *testing.T) {
	registry := prometheus.NewRegistry()
	metrics.NewProcess(registry, "VERSION", &outage.Clock{}, "COMPONENT").SawSwitch(metrics.SwitchOff)
	metrics.NewStarter(registry)
	metrics.Steps(registry)
	metrics.Flow(registry, &flow.Gate{})
	metrics.Clouds(registry, []cloud.Provider{cloudstack.New(nil)})
	families, err := registry.Gather()
	require.NoError(t, err)

	today := facts{}
	for _, family := range families {
		today.add(family.GetName(), strings.ToLower(family.GetType().String()))
		for _, series := range family.GetMetric() {
			for _, label := range series.GetLabel() {
				today.add(family.GetName()+" label "+label.GetName(), label.GetValue())
			}
		}
	}
	assertKept(t, "metrics.txt", today)
}
