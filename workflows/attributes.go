package workflows

import (
	"go.temporal.io/sdk/temporal"
	"go.temporal.io/sdk/workflow"

	"github.com/decom/decom/internal/teardown"
)

const searchableSummary = "Note whether Temporal has decom's search attributes"

// position is what a run's changing search attributes say.
type position struct {
	step    string
	blocked bool
}

// index keeps a run's search attributes up to date. Setting one that Temporal does not know fails the workflow task
// again and again, so it sets them only if the run was started with them and the worker has not seen them removed.
type index struct {
	started    bool
	searchable func() bool
	last       position
}

func newIndex(ctx workflow.Context, searchable func() bool) *index {
	_, started := workflow.GetTypedSearchAttributes(ctx).GetBool(temporal.NewSearchAttributeKeyBool(teardown.BlockedAttribute))
	return &index{started: started, searchable: searchable, last: position{step: teardown.NoStep}}
}

func (x *index) set(ctx workflow.Context, at position) {
	if !x.started || at == x.last {
		return
	}
	// A failed task is not recorded, so its next attempt asks the worker again. Only a changed answer adds an event.
	var searchable bool
	answer := workflow.MutableSideEffectWithOptions(ctx, "searchable", workflow.MutableSideEffectOptions{Summary: searchableSummary},
		func(workflow.Context) any { return x.searchable == nil || x.searchable() }, func(a, b any) bool { return a == b })
	if err := answer.Get(&searchable); err != nil || !searchable {
		return
	}
	if err := workflow.UpsertTypedSearchAttributes(ctx,
		temporal.NewSearchAttributeKeyKeyword(teardown.StepAttribute).ValueSet(at.step),
		temporal.NewSearchAttributeKeyBool(teardown.BlockedAttribute).ValueSet(at.blocked),
	); err != nil {
		workflow.GetLogger(ctx).Warn("Could not set the search attributes", "error", err)
	}
	x.last = at
}
