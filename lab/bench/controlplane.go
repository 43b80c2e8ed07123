package bench

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/decom/decom/lab"
)

const (
	controlPlanes     = 3
	requestsPerSecond = 50
	// etcdSettleTime is how long etcd refuses to change its members after one has connected.
	etcdSettleTime = 5 * time.Second
)

// removal is what clients saw of one control plane's removal.
type removal struct {
	took    span
	traffic lab.TrafficCount
	stall   time.Duration
	// detached is when the cloud was asked to take the VM out of the balancer, if it was.
	detached time.Time
}

func measureControlPlane(ctx context.Context, t *trial) error {
	env, err := t.newEnvironment(ctx, lab.ClusterSpec{ControlPlanes: controlPlanes, Owners: true})
	if err != nil {
		return err
	}
	meter, err := env.newMeter(ctx)
	if err != nil {
		return err
	}
	failed, sent, stall, detach, took := samples{}, samples{}, samples{}, samples{}, samples{}
	for run := range t.Runs {
		for _, who := range t.sides() {
			r, err := env.removeControlPlane(ctx, who, time.Second*time.Duration(2*run+1)/time.Duration(2*t.Runs), meter)
			if err != nil {
				return err
			}
			t.logf("%s took %.1f s; %d of %d requests failed; the longest stall was %.2f s", who, r.took.seconds(), r.traffic.Failed, r.traffic.Sent, r.stall.Seconds())
			failed.add(who, float64(r.traffic.Failed))
			sent.add(who, float64(r.traffic.Sent))
			stall.add(who, r.stall.Seconds())
			took.add(who, r.took.seconds())
			if !r.detached.IsZero() {
				detach.add(who, r.detached.Sub(r.took.from).Seconds())
			}
		}
	}
	t.figure(fmt.Sprintf("Failed requests on new connections, at %d a second", requestsPerSecond), Count, failed).
		setVerdict("0 in every run", slices.Max(failed[decom]) == 0)
	t.figure("Requests sent", Count, sent)
	t.figure("Longest stall of a client that was connected to it", Seconds, stall)
	t.figure("From the deletion to the detach call", Seconds, detach).setVerdict("1 s", len(detach[decom]) == t.Runs && median(detach[decom]) <= 1)
	t.figure("From the deletion until it is gone", Seconds, took)
	return meter.addMeanToRow(ctx, "Deletion of a control plane")
}

// removeControlPlane deletes the oldest control plane, as a rollout would, at the offset phase into a second. A
// deletionTimestamp counts whole seconds, and decom may wait for the next second, so the runs must spread evenly over it.
func (env *environment) removeControlPlane(ctx context.Context, who side, phase time.Duration, meter *costMeter) (r removal, _ error) {
	victim, err := env.awaitNextVictim(ctx, who)
	if err != nil {
		return r, err
	}
	client, err := startLongLivedClient(ctx, env.cluster, victim)
	if err != nil {
		return r, err
	}
	defer client.stop()
	traffic := env.cluster.StartTraffic(time.Second / requestsPerSecond)
	defer traffic.Stop()
	if err := sleep(ctx, time.Until(time.Now().Truncate(time.Second).Add(time.Second+phase))); err != nil {
		return r, err
	}
	if r.took, err = env.remove(ctx, victim); err != nil {
		return r, err
	}
	if slices.Contains(env.cluster.Balancer.Serving(), victim.VMName) {
		return r, fmt.Errorf("%s let Machine %s go, but the balancer still uses it", who, victim.Name)
	}
	r.traffic = traffic.Stop()
	if r.stall, err = client.longestStall(ctx); err != nil {
		return r, err
	}
	r.detached = env.detachedAt(victim)
	if err := env.finishRemoval(ctx, who, r.took.from, meter, victim); err != nil {
		return r, err
	}
	return r, env.checkMemberGone(ctx, who, victim)
}

// removeStandAlone has decom remove a control plane that nothing replaces.
func (env *environment) removeStandAlone(ctx context.Context, victim *lab.Machine) (r removal, err error) {
	if r.took, err = env.remove(ctx, victim); err != nil {
		return r, err
	}
	if r.detached = env.detachedAt(victim); r.detached.IsZero() {
		return r, fmt.Errorf("decom let Machine %s go, but did not detach it", victim.Name)
	}
	return r, errors.Join(env.checkRemoved(ctx, decom, victim), env.checkMemberGone(ctx, decom, victim))
}

func (env *environment) detachedAt(m *lab.Machine) time.Time {
	for _, call := range env.lab.Cloud.Calls() {
		if call.Command == "removeFromLoadBalancerRule" && call.Mentions(m.VMID) {
			return call.Time
		}
	}
	return time.Time{}
}

func (env *environment) checkMemberGone(ctx context.Context, who side, m *lab.Machine) error {
	members, err := env.cluster.MemberNames(ctx)
	if slices.Contains(members, m.MemberName()) {
		return fmt.Errorf("%s let Machine %s go, but etcd still lists its member", who, m.Name)
	}
	return err
}

// awaitNextVictim waits until the last victim's successor serves, and returns the next victim.
func (env *environment) awaitNextVictim(ctx context.Context, who side) (*lab.Machine, error) {
	if err := env.cluster.AwaitSettled(ctx); err != nil {
		return nil, err
	}
	settled := time.Now().Add(etcdSettleTime)
	if err := until(ctx, "the balancer", func() error {
		if serving := env.cluster.Balancer.Serving(); len(serving) != controlPlanes {
			return fmt.Errorf("it uses %v", serving)
		}
		return nil
	}); err != nil {
		return nil, err
	}
	if err := env.selectSide(ctx, who); err != nil {
		return nil, err
	}
	live, err := env.cluster.Live(ctx, lab.ControlPlaneRole)
	if err != nil {
		return nil, err
	}
	return live[0], sleep(ctx, time.Until(settled))
}
