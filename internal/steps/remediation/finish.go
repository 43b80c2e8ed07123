package remediation

import (
	"context"

	"github.com/decom/decom/internal/step"
	"github.com/decom/decom/internal/steps"
	"github.com/decom/decom/internal/teardown"
)

func finish(ctx context.Context, v *step.View) step.Decision {
	if verdictIsStale(ctx, v) {
		return step.Do(step.DropVerdict())
	}
	return steps.Finish(ctx, v)
}

// verdictIsStale reports whether a machine that has recovered is still marked as failed, with no request standing.
// A health check takes its verdict back only in the pass that deletes the request. If that write is lost, or a person
// deletes the request, the Machine never becomes Ready again.
func verdictIsStale(ctx context.Context, v *step.View) bool {
	m := v.Machine
	health := m.Health
	if !health.CheckFailed || health.Request != "" || health.ReplacementAsked != "" || m.Mode != teardown.ModeEnforce || m.Gone || m.Deleting() || m.Moving {
		return false
	}
	if health.OwnerAsked && !m.Record.Remediation.HandedOver {
		// Another health check wants the Machine replaced, which its owner does only while the verdict stands.
		return false
	}
	// A Node that cannot be read must not keep the run from removing its marks.
	node, err := steps.NodeState(ctx, v)
	return err == nil && node.Ready
}
