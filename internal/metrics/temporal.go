package metrics

import (
	"log/slog"

	"github.com/prometheus/client_golang/prometheus"
	exporter "go.opentelemetry.io/otel/exporters/prometheus"
	"go.opentelemetry.io/otel/sdk/metric"
	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/contrib/opentelemetry"
)

// Temporal registers the metrics of Temporal's SDK, and returns the handler through which a client feeds them.
func Temporal(registry prometheus.Registerer, logger *slog.Logger) (client.MetricsHandler, error) {
	if registry == nil {
		return client.MetricsNopHandler, nil
	}
	reader, err := exporter.New(exporter.WithRegisterer(registry), exporter.WithoutScopeInfo(), exporter.WithoutTargetInfo())
	if err != nil {
		return nil, err
	}
	// The default buckets are for milliseconds, and the SDK's times are in seconds.
	inSeconds := metric.NewView(metric.Instrument{Kind: metric.InstrumentKindHistogram}, metric.Stream{
		Aggregation: metric.AggregationExplicitBucketHistogram{Boundaries: []float64{0.01, 0.05, 0.25, 1, 5, 15, 60, 300}},
	})
	return opentelemetry.NewMetricsHandler(opentelemetry.MetricsHandlerOptions{
		Meter:                metric.NewMeterProvider(metric.WithReader(reader), metric.WithView(inSeconds)).Meter("temporal-sdk-go"),
		UseMonotonicCounters: true,
		OnError:              func(err error) { logger.Debug("Could not record a metric of Temporal's SDK", "error", err.Error()) },
	}), nil
}
