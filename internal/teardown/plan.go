package teardown

import (
	"errors"
	"slices"
	"time"
)

// Plan is what a run would do now. Each step's outcome is the one that it would have once every earlier step has
// passed. Its JSON form must stay compatible.
type Plan struct {
	Report
	// Notes are what the plan had to assume, or could not see.
	Notes []string `json:"notes,omitempty"`
	// The remaining fields are the facts from which the steps decided. Those that no step read are left out.
	VM        *VMFacts    `json:"vm,omitempty"`
	Balancers []PoolFacts `json:"balancers,omitempty"`
	Turn      *TurnFacts  `json:"turn,omitempty"`
	Etcd      *EtcdFacts  `json:"etcd,omitempty"`
	Drain     *DrainFacts `json:"drain,omitempty"`
}

// NewPlan returns a plan in which no step has been looked at.
func NewPlan(request Request) Plan {
	plan := Plan{Report: NewReport(request)}
	plan.Observed = true
	return plan
}

// FirstBlocked returns the step at which a run would first be blocked, or nil.
func (p Plan) FirstBlocked() *Outcome {
	if i := slices.IndexFunc(p.Steps, func(o Outcome) bool { return o.State == Blocked }); i >= 0 {
		return &p.Steps[i]
	}
	return nil
}

// Incomplete reports whether some step could not be planned, as when a cloud's API limit is used up.
func (p Plan) Incomplete() bool {
	return slices.ContainsFunc(p.Steps, func(o Outcome) bool { return o.State == Pending })
}

// BlockAtStart shows an obstacle to the whole run on its first step.
func (p *Plan) BlockAtStart(refusal error) {
	blocker, ok := errors.AsType[*Blocker](refusal)
	if !ok {
		blocker = &Blocker{Reason: ReasonUnexpected, What: refusal.Error()}
	}
	p.Steps[0].State, p.Steps[0].Blocker = Blocked, blocker
}

// Abandon marks a plan whose run would not begin.
func (p *Plan) Abandon(why string) {
	p.Stopped = why
	for i, outcome := range p.Steps {
		p.Steps[i] = Outcome{Step: outcome.Step, State: Skipped}
	}
}

// VMFacts are a VM and what belongs to it.
type VMFacts struct {
	ID    string   `json:"id"`
	Power Power    `json:"power"`
	NICs  []string `json:"nics,omitempty"`
	// Disks go with the VM, and KeptDisks do not.
	Disks     []string `json:"disks,omitempty"`
	KeptDisks []string `json:"keptDisks,omitempty"`
}

// PoolFacts are one API load balancer.
type PoolFacts struct {
	ID       string `json:"id"`
	Attached bool   `json:"attached"`
	// Others counts the remaining backends that the cloud considers up.
	Others int `json:"others"`
}

// TurnFacts say who else is disrupting the control plane.
type TurnFacts struct {
	// Deleting are the other control-plane Machines that have been asked to go.
	Deleting []string `json:"deleting,omitempty"`
	// SlotHolder is the workflow ID in the slot's Lease.
	SlotHolder string `json:"slotHolder,omitempty"`
}

// EtcdFacts are the quorum guard's numbers.
type EtcdFacts struct {
	Cluster string `json:"cluster"`
	// Member is the Machine's own, if it has one.
	Member string `json:"member,omitempty"`
	Voters int    `json:"voters"`
	// HealthyOthers are the voters that the guard counts on, of which it needs Needed. Needed is 0 where no
	// guard of decom's applies.
	HealthyOthers int           `json:"healthyOthers"`
	Needed        int           `json:"needed"`
	Members       []MemberFacts `json:"members"`
}

// Membership returns as much of the membership as the quorum guard needs.
func (f EtcdFacts) Membership() Membership {
	ms := Membership{ClusterID: f.Cluster}
	for _, m := range f.Members {
		ms.Members = append(ms.Members, Member{ID: m.ID, Name: m.Name, Health: m.Health, Leader: m.Leader, Learner: m.Learner})
	}
	return ms
}

// MemberFacts are one etcd member.
type MemberFacts struct {
	ID      string `json:"id"`
	Name    string `json:"name,omitempty"`
	Health  Health `json:"health"`
	Leader  bool   `json:"leader,omitempty"`
	Learner bool   `json:"learner,omitempty"`
}

// Facts returns the numbers that the quorum guard uses: those for a reboot if the trigger may bring one, and otherwise
// those for a removal.
func (r MemberRemoval) Facts(trigger Trigger) *EtcdFacts {
	var leaving []string
	if !trigger.Reboots() {
		leaving = r.uncounted()
	}
	t := count(r.Membership, r.Member.ID, leaving)
	facts := &EtcdFacts{Cluster: r.Membership.ClusterID, Member: r.Member.ID, Voters: t.voters, HealthyOthers: len(t.healthy)}
	switch {
	case r.Member.ID == "" || r.Member.Learner || r.Machine.Target.API != ClusterAPI:
	case trigger.Reboots():
		facts.Needed = Quorum(t.voters)
	default:
		facts.Needed = Quorum(t.voters - 1)
	}
	for _, m := range r.Membership.Members {
		facts.Members = append(facts.Members, MemberFacts{ID: m.ID, Name: m.Name, Health: m.Health, Leader: m.Leader, Learner: m.Learner})
	}
	return facts
}

// DrainFacts are a Node's Pods, as namespace/name, and what would hold them up.
type DrainFacts struct {
	Node  string `json:"node"`
	Waves []Wave `json:"waves,omitempty"`
	// Staying are the Pods that a drain leaves alone, such as a DaemonSet's.
	Staying []string `json:"staying,omitempty"`
	Budgets []Budget `json:"budgets,omitempty"`
	// Volumes must be detached once the Pods are gone.
	Volumes []string `json:"volumes,omitempty"`
}

// Wave is the Pods that go together. The next begins when all of them have ended.
type Wave struct {
	Evict []string `json:"evict,omitempty"`
	// Await are the Pods that are terminating already, or are left to complete.
	Await []string `json:"await,omitempty"`
}

// Budget is a PodDisruptionBudget that covers some of a Node's Pods.
type Budget struct {
	Name    string   `json:"name"`
	Pods    []string `json:"pods"`
	Healthy int      `json:"healthy"`
	Needed  int      `json:"needed"`
	Allowed int      `json:"allowed"`
	// Unowned counts those of the Pods that no controller would replace.
	Unowned int `json:"unowned,omitempty"`
	// Blocks means that the budget would refuse an eviction even after the evicted Pods have been replaced.
	Blocks bool `json:"blocks,omitempty"`
}

// Evictions counts the Pods to evict in all waves.
func (d DrainFacts) Evictions() (n int) {
	for _, wave := range d.Waves {
		n += len(wave.Evict)
	}
	return n
}

// AsEnforced returns the Machine as a run for the trigger would find it, had its cluster opted in.
// One that is deleting in decom's charge is returned as it is.
func (m Machine) AsEnforced(trigger Trigger, now time.Time) Machine {
	if m.Deleting() && m.OptedIn() {
		return m
	}
	m.Mode = ModeEnforce
	if m.Record.Released.IsZero() && !slices.Contains(m.Record.Served, Deletion) {
		hooks := m.Target.API != Gardener
		m.Holds.Drain, m.Holds.Terminate, m.Holds.Finalizer = hooks, hooks, m.Target.API != ClusterAPI
	}
	if trigger == Deletion && !m.Deleting() {
		m.DeletedAt = now
	}
	return m
}
