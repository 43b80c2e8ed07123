package clusterapi

import (
	"context"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"

	nodedrain "github.com/decom/decom/internal/drain"
	"github.com/decom/decom/internal/step"
	"github.com/decom/decom/internal/teardown"
	"github.com/decom/decom/internal/workload"
)

// stallAfterServices keeps the wait for Service load balancers from stalling before its end, even if clocks differ.
const stallAfterServices = 10 * time.Minute

// timeExclusion copies the time of decom's label to the step's clock, which runs on while the Node cannot be read. It
// replaces a time that no pass of this drain can have written, since that would cut the wait short or put it off.
func timeExclusion(v *step.View, node *corev1.Node) {
	at, excluded := nodedrain.ExcludedAt(node, v.Machine.Target.UID)
	clock, now := &v.Clocks.Excluded, time.Now().UTC()
	switch {
	case !excluded || v.ServiceDrainTime == 0:
		*clock = time.Time{}
	case !clock.IsZero() && !clock.After(now) && v.Clocks.ExcludedNode == string(node.UID):
	case at.Before(v.Machine.DeletedAt) || at.After(now):
		*clock, v.Clocks.ExcludedNode = now, string(node.UID)
	default:
		*clock, v.Clocks.ExcludedNode = at, string(node.UID)
	}
}

// awaitServices lets its caller go on once Service load balancers have had their time to drop the Node, or if that
// time would help no client.
func awaitServices(ctx context.Context, v *step.View) step.Decision {
	m, end := v.Machine, v.Clocks.Excluded.Add(v.ServiceDrainTime)
	if v.Clocks.Excluded.IsZero() || !time.Now().Before(end) || m.Drain.SkipPods || m.Escaped() {
		return step.Decision{}
	}
	// A Node that is Ready spares the cloud a request in each pass.
	if node, err := nodeToDrain(ctx, v); err != nil || workload.Readiness(node) != corev1.ConditionTrue {
		if vm, _ := v.VM(ctx); vm.Down() {
			return step.Decision{}
		}
	}
	waiting := v.Obstacle(&teardown.Waiting{
		For:         fmt.Sprintf("Service load balancers to drop Node %s, until %s UTC", m.NodeName, end.UTC().Format(time.TimeOnly)),
		StallsAfter: v.ServiceDrainTime + stallAfterServices,
	})
	if waiting == nil {
		return step.Decision{}
	}
	v.LookAgainBy(end)
	return step.Wait(waiting).Saying(fmt.Sprintf("wait until Service load balancers have had %s to drop it", v.ServiceDrainTime))
}
