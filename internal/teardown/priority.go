package teardown

import (
	"fmt"
	"hash/fnv"
	"strings"
)

// Temporal hands out a backlog in the order of these priority keys.
const (
	// UrgentPriority is that of control planes, of remediations, and of what an operator waits for.
	UrgentPriority = 1
	SweepPriority  = 2
	// WorkerPriority is that of a worker machine's removal, and CrowdPriority that of one among many in its cluster.
	WorkerPriority = 2
	CrowdPriority  = 4
	// BackgroundPriority is that of work for which no machine waits.
	BackgroundPriority = 5
)

// crowd is how many runs a cluster may have open before its further ones give way to other clusters'. That shares the
// workers even under a Temporal that ignores fairness keys, as it does by default.
const crowd = 16

// Priority returns the priority key of a new run, given how many its cluster has open.
func Priority(m Machine, trigger Trigger, open int) int {
	switch {
	case m.ControlPlane || m.Infra.ControlPlane || trigger == Remediation:
		return UrgentPriority
	case open < crowd:
		return WorkerPriority
	}
	return CrowdPriority
}

// StepPriority returns the priority key for a step of a run that has the given one. In a crowd, the removals that have
// come furthest go first. Otherwise each step would wait behind all the others', and no machine would go until the end.
func StepPriority(run int, step Step) int {
	switch {
	case run != CrowdPriority, step == DetachLB, step == Reboot, step == Drain:
		return run
	case step == MarkDeleting:
		return run + 1
	}
	return run - 1
}

// UrgentQueue names the task queue for the urgent activities of the workflows on a queue. A priority orders only the
// backlog of one of a queue's partitions, and only while some worker has room to ask for it.
func UrgentQueue(queue string) string { return queue + ":urgent" }

// WorkflowQueue returns the task queue of the workflows whose activities come through a queue.
func WorkflowQueue(queue string) string { return strings.TrimSuffix(queue, UrgentQueue("")) }

// FairnessKey is the same for all Machines of a cluster. It is a hash, since Temporal takes only 64 bytes.
func (t Target) FairnessKey() string {
	sum := fnv.New64a()
	_, _ = sum.Write([]byte(t.Namespace + "/" + t.Cluster))
	return fmt.Sprintf("%x", sum.Sum64())
}

// Urgent reports whether a step's work may not wait behind that of worker machines' removals. Those may come by the
// hundred, and nothing is down while they wait.
func (in StepInput) Urgent() bool {
	return in.Inventory.ControlPlane || in.Trigger == Remediation || in.Intervention != nil || in.Pause != nil
}
