package activities

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/decom/decom/internal/cloud"
	"github.com/decom/decom/internal/teardown"
)

// recheckInterval is how often later steps make sure that the provider has not put the machine back.
const recheckInterval = 2 * time.Second

// detachLB takes the machine out of every API load balancer, and watches it stay out.
func detachLB(ctx context.Context, a *attempt) (teardown.Outcome, error) {
	if outcome, skip, err := a.noDetach(ctx); skip || err != nil {
		return outcome, err
	}
	if a.input.Trigger == teardown.Remediation && a.machine.Health.Request == "" {
		return teardown.Skip("the request was withdrawn"), nil
	}
	pools, err := a.ensureDetached(ctx)
	var blocker *teardown.Blocker
	if errors.As(err, &blocker) && blocker.Reason == teardown.ReasonLastBackend && a.machine.Escaped() {
		return teardown.Skip(blocker.What + ", and nothing holds its provider"), nil
	}
	if blocker != nil && a.input.Trigger == teardown.Remediation && (blocker.Reason == teardown.ReasonLastBackend || a.unlessRescue(ctx, err) == nil) {
		// With no backend left, nothing could ever show that the machine is ready to go back in.
		t := a.machine.Record.Remediation
		t.Detached = false
		return teardown.Skip("no other backend is known to serve"), cmp.Or(a.unpause(ctx), a.saveTreatment(ctx, t))
	}
	if err != nil {
		return teardown.Outcome{}, err
	}
	if len(pools) == 0 {
		return teardown.Skip("the load balancer no longer exists"), nil
	}
	// A pause does not stop a pass of the provider's that is under way.
	if rest := a.DetachSettle - time.Since(a.outSince); rest > 0 && !a.machine.Escaped() {
		return teardown.Outcome{}, &teardown.Waiting{For: "proof that the machine stays out of the load balancer", AtMost: rest}
	}
	var ids []string
	for _, pool := range pools {
		ids = append(ids, pool.ID)
	}
	if a.actor() == teardown.Native {
		return teardown.Did(teardown.Native, "was not in load balancer "+teardown.Some(ids)), nil
	}
	return teardown.Did(teardown.Decom, "left load balancer "+teardown.Some(ids)), nil
}

func (a *attempt) noDetach(ctx context.Context) (_ teardown.Outcome, skip bool, _ error) {
	switch m := a.machine; {
	case m.Gone:
		return teardown.Skip("the Machine is gone"), true, nil
	case !m.ControlPlane:
		return teardown.Skip("a worker is in no API load balancer"), true, nil
	case m.ClusterEnding() != "":
		return teardown.Skip(m.ClusterEnding()), true, nil
	case a.input.Trigger == teardown.Remediation && !m.Record.Remediation.Detached && (m.Record.Remediation.NoReboot != "" || a.hasBalancer()):
		return teardown.Skip("no reboot needs it"), true, nil
	}
	instance, err := a.locate(ctx)
	if instance.ID == "" {
		return a.leftToProvider(), true, err
	}
	return teardown.Skip(instance.NoBalancer), len(instance.Balancers) == 0, err
}

// ensureDetached returns nil only for a reading in which no pool has the machine.
func (a *attempt) ensureDetached(ctx context.Context) ([]teardown.Pool, error) {
	session, err := a.cloudSession(ctx)
	if err != nil {
		return nil, err
	}
	pools, err := session.Pools(ctx)
	if err != nil {
		return nil, err
	}
	if resuming := a.pendingJob(teardown.DetachLB) != ""; resuming || teardown.AnyAttached(pools) {
		a.outSince, a.inventory.DetachedAt = time.Time{}, time.Time{}
		if !resuming {
			if err := a.guardDetach(ctx, pools); err != nil {
				return nil, err
			}
		}
		if err := a.operate(ctx, teardown.DetachLB, func(op *cloud.Operation) error { return session.Detach(ctx, op, pools) }); err != nil {
			return nil, err
		}
		if pools, err = session.Pools(ctx); err != nil {
			return nil, err
		}
		if teardown.AnyAttached(pools) {
			return nil, teardown.Wait("the load balancer to drop the machine")
		}
	}
	if a.checkedOut = time.Now(); a.outSince.IsZero() {
		a.outSince = a.checkedOut
	}
	if a.inventory.DetachedAt.IsZero() && slices.ContainsFunc(pools, func(pool teardown.Pool) bool { return pool.DrainsFor > 0 }) {
		a.inventory.DetachedAt = time.Now().UTC()
		return pools, a.save(ctx)
	}
	return pools, nil
}

