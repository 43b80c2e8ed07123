package bench

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/decom/decom/lab"
)

const (
	throttledDrains = 50
	// namespaceLimit is in requests a second. Temporal's default is 2,400.
	namespaceLimit = 20

	slowDrains = 40
	// A slow Temporal runs for slowRunning, and then stands still for slowFrozen, over and over for slowTime.
	slowRunning, slowFrozen = 250 * time.Millisecond, 1500 * time.Millisecond
	slowTime                = 2 * time.Minute
)

func measureThrottled(ctx context.Context, t *trial) error {
	if err := t.useOwnTemporal(ctx, t.server.Kind, fmt.Sprintf("frontend.namespaceRPS=%d", namespaceLimit)); err != nil {
		return err
	}
	env, err := t.newEnvironment(ctx, lab.ClusterSpec{ControlPlanes: controlPlanes, Mode: lab.Enforce})
	if err != nil {
		return err
	}
	b, err := env.newBlockade(ctx, "web", throttledDrains)
	if err == nil {
		err = b.delete(ctx)
	}
	if err != nil {
		return err
	}
	plane, err := env.removeStandAlone(ctx, env.cluster.ControlPlane(1))
	if err != nil {
		return err
	}
	t.figure("From a control plane's deletion, right after the workers', until it is gone", Seconds, samples{decom: {plane.took.seconds()}})
	if err := b.awaitBlocked(ctx); err != nil {
		return err
	}
	t.figure(fmt.Sprintf("Until %d drains are blocked", throttledDrains), Seconds, samples{decom: {time.Since(b.began).Seconds()}})
	took, err := b.liftAndFinish(ctx)
	if err != nil {
		return err
	}
	t.figure("From the budget's end until all are gone", Seconds, samples{decom: {took.seconds()}}).setVerdict("all finish", true)
	counted, err := t.count(ctx)
	if err == nil && counted.throttled == 0 {
		return errors.New("the server has throttled no request")
	}
	t.figure("Requests that Temporal turned away", Count, samples{decom: {counted.throttled}})
	t.figure("Attempts that it gave up for want of a heartbeat", Count, samples{decom: {counted.timeouts}})
	return err
}

// measureSlow slows Temporal down once the drains are blocked, and well before they would be parked.
func measureSlow(ctx context.Context, t *trial) error {
	env, err := t.newEnvironment(ctx, lab.ClusterSpec{ControlPlanes: 1, Mode: lab.Enforce})
	if err != nil {
		return err
	}
	b, err := env.newBlockade(ctx, "web", slowDrains)
	if err == nil {
		err = errors.Join(b.delete(ctx), b.awaitBlocked(ctx))
	}
	before, countErr := t.count(ctx)
	if err := errors.Join(err, countErr); err != nil {
		return err
	}
	slow, end := context.WithTimeout(ctx, slowTime)
	defer end()
	t.server.Stutter(slow, slowRunning, slowFrozen)
	took, err := b.liftAndFinish(ctx)
	after, countErr := t.count(ctx)
	if err := errors.Join(err, countErr); err != nil {
		return err
	}
	timeouts := after.since(before).timeouts
	t.figure("Attempts that Temporal gave up for want of a heartbeat", Count, samples{decom: {timeouts}}).setVerdict("0", timeouts == 0)
	t.figure("From the budget's end until all are gone", Seconds, samples{decom: {took.seconds()}})
	return nil
}
