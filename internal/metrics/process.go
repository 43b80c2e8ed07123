// Package metrics measures decom from the outside, so that no step knows of it. Labels never hold the name of a
// machine or a cluster. Every constructor accepts a nil Registerer, and then publishes nothing.
package metrics

import (
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"github.com/decom/decom/internal/outage"
)

// SwitchState is what a process last saw of the stop switch.
type SwitchState string

// The values of the label state.
const (
	SwitchOff         SwitchState = "off"
	SwitchStopped     SwitchState = "stopped"
	SwitchUninstalled SwitchState = "uninstalled"
	SwitchUnreadable  SwitchState = "unreadable"
)

// Process has the metrics that starter and worker share.
type Process struct{ stopSwitch *prometheus.GaugeVec }

// NewProcess registers the metrics of a process that runs these components.
func NewProcess(registry prometheus.Registerer, version string, temporal *outage.Clock, components ...string) *Process {
	with := promauto.With(registry)
	with.NewGaugeVec(gauge("decom_build_info", "Always 1."), []string{"version"}).WithLabelValues(version).Set(1)
	running := with.NewGaugeVec(gauge("decom_component_up", "1 for each component that this process runs."), []string{"component"})
	for _, component := range components {
		running.WithLabelValues(component).Set(1)
	}
	with.NewGaugeFunc(gauge("decom_temporal_up", "Whether Temporal passed the latest check."), func() float64 { return oneIf(temporal.Up()) })
	with.NewGaugeFunc(gauge("decom_temporal_down_seconds", "How long Temporal has been failing its checks, or 0."),
		func() float64 { return temporal.Lasted().Seconds() })
	return &Process{stopSwitch: with.NewGaugeVec(gauge("decom_stop_switch", "1 for the state that the stop switch is in."), []string{"state"})}
}

// SawSwitch publishes a reading of the stop switch.
func (p *Process) SawSwitch(seen SwitchState) {
	for _, state := range []SwitchState{SwitchOff, SwitchStopped, SwitchUninstalled, SwitchUnreadable} {
		p.stopSwitch.WithLabelValues(string(state)).Set(oneIf(state == seen))
	}
}

func gauge(name, help string) prometheus.GaugeOpts {
	return prometheus.GaugeOpts{Name: name, Help: help}
}

func counter(name, help string) prometheus.CounterOpts {
	return prometheus.CounterOpts{Name: name, Help: help}
}

func oneIf(condition bool) float64 {
	if condition {
		return 1
	}
	return 0
}
