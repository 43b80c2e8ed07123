package metrics

import (
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"github.com/decom/decom/internal/flow"
)

// Flow registers the metrics of a worker's flow control.
func Flow(registry prometheus.Registerer, gate *flow.Gate) {
	with := promauto.With(registry)
	with.NewGaugeFunc(gauge("decom_flow_limit", "How many passes of worker machines' removals this worker allows at once."),
		func() float64 { return float64(gate.Limit()) })
	with.NewGaugeFunc(gauge("decom_flow_strained", "Whether the management API, Temporal or a cloud's budget has pushed back in the last 5 s."),
		func() float64 { return oneIf(gate.Strained()) })
}
