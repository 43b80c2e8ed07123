package steptest

import (
	"log/slog"

	"github.com/decom/decom/activities"
)

type (
	engine    = activities.Activities
	execution = activities.Execution
)

func newEngine(w *World, adapters Adapters, logger *slog.Logger) *engine {
	return &engine{
		Machines: adapters.Machines, Remedies: adapters.Remedies, Events: adapters.Events, Management: adapters.Management,
		Clouds: adapters.Clouds, Dial: adapters.Dial, IsOpen: w.isOpen, Logger: logger,
		DetachSettle: detachSettle, ProviderGrace: providerGrace, ConcurrentReboots: w.config.ConcurrentReboots,
	}
}
