package maintenance

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/decom/decom/internal/api/v1alpha1"
	"github.com/decom/decom/internal/assignment"
	"github.com/decom/decom/internal/steps/planned"
	"github.com/decom/decom/internal/teardown"
)

// pace returns the waiting machines that may be begun now, and otherwise why none may. leader names the control plane that
// goes last.
func (p *pass) pace(leader string) (due []*v1alpha1.MaintainedMachine, obstacle error) {
	queue, busy := p.status.In(v1alpha1.MachineWaiting), p.busy()
	isControlPlane := func(entry *v1alpha1.MaintainedMachine) bool { return entry.ControlPlane }
	if slices.ContainsFunc(busy, isControlPlane) {
		return nil, nil
	}
	if slices.ContainsFunc(queue, isControlPlane) {
		queue = slices.DeleteFunc(queue, func(entry *v1alpha1.MaintainedMachine) bool { return !entry.ControlPlane })
	}
	// A machine that is down already goes first, since it costs nothing more.
	slices.SortStableFunc(queue, func(a, b *v1alpha1.MaintainedMachine) int {
		return cmp.Or(teardown.FalseFirst(p.machines[a.UID].InService(), p.machines[b.UID].InService()), teardown.FalseFirst(a.Name == leader, b.Name == leader))
	})
	down, limit := p.down(), int(p.object.Spec.MaxUnavailable)
	for _, entry := range queue {
		m := p.machines[entry.UID]
		others := slices.DeleteFunc(slices.Clone(down), func(other teardown.Machine) bool { return other.Target == m.Target })
		why := cmp.Or(p.holds(m), p.ownerHolds(m, others))
		if why == nil && len(busy)+len(due)+len(others) >= limit {
			return due, cmp.Or(obstacle, p.tooMany(others, limit))
		}
		if obstacle = cmp.Or(obstacle, why); why != nil {
			continue
		}
		if due, down = append(due, entry), others; m.ControlPlane {
			break
		}
	}
	return due, obstacle
}

// down returns the cluster's machines that are out of service for another reason than this Maintenance's work.
func (p *pass) down() (down []teardown.Machine) {
	ours := map[string]bool{}
	for _, entry := range p.busy() {
		ours[entry.UID] = true
	}
	replacements := p.replacements()
	for _, m := range p.fleet.Machines {
		if !m.InService() && !ours[m.Target.UID] && !replacements[m.Target.UID] {
			down = append(down, m)
		}
	}
	return down
}

// replacements returns the UIDs of the Machines that may be the replacements of those under way. A set does not say which
// one it has made for which.
func (p *pass) replacements() map[string]bool {
	uids := map[string]bool{}
	for _, entry := range p.status.In(v1alpha1.MachineBegun) {
		old := p.machines[entry.UID]
		for _, m := range p.fleet.Groups[old.Health.Owner].Machines {
			if old.Set.Left && m.MayReplace(old) && !m.Deleting() {
				uids[m.Target.UID] = true
			}
		}
	}
	return uids
}

// holds says why a machine's run would have to give way at once, or returns nil.
func (p *pass) holds(m teardown.Machine) error {
	name := "Machine " + m.Target.Name
	switch busy := p.fleet.Groups[m.Health.Owner].Busy; {
	case m.Paused != "":
		return teardown.Block(teardown.ReasonPaused, m.Paused+" is paused", "lift the pause")
	case m.BadRecord != nil:
		return m.BadRecord
	case m.Health.CheckFailed:
		return teardown.Block(teardown.ReasonOwner, name+" is unhealthy, and is left to its health check", "wait for its repair, or delete it")
	case m.Record.Open != "":
		return teardown.Wait("the %s of %s to end", m.Record.Open, name)
	case !m.FullyHeld():
		return teardown.Wait("the starter to hold %s", name)
	case busy != "":
		return &teardown.Waiting{For: "the owner of " + name, Cause: busy}
	}
	return nil
}

// ownerHolds returns nil unless the machine needs the others of its owner in service, and one is not. A control plane does,
// and so does a replacement, which is not over until its set has all its replicas available.
func (p *pass) ownerHolds(m teardown.Machine, down []teardown.Machine) error {
	replaces := p.object.Spec.Action == v1alpha1.Replace && m.InService()
	down = slices.DeleteFunc(slices.Clone(down), func(other teardown.Machine) bool {
		return (!m.ControlPlane || !other.ControlPlane) && (!replaces || other.Health.Owner != m.Health.Owner)
	})
	group := p.fleet.Groups[m.Health.Owner]
	switch {
	case len(down) > 0:
		return p.unavailable(down, "Machine "+m.Target.Name+" cannot be spared meanwhile", "bring it back, or delete it")
	case m.ControlPlane && len(group.Machines) < group.Replicas:
		return &teardown.Waiting{
			For: m.Health.Owner + " to have all its replicas", StallsAfter: assignment.Of(p.object).Timeout,
			Fix: "find out from its conditions why it creates no Machine",
		}
	}
	return nil
}

func (p *pass) tooMany(down []teardown.Machine, limit int) error {
	return p.unavailable(down, fmt.Sprintf("maxUnavailable is %d", limit), "bring it back, or raise spec.maxUnavailable")
}

// unavailable is a wait while all the machines are merely coming or going, and otherwise a blocker.
func (p *pass) unavailable(down []teardown.Machine, consequence, fix string) error {
	var names []string
	var patience time.Duration
	passing := true
	for _, m := range down {
		names = append(names, m.Target.Name)
		going, coming := m.Deleting() && !teardown.ShowsBlocker(m.Status), !m.Deleting() && m.NodeName == "" && !m.Health.CheckFailed
		passing = passing && (going || coming)
		// A deletion's own run says when it is blocked, but nothing does so for a machine that never joins.
		if coming {
			patience = assignment.Of(p.object).Timeout
		}
	}
	what := "Machine " + teardown.Some(names) + " is not available, and " + consequence
	if passing {
		return &teardown.Waiting{For: "room", Cause: what, StallsAfter: patience, Fix: fix}
	}
	return teardown.Block(teardown.ReasonStorm, what, fix)
}

// leader asks etcd only when there is a choice between control planes. Without an answer any may go, since its run does
// nothing until etcd answers, and hands the leadership over.
func (p *pass) leader(ctx context.Context) string {
	waiting := p.status.In(v1alpha1.MachineWaiting)
	if len(waiting) < 2 || !waiting[1].ControlPlane || len(p.busy()) > 0 {
		return ""
	}
	name, _ := p.Runner.Ask(ctx, teardown.Request{Machine: p.machines[waiting[0].UID].Target, Trigger: teardown.PlannedReboot}, planned.Leads)
	return name
}
