package steptest

import (
	"context"
	"maps"
	"slices"
	"strconv"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/decom/decom/internal/drain"
	"github.com/decom/decom/internal/remote"
	"github.com/decom/decom/internal/teardown"
	"github.com/decom/decom/internal/workload"
)

// workloadCluster is a connection to the workload cluster.
type workloadCluster struct {
	w     *World
	token string
}

func (w *World) dial(ctx context.Context, _ teardown.Target) (remote.Cluster, error) {
	if err := w.call(ctx, Dial); err != nil {
		return nil, err
	}
	return workloadCluster{w: w, token: Secret}, nil
}

// ServesAPI reports whether some API server of the workload cluster answers.
func (w *World) ServesAPI() bool {
	return w.Cluster.Hosted && w.config.Kind != K0s || (w.Cluster.ExternalEtcd || w.hasQuorum()) &&
		slices.ContainsFunc(w.Machines, func(m *Machine) bool { return m.ControlPlane && m.VM.running() && !m.VM.APIServerStopped })
}

func (w *World) serves(nodeName string) bool {
	n := w.node(nodeName)
	if n == nil || !n.ready() || n.machine.VM.APIServerDown {
		return false
	}
	return w.Cluster.ExternalEtcd || n.machine.Member.listed() && n.machine.Member.alive() && !n.machine.Member.Learner
}

func (w *World) callWorkload(ctx context.Context, call Call) error {
	if err := w.call(ctx, call); err != nil || w.ServesAPI() {
		return err
	}
	return teardown.Block(teardown.ReasonWorkloadAPI, "the workload cluster's API server does not answer", "bring it back")
}

func (c workloadCluster) Node(ctx context.Context, name string) (*corev1.Node, error) {
	if err := c.w.callWorkload(ctx, ReadNode); err != nil {
		return nil, err
	}
	if n := c.w.node(name); n != nil {
		return n.object(), nil
	}
	return nil, nil
}

func (c workloadCluster) DeleteNode(ctx context.Context, node *corev1.Node) error {
	w := c.w
	w.writes++
	if err := w.callWorkload(ctx, DeleteNode); err != nil {
		return err
	}
	switch n := w.node(node.Name); {
	case n == nil:
	case n.uid() != node.UID:
		return teardown.ErrChanged
	default:
		w.judgeNodeDeletion(n)
		w.deleteNode(decom, n.Name)
	}
	return w.reply(DeleteNode)
}

func (c workloadCluster) EachNode(ctx context.Context, visit func(*corev1.Node), options ...client.ListOption) error {
	if err := c.w.callWorkload(ctx, ListNodes); err != nil {
		return err
	}
	selector := new(client.ListOptions).ApplyOptions(options).LabelSelector
	var page []*corev1.Node
	for _, n := range c.w.Nodes {
		if node := n.object(); selector == nil || selector.Matches(labels.Set(node.Labels)) {
			page = append(page, node)
		}
	}
	for _, node := range page {
		visit(node)
	}
	return nil
}

func (c workloadCluster) ServesAPI(ctx context.Context, nodeName string) (bool, error) {
	err := c.w.callWorkload(ctx, ProbeAPIServer)
	return err == nil && c.w.serves(nodeName), err
}

func (c workloadCluster) APIServerFault(ctx context.Context, nodeName string) string {
	if serves, _ := c.ServesAPI(ctx, nodeName); !serves {
		return "its API server is not ready"
	}
	return ""
}

func (c workloadCluster) Drain(m teardown.Machine, node *corev1.Node, force bool) remote.Drain {
	d := nodeDrain{w: c.w, settings: m.Drain, object: node, force: force}
	if node != nil {
		d.node = c.w.node(node.Name)
	}
	return d
}

func (workloadCluster) Watch(context.Context, string, func()) {}

func (c workloadCluster) Etcd(ctx context.Context, access teardown.EtcdAccess, _ teardown.EtcdOperator) (remote.Etcd, error) {
	if err := c.w.callWorkload(ctx, ListPods); err != nil {
		return nil, err
	}
	if c.w.etcdOutOfReach() {
		return nil, &teardown.NoWayToEtcd{Err: teardown.Block(teardown.ReasonEtcdUnreachable, "no Pod leads to etcd", "say that etcd is external")}
	}
	return etcdCluster{c.w, access}, nil
}

