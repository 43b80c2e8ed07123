package drain

import (
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// Marks is a set of the things that a drain puts on a Node.
type Marks uint8

const (
	// Cordon keeps new Pods away.
	Cordon Marks = 1 << iota
	// Exclusion is the label that takes the Node out of Service load balancers.
	Exclusion
	// OutOfService is the taint that lets Kubernetes delete the Node's Pods and detach their volumes without a kubelet.
	OutOfService
	// AllMarks has each of them.
	AllMarks = Cordon | Exclusion | OutOfService
)

// Each of these holds the UID of the Machine for which decom set a mark. Without it the mark is somebody else's.
const (
	cordonAnnotation       = "decom.dev/cordoned-for"
	exclusionAnnotation    = "decom.dev/excluded-for"
	outOfServiceAnnotation = "decom.dev/out-of-service-for"
)

// excludedAtAnnotation holds the time at which decom set its label.
const excludedAtAnnotation = "decom.dev/excluded-at"

var outOfServiceTaint = corev1.Taint{Key: corev1.TaintNodeOutOfService, Value: "nodeshutdown", Effect: corev1.TaintEffectNoExecute}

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
}, {
	mark: OutOfService, name: "the taint " + outOfServiceTaint.Key, annotation: outOfServiceAnnotation,
	isOn: func(node *corev1.Node) bool {
		return slices.ContainsFunc(node.Spec.Taints, func(taint corev1.Taint) bool { return taint.Key == outOfServiceTaint.Key })
	},
	put: func(node *corev1.Node) { node.Spec.Taints = append(node.Spec.Taints, outOfServiceTaint) },
	lift: func(node *corev1.Node) {
		node.Spec.Taints = slices.DeleteFunc(node.Spec.Taints, func(taint corev1.Taint) bool {
			return taint.MatchTaint(&outOfServiceTaint) && taint.Value == outOfServiceTaint.Value
		})
	},
}}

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

// PutOn returns a copy of the Node with the marks, set for the Machine of this UID. One that was there before stays
// somebody else's.
func (m Marks) PutOn(node *corev1.Node, uid string) *corev1.Node {
	marked := node.DeepCopy()
	for _, kind := range m.MissingFrom(node).kinds() {
		kind.put(marked)
		metav1.SetMetaDataAnnotation(&marked.ObjectMeta, kind.annotation, uid)
	}
	return marked
}

// LiftedFrom returns a copy of the Node without those of the marks that decom set for the Machine of this UID.
func (m Marks) LiftedFrom(node *corev1.Node, uid string) *corev1.Node {
	lifted := node.DeepCopy()
	for _, kind := range (m & MarksByMachine(node)[uid]).kinds() {
		kind.lift(lifted)
		delete(lifted.Annotations, kind.annotation)
	}
	return lifted
}

// MarksByMachine returns decom's marks on a Node, by the UID of the Machine for which it set them.
func MarksByMachine(node *corev1.Node) map[string]Marks {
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
	return at, MarksByMachine(node)[uid].Has(Exclusion) && Exclusion.MissingFrom(node) == 0
}
