package bench

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/decom/decom/lab"
	"github.com/decom/decom/lab/cloudstack"
	"github.com/decom/decom/lab/journal"
	"github.com/decom/decom/lab/proc"
)

const (
	controlPlanes = 3
	// destroyTime is how long a control plane's VM runs on after the call that destroys it.
	destroyTime = 20 * time.Second
	// etcdSettleTime is how long etcd refuses to change its members after one has connected.
	etcdSettleTime = 5 * time.Second
)

// removal is the timing of one control plane's removal.
type removal struct {
	took span
	// detached is when the cloud was asked to take the VM out of the balancer, if it was.
	detached time.Time
}

func (t *trial) controlPlaneSides() []side { return append(t.sides(), decomWithStop) }

// newControlPlaneEnvironment has a cloud that does long-lived clients no favour: it destroys slowly, and closes no connection.
func (t *trial) newControlPlaneEnvironment(ctx context.Context) (*environment, error) {
	var before time.Duration
	t.lab.Cloud.Configure(func(s *cloudstack.Settings) { before, s.DestroyDuration = s.DestroyDuration, destroyTime })
	t.addCleanup(func() { t.lab.Cloud.Configure(func(s *cloudstack.Settings) { s.DestroyDuration = before }) })
	return t.newEnvironment(ctx, lab.ClusterSpec{ControlPlanes: controlPlanes, Owners: true, SilentPowerOff: true})
}

func measureControlPlane(ctx context.Context, t *trial) error {
	env, err := t.newControlPlaneEnvironment(ctx)
	if err != nil {
		return err
	}
	plain, plainErr := env.newMeter(ctx)
	stopping, stoppingErr := env.newMeter(ctx)
	if err := errors.Join(plainErr, stoppingErr); err != nil {
		return err
	}
	seen, detach, took := impacts{}, samples{}, samples{}
	for run := range t.Runs {
		for _, who := range t.controlPlaneSides() {
			meter, other := plain, stopping
			if who == decomWithStop {
				meter, other = stopping, plain
			}
			if err := other.leaveOut(ctx, func() error {
				r, clients, err := env.removeControlPlane(ctx, who, time.Second*time.Duration(2*run+1)/time.Duration(2*t.Runs), meter)
				seen[who] = append(seen[who], clients)
				took.add(who, r.took.seconds())
				if !r.detached.IsZero() {
					detach.add(who, r.detached.Sub(r.took.from).Seconds())
				}
				return err
			}); err != nil {
				return err
			}
		}
	}
	t.addImpacts(seen, "it")
	env.addNodesLeft()
	t.figure("From the deletion to the detach call", Seconds, detach).setVerdict("1 s", len(detach[decom]) == t.Runs && median(detach[decom]) <= 1)
	t.figure("From the deletion until it is gone", Seconds, took)
	if err := plain.addMeanToRow(ctx, "Deletion of a control plane"); err != nil {
		return err
	}
	return stopping.addMeanToRow(ctx, "Deletion of a control plane, with the stop")
}

// removeControlPlane deletes the oldest control plane, as a rollout would, at the offset phase into a second. A
// deletionTimestamp counts whole seconds, and decom may wait for the next second, so the runs must spread evenly over it.
func (env *environment) removeControlPlane(ctx context.Context, who side, phase time.Duration, meter *costMeter) (r removal, seen impact, _ error) {
	live, err := env.awaitControlPlanes(ctx, who)
	if err != nil {
		return r, seen, err
	}
	victim := live[0]
	if seen, err = env.underClients(ctx, live[:1], func() (err error) {
		if err := sleep(ctx, time.Until(time.Now().Truncate(time.Second).Add(time.Second+phase))); err != nil {
			return err
		}
		r.took, err = env.remove(ctx, victim)
		return err
	}); err != nil {
		return r, seen, err
	}
	env.logf("%s took %.1f s; %s", who, r.took.seconds(), seen)
	r.detached = env.detachedAt(victim)
	return r, seen, env.finishControlPlanes(ctx, who, r.took.from, meter, victim)
}

// finishControlPlanes is finishRemoval for control planes.
func (env *environment) finishControlPlanes(ctx context.Context, who side, began time.Time, meter *costMeter, machines ...*lab.Machine) error {
	if who == stock {
		if err := env.clearNodes(ctx, machines); err != nil {
			return err
		}
	}
	errs := []error{env.finishRemoval(ctx, who, began, meter, machines...)}
	for _, m := range machines {
		if slices.Contains(env.cluster.Balancer.Serving(), m.VMName) {
			errs = append(errs, fmt.Errorf("%s let Machine %s go, but the balancer still uses it", who, m.Name))
		}
		errs = append(errs, env.checkMemberGone(ctx, who, m), env.checkStop(who, m))
	}
	return errors.Join(errs...)
}

// clearNodes counts and deletes the Nodes that stock has left behind. Cluster API makes one attempt at a Node, which fails if
// its own connection led to the machine that has gone.
func (env *environment) clearNodes(ctx context.Context, machines []*lab.Machine) error {
	var nodes corev1.NodeList
	if err := proc.Await(ctx, "the workload API", func(ctx context.Context) error { return env.cluster.Workload.Client.List(ctx, &nodes) }); err != nil {
		return err
	}
	left := slices.DeleteFunc(slices.Clone(machines), func(m *lab.Machine) bool {
		return !slices.ContainsFunc(nodes.Items, func(node corev1.Node) bool { return node.Name == m.NodeName })
	})
	env.nodesLeft = append(env.nodesLeft, float64(len(left)))
	return each(ctx, len(left), func(ctx context.Context, i int) error { return left[i].DeleteNode(ctx) })
}

// addNodesLeft has no figure for decom, whose run is an error if it leaves a Node.
func (env *environment) addNodesLeft() {
	if len(env.nodesLeft) > 0 {
		env.figure("Nodes that stock left behind", Count, samples{stock: env.nodesLeft})
	}
}

// checkStop fails unless the machine's API server exited before its member was removed on the side with the stop, and on
// no other.
func (env *environment) checkStop(who side, m *lab.Machine) error {
	events := env.cluster.Journal.Of(m.VMName, journal.APIServerExited, journal.MemberRemoved)
	switch stopped := len(events) > 0 && events[0].Kind == journal.APIServerExited; {
	case who == decomWithStop && !stopped:
		return fmt.Errorf("the API server of %s did not exit before its member was removed: %v", m.Name, events)
	case who != decomWithStop && stopped:
		return fmt.Errorf("it was %s's turn, but the API server of %s was stopped: %v", who, m.Name, events)
	}
	return nil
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

// awaitControlPlanes waits until every control plane serves and is ready for a side, and returns them, oldest first.
func (env *environment) awaitControlPlanes(ctx context.Context, who side) ([]*lab.Machine, error) {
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
	if err := env.cluster.SetStopAPIServer(ctx, who == decomWithStop); err != nil {
		return nil, err
	}
	if err := env.selectSide(ctx, who); err != nil {
		return nil, err
	}
	live, err := env.cluster.Live(ctx, lab.ControlPlaneRole)
	if err != nil {
		return nil, err
	}
	return live, sleep(ctx, time.Until(settled))
}
