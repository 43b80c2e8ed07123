package teardown

import "time"

// DefaultHeartbeatTimeout is how long a killed worker delays a step, unless that is set.
const DefaultHeartbeatTimeout = 6 * time.Second

// Progress is an activity's heartbeat: what a running step waits for.
type Progress struct {
	Detail       string     `json:"detail,omitempty"`
	Blocker      *Blocker   `json:"blocker,omitempty"`
	WasBlockedBy []string   `json:"wasBlockedBy,omitempty"`
	Blockages    []Blockage `json:"blockages,omitempty"`
	// Awaited is what the step waits for, and AwaitedSince is when that last changed.
	Awaited      string    `json:"awaited,omitempty"`
	AwaitedSince time.Time `json:"awaitedSince,omitzero"`
	// Notes are added to the step's outcome.
	Notes []string `json:"notes,omitempty"`
	// Acted is set once decom has sent the step's request. It decides only how the outcome is worded.
	Acted bool `json:"acted,omitempty"`
	// Deleted becomes the outcome's. An ID is added before its request is sent.
	Deleted []string `json:"deleted,omitempty"`
	// Affected counts the things acted on, such as evicted Pods.
	Affected int `json:"affected,omitempty"`
	// Evicting has a hash of each Pod whose eviction may have been sent, and has had no answer. Such a Pod is not yet
	// in Affected.
	Evicting []uint32 `json:"evicting,omitempty"`
	// Arrivals tell the Pods that came during a drain from those that it found.
	Arrivals Arrivals `json:"arrivals,omitzero"`
	// Forced is the outcome of a forced drain, from just before it releases its hook.
	Forced *Outcome `json:"forced,omitempty"`
	// Clocks are when the step first saw the things that it times.
	Clocks Clocks `json:"clocks,omitzero"`
	// Signalled records the last blocker signal that the step sent to its workflow.
	Signalled LastSignal `json:"told,omitzero"`
	Notices   Notices    `json:"notices,omitzero"`
	// Watch is all the progress of the activity ReadBack.
	Watch Watch `json:"watch,omitzero"`
	// Parked is set while the step is parked.
	Parked Parking `json:"parked,omitzero"`
}

// Arrivals are what a drain remembers of the Pods that come to its cordoned Node. Hashes keep a heartbeat small.
type Arrivals struct {
	// Watching is set from the drain's first eviction.
	Watching bool `json:"watching,omitempty"`
	// Admitted are the Pods that were there by then, and the later ones whose eviction has been asked for.
	Admitted []uint32      `json:"admitted,omitempty"`
	Owners   []OwnerRounds `json:"owners,omitempty"`
}

// OwnerRounds says how often a drain has evicted new Pods of one owner, and when it last did.
type OwnerRounds struct {
	Hash   uint32    `json:"hash"`
	Rounds int       `json:"rounds"`
	Last   time.Time `json:"last"`
}

// Parking is what a parked step's later attempts need to know of its time.
type Parking struct {
	// Began is when the step was taken up, and At is when it was parked, in this Attempt of its activity.
	Began   time.Time `json:"began"`
	At      time.Time `json:"at"`
	Attempt int32     `json:"attempt"`
}

// Lasting returns the progress without what the next pass finds out again.
func (p Progress) Lasting() Progress {
	p.Detail, p.Clocks.DetachChecked = "", time.Time{}
	if p.Blocker != nil {
		p.Blocker = &Blocker{Reason: p.Blocker.Reason, Since: p.Blocker.Since}
	}
	if len(p.Evicting) == 0 {
		p.Evicting = nil
	}
	return p
}

// Clocks record since when a step has seen a condition without a break. Each is zero while its condition does not hold.
type Clocks struct {
	// Detached is since when the machine has been outside its load balancers, and DetachChecked is when that was last
	// checked.
	Detached      time.Time `json:"detached,omitzero"`
	DetachChecked time.Time `json:"detachChecked,omitzero"`
	// Drain stands in for the record's DrainStarted until that has been written.
	Drain time.Time `json:"drain,omitzero"`
	// Excluded is since when the Node has had decom's label that takes it out of Service load balancers.
	// ExcludedNode is that Node's UID, since one that registers again is labelled anew.
	Excluded     time.Time `json:"excluded,omitzero"`
	ExcludedNode string    `json:"excludedNode,omitempty"`
	// LeaderUnreachable is since when the machine's etcd member has been the leader without answering decom.
	LeaderUnreachable time.Time `json:"leaderUnreachable,omitzero"`
	// StopHeldUp is since when other parties' hooks have kept the API server from being stopped.
	StopHeldUp time.Time `json:"stopHeldUp,omitzero"`
	// HelperRemains is since when the Pod that stopped the API server has resisted its deletion.
	HelperRemains time.Time `json:"helperRemains,omitzero"`
	// QuorumInDoubt is since when the guard of a reboot has not passed.
	QuorumInDoubt time.Time `json:"quorumInDoubt,omitzero"`
	// NodeRemains is since when the Node has outlived the VM.
	NodeRemains time.Time `json:"nodeRemains,omitzero"`
	// Custom is since when a custom step has been under way in its try CustomTry.
	Custom    time.Time `json:"custom,omitzero"`
	CustomTry string    `json:"customTry,omitempty"`
	// ChildOverdue is since when its child workflow has been found overdue.
	ChildOverdue time.Time `json:"childOverdue,omitzero"`
	// RebootRefused is when the cloud first refused a restart.
	RebootRefused time.Time `json:"rebootRefused,omitzero"`
}

// Elapsed starts a clock that is not running, and returns how long it has run.
func Elapsed(clock *time.Time) time.Duration {
	if clock.IsZero() {
		*clock = time.Now().UTC()
	}
	return time.Since(*clock)
}
