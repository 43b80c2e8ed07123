package check

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/decom/decom/activities"
	"github.com/decom/decom/internal/installation"
	"github.com/decom/decom/internal/machines/capi"
	"github.com/decom/decom/internal/stop"
	"github.com/decom/decom/internal/teardown"
)

// Clusters checks workload clusters, each through some of its Machines.
type Clusters struct {
	Steps        *activities.Activities
	Installation *installation.Installation
	// Temporal is the Temporal namespace in which the clusters' runs are expected, if that is known.
	Temporal string
	// Switch is the stop switch, as far as it could be read.
	Switch stop.State
	// FailsOpen means that the settings have failOpenAfter.
	FailsOpen bool
	// Namespace, if set, is the only one looked at.
	Namespace string
	// Name, if set, selects the clusters of that name, whether or not they have opted in.
	Name string
	// Timeout is how long each system of each cluster gets.
	Timeout time.Duration
}

// Start checks all clusters at once, and sends each one's findings as soon as it has them all.
func (c Clusters) Start(ctx context.Context) <-chan []Finding {
	listing, cancel := context.WithTimeout(ctx, c.Timeout)
	defer cancel()
	all, err := c.Steps.Machines.All(listing, c.Namespace)
	all = slices.DeleteFunc(all, func(m teardown.Machine) bool { return m.Target.Cluster != cmp.Or(c.Name, m.Target.Cluster) })
	clusters := samples(all)
	marked := slices.DeleteFunc(all, func(m teardown.Machine) bool { return !m.Marked })
	results := make(chan []Finding, len(clusters)+1)
	if err == nil && len(clusters) == 0 && c.Name != "" {
		err = fmt.Errorf("no Machine belongs to a cluster %s. Fix: check --cluster and -n", c.Name)
	}
	if err != nil {
		results <- []Finding{Fail(Management, err)}
	}
	healthChecks := sync.OnceValues(func() ([]capi.HealthCheck, error) {
		ctx, cancel := context.WithTimeout(ctx, c.Timeout)
		defer cancel()
		return capi.HealthChecks(ctx, c.Steps.Management, c.Namespace)
	})
	var checks sync.WaitGroup
	for ref, machines := range clusters {
		checks.Go(func() {
			findings := append(c.cluster(ctx, machines, healthChecks), openRuns(ref, marked)...)
			for i := range findings {
				findings[i].Cluster = ref.String()
			}
			if len(findings) > 0 {
				results <- findings
			}
		})
	}
	go func() {
		checks.Wait()
		close(results)
	}()
	return results
}

// samples picks a Machine for each kind and failure domain of a cluster, since each may have credentials of its
// own. Live control planes come first: they need the most.
func samples(all []teardown.Machine) map[teardown.ClusterRef][]teardown.Machine {
	rank := func(m teardown.Machine) int {
		switch {
		case m.Pooled || m.Deleting() || m.ProviderID == "":
			return 2
		case !m.ControlPlane:
			return 1
		}
		return 0
	}
	slices.SortFunc(all, func(a, b teardown.Machine) int {
		return cmp.Or(cmp.Compare(rank(a), rank(b)), cmp.Compare(a.Target.Name, b.Target.Name))
	})
	clusters := map[teardown.ClusterRef][]teardown.Machine{}
	for _, m := range all {
		ref := teardown.ClusterRef{Namespace: m.Target.Namespace, Name: m.Target.Cluster, API: m.Target.API}
		if !slices.ContainsFunc(clusters[ref], func(picked teardown.Machine) bool {
			return rank(m) == 2 || picked.Infra.Ref.Kind == m.Infra.Ref.Kind && picked.FailureDomain == m.FailureDomain
		}) {
			clusters[ref] = append(clusters[ref], m)
		}
	}
	return clusters
}

// cluster checks one cluster. Of one that has not opted in it checks only the health checks that count on decom.
func (c Clusters) cluster(ctx context.Context, machines []teardown.Machine, healthChecks healthCheckLister) []Finding {
	first, err := c.Steps.Survey(ctx, machines[0].Target)
	if err != nil {
		return []Finding{Fail(Management, err)}
	}
	defer first.Close()
	m := first.Machine()
	if m.Mode == teardown.ModeOff && c.Name == "" {
		return c.idleHealthChecks(m, healthChecks)
	}
	findings := slices.Concat([]Finding{mode(m)}, c.within(ctx, first, c.claim), c.idleHealthChecks(m, healthChecks))
	if why := m.ClusterEnding(); why != "" {
		findings = append(findings, skip(WorkloadAPI, why), skip(Etcd, why))
	} else {
		findings = append(findings, c.within(ctx, first, workloadAPI)...)
		findings = append(findings, c.within(ctx, first, c.selfManaged)...)
		findings = append(findings, c.within(ctx, first, etcdHealth)...)
		findings = append(findings, c.within(ctx, first, c.stopAPIServer)...)
	}
	findings = append(findings, c.within(ctx, first, cloudAccess)...)
	for _, other := range machines[1:] {
		survey, err := c.Steps.Survey(ctx, other.Target)
		if err != nil {
			findings = append(findings, Fail(Management, err))
			continue
		}
		for _, finding := range c.within(ctx, survey, cloudAccess) {
			if !slices.Contains(findings, finding) {
				findings = append(findings, finding)
			}
		}
		survey.Close()
	}
	return findings
}

func (c Clusters) within(ctx context.Context, survey activities.Survey, look func(context.Context, activities.Survey) []Finding) []Finding {
	ctx, cancel := context.WithTimeout(ctx, c.Timeout)
	defer cancel()
	return look(ctx, survey)
}

func mode(m teardown.Machine) Finding {
	switch {
	case m.Mode == teardown.ModeOff:
		return skip(Mode, "not opted in, so decom leaves it alone")
	case m.Mode != teardown.ModeEnforce && m.Mode != teardown.ModeObserve:
		return Finding{Check: Mode, Result: Failed, Detail: fmt.Sprintf("label decom.dev/mode has the unknown value %q", m.Mode),
			Fix: "set it to enforce or observe, or remove it"}
	case m.Paused != "":
		return Finding{Check: Mode, Result: Warning, Detail: fmt.Sprintf("%s, but %s is paused", m.Mode, m.Paused), Fix: "lift the pause when removals may go on"}
	case m.Mode == teardown.ModeEnforce && !m.FullyHeld() && !m.Deleting() && !m.Pooled && m.Record.Released.IsZero():
		return Finding{Check: Mode, Result: Failed, Detail: fmt.Sprintf("enforce, but decom does not hold Machine %s", m.Target),
			Fix: "check that `decom starter` runs and watches this namespace; its log says if a webhook refuses the holds"}
	}
	return Pass(Mode, string(m.Mode))
}
