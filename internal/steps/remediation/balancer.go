package remediation

import (
	"context"

	"github.com/decom/decom/internal/step"
	"github.com/decom/decom/internal/steps"
	"github.com/decom/decom/internal/teardown"
)

func balancer() steps.Balancer {
	return steps.Balancer{Serves: steps.ServesAPI, KeepsStoppedVM: true, Unneeded: func(v *step.View) string {
		if state := v.Machine.Record.Remediation; !state.Detached && (state.NoReboot != "" || steps.HasBalancer(v)) {
			return "no reboot needs it"
		}
		return ""
	}}
}

// detach takes a control plane out of its load balancers for the time of its reboot.
func detach(ctx context.Context, v *step.View) step.Decision {
	if d := balancer().NoDetach(ctx, v); d.Ends() {
		return d
	}
	// A VM that cannot be located must not keep a withdrawn request's run, and its Leases, here.
	if v.Machine.Health.Request == "" {
		return step.Skip("the request was withdrawn")
	}
	d := balancer().Detach(ctx, v)
	if err := d.Waits(); err != nil && (teardown.HasReason(err, teardown.ReasonLastBackend) || unlessRescue(ctx, v, err) == nil) {
		// With no backend left, nothing could ever show that the machine is ready to go back in.
		return steps.ReturnToProvider(v).AndEnd(teardown.Skip("no other backend is known to serve"))
	}
	return d
}

func readmitDetach(ctx context.Context, v *step.View) step.Decision {
	if m := v.Machine; !m.Record.Remediation.Detached || m.Health.Request == "" {
		return step.Decision{}
	}
	// A VM of unknown state counts as running, which only makes the admission stricter.
	vm, _ := v.VM(ctx)
	return admitReboot(ctx, v, vm)
}

func keepPause(_ context.Context, v *step.View) step.Decision {
	if v.Step == teardown.Assess || v.Machine.Health.Request == "" {
		return step.Decision{}
	}
	return steps.KeepPause(v)
}

// restore does not let a fault in decom's own access hold a run open whose request was withdrawn.
func restore(ctx context.Context, v *step.View) step.Decision {
	return steps.Restore(ctx, v, func(reason teardown.Reason) bool {
		return v.Machine.Health.Request == "" && reason != teardown.ReasonNotServing
	})
}