func (workloadCluster) Close() {}

// nodeDrain drains the Node that was read as object.
type nodeDrain struct {
	w        *World
	settings teardown.DrainSettings
	object   *corev1.Node
	// node is nil if the Node has gone since.
	node  *Node
	force bool
}

func (d nodeDrain) NextWave(ctx context.Context) (wave drain.Wave, _ error) {
	if err := d.w.callWorkload(ctx, ListPods); err != nil || d.node == nil {
		return wave, err
	}
	next := d.node.wave()
	for _, pod := range d.node.Pods {
		switch {
		case pod.terminating:
			wave.Terminating = append(wave.Terminating, pod.object())
		case slices.Contains(next, pod) && pod.completing():
			wave.Completing = append(wave.Completing, pod.object())
		case slices.Contains(next, pod):
			wave.Evict = append(wave.Evict, pod.object())
		default:
			wave.Later = append(wave.Later, pod.object())
		}
	}
	return wave, nil
}

func (d nodeDrain) AwaitVolumes(ctx context.Context) error {
	if err := d.w.callWorkload(ctx, ListPods); err != nil || d.node == nil || len(d.node.volumes()) == 0 {
		return err
	}
	return teardown.Block(teardown.ReasonVolumes, "Node "+d.node.Name+" still has volume "+teardown.Some(d.node.volumes())+" attached", "detach it")
}

func (d nodeDrain) Forecast(ctx context.Context) (facts teardown.DrainFacts, _ error) {
	if err := d.w.callWorkload(ctx, ListPods); err != nil || d.node == nil {
		return facts, err
	}
	facts.Node = d.node.Name
	if !d.settings.SkipVolumes {
		facts.Volumes = d.node.volumes()
	}
	var refused []string
	for rest := (Node{Pods: slices.Clone(d.node.Pods)}); len(rest.Pods) > 0 && !d.settings.SkipPods; {
		var wave teardown.Wave
		pods := rest.wave()
		for _, pod := range pods {
			if pod.terminating || pod.completing() {
				wave.Await = append(wave.Await, pod.Name)
				continue
			}
			wave.Evict = append(wave.Evict, pod.Name)
			if pod.Protected && !d.force {
				refused = append(refused, pod.Name)
				facts.Budgets = append(facts.Budgets, teardown.Budget{Name: pod.Name, Pods: []string{pod.Name}, Healthy: 1, Needed: 1, Blocks: true})
			}
		}
		facts.Waves = append(facts.Waves, wave)
		rest.Pods = slices.DeleteFunc(rest.Pods, func(pod *Pod) bool { return slices.Contains(pods, pod) })
	}
	return facts, cannotEvict(refused)
}

func cannotEvict(pods []string) error {
	if len(pods) == 0 {
		return nil
	}
	return teardown.Block(teardown.ReasonEviction, "cannot evict Pod "+teardown.Some(pods)+", whose budget allows nothing", "give the budget room")
}

