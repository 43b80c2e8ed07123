package steptest

import (
	"log/slog"

	"github.com/decom/decom/internal/step"
	"github.com/decom/decom/internal/steps/sets"
)

type engine = step.Runner

func newEngine(w *World, adapters Adapters, logger *slog.Logger) *engine {
	all, err := sets.All()
	if err != nil {
		panic(err)
	}
	return &engine{
		Sets: all, Catalogue: catalogue{w}, Installation: installation{w}, Machines: adapters.Machines, Remedies: adapters.Remedies, Events: adapters.Events, Management: adapters.Management,
		Fleets: adapters.Fleets, Clouds: adapters.Clouds, Dial: adapters.Dial, IsOpen: w.isOpen, Logger: logger,
		DetachSettle: detachSettle, ProviderGrace: providerGrace, ConcurrentReboots: w.config.ConcurrentReboots,
		ServiceDrainTime: w.config.ServiceDrainTime, HelperImage: "decom", HelperNamespace: "kube-system",
	}
}
