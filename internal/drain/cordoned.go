package drain

import corev1 "k8s.io/api/core/v1"

// CordonedFor returns the UID of the Machine for which decom cordoned a Node, or "".
func CordonedFor(node *corev1.Node) string { return node.Annotations[cordonAnnotation] }
