package steptest

import (
	"cmp"
	"maps"
	"slices"
	"strconv"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/decom/decom/internal/drain"
	"github.com/decom/decom/internal/teardown"
	"github.com/decom/decom/internal/workload"
)

// Node is a Node, and the Pods on it. Its readiness follows its VM.
type Node struct {
	Name, ProviderID string
	Cordoned         bool
	Pods             []*Pod
	// Excluded is the label that takes it out of Service load balancers, and OutOfService the taint of that name.
	Excluded, OutOfService bool
	// RefusesMarks is an admission rule that allows no change to its labels and taints.
	RefusesMarks bool
	// Awaiting and NoScaleDown are the UIDs of the Maintenances that have set those marks.
	Awaiting, NoScaleDown string
	// Annotations are those of decom's runs.
	Annotations map[string]string
	// excludedAt is when decom set the label, if it did.
	excludedAt time.Time
	// replacements are the times at which an eviction made an owner put another Pod on the Node.
	replacements map[string][]time.Time
	// version counts the changes to this object, and generation the earlier objects of its machine.
	version, generation int
	machine             *Machine
}

// Pod is a Pod that a drain must evict.
type Pod struct {
	Name string
	// Wave is its place in the drain's order, lowest first.
	Wave int
	// Protected Pods are under a disruption budget that allows nothing.
	Protected bool
	// Lingers keeps the Pod from ending once it is evicted, as a kubelet does that never confirms its end.
	Lingers bool
	// Finalizers keep the Pod's object once it is evicted.
	Finalizers []string
	// Grace, if set, is a grace period that the Pod uses up.
	Grace time.Duration
	// NamespaceTerminating makes the API server refuse the Pod's eviction.
	NamespaceTerminating bool
	// WaitCompleted Pods must not be evicted until they have Completed, and Cluster API never evicts them.
	WaitCompleted, Completed bool
	// Owner names its ReplicaSet, which puts another Pod on the same Node for each of the next Returns evictions.
	Owner       string
	Returns     int
	terminating bool
	evictedAt   time.Time
}

// defaultGrace is the grace period of a Pod that sets none.
const defaultGrace = corev1.DefaultTerminationGracePeriodSeconds * time.Second

// terminate begins a Pod's grace period. The world's time leaps, so a timer gives the kubelet its turn at the end.
func (w *World) terminate(n *Node, pod *Pod) {
	pod.terminating, pod.evictedAt = true, time.Now()
	if pod.Grace > 0 {
		w.After(pod.Grace, func() {})
	}
	if pod.Returns > 0 {
		n.Pods = append(n.Pods, &Pod{Name: w.serial(pod.Owner), Wave: pod.Wave, Owner: pod.Owner, Returns: pod.Returns - 1})
	}
}

func (p *Pod) completing() bool { return p.WaitCompleted && !p.Completed }

func (p *Pod) object() *corev1.Pod {
	pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Name: p.Name, GenerateName: Secret, Finalizers: p.Finalizers}}
	if p.Owner != "" {
		pod.Namespace = namespace
		pod.OwnerReferences = []metav1.OwnerReference{{Kind: "ReplicaSet", Name: p.Owner, Controller: new(true)}}
	}
	if p.terminating {
		grace := cmp.Or(p.Grace, defaultGrace)
		pod.DeletionTimestamp, pod.DeletionGracePeriodSeconds = new(metav1.NewTime(p.evictedAt.Add(grace))), new(int64(grace.Seconds()))
	}
	return pod
}

func (n *Node) readiness() corev1.ConditionStatus {
	switch vm := n.machine.VM; {
	case !vm.running():
		return corev1.ConditionUnknown
	case vm.Sick:
		return corev1.ConditionFalse
	}
	return corev1.ConditionTrue
}

func (n *Node) ready() bool { return n.readiness() == corev1.ConditionTrue }

func (n *Node) uid() types.UID {
	return types.UID(n.machine.UID + "-node-" + strconv.Itoa(n.generation))
}

