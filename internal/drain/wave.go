package drain

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"

	"github.com/decom/decom/internal/teardown"
)

const (
	// overdueAfter is how long a kubelet gets to confirm the end of a Pod whose grace period is over.
	overdueAfter = 30 * time.Second
	// longGrace is the shortest grace period that a wait mentions.
	longGrace = 2 * time.Minute
	// stallAfterGrace leaves room for clocks that differ. A Pod that stays is overdue well before that.
	stallAfterGrace = 10 * time.Minute
	// completionTimeout is how long Pods are left to complete before a person is told.
	completionTimeout = time.Hour
)

// Wave is one reading of the Pods that must leave the Node. Each is in one list.
type Wave struct {
	// Evict are the Pods whose eviction is due.
	Evict []*corev1.Pod
	// Terminating are the Pods that have a deletionTimestamp.
	Terminating []*corev1.Pod
	// Held are due too, but their owner would only replace them. They wait for its next round.
	Held []*corev1.Pod
	// Completing are not evicted until they have finished.
	Completing []*corev1.Pod
	// Later are the Pods of the waves that begin when this one has ended.
	Later []*corev1.Pod

	// Returning names the owners that keep putting Pods on the Node.
	Returning []string
	// Arrivals is what the drain must remember once it has asked for this wave's evictions.
	Arrivals teardown.Arrivals
}

// Remaining names the Pods of this wave and all later ones, in order.
func (w Wave) Remaining() []string {
	return podNames(slices.Concat(w.Evict, w.Held, w.Terminating, w.Completing, w.Later))
}

// Await returns nil for an empty wave, a blocker if Pods keep returning or one stays after its grace period, and
// otherwise the wait for its Pods.
func (w Wave) Await() error {
	if len(w.Remaining()) == 0 {
		return nil
	}
	if what, fix, rest := w.stuck(); what != "" {
		return teardown.Block(teardown.ReasonEviction, what+rest.also(), fix+orTimeout)
	}
	waiting := &teardown.Waiting{For: w.describe(), Reason: teardown.ReasonEviction, Fix: w.stallFix() + orTimeout}
	if len(w.Completing) > 0 {
		waiting.StallsAfter = completionTimeout
	}
	// The text names the end of a long grace period, so the wait cannot have begun before that period did.
	for _, pod := range w.inLongGrace() {
		waiting.StallsAfter = max(waiting.StallsAfter, grace(pod)+stallAfterGrace)
	}
	return waiting
}

// Explain adds to the error of the wave's eviction what else keeps the Node from being empty.
func (w Wave) Explain(err error) error {
	if refusal, ok := errors.AsType[*teardown.Waiting](err); ok {
		all := w.Await()
		if waiting, ok := errors.AsType[*teardown.Waiting](all); ok {
			waiting.Cause, waiting.Fix = "that needs "+refusal.For, refusal.Fix
		}
		return all
	}
	refusal, ok := errors.AsType[*teardown.Blocker](err)
	if !ok {
		return err
	}
	what, fix := refusal.What, refusal.Fix
	stuckWhat, stuckFix, rest := w.stuck()
	if stuckWhat != "" {
		what, fix = what+"; "+stuckWhat, stuckFix+"; "+fix
	}
	return teardown.Block(refusal.Reason, what+rest.also(), fix)
}

// stuck says what needs a person although no eviction was refused, or returns "". It splits off the Pods that it names.
func (w Wave) stuck() (what, fix string, rest Wave) {
	var whats, fixes []string
	if len(w.Returning) > 0 {
		whats = append(whats, fmt.Sprintf("new Pods of %s keep arriving on the cordoned Node, and are evicted only every %s", teardown.Some(w.Returning), roundInterval))
		fixes = append(fixes, returningFix)
	}
	overdue, rest := w.overdue()
	if len(overdue) > 0 {
		_, what, fix := overdue.describe()
		whats, fixes = append(whats, "still terminating after the grace period: "+what), append(fixes, fix)
	}
	return strings.Join(whats, "; "), strings.Join(fixes, "; "), rest
}

// overdue splits off the Pods that stay well past their deletionTimestamp, which is the end of their grace period.
func (w Wave) overdue() (stuck obstacles, rest Wave) {
	rest = w
	rest.Terminating = nil
	for _, pod := range w.Terminating {
		switch {
		case time.Since(pod.DeletionTimestamp.Time) < overdueAfter:
			rest.Terminating = append(rest.Terminating, pod)
		case len(pod.Finalizers) > 0:
			stuck.add(obstacle{reason: teardown.ReasonEviction, cause: "kept by finalizer " + teardown.Some(pod.Finalizers),
				fix: "repair the controller that owns the finalizer, or remove the finalizer by hand, which skips its clean-up"}, pod)
		default:
			stuck.add(obstacle{reason: teardown.ReasonEviction, cause: "the kubelet has not confirmed its end",
				fix: "check the Node's kubelet and container runtime, and the Pod's events; " +
					"`kubectl delete pod --force` does not stop its containers, and can lose unwritten data"}, pod)
		}
	}
	return stuck, rest
}

// also continues a blocker's text. It leaves out the Pods that will soon be gone, so that the blocker does not churn.
func (w Wave) also() string {
	lasting := Wave{Terminating: w.inLongGrace(), Completing: w.Completing, Later: w.Later}
	switch {
	case len(lasting.Terminating)+len(lasting.Completing) > 0:
		return "; also waiting for " + lasting.describe()
	case len(lasting.Later) > 0:
		return "; " + lasting.describe()
	}
	return ""
}

func (w Wave) describe() string {
	var parts []string
	list := func(format string, pods []*corev1.Pod) {
		if len(pods) > 0 {
			parts = append(parts, fmt.Sprintf(format, teardown.Count(len(pods), "Pod"), teardown.Some(podNames(pods))))
		}
	}
	list("%s to end: %s", slices.Concat(w.Evict, w.Terminating))
	if long := w.inLongGrace(); len(long) > 0 {
		last := slices.MaxFunc(long, func(a, b *corev1.Pod) int { return a.DeletionTimestamp.Compare(b.DeletionTimestamp.Time) })
		parts[0] += fmt.Sprintf(" (the grace period of %s lasts until %s)", podName(last), last.DeletionTimestamp.UTC().Format(time.RFC3339))
	}
	list("%s to complete without eviction: %s", w.Completing)
	list("then %s in later waves: %s", w.Later)
	return strings.Join(parts, "; ")
}

// stallFix names what makes the drain wait for a Pod instead of evicting it.
func (w Wave) stallFix() string {
	var sources []string
	for _, pod := range w.Completing {
		if strings.EqualFold(pod.Labels[clusterv1.PodDrainLabel], "wait-completed") {
			sources = append(sources, "the Pod's label "+clusterv1.PodDrainLabel+"=wait-completed")
		} else {
			sources = append(sources, "the MachineDrainRule that selects the Pod with behavior WaitCompleted")
		}
	}
	if len(sources) == 0 {
		return "read the Pods' events for what keeps them"
	}
	return "let each Pod complete, or have it evicted now, which interrupts its work, by removing " +
		strings.Join(slices.Compact(slices.Sorted(slices.Values(sources))), " and ")
}

func (w Wave) inLongGrace() []*corev1.Pod {
	return slices.DeleteFunc(slices.Clone(w.Terminating), func(pod *corev1.Pod) bool { return grace(pod) < longGrace })
}

func grace(pod *corev1.Pod) time.Duration {
	return time.Duration(ptr.Deref(pod.DeletionGracePeriodSeconds, 0)) * time.Second
}
