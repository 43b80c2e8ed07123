package steps

import (
	"context"
	"errors"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/decom/decom/internal/apiserver"
	"github.com/decom/decom/internal/step"
	"github.com/decom/decom/internal/teardown"
	"github.com/decom/decom/internal/workload"
)

const (
	// heldUpTimeout is how long other parties' hooks, or a system that does not answer, may put the stop off. A hook may be
	// waiting for decom's own to go.
	heldUpTimeout = 2 * time.Minute
	// stopPoll is how often the API server is asked whether it still accepts, which no event reports.
	stopPoll = 500 * time.Millisecond
	// killedAfter is how long after its first refusal the helper is sure to have killed the server.
	killedAfter = teardown.StopGrace + 500*time.Millisecond
)

// noStop is why an API server is not to be stopped.
type noStop string

func (why noStop) Error() string { return string(why) }

// MayStopAPIServer reports whether the machine's API server is to be stopped, and decom still holds the machine for that.
func MayStopAPIServer(v *step.View) bool {
	m := v.Machine
	return m.StopsAPIServer() && m.Holds.Terminate && !m.Escaped()
}

// StopAPIServer has a helper stop the API server of a drained machine, so that its clients move to the others while it can
// still tell them to. It lets its caller go on once that has happened, or after a bounded time. ReportStop says which.
func (b Balancer) StopAPIServer(ctx context.Context, v *step.View) step.Decision {
	stop, now := v.Inventory.APIServerStop, time.Now()
	switch lapsed := stop.Lapsed(now); {
	case !MayStopAPIServer(v) || !v.Machine.Holds.Drained && v.Trigger != teardown.PlannedReboot || stop.GaveUp != "":
		return step.Decision{}
	case stop.Tries <= 0, lapsed && stop.Tries < teardown.MostStopTries:
		return b.beginStop(ctx, v)
	case lapsed:
		return step.Decision{}
	case stop.Seen.IsZero():
		return b.awaitStop(ctx, v)
	}
	// The member feeds the requests and the watches that the server still has, until the helper kills it.
	if rest := stop.Seen.Add(killedAfter).Sub(now); rest > 0 && rest <= killedAfter {
		return step.Wait(v.Obstacle(&teardown.Waiting{For: "the API server to finish its requests", AtMost: rest}))
	}
	return step.Decision{}
}

// beginStop records a new try, unless something speaks against the stop.
func (b Balancer) beginStop(ctx context.Context, v *step.View) step.Decision {
	stop := &v.Inventory.APIServerStop
	_, server, err := b.stopTarget(ctx, v)
	if err == nil {
		// Unless the server accepts now, a later refusal would show nothing.
		switch accepts, probeErr := v.APIServerAccepts(ctx, server); {
		case accepts || probeErr != nil:
		case stop.Tries > 0:
			// The kubelet has yet to bring it back after the last helper.
			return step.Decision{}
		default:
			err = noStop("it refused the kubelet's connection even before")
		}
	}
	if why, ok := errors.AsType[noStop](err); ok {
		return giveUpStop(v, string(why))
	}
	if err != nil {
		waiting := v.Obstacle(&teardown.Waiting{For: "the moment to stop the API server", Cause: teardown.Cause(err)})
		if waiting == nil || teardown.Elapsed(&v.Clocks.StopHeldUp) >= heldUpTimeout {
			return giveUpStop(v, teardown.Cause(err))
		}
		v.LookAgainBy(v.Clocks.StopHeldUp.Add(heldUpTimeout))
		return step.Wait(waiting)
	}
	if stop.Tries <= 0 {
		*stop = teardown.APIServerStop{Namespace: v.HelperNamespace()}
	}
	stop.Tries++
	stop.Began, stop.ShutdownDelay, stop.Seen = time.Now().UTC().Truncate(time.Second), server.ShutdownDelay, time.Time{}
	return step.Do(step.Save())
}

// awaitStop goes by what the API server does. The Pod's status can only end the wait early, and word a failure.
func (b Balancer) awaitStop(ctx context.Context, v *step.View) step.Decision {
	stop, now := &v.Inventory.APIServerStop, time.Now()
	accepts, probeErr := acceptsStill(ctx, v)
	if probeErr == nil && !accepts {
		stop.Seen = time.Now().UTC()
		return step.Do(step.Save())
	}
	pods := stop.Pods(v.Machine.Target)
	pod := pods[len(pods)-1]
	waiting := &teardown.Waiting{For: "the API server to stop accepting connections", AtMost: stopPoll}
	status, err := v.HelperStatus(ctx, pod)
	missing := err == nil && !status.Exists
	switch {
	case missing && pod.Namespace != v.HelperNamespace():
		return giveUpStop(v, "helperNamespace is no longer "+pod.Namespace)
	case missing && now.Before(stop.StartBy()):
		return b.startHelper(ctx, v, pod, waiting)
	case missing && stop.Tries < teardown.MostStopTries:
		return b.beginStop(ctx, v)
	case missing:
		return giveUpStop(v, pod.String()+" could not be created in time")
	case !status.Ended && now.Before(stop.SeenBy()):
		return step.Wait(waiting).Assuming((*step.Assumptions).APIServerStops)
	}
	why := "it still accepted connections"
	if probeErr != nil {
		why = "it could not be asked (" + teardown.Clip(teardown.Cause(probeErr), 200) + ")"
	}
	if err == nil {
		why += ", and " + pod.String() + " " + status.Says
	}
	return giveUpStop(v, why)
}

