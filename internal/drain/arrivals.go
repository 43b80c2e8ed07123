package drain

import (
	"hash/crc32"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/decom/decom/internal/teardown"
)

const (
	// freeRounds is how often an owner's new Pods are evicted at once, since the scheduler may have bound a few just as
	// the Node was cordoned.
	freeRounds = 2
	// roundInterval is the time between later rounds, each of which only makes the owner create more Pods.
	roundInterval = 30 * time.Second
	// forgetAfter is how long after its last round an owner that has no Pod left is remembered.
	forgetAfter = 5 * time.Minute

	returningFix = "take nodeName, or the toleration of node.kubernetes.io/unschedulable, out of the owner's Pod template " +
		"(for a ReplicaSet, its Deployment's), or scale the owner down; " +
		"or give its Pods the label cluster.x-k8s.io/drain=skip, which leaves them to end with the VM"
)

// Paced holds back the new Pods of each owner that keeps putting Pods on the cordoned Node. It takes the Arrivals of
// the last wave that was evicted.
func (w Wave) Paced(last teardown.Arrivals) Wave {
	standing := hashes(slices.Concat(w.Evict, w.Completing, w.Later))
	if !last.Watching {
		w.Arrivals = teardown.Arrivals{Watching: true, Admitted: standing}
		return w
	}
	next := teardown.Arrivals{Watching: true}
	next.Admitted = slices.DeleteFunc(standing, func(hash uint32) bool { return !slices.Contains(last.Admitted, hash) })
	present := slices.Concat(w.Evict, w.Terminating)
	next.Owners = slices.DeleteFunc(slices.Clone(last.Owners), func(owner teardown.OwnerRounds) bool {
		return time.Since(owner.Last) > forgetAfter && !slices.ContainsFunc(present, func(pod *corev1.Pod) bool { return ownerHash(pod) == owner.Hash })
	})
	before := slices.Clone(next.Owners)
	roundsOf := func(pod *corev1.Pod) (owner teardown.OwnerRounds, resting bool) {
		owner = teardown.OwnerRounds{Hash: ownerHash(pod)}
		if i := slices.IndexFunc(before, func(other teardown.OwnerRounds) bool { return other.Hash == owner.Hash }); i >= 0 {
			owner = before[i]
		}
		// A worker whose clock is ahead must not put the next round off for longer than one interval.
		return owner, owner.Rounds >= freeRounds && time.Since(owner.Last).Abs() < roundInterval
	}

	due := w.Evict
	w.Evict = nil
	for _, pod := range due {
		if slices.Contains(next.Admitted, podHash(pod)) {
			w.Evict = append(w.Evict, pod)
			continue
		}
		owner, resting := roundsOf(pod)
		if owner.Rounds >= freeRounds {
			w.Returning = append(w.Returning, ownerName(pod))
		}
		if resting {
			w.Held = append(w.Held, pod)
			continue
		}
		w.Evict, next.Admitted = append(w.Evict, pod), append(next.Admitted, podHash(pod))
		next.Owners = append(slices.DeleteFunc(next.Owners, func(other teardown.OwnerRounds) bool { return other.Hash == owner.Hash }),
			teardown.OwnerRounds{Hash: owner.Hash, Rounds: owner.Rounds + 1, Last: time.Now().UTC()})
	}
	// The blocker stays between an eviction and the next Pod, so that it keeps its age.
	for _, pod := range w.Terminating {
		if owner, resting := roundsOf(pod); resting && owner.Rounds > freeRounds {
			w.Returning = append(w.Returning, ownerName(pod))
		}
	}
	w.Returning, w.Arrivals = slices.Compact(slices.Sorted(slices.Values(w.Returning))), next
	return w
}

// ownerName takes the Pods of a namespace that name no controller for the work of one owner.
func ownerName(pod *corev1.Pod) string {
	if owner := metav1.GetControllerOf(pod); owner != nil {
		return owner.Kind + " " + pod.Namespace + "/" + owner.Name
	}
	return "an unnamed owner in namespace " + pod.Namespace
}

func ownerHash(pod *corev1.Pod) uint32 { return crc32.ChecksumIEEE([]byte(ownerName(pod))) }
