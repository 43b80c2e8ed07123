package teardown

import (
	"cmp"
	"slices"
	"time"
)

// Fleet is one reading of a cluster with all its Machines, each as its own object shows it.
type Fleet struct {
	Cluster Cluster
	Mode    Mode
	// Paused names the Cluster if that is paused or being moved.
	Paused   string
	Machines []Machine
	// Groups are by owner, as a Machine's Health names it.
	Groups map[string]Group
}

// Group is an owner of Machines.
type Group struct {
	Replicas int
	// Busy says why the owner cannot be counted on now, as during a rollout.
	Busy string
	// Obstacle says why decom cannot have this owner replace a Machine.
	Obstacle string
	// Machines are all that it owns, those that have left its selector included.
	Machines []Machine
}

// SetMarks are what a replacement puts on the Machines of a MachineSet.
type SetMarks struct {
	// Left means that decom has taken the Machine out of its set's selector. Outside is false again if a stale pass of the
	// set has put it back.
	Left, Outside bool
	// Newest is the creation time of the set's newest Machine when this one left. Any later one may be its replacement.
	Newest time.Time
	// GoesFirst means that a scale-down prefers the Machine. GoesFor is then the UID of the Machine in whose run decom saw to
	// that, if it did.
	GoesFirst bool
	GoesFor   string
}

// InService reports whether a Machine is available, and nothing is about to change that.
func (m Machine) InService() bool { return m.Available && !m.Deleting() && !m.Health.CheckFailed }

// MayReplace reports whether the Machine may be the one that its set has created since another left. Creation times count
// whole seconds.
func (m Machine) MayReplace(left Machine) bool {
	return m.Target != left.Target && (m.CreatedAt.After(left.Set.Newest) || m.CreatedAt.Equal(left.Set.Newest) && m.NodeName == "")
}

// Available counts the machines in service that the owner itself can see, and is not about to delete.
func (g Group) Available() (n int) {
	scalesDown := g.ScalesDown()
	for _, m := range g.Machines {
		if m.InService() && !m.Set.Outside && (!m.Set.GoesFirst || !scalesDown) {
			n++
		}
	}
	return n
}

// ScalesDown reports whether the owner sees more live Machines than it wants.
func (g Group) ScalesDown() bool {
	live := 0
	for _, m := range g.Machines {
		if !m.Deleting() && !m.Set.Outside {
			live++
		}
	}
	return live > g.Replicas
}

// Newest returns the creation time of the newest Machine.
func (g Group) Newest() (newest time.Time) {
	for _, m := range g.Machines {
		if m.CreatedAt.After(newest) {
			newest = m.CreatedAt
		}
	}
	return newest
}

// Surplus returns the Machine that is to go when one that has left its set rejoins, or nil if the set has room. That is its
// replacement, unless it has none or has failed itself, so that no other machine's Pods are evicted.
func (g Group) Surplus(rejoining Machine) *Machine {
	outside := func(uid string) bool {
		return slices.ContainsFunc(g.Machines, func(m Machine) bool { return m.Target.UID == uid && m.Set.Outside && !m.Deleting() })
	}
	var newcomers []Machine
	staying := 0
	for _, m := range g.Machines {
		switch {
		case m.Deleting() || m.Set.Outside || m.Target == rejoining.Target:
		case m.Set.GoesFor == rejoining.Target.UID:
			// An earlier attempt has chosen it.
			return &m
		case m.Set.GoesFirst && outside(m.Set.GoesFor):
			// It goes only when that other Machine rejoins.
			staying++
		case !m.Set.GoesFirst:
			staying++
			if m.MayReplace(rejoining) {
				newcomers = append(newcomers, m)
			}
		}
	}
	switch {
	case staying < g.Replicas:
		return nil
	case len(newcomers) == 0 || rejoining.Health.CheckFailed:
		return &rejoining
	}
	return new(slices.MinFunc(newcomers, func(a, b Machine) int {
		return cmp.Or(FalseFirst(a.Available, b.Available), b.CreatedAt.Compare(a.CreatedAt), cmp.Compare(a.Target.Name, b.Target.Name))
	}))
}

// FalseFirst compares two booleans for sorting.
func FalseFirst(a, b bool) int {
	switch {
	case a == b:
		return 0
	case b:
		return -1
	}
	return 1
}
