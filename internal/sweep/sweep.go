// Package sweep removes the etcd members of machines that were taken away out of band, and so never got a run.
package sweep

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"time"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/decom/decom/internal/machines"
	"github.com/decom/decom/internal/remote"
	"github.com/decom/decom/internal/slot"
	"github.com/decom/decom/internal/teardown"
)

const (
	lookInterval = 2 * time.Second
	lookTimeout  = 45 * time.Second
	// A member must be dead in this many looks in a row, over at least this long: more than an etcd restart takes.
	deadLooks = 3
	deadFor   = 6 * time.Second
	// sweepTimeout is how long a sweep keeps looking at a member that it may not remove yet. A Node is often
	// deleted a moment before its VM or its Machine.
	sweepTimeout = time.Minute
)

// Sweeper holds what a sweep depends on.
type Sweeper struct {
	Clusters machines.Clusters
	// Management is an uncached client for the cluster that has the Leases.
	Management client.Client
	Dial       remote.Dialer
	IsOpen     slot.IsOpen
	// Serves, if set, returns a teardown.Stop for a cluster that another installation has claimed.
	Serves func(context.Context, teardown.Request) error
	// Sleep waits between two looks. Its error ends the sweep.
	Sleep func(context.Context, time.Duration) error
	// Namespace, if set, is the only one whose clusters are swept.
	Namespace string
	Logger    *slog.Logger
}

// sweep is one series of looks at a cluster's etcd members.
type sweep struct {
	Sweeper
	cluster teardown.ClusterRef
	log     *slog.Logger
	// findings and streaks are by member ID.
	findings map[string]teardown.Finding
	streaks  map[string]streak
}

// streak is an unbroken series of looks in which a member was dead.
type streak struct {
	since time.Time
	looks int
}

// Sweep looks at a cluster's members until each is accounted for or removed, or the time is up.
func (r Sweeper) Sweep(ctx context.Context, cluster teardown.ClusterRef) (teardown.SweepReport, error) {
	if r.Namespace != "" && cluster.Namespace != r.Namespace {
		return teardown.SweepReport{Skipped: "this worker serves only namespace " + r.Namespace}, nil
	}
	s := r.begin(cluster)
	for began := time.Now(); ; {
		settled, err := s.look(ctx)
		var stop *teardown.Stop
		if errors.As(err, &stop) {
			return s.report(teardown.SweepReport{Skipped: stop.Why}), nil
		}
		if err != nil {
			clear(s.streaks)
		}
		if settled || time.Since(began) > sweepTimeout && (len(s.streaks) == 0 || time.Since(began) > 2*sweepTimeout) {
			return s.conclude(ctx, err), nil
		}
		if err := s.Sleep(ctx, lookInterval); err != nil {
			return teardown.SweepReport{}, err
		}
	}
}

// Settled takes a sweep's first look, and reports whether the sweep would end with that. One look removes no member.
func (r Sweeper) Settled(ctx context.Context, cluster teardown.ClusterRef) bool {
	settled, err := r.begin(cluster).look(ctx)
	return settled || errors.As(err, new(*teardown.Stop))
}

func (r Sweeper) begin(cluster teardown.ClusterRef) *sweep {
	return &sweep{
		Sweeper: r, cluster: cluster, log: r.Logger.With("cluster", cluster.String()),
		findings: map[string]teardown.Finding{}, streaks: map[string]streak{},
	}
}

// look judges every member, and removes at most one. It reports whether nothing is left to watch.
func (s *sweep) look(ctx context.Context) (settled bool, err error) {
	ctx, cancel := context.WithTimeout(ctx, lookTimeout)
	defer cancel()
	if s.Serves != nil {
		// To a rival's sweep, the Leases of the runs that serve the cluster would look abandoned.
		if err := s.Serves(ctx, teardown.Request{Machine: s.cluster.Target(), Installation: s.cluster.Installation}); err != nil {
			return false, err
		}
	}
	view, err := s.observe(ctx)
	if err != nil {
		return false, err
	}
	defer view.close()
	// The next run that needs such a Lease takes it anyway, so a failure stops nothing.
	if err := slot.FreeAbandoned(ctx, s.Management, s.cluster.Target(), s.IsOpen); err != nil {
		s.log.Warn("Could not free the Leases of closed runs", "error", err.Error())
	}

	settled = true
	var due []string
	last := s.streaks
	s.streaks = map[string]streak{}
	for _, member := range view.Membership.Members {
		finding := teardown.Judge(member, view.Evidence)
		settled = settled && (finding.Verdict == teardown.HasNode || finding.Verdict == teardown.Misnamed)
		if finding.Verdict == teardown.Dead {
			v := streak{since: cmp.Or(last[member.ID].since, time.Now()), looks: last[member.ID].looks + 1}
			s.streaks[member.ID] = v
			if v.looks >= deadLooks && time.Since(v.since) >= deadFor {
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
		s.remove(ctx, view, slices.MinFunc(due, func(a, b string) int { return s.streaks[a].since.Compare(s.streaks[b].since) }))
	}
	return settled, nil
}

func (s *sweep) remove(ctx context.Context, view *sweepView, id string) {
	finding := teardown.Finding{Member: id, Verdict: teardown.Removed, Why: "it was dead, with no Node and no live Machine, and is removed"}
	if err := view.etcd.Remove(ctx, id); err != nil {
		finding.Verdict, finding.Why = teardown.Failed, fmt.Sprintf("it is dead, but could not be removed: %v", err)
	}
	// A member whose removal failed must be found dead again, so the other dead members go first.
	delete(s.streaks, id)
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
	fault := cmp.Or(teardown.AsBlocker(err), &teardown.Blocker{Reason: teardown.ReasonUnexpected, What: err.Error()})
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