func (d nodeDrain) Patch(ctx context.Context, changed *corev1.Node) error {
	w, n := d.w, d.node
	w.writes++
	if err := w.callWorkload(ctx, PatchNode); err != nil {
		return err
	}
	if n == nil || w.node(n.Name) != n || strconv.Itoa(n.version) != d.object.ResourceVersion {
		return teardown.ErrChanged
	}
	_, excluded := changed.Labels[corev1.LabelNodeExcludeBalancers]
	tainted := slices.ContainsFunc(changed.Spec.Taints, func(taint corev1.Taint) bool { return taint.Key == corev1.TaintNodeOutOfService })
	awaiting, noScaleDown, rest := splitMarks(changed)
	if n.RefusesMarks && (excluded != n.Excluded || tainted != n.OutOfService || awaiting != n.Awaiting) {
		return &drain.Refusal{Err: teardown.Block(teardown.ReasonWorkloadAPI, "a policy denies the request", "change the policy")}
	}
	// A label that comes or goes with the cordon has no line of its own.
	switch cordoned := changed.Spec.Unschedulable; {
	case cordoned && !n.Cordoned:
		w.judgeCordon(n.machine)
		w.change(decom, "cordons Node %s", n.Name)
	case !cordoned && n.Cordoned:
		w.judgeLifting(n, "cordoned")
		w.change(decom, "uncordons Node %s", n.Name)
	case excluded && !n.Excluded:
		w.judgeCordon(n.machine)
		w.change(decom, "labels Node %s out of Service load balancers", n.Name)
	case !excluded && n.Excluded:
		w.change(decom, "takes its label off Node %s", n.Name)
	}
	switch {
	case excluded && !n.Excluded:
		n.excludedAt = time.Now()
	case !excluded && n.Excluded:
		w.judgeLifting(n, "excluded")
		n.excludedAt = time.Time{}
	}
	switch {
	case tainted && !n.OutOfService:
		w.judgeTaint(n)
		w.change(decom, "taints Node %s as out of service", n.Name)
	case !tainted && n.OutOfService:
		w.judgeLifting(n, "out-of-service")
		w.change(decom, "takes its taint off Node %s", n.Name)
	}
	w.markForMaintenance(n, &n.Awaiting, awaiting, "the taint of a Maintenance")
	w.markForMaintenance(n, &n.NoScaleDown, noScaleDown, "scale-down-disabled")
	n.Cordoned, n.Excluded, n.OutOfService, n.Annotations = changed.Spec.Unschedulable, excluded, tainted, maps.Clone(rest.Annotations)
	delete(n.Annotations, workload.MachineAnnotation)
	n.version++
	changed.ResourceVersion = strconv.Itoa(n.version)
	return w.reply(PatchNode)
}

// splitMarks returns the owners of a Node's two Maintenance marks, and the Node without those.
func splitMarks(node *corev1.Node) (awaiting, noScaleDown string, rest *corev1.Node) {
	rest = node
	for owner, marks := range drain.MarksByOwner(node) {
		if marks.Has(drain.Awaiting) {
			awaiting = owner
		}
		if marks.Has(drain.NoScaleDown) {
			noScaleDown = owner
		}
		if marks.Has(drain.MaintenanceMarks) {
			rest = drain.MaintenanceMarks.LiftedFrom(rest, owner)
		}
	}
	return awaiting, noScaleDown, rest
}

func (w *World) markForMaintenance(n *Node, owner *string, now, mark string) {
	w.judgeMaintenanceMark(n, *owner, now)
	switch now {
	case *owner:
	case "":
		w.change(decom, "takes %s off Node %s", mark, n.Name)
	default:
		w.change(decom, "puts %s on Node %s", mark, n.Name)
	}
	*owner = now
}

func (d nodeDrain) Evict(ctx context.Context, pods []*corev1.Pod) (evictions drain.Evictions, _ error) {
	w := d.w
	w.writes++
	if err := w.callWorkload(ctx, Evict); err != nil || d.node == nil {
		return drain.Evictions{}, err
	}
	var refused []string
	for _, asked := range pods {
		i := slices.IndexFunc(d.node.Pods, func(pod *Pod) bool { return pod.Name == asked.Name })
		if i < 0 {
			evictions.Accepted = append(evictions.Accepted, asked)
			continue
		}
		switch pod := d.node.Pods[i]; {
		case pod.NamespaceTerminating:
			evictions.Refused = append(evictions.Refused, asked)
		case pod.terminating:
			evictions.Accepted = append(evictions.Accepted, asked)
		case pod.Protected && !d.force:
			evictions.Refused, refused = append(evictions.Refused, asked), append(refused, pod.Name)
		default:
			w.judgeEviction(d.node, pod)
			w.terminate(d.node, pod)
			evictions.Accepted = append(evictions.Accepted, asked)
			if pod.Protected {
				evictions.Forced = append(evictions.Forced, asked)
				w.change(decom, "deletes Pod %s against its budget", pod.Name)
			} else {
				w.change(decom, "evicts Pod %s", pod.Name)
			}
		}
	}
	if err := w.reply(Evict); err != nil {
		return drain.Evictions{}, err
	}
	return evictions, cannotEvict(refused)
}
