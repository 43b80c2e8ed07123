package activities

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"time"

	"github.com/decom/decom/internal/machines"
	"github.com/decom/decom/internal/slot"
	"github.com/decom/decom/internal/teardown"
)

const (
	lookInterval = 2 * time.Second
	// A member must be dead in this many looks in a row, over at least this long: more than an etcd restart takes.
	deadLooks = 3
	deadFor   = 6 * time.Second
	// sweepTimeout is how long a sweep keeps looking at a member that it may not remove yet. A Node is often
	// deleted a moment before its VM or its Machine.
	sweepTimeout = time.Minute
)

// sweep is one pass over a cluster's etcd members.
type sweep struct {
	*Activities
	cluster teardown.ClusterRef
	log     *slog.Logger
	// findings and vigils are by member ID.
	findings map[string]teardown.Finding
	vigils   map[string]vigil
}

// vigil is an unbroken series of looks in which a member was dead.
type vigil struct {
	since time.Time
	looks int
}

func (a *Activities) listClusters(ctx context.Context) ([]teardown.ClusterRef, error) {
	return a.Clusters.OptedIn(ctx, a.Namespace)
}

// sweepMembers removes the members of machines that were taken away out of band.
func (a *Activities) sweepMembers(ctx context.Context, cluster teardown.ClusterRef) (teardown.SweepReport, error) {
	if a.Namespace != "" && cluster.Namespace != a.Namespace {
		return teardown.SweepReport{Skipped: "this worker serves only namespace " + a.Namespace}, nil
	}
	ctx, end := context.WithCancel(ctx)
	defer end()
	s := &sweep{
		Activities: a, cluster: cluster, log: a.Logger.With("cluster", cluster.String()),
		findings: map[string]teardown.Finding{}, vigils: map[string]vigil{},
	}
	go resumeProgress(ctx, s.log).beat(ctx)

	for began := time.Now(); ; {
		settled, err := s.look(ctx)
		var stop *teardown.Stop
		if errors.As(err, &stop) {
			return s.report(teardown.SweepReport{Skipped: stop.Why}), nil
		}
		if err != nil {
			clear(s.vigils)
		}
		if settled || time.Since(began) > sweepTimeout && (len(s.vigils) == 0 || time.Since(began) > 2*sweepTimeout) {
			return s.conclude(ctx, err), nil
		}
		if err := sleep(ctx, lookInterval, nil); err != nil {
			return teardown.SweepReport{}, err
		}
	}
}

// look judges every member, and removes at most one. It reports whether nothing is left to watch.
func (s *sweep) look(ctx context.Context) (settled bool, err error) {
	ctx, cancel := context.WithTimeout(ctx, attemptTimeout)
	defer cancel()
	view, err := s.observe(ctx)
	if err != nil {
		return false, err
	}
	defer view.close()
	// The next run that needs such a Lease takes it anyway, so a failure stops nothing.
	if err := slot.FreeAbandoned(ctx, s.Management, s.cluster.Target(), s.isOpen); err != nil {
		s.log.Warn("Could not free the Leases of closed runs", "error", err.Error())
	}

	settled = true
	var due []string
	last := s.vigils
	s.vigils = map[string]vigil{}
	for _, member := range view.Membership.Members {
		finding := teardown.Judge(member, view.Evidence)
		settled = settled && (finding.Verdict == teardown.HasNode || finding.Verdict == teardown.Misnamed)
		if finding.Verdict == teardown.Dead {
			v := vigil{since: cmp.Or(last[member.ID].since, time.Now()), looks: last[member.ID].looks + 1}
			if s.vigils[member.ID] = v; v.looks >= deadLooks && time.Since(v.since) >= deadFor {
				due = append(due, member.ID)
			}
		}
		s.note(ctx, finding)
	}
	maps.DeleteFunc(s.findings, func(id string, f teardown.Finding) bool {
		_, listed := view.Membership.Find(id)
		return !listed && f.Verdict != teardown.Removed
	})
	if len(due) > 0 {
		s.remove(ctx, view, slices.MinFunc(due, func(a, b string) int { return s.vigils[a].since.Compare(s.vigils[b].since) }))
	}
	return settled, nil
}

func (s *sweep) remove(ctx context.Context, view *sweepView, id string) {
	finding := teardown.Finding{Member: id, Verdict: teardown.Removed, Why: "it was dead, with no Node and no live Machine, and is removed"}
	if err := view.etcd.Remove(ctx, id); err != nil {
		finding.Verdict, finding.Why = teardown.Failed, fmt.Sprintf("it is dead, but could not be removed: %v", err)
	}
	// A member that failed starts over, behind the others.
	delete(s.vigils, id)
	s.note(ctx, finding)
}

// note logs and announces a verdict when it is new. Logs get no more than the ID, since errors quote host names.
func (s *sweep) note(ctx context.Context, finding teardown.Finding) {
	last := s.findings[finding.Member].Verdict
	switch {
	case finding.Verdict == teardown.HasNode:
		delete(s.findings, finding.Member)
		return
	case finding.Verdict == last, finding.Verdict == teardown.Dead && last == teardown.Failed:
		return
	}
	s.findings[finding.Member] = finding
	s.log.Info("Judged an etcd member", "member", finding.Member, "verdict", finding.Verdict)
	if finding.NeedsPerson() || finding.Verdict == teardown.Removed {
		reason := "EtcdMemberKept"
		if finding.Verdict == teardown.Removed {
			reason = "EtcdMemberRemoved"
		}
		s.announce(ctx, machines.Event{Warning: finding.NeedsPerson(), Reason: reason, Message: "etcd member " + finding.Member + ": " + finding.Why})
	}
}

func (s *sweep) conclude(ctx context.Context, err error) teardown.SweepReport {
	if err == nil {
		return s.report(teardown.SweepReport{})
	}
	fault := cmp.Or(asBlocker(err), &teardown.Blocker{Reason: teardown.ReasonUnexpected, What: err.Error()})
	s.log.Warn("Could not sweep; the Cluster's events say why", "reason", fault.Reason)
	s.announce(ctx, machines.Event{Warning: true, Reason: "EtcdSweepFailed", Message: fault.Error()})
	return s.report(teardown.SweepReport{Fault: fault.Error()})
}

func (s *sweep) report(report teardown.SweepReport) teardown.SweepReport {
	for _, id := range slices.Sorted(maps.Keys(s.findings)) {
		report.Findings = append(report.Findings, s.findings[id])
	}
	return report
}

func (s *sweep) announce(ctx context.Context, event machines.Event) {
	if err := s.Clusters.Announce(ctx, s.cluster, event); err != nil {
		s.log.Warn("Could not record an event", "error", err.Error())
	}
}
