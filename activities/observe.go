package activities

import "go.temporal.io/sdk/worker"

func (a *Activities) registerObserving(worker.ActivityRegistry) {}
