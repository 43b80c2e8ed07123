package workflows

import "go.temporal.io/sdk/worker"

func registerObserving(worker.WorkflowRegistry) {}
