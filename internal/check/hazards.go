package check

import (
	"context"
	"fmt"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"

	"github.com/decom/decom/activities"
	"github.com/decom/decom/internal/installation"
	"github.com/decom/decom/internal/machines/capi"
	"github.com/decom/decom/internal/teardown"
)

// claim fails a cluster that another installation serves, since this one's commands do not reach its runs.
func (c Clusters) claim(ctx context.Context, survey activities.Survey) []Finding {
	switch rival, err := c.Installation.Rival(ctx, survey.Machine().Target, c.Temporal); {
	case err != nil:
		return []Finding{Fail(Claim, err)}
	case rival != nil:
		return []Finding{{Check: Claim, Result: Failed, Detail: rival.String(), Fix: rival.Fix()}}
	}
	return []Finding{Pass(Claim, "no other installation has claimed it")}
}

// openRuns warns of a move. It pauses the Cluster and then waits for the annotation block-move to go, which the run of
// a paused Cluster cannot bring about.
func openRuns(cluster teardown.ClusterRef, marked []teardown.Machine) []Finding {
	var names []string
	for _, m := range marked {
		if t := m.Target; t.API == teardown.ClusterAPI && cluster == (teardown.ClusterRef{Namespace: t.Namespace, Name: t.Cluster}) {
			names = append(names, t.Name)
		}
	}
	if len(names) == 0 {
		return nil
	}
	return []Finding{{
		Check: Move, Result: Warning,
		Detail: fmt.Sprintf("a run is open for %s: `clusterctl move` would pause the Cluster, so the run could never finish, and the move would fail", teardown.Some(names)),
		Fix:    fmt.Sprintf("move only once `decom list -n %s --cluster %s` shows no open run", cluster.Namespace, cluster.Name),
	}}
}

// healthCheckLister returns the health checks of all clusters that name decom's template.
type healthCheckLister func() ([]capi.HealthCheck, error)

// idleHealthChecks warns of each health check of the Machine's cluster whose requests decom does not answer.
func (c Clusters) idleHealthChecks(m teardown.Machine, list healthCheckLister) []Finding {
	why, cure := fmt.Sprintf("the cluster's mode is %s", m.Mode), "set decom.dev/mode=enforce"
	switch {
	case m.Target.API != teardown.ClusterAPI:
		return nil
	case c.Switch.Uninstalled(m.Target.Namespace):
		why, cure = "decom was uninstalled", "turn the stop switch off, with the cluster in mode enforce"
	case m.Mode == teardown.ModeEnforce:
		return nil
	case m.Mode == teardown.ModeOff:
		why = "the cluster has not opted in"
	}
	checks, err := list()
	if err != nil && m.Mode != teardown.ModeOff {
		return []Finding{{Check: HealthChecks, Result: Unproven, Detail: teardown.Cause(err), Fix: "run this with role decom-operator or decom-planner, which may list them"}}
	}
	var findings []Finding
	for _, check := range checks {
		if check.Cluster == installation.ClusterOf(m.Target) {
			findings = append(findings, Finding{
				Check: HealthChecks, Result: Warning,
				Detail: fmt.Sprintf("%s names decom's template, so it repairs nothing: %s", check, why), Fix: cure + ", or " + check.Fix(),
			})
		}
	}
	return findings
}

// selfManaged advises failOpenAfter where Temporal may run on the very Machines that decom holds.
func (c Clusters) selfManaged(ctx context.Context, survey activities.Survey) []Finding {
	if !c.isManagementCluster(ctx, survey) {
		return nil
	}
	if c.FailsOpen {
		return []Finding{Pass(FailOpen, "this cluster manages itself, and failOpenAfter is set")}
	}
	return []Finding{{
		Check: FailOpen, Result: Warning,
		Detail: "this cluster manages itself: if Temporal runs here and the Node with its database dies, decom's hook keeps the VM, which keeps the volume, and Temporal cannot return",
		Fix:    "set failOpenAfter for the starter, to 30m for example; if it has that already, give this command the same --config or --fail-open-after",
	}}
}

// isManagementCluster says no for a cluster that does not answer, which the check of its API reports.
func (c Clusters) isManagementCluster(ctx context.Context, survey activities.Survey) bool {
	// OpenShift's Machines are always those of the cluster that stores them, and Gardener's never are.
	if api := survey.Machine().Target.API; api != teardown.ClusterAPI {
		return api == teardown.OpenShift
	}
	cluster, err := survey.Workload(ctx)
	if err != nil {
		return false
	}
	// A drain needs the right to list Namespaces, and not the right to get one.
	system, err := cluster.Core.Namespaces().List(ctx, metav1.ListOptions{
		FieldSelector: fields.OneTermEqualSelector(metav1.ObjectNameField, metav1.NamespaceSystem).String(),
	})
	if err != nil || len(system.Items) != 1 {
		return false
	}
	id, err := c.Installation.ID(ctx)
	return err == nil && id.Cluster == string(system.Items[0].UID)
}
