// Package journal records what happened to a cluster's machines, as the lab saw it and not as decom reports it.
package journal

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"
)

// Kind names an event.
type Kind string

// The events. Those of Nodes and Pods are dated when a watch delivers them; the others, when they happen.
const (
	JoinedRule Kind = "joined the rule"
	LeftRule   Kind = "left the rule"
	// Drained follows LeftRule in a cloud that shows when a balancer has finished the old connections.
	Drained          Kind = "drained by the balancer"
	NodeCordoned     Kind = "Node cordoned"
	NodeUncordoned   Kind = "Node uncordoned"
	NodeDeleted      Kind = "Node deleted"
	PodDeletionBegan Kind = "Pod deletion began"
	PodGone          Kind = "Pod gone"
	MemberAdded      Kind = "member added"
	MemberPromoted   Kind = "member promoted"
	MemberRemoved    Kind = "member removed"
	// OwnerRemovesMember is the moment at which the simulated controller of a distribution asks for that.
	OwnerRemovesMember Kind = "the owner removes the member"
	// APIServerExited is any end of an API server but that of its VM.
	APIServerExited Kind = "API server exited"
	// APIServerRestarted is the start of the next process, which is not yet ready.
	APIServerRestarted Kind = "API server restarted"
	VMStarted          Kind = "VM started"
	VMStopped          Kind = "VM stopped"
	// VMRebooted is a reboot that the cloud carried out, whether or not the guest rebooted.
	VMRebooted Kind = "VM rebooted"
	// VMBooted follows a reboot or a start, once all that the VM runs is up again.
	VMBooted Kind = "VM booted"
	// VMDestroyed is also the deprovisioning of a dedicated server.
	VMDestroyed Kind = "VM destroyed"
	VMExpunged  Kind = "VM expunged"
)

// Actor is who asked for a VM's destruction.
type Actor string

// Every caller of the cloud's HTTP API counts as decom.
const (
	Decom    Actor = "decom"
	Provider Actor = "provider"
)

// Entry is one event.
type Entry struct {
	Time time.Time
	Kind Kind
	// Node is the name of the VM. The events of a Node and its Pods are filed under the first VM that had the Node's name.
	Node string
	// Pod is namespace/name, for the events of Pods.
	Pod string
	// By is set for VMDestroyed, unless a test forced the state.
	By Actor
	// Forced is set for a forced VMRebooted.
	Forced bool
}

func (e Entry) String() string {
	text := fmt.Sprintf("%s %s: %s", e.Time.Format("15:04:05.000"), e.Node, e.Kind)
	if e.Pod != "" {
		text += " " + e.Pod
	}
	if e.Forced {
		text += " by force"
	}
	if e.By != "" {
		text += " by " + string(e.By)
	}
	return text
}

// Journal is a list of entries, oldest first. The zero value is ready, and safe for concurrent use.
type Journal struct {
	mu      sync.Mutex
	entries []Entry
	grown   chan struct{}
	// vms has the name of each Node's VM.
	vms map[string]string
}

// Alias makes a Node's name stand for its VM's, in later entries and in queries, unless an earlier VM had that Node.
func (j *Journal) Alias(node, vm string) {
	j.mu.Lock()
	defer j.mu.Unlock()
	if j.vms == nil {
		j.vms = map[string]string{}
	}
	j.vms[node] = cmp.Or(j.vms[node], vm)
}

func (j *Journal) resolve(name string) string {
	j.mu.Lock()
	defer j.mu.Unlock()
	return cmp.Or(j.vms[name], name)
}

// Add records an entry, dated now unless it has a time.
func (j *Journal) Add(entry Entry) {
	entry.Node = j.resolve(entry.Node)
	j.mu.Lock()
	defer j.mu.Unlock()
	if entry.Time.IsZero() {
		entry.Time = time.Now()
	}
	j.entries = append(j.entries, entry)
	slices.SortStableFunc(j.entries, func(a, b Entry) int { return a.Time.Compare(b.Time) })
	if j.grown != nil {
		close(j.grown)
		j.grown = nil
	}
}

// Entries returns everything recorded so far.
func (j *Journal) Entries() []Entry {
	j.mu.Lock()
	defer j.mu.Unlock()
	return slices.Clone(j.entries)
}

// Of returns the entries of a VM or its Node: all, or those of the given kinds.
func (j *Journal) Of(node string, kinds ...Kind) []Entry {
	node = j.resolve(node)
	return slices.DeleteFunc(j.Entries(), func(e Entry) bool {
		return e.Node != node || len(kinds) > 0 && !slices.Contains(kinds, e.Kind)
	})
}

// Await returns a Node's first entry of a kind, and waits for it if need be.
func (j *Journal) Await(ctx context.Context, node string, kind Kind) (Entry, error) {
	for {
		j.mu.Lock()
		if j.grown == nil {
			j.grown = make(chan struct{})
		}
		grown := j.grown
		j.mu.Unlock()
		if found := j.Of(node, kind); len(found) > 0 {
			return found[0], nil
		}
		select {
		case <-grown:
		case <-ctx.Done():
			return Entry{}, fmt.Errorf("wait for %q of %s: %w", kind, node, context.Cause(ctx))
		}
	}
}

func (j *Journal) String() string {
	var text strings.Builder
	for _, entry := range j.Entries() {
		fmt.Fprintln(&text, entry)
	}
	return text.String()
}
