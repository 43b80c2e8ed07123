package bench

import (
	"context"
	"time"

	"github.com/decom/decom/lab"
)

// measureRollout runs each side once, since a run is three removals.
func measureRollout(ctx context.Context, t *trial) error {
	env, err := t.newControlPlaneEnvironment(ctx)
	if err != nil {
		return err
	}
	meter, err := env.newMeter(ctx)
	if err != nil {
		return err
	}
	seen, took := impacts{}, samples{}
	for _, who := range t.controlPlaneSides() {
		old, err := env.awaitControlPlanes(ctx, who)
		if err != nil {
			return err
		}
		var rollout span
		run, err := env.underClients(ctx, old, func() (err error) {
			rollout.from = time.Now()
			if err := env.cluster.Roll(ctx, lab.ControlPlaneRole); err != nil {
				return err
			}
			rollout.to, err = env.tracker.awaitGone(ctx, names(old)...)
			return err
		})
		if err != nil {
			return err
		}
		t.logf("%s took %.1f s; %s", who, rollout.seconds(), run)
		if err := env.finishControlPlanes(ctx, who, rollout.from, meter, old...); err != nil {
			return err
		}
		seen[who] = append(seen[who], run)
		took.add(who, rollout.seconds())
	}
	t.addImpacts(seen, "one of them")
	env.addNodesLeft()
	t.figure("From the new template until the last old one is gone", Seconds, took)
	return nil
}
