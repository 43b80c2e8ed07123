package drain

import (
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// Marks is a set of the things that decom puts on a Node.
type Marks uint8

const (
	// Cordon keeps new Pods away.
	Cordon Marks = 1 << iota
	// Exclusion is the label that takes the Node out of Service load balancers.
	Exclusion
	// OutOfService is the taint that lets Kubernetes delete the Node's Pods and detach their volumes without a kubelet.
	OutOfService
	// Awaiting is the taint that steers new Pods away from a Node which a Maintenance has yet to drain.
	Awaiting
	// NoScaleDown is the annotation that keeps the cluster autoscaler from removing the Node.
	NoScaleDown

	// RunMarks are owned by a Machine.
	RunMarks = Cordon | Exclusion | OutOfService
	// MaintenanceMarks are owned by a Maintenance.
	MaintenanceMarks = Awaiting | NoScaleDown
)

// Each of these holds the UID of a mark's owner. Without it the mark is somebody else's.
const (
	cordonAnnotation       = "decom.dev/cordoned-for"
	exclusionAnnotation    = "decom.dev/excluded-for"
	outOfServiceAnnotation = "decom.dev/out-of-service-for"
	awaitingAnnotation     = "decom.dev/awaiting-for"
	noScaleDownAnnotation  = "decom.dev/scale-down-disabled-for"
)

// excludedAtAnnotation holds the time at which decom set its label.
const excludedAtAnnotation = "decom.dev/excluded-at"

const scaleDownDisabled = "cluster-autoscaler.kubernetes.io/scale-down-disabled"

// markKind says how one mark shows on a Node.
type markKind struct {
	mark       Marks
	name       string
	annotation string
	isOn       func(*corev1.Node) bool
	put, lift  func(*corev1.Node)
}

var markKinds = []markKind{{
	mark: Cordon, name: "the cordon", annotation: cordonAnnotation,
	isOn: func(node *corev1.Node) bool { return node.Spec.Unschedulable },
	put:  func(node *corev1.Node) { node.Spec.Unschedulable = true },
	lift: func(node *corev1.Node) { node.Spec.Unschedulable = false },
}, {
	mark: Exclusion, name: "the label " + corev1.LabelNodeExcludeBalancers, annotation: exclusionAnnotation,
	isOn: func(node *corev1.Node) bool {
		return metav1.HasLabel(node.ObjectMeta, corev1.LabelNodeExcludeBalancers)
	},
	put: func(node *corev1.Node) {
		metav1.SetMetaDataLabel(&node.ObjectMeta, corev1.LabelNodeExcludeBalancers, "true")
		metav1.SetMetaDataAnnotation(&node.ObjectMeta, excludedAtAnnotation, time.Now().UTC().Format(time.RFC3339Nano))
	},
	lift: func(node *corev1.Node) {
		delete(node.Labels, corev1.LabelNodeExcludeBalancers)
		delete(node.Annotations, excludedAtAnnotation)
	},
}, taintKind(OutOfService, outOfServiceAnnotation, corev1.Taint{
	Key: corev1.TaintNodeOutOfService, Value: "nodeshutdown", Effect: corev1.TaintEffectNoExecute,
}), taintKind(Awaiting, awaitingAnnotation, corev1.Taint{
	Key: "decom.dev/maintenance", Effect: corev1.TaintEffectPreferNoSchedule,
}), {
	mark: NoScaleDown, name: "the annotation " + scaleDownDisabled, annotation: noScaleDownAnnotation,
	isOn: func(node *corev1.Node) bool { return metav1.HasAnnotation(node.ObjectMeta, scaleDownDisabled) },
	put:  func(node *corev1.Node) { metav1.SetMetaDataAnnotation(&node.ObjectMeta, scaleDownDisabled, "true") },
	lift: func(node *corev1.Node) { delete(node.Annotations, scaleDownDisabled) },
}}

func taintKind(mark Marks, annotation string, own corev1.Taint) markKind {
	return markKind{
		mark: mark, name: "the taint " + own.Key, annotation: annotation,
		isOn: func(node *corev1.Node) bool {
			return slices.ContainsFunc(node.Spec.Taints, func(taint corev1.Taint) bool { return taint.Key == own.Key })
		},
		put: func(node *corev1.Node) { node.Spec.Taints = append(node.Spec.Taints, own) },
		lift: func(node *corev1.Node) {
			node.Spec.Taints = slices.DeleteFunc(node.Spec.Taints, func(taint corev1.Taint) bool { return taint.MatchTaint(&own) && taint.Value == own.Value })
		},
	}
}

func (m Marks) kinds() []markKind {
	return slices.DeleteFunc(slices.Clone(markKinds), func(kind markKind) bool { return !m.Has(kind.mark) })
}

// Has reports whether the set has any of the given marks.
func (m Marks) Has(marks Marks) bool { return m&marks != 0 }

func (m Marks) String() string {
	var names []string
	for _, kind := range m.kinds() {
		names = append(names, kind.name)
	}
	return strings.Join(names, " and ")
}

// MissingFrom returns those of the marks that the Node has from nobody.
func (m Marks) MissingFrom(node *corev1.Node) (missing Marks) {
	for _, kind := range m.kinds() {
		if !kind.isOn(node) {
			missing |= kind.mark
		}
	}
	return missing
}

// PutOn returns a copy of the Node with the marks, set for the owner of this UID. One that was there before stays
// somebody else's.
func (m Marks) PutOn(node *corev1.Node, uid string) *corev1.Node {
	marked := node.DeepCopy()
	for _, kind := range m.MissingFrom(node).kinds() {
		kind.put(marked)
		metav1.SetMetaDataAnnotation(&marked.ObjectMeta, kind.annotation, uid)
	}
	return marked
}

// LiftedFrom returns a copy of the Node without those of the marks that decom set for the owner of this UID.
func (m Marks) LiftedFrom(node *corev1.Node, uid string) *corev1.Node {
	lifted := node.DeepCopy()
	for _, kind := range (m & MarksByOwner(node)[uid]).kinds() {
		kind.lift(lifted)
		delete(lifted.Annotations, kind.annotation)
	}
	return lifted
}

// MarksByOwner returns decom's marks on a Node, by the UID of their owner.
func MarksByOwner(node *corev1.Node) map[string]Marks {
	marks := map[string]Marks{}
	for _, kind := range markKinds {
		if uid := node.Annotations[kind.annotation]; uid != "" {
			marks[uid] |= kind.mark
		}
	}
	return marks
}

// ExcludedAt reports whether the Node has decom's label for the Machine of this UID, and since when. The time is zero
// if it cannot be read.
func ExcludedAt(node *corev1.Node, uid string) (at time.Time, excluded bool) {
	at, _ = time.Parse(time.RFC3339Nano, node.Annotations[excludedAtAnnotation])
	return at, MarksByOwner(node)[uid].Has(Exclusion) && Exclusion.MissingFrom(node) == 0
}
