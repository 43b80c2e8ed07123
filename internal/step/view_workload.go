package step

import (
	"context"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/decom/decom/internal/drain"
	"github.com/decom/decom/internal/remote"
	"github.com/decom/decom/internal/teardown"
	"github.com/decom/decom/internal/workload"
)

// workloadTimeout keeps a workload API that hangs from outlasting the Machine's drain timeouts by much.
const workloadTimeout = 15 * time.Second

type workloadReadings struct {
	dialled reading[remote.Cluster]
	// cluster is set once there is a connection to close.
	cluster   remote.Cluster
	nodes     readings[*corev1.Node]
	serving   readings[bool]
	apiServer reading[string]
	census    reading[Census]
	cordoned  reading[[]string]
	wave      reading[drain.Wave]
	budgets   reading[teardown.DrainFacts]
	volumes   reading[struct{}]
	// asked are the marks other than the cordon that this pass has tried to put on the Node.
	asked drain.Marks
}

// Census counts a cluster's Nodes.
type Census struct{ Unhealthy, Total int }

func (v *View) cluster(ctx context.Context) (remote.Cluster, error) {
	return v.workload.dialled.get(func() (_ remote.Cluster, err error) {
		v.workload.cluster, err = v.runner().Dial(ctx, v.Machine.Target)
		return v.workload.cluster, err
	})
}

// askWorkload fills a reading from the machine's own cluster.
func askWorkload[T any](ctx context.Context, v *View, r *reading[T], ask func(context.Context, remote.Cluster) (T, error)) (T, error) {
	return r.get(func() (none T, _ error) {
		ctx, cancel := context.WithTimeout(ctx, workloadTimeout)
		defer cancel()
		cluster, err := v.cluster(ctx)
		if err != nil {
			return none, err
		}
		return ask(ctx, cluster)
	})
}

// Node returns the Node of this name, or nil if there is none.
func (v *View) Node(ctx context.Context, name string) (*corev1.Node, error) {
	return v.readNode(ctx, v.workload.nodes.of(name), name)
}

// NodeAgain is Node from a new reading, for a last look right before a disruption.
func (v *View) NodeAgain(ctx context.Context, name string) (*corev1.Node, error) {
	return v.readNode(ctx, &reading[*corev1.Node]{}, name)
}

func (v *View) readNode(ctx context.Context, r *reading[*corev1.Node], name string) (*corev1.Node, error) {
	return askWorkload(ctx, v, r, func(ctx context.Context, cluster remote.Cluster) (*corev1.Node, error) {
		return cluster.Node(ctx, name)
	})
}

// ServesAPI reports whether a control-plane Node is Ready, and its API server's Pod too.
func (v *View) ServesAPI(ctx context.Context, nodeName string) (bool, error) {
	return askWorkload(ctx, v, v.workload.serving.of(nodeName), func(ctx context.Context, cluster remote.Cluster) (bool, error) {
		return cluster.ServesAPI(ctx, nodeName)
	})
}

// APIServerFault asks the machine's own API server whether it is ready, and says what is wrong, or returns "".
func (v *View) APIServerFault(ctx context.Context) (string, error) {
	return askWorkload(ctx, v, &v.workload.apiServer, func(ctx context.Context, cluster remote.Cluster) (string, error) {
		return cluster.APIServerFault(ctx, v.Machine.NodeName), nil
	})
}

// Census counts the cluster's Nodes, and those that are not Ready.
func (v *View) Census(ctx context.Context) (Census, error) {
	return v.workload.census.get(func() (census Census, _ error) {
		cluster, err := v.cluster(ctx)
		if err != nil {
			return census, err
		}
		err = cluster.EachNode(ctx, func(node *corev1.Node) {
			census.Total++
			if workload.Readiness(node) != corev1.ConditionTrue {
				census.Unhealthy++
			}
		})
		return census, err
	})
}

// CordonedControlPlanes names the control-plane Nodes that are cordoned.
func (v *View) CordonedControlPlanes(ctx context.Context) ([]string, error) {
	return askWorkload(ctx, v, &v.workload.cordoned, func(ctx context.Context, cluster remote.Cluster) (names []string, _ error) {
		for _, role := range []string{workload.ControlPlaneRole, workload.MasterRole} {
			if err := cluster.EachNode(ctx, func(node *corev1.Node) {
				if node.Spec.Unschedulable && !slices.Contains(names, node.Name) {
					names = append(names, node.Name)
				}
			}, client.HasLabels{role}); err != nil {
				return nil, err
			}
		}
		return names, nil
	})
}

// NextWave returns the Pods that go next from the Machine's Node.
func (v *View) NextWave(ctx context.Context, node *corev1.Node) (drain.Wave, error) {
	v.forecast.sawDrain(node)
	return askWorkload(ctx, v, &v.workload.wave, func(ctx context.Context, cluster remote.Cluster) (drain.Wave, error) {
		wave, err := cluster.Drain(v.Machine, node, false).NextWave(ctx)
		return wave.Paced(v.execution.progress.Arrivals), err
	})
}

// OwnMarks returns the marks that decom has put on the Node for this Machine.
func (v *View) OwnMarks(node *corev1.Node) drain.Marks {
	return drain.MarksByOwner(node)[v.Machine.Target.UID]
}

// Lacks reports whether one of the marks is to be put on the Node. A drain insists only on the cordon: it asks for another
// mark once in a pass, and does not put it back against whoever took it off.
func (v *View) Lacks(node *corev1.Node, marks drain.Marks) bool {
	waived := v.workload.asked | v.OwnMarks(node)&^drain.Cordon
	return marks.MissingFrom(node)&^waived != 0
}

// BudgetRefusal returns the blocker that disruption budgets cause to anybody's drain of the Node, or nil if none is
// known to.
func (v *View) BudgetRefusal(ctx context.Context, node *corev1.Node) error {
	_, err := askWorkload(ctx, v, &v.workload.budgets, func(ctx context.Context, cluster remote.Cluster) (teardown.DrainFacts, error) {
		return cluster.Drain(v.Machine, node, false).Forecast(ctx)
	})
	if teardown.HasReason(err, teardown.ReasonEviction) {
		return err
	}
	return nil
}

// AwaitVolumes returns nil when the Machine's Node has no volume left to detach.
func (v *View) AwaitVolumes(ctx context.Context, node *corev1.Node) error {
	v.forecast.sawDrain(node)
	_, err := askWorkload(ctx, v, &v.workload.volumes, func(ctx context.Context, cluster remote.Cluster) (struct{}, error) {
		return struct{}{}, cluster.Drain(v.Machine, node, false).AwaitVolumes(ctx)
	})
	return err
}
