package drain

import (
	"hash/crc32"
	"slices"

	corev1 "k8s.io/api/core/v1"
)

// Tally counts each evicted Pod once. An evicted Pod is never due again, so only the Pods whose eviction has had no
// answer need to be remembered. Its methods return a new Tally, since a heartbeat that is being sent may share the
// old one.
type Tally struct {
	Evicted int
	// Unanswered has hashes instead of names, to keep a heartbeat small.
	Unanswered []uint32
}

// Seeing counts the Pods without an answer that a reading shows to be terminating or gone.
func (t Tally) Seeing(wave Wave) Tally {
	standing := hashes(slices.Concat(wave.Evict, wave.Held, wave.Completing, wave.Later))
	open := slices.DeleteFunc(slices.Clone(t.Unanswered), func(hash uint32) bool { return !slices.Contains(standing, hash) })
	return Tally{Evicted: t.Evicted + len(t.Unanswered) - len(open), Unanswered: open}
}

// Asking notes the Pods whose eviction is about to be sent.
func (t Tally) Asking(pods []*corev1.Pod) Tally {
	return Tally{Evicted: t.Evicted, Unanswered: append(t.without(pods), hashes(pods)...)}
}

// Answered counts the accepted Pods, and forgets the refused ones.
func (t Tally) Answered(evictions Evictions) Tally {
	return Tally{Evicted: t.Evicted + len(evictions.Accepted), Unanswered: t.without(slices.Concat(evictions.Accepted, evictions.Refused))}
}

func (t Tally) without(pods []*corev1.Pod) []uint32 {
	dropped := hashes(pods)
	return slices.DeleteFunc(slices.Clone(t.Unanswered), func(hash uint32) bool { return slices.Contains(dropped, hash) })
}

func podHash(pod *corev1.Pod) uint32 {
	return crc32.ChecksumIEEE([]byte(podName(pod) + "/" + string(pod.UID)))
}

func hashes(pods []*corev1.Pod) []uint32 {
	all := make([]uint32, len(pods))
	for i, pod := range pods {
		all[i] = podHash(pod)
	}
	return all
}