func (a *attempt) guardDetach(ctx context.Context, pools []teardown.Pool) error {
	m := a.machine
	var everyPeer []string
	for _, peer := range m.Peers {
		everyPeer = append(everyPeer, peer.Name)
	}
	refusal := teardown.GuardDetach(pools, m.Peers, everyPeer)
	// An escaped machine is about to die, so the cloud's word on the others has to do.
	if refusal == nil && !m.Escaped() {
		var serving []string
		if serving, refusal = a.servingPeers(ctx); refusal == nil {
			refusal = teardown.GuardDetach(pools, m.Peers, serving)
		}
	}
	if refusal != nil && a.input.Trigger != teardown.Remediation {
		if vm, _ := a.inspect(ctx); vm.Down() {
			return nil
		}
	}
	return refusal
}

func (a *attempt) servingPeers(ctx context.Context) ([]string, error) {
	cluster, err := a.workloadCluster(ctx)
	if err != nil {
		return nil, err
	}
	servesAPI := cluster.ServesAPI
	if a.machine.Target.API == teardown.OpenShift {
		// decom reads no Pod there, and the balancer's own health check asks /readyz.
		servesAPI = func(ctx context.Context, name string) (bool, error) {
			node, err := a.gatedNode(ctx, name)
			return node.Ready, err
		}
	}
	var serving []string
	for _, peer := range a.machine.Peers {
		serves, err := servesAPI(ctx, peer.NodeName)
		if err != nil {
			return nil, err
		}
		if serves {
			serving = append(serving, peer.Name)
		}
	}
	return serving, nil
}

// stayDetached repeats the detach if the provider has undone it. It returns nil once the balancer has also
// finished the machine's old connections.
func (a *attempt) stayDetached(ctx context.Context) error {
	if _, skip, err := a.noDetach(ctx); skip || err != nil {
		return err
	}
	if slices.Contains(a.input.Skipped, teardown.DetachLB) {
		// An operator left the machine in, which does not let the last backend go.
		_, err := a.guardStaying(ctx)
		return err
	}
	pools, err := a.ensureDetached(ctx)
	draining := func(pool teardown.Pool) bool {
		return pool.Draining || pool.DrainsFor > 0 && time.Since(a.inventory.DetachedAt) < pool.DrainsFor
	}
	if err == nil && slices.ContainsFunc(pools, draining) {
		return teardown.Wait("the load balancer to finish the machine's connections")
	}
	return err
}

// watchDetached is stayDetached for a step that has other work. Its faults can wait for leave-etcd, which
// does not go on without it.
func (a *attempt) watchDetached(ctx context.Context) {
	if len(a.inventory.Instance.Balancers) == 0 || a.machine.ClusterEnding() != "" {
		return
	}
	if time.Since(a.checkedOut) >= max(recheckInterval/2, 3*a.traits().PollInterval) {
		a.checkedOut = time.Now()
		_ = a.stayDetached(ctx)
	}
	a.recheck.Do(func() {
		go func() {
			for ticks := time.Tick(recheckInterval); ; {
				select {
				case <-a.lifetime.Done():
					return
				case <-ticks:
					a.nudge()
				}
			}
		}()
	})
}
