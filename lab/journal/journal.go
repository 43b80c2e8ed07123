// Package journal records what happened to a cluster's machines, as the lab saw it and not as decom reports it.
package journal

import (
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
	VMStarted        Kind = "VM started"
	VMStopped        Kind = "VM stopped"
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
	// Node is the name of the VM, or for the events of Nodes and Pods, of the Node. The two names differ only for a successor.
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
}

// Add records an entry, dated now unless it has a time.
func (j *Journal) Add(entry Entry) {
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

// Of returns a Node's entries: all, or those of the given kinds.
func (j *Journal) Of(node string, kinds ...Kind) []Entry {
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