func acceptsStill(ctx context.Context, v *step.View) (bool, error) {
	switch server, err := v.APIServer(ctx); {
	case err != nil:
		return false, err
	case server == nil:
		return false, errors.New("its Pod is gone")
	default:
		return v.APIServerAccepts(ctx, *server)
	}
}

// startHelper checks the target again, since the try may have been recorded by an earlier pass.
func (b Balancer) startHelper(ctx context.Context, v *step.View, pod teardown.ObjectRef, waiting *teardown.Waiting) step.Decision {
	stop := &v.Inventory.APIServerStop
	retry := func(err error) step.Decision {
		waiting.Cause = teardown.Cause(err)
		return step.Wait(waiting)
	}
	node, server, err := b.stopTarget(ctx, v)
	if why, ok := errors.AsType[noStop](err); ok {
		return giveUpStop(v, string(why))
	}
	if err != nil {
		return retry(err)
	}
	start := step.StartHelper(pod, node, apiserver.NewOrder(v.Machine, node, server, *stop))
	return step.Do(start).AndWait(waiting).Assuming((*step.Assumptions).APIServerStops).Catch(func(err error) step.Decision {
		if refusal, ok := errors.AsType[*apiserver.RefusedError](err); ok {
			// There is no Pod to delete, and the right to delete one may be missing too.
			stop.Tries--
			return giveUpStop(v, "the cluster refused the helper's Pod: "+refusal.Message)
		}
		if teardown.HasReason(err, teardown.ReasonWorkloadAPI) {
			return retry(err)
		}
		return step.Wait(err)
	})
}

func giveUpStop(v *step.View, why string) step.Decision {
	v.Inventory.APIServerStop.GaveUp = teardown.Clip(why, 600)
	return step.Do(step.Save())
}

// stopTarget returns the Node and the server that a helper may stop now. Any error but a noStop may pass.
func (b Balancer) stopTarget(ctx context.Context, v *step.View) (_ *corev1.Node, none apiserver.Server, _ error) {
	m := v.Machine
	node, err := v.Node(ctx, m.NodeName)
	switch {
	case err != nil:
		return nil, none, err
	// A Node that has no provider ID yet may be a newcomer's.
	case node == nil || m.ProviderID == "" || node.Spec.ProviderID != m.ProviderID:
		return nil, none, noStop("no Node has this machine's name and provider ID")
	case workload.Readiness(node) != corev1.ConditionTrue || node.Status.NodeInfo.BootID == "":
		return nil, none, noStop("its Node is not Ready, so no Pod would run there")
	}
	server, err := v.APIServer(ctx)
	switch {
	case err != nil:
		return nil, none, err
	case server == nil:
		return nil, none, noStop("it does not run in a static Pod")
	}
	if err := b.othersServe(ctx, v); err != nil {
		return nil, none, err
	}
	// The kubelet may need this API server for whatever those hooks still do on the Node.
	foreign := slices.DeleteFunc(slices.Clone(m.Holds.OthersTerminate), func(hook string) bool { return hook == m.Cluster.Owner().Hook })
	if len(foreign) > 0 && m.Deleting() {
		return nil, none, teardown.ForeignHooks("pre-terminate", foreign)
	}
	return node, *server, nil
}

// othersServe returns nil if the clients have somewhere to go: a control plane that stays serves, and each load balancer
// has such a backend. The detach has checked that too, but may be long past.
func (b Balancer) othersServe(ctx context.Context, v *step.View) error {
	var serving []string
	for _, peer := range v.Machine.Peers {
		// The Pod of an API server that was stopped or is rebooting can still look Ready.
		if peer.Deleting() || time.Now().Before(peer.RebootingUntil) {
			continue
		}
		serves, err := b.peerServes(ctx, v, peer)
		if err != nil {
			return err
		}
		if serves {
			serving = append(serving, peer.Name)
		}
	}
	if len(serving) == 0 {
		return noStop("no other control plane is known to serve")
	}
	if !HasBalancer(v) {
		return nil
	}
	pools, err := v.Pools(ctx)
	if err != nil {
		return err
	}
	for _, pool := range pools {
		pool.Attached = true
		if teardown.GuardDetach([]teardown.Pool{pool}, v.Machine.Peers, serving) != nil {
			return noStop("load balancer " + pool.ID + " has no other backend that is known to serve")
		}
	}
	return nil
}