func (n *Node) object() *corev1.Node {
	vm := n.machine.VM
	node := &corev1.Node{}
	node.Name, node.ResourceVersion, node.GenerateName = n.Name, strconv.Itoa(n.version), Secret
	node.UID, node.Labels, node.Annotations = n.uid(), map[string]string{}, map[string]string{}
	maps.Copy(node.Annotations, n.Annotations)
	if n.machine.API == teardown.ClusterAPI {
		node.Annotations[workload.MachineAnnotation] = n.machine.Name
	}
	if n.machine.ControlPlane {
		node.Labels[workload.ControlPlaneRole] = ""
	}
	if n.Excluded {
		node.Labels[corev1.LabelNodeExcludeBalancers] = "true"
	}
	if n.OutOfService {
		node.Spec.Taints = []corev1.Taint{{Key: corev1.TaintNodeOutOfService, Value: "nodeshutdown", Effect: corev1.TaintEffectNoExecute}}
	}
	node.Spec.ProviderID, node.Spec.Unschedulable = n.ProviderID, n.Cordoned
	node.Status.NodeInfo.BootID = "boot-" + strconv.Itoa(vm.Boots)
	node.Status.Conditions = []corev1.NodeCondition{{Type: corev1.NodeReady, Status: n.readiness(), LastTransitionTime: metav1.NewTime(vm.upSince)}}
	if n.Awaiting != "" {
		node = drain.Awaiting.PutOn(node, n.Awaiting)
	}
	if n.NoScaleDown != "" {
		node = drain.NoScaleDown.PutOn(node, n.NoScaleDown)
	}
	return node
}

// wave returns the Pods that go next.
func (n *Node) wave() []*Pod {
	if len(n.Pods) == 0 {
		return nil
	}
	first := slices.MinFunc(n.Pods, func(a, b *Pod) int { return cmp.Compare(a.Wave, b.Wave) }).Wave
	return slices.DeleteFunc(slices.Clone(n.Pods), func(pod *Pod) bool { return pod.Wave != first })
}

// volumes returns the volumes that a drain waits for. Nobody waits for those of a silent Node.
func (n *Node) volumes() []string {
	var ids []string
	for _, disk := range n.machine.VM.Disks {
		if disk.Persistent && !disk.detached && n.readiness() != corev1.ConditionUnknown {
			ids = append(ids, disk.ID)
		}
	}
	return ids
}

func (n *Node) protected() bool {
	return slices.ContainsFunc(n.Pods, func(pod *Pod) bool { return pod.Protected && !pod.terminating })
}

// lingers reports whether a Pod stays for another reason than its budget.
func (n *Node) lingers() bool {
	return slices.ContainsFunc(n.Pods, func(pod *Pod) bool {
		return pod.Lingers || len(pod.Finalizers) > 0 || pod.NamespaceTerminating || pod.completing() || pod.Owner != ""
	})
}

// node returns the Node that has this name now, or nil.
func (w *World) node(name string) *Node {
	for _, n := range w.Nodes {
		if n.Name == name {
			return n
		}
	}
	return nil
}

// HasNode reports whether the workload cluster has the machine's Node.
func (w *World) HasNode(m *Machine) bool { return w.node(m.NodeName) == m.Node }

func (w *World) deleteNode(who Actor, name string) {
	n := w.node(name)
	if n != nil {
		w.Nodes = slices.DeleteFunc(w.Nodes, func(other *Node) bool { return other == n })
		w.change(who, "deletes Node %s", name)
	}
}

// drainNatively makes one pass of a native controller's drain, and reports whether the Node is empty.
func (w *World) drainNatively(who Actor, n *Node) bool {
	if !n.Cordoned {
		n.Cordoned = true
		n.version++
		w.change(who, "cordons Node %s", n.Name)
	}
	for _, pod := range n.wave() {
		if !pod.Protected && !pod.terminating && !pod.NamespaceTerminating && !pod.WaitCompleted {
			w.terminate(n, pod)
			w.change(who, "evicts Pod %s", pod.Name)
		}
	}
	return len(n.Pods) == 0
}

// runKubelet ends the evicted Pods, and then detaches their volumes.
func (w *World) runKubelet(n *Node) {
	if len(n.Pods) == 0 && n.Cordoned && n.machine.VM.running() {
		for _, disk := range n.machine.VM.Disks {
			if disk.Persistent && !disk.detached && !disk.Stuck {
				disk.detached = true
				w.change(Kubelet, "detaches volume %s", disk.ID)
			}
		}
	}
	n.Pods = slices.DeleteFunc(n.Pods, func(pod *Pod) bool {
		ends := pod.terminating && !pod.Lingers && len(pod.Finalizers) == 0 && time.Since(pod.evictedAt) >= pod.Grace
		if ends {
			w.change(Kubelet, "ends Pod %s", pod.Name)
		}
		return ends
	})
}
