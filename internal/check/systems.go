package check

import (
	"context"
	"errors"
	"fmt"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/decom/decom/activities"
	"github.com/decom/decom/internal/cloud"
	"github.com/decom/decom/internal/teardown"
)

// workloadRights are what a drain, a plan and the way to etcd ask of the user in a Cluster's kubeconfig Secret.
func workloadRights(m teardown.Machine) []right {
	rights := []right{
		{Verb: "create", Resource: "pods", Subresource: "eviction"},
		{Verb: "list", Resource: "namespaces"},
		{Verb: "list", Resource: "persistentvolumes"},
		{Verb: "patch", Resource: "nodes"},
		{Verb: "delete", Resource: "nodes"},
		{Verb: "get", Group: "apps", Resource: "daemonsets"},
		{Verb: "list", Group: "policy", Resource: "poddisruptionbudgets"},
		{Verb: "list", Group: "storage.k8s.io", Resource: "volumeattachments"},
	}
	for _, verb := range []string{"get", "list", "watch"} {
		rights = append(rights, right{Verb: verb, Resource: "nodes"}, right{Verb: verb, Resource: "pods"})
	}
	if m.NoEtcd() == "" && m.Cluster.EtcdLeftToOwner(nil) == "" || m.StopsAPIServer() {
		rights = append(rights, right{Verb: "create", Resource: "pods", Subresource: "portforward", Namespace: metav1.NamespaceSystem})
	}
	return rights
}

func workloadAPI(ctx context.Context, survey activities.Survey) []Finding {
	m := survey.Machine()
	if m.Target.API != teardown.ClusterAPI {
		return []Finding{skip(WorkloadAPI, "the native controller drains, so decom needs no kubeconfig for this cluster")}
	}
	cluster, err := survey.Workload(ctx)
	if err != nil {
		return []Finding{Fail(WorkloadAPI, err)}
	}
	missing, err := lacking(ctx, workloadRights(m), reviewSelf(cluster.Authorization))
	switch {
	case err != nil:
		return []Finding{Fail(WorkloadAPI, cluster.Failed("asking for the kubeconfig's rights", err))}
	case len(missing) > 0:
		return []Finding{{Check: WorkloadAPI, Result: Failed, Detail: "the user of the Cluster's kubeconfig Secret may not " + describeRights(missing),
			Fix: "grant it that in the workload cluster"}}
	}
	return []Finding{Pass(WorkloadAPI, cluster.Config.Host+" answers, and allows a drain")}
}

func etcdHealth(ctx context.Context, survey activities.Survey) []Finding {
	m := survey.Machine()
	m.ControlPlane = m.ControlPlane || len(m.Peers) > 0
	if why := m.NoEtcd(); why != "" {
		return []Finding{skip(Etcd, why)}
	}
	membership, err := survey.Etcd(ctx)
	if why := m.Cluster.EtcdLeftToOwner(err); why != "" {
		return []Finding{{Check: Etcd, Result: Unproven, Detail: "left to the " + m.Cluster.Owner().Kind + ": " + why,
			Fix: "watch etcd's health yourself, since decom judges quorum by the control-plane Nodes alone"}}
	}
	if err != nil {
		return []Finding{Fail(Etcd, err)}
	}
	var unwell []string
	for _, member := range membership.Members {
		if member.Health != teardown.Healthy {
			unwell = append(unwell, fmt.Sprintf("%s (%s, %s)", member.ID, member.Name, member.Health))
		}
	}
	detail := fmt.Sprintf("cluster %s has %s", membership.ClusterID, teardown.Count(len(membership.Members), "member"))
	if len(unwell) > 0 {
		return []Finding{{Check: Etcd, Result: Warning, Detail: detail + "; not healthy: " + teardown.Some(unwell),
			Fix: "bring that member back, or delete its Machine; until then the quorum guard may block other removals"}}
	}
	return []Finding{Pass(Etcd, detail+", all healthy")}
}

func cloudAccess(ctx context.Context, survey activities.Survey) []Finding {
	findings := cloudCredentials(ctx, survey)
	if crds := survey.Machine().Unreadable; len(crds) > 0 {
		findings = append(findings, Finding{Check: RBAC, Result: Warning,
			Detail: "decom may not read " + teardown.Some(crds) + "; deletions go on, but it sees no pause or direct deletion of such an object",
			Fix:    "add that to the chart's rbac.otherInfraMachines"})
	}
	return findings
}

func cloudCredentials(ctx context.Context, survey activities.Survey) []Finding {
	instance, vm, session, err := survey.Cloud(ctx)
	credentials := instance.Scope.Credentials.String()
	switch {
	case err != nil:
		return []Finding{Fail(Cloud, err)}
	case instance.ID == "":
		return []Finding{skip(Cloud, "left to the provider: "+instance.NoID)}
	case vm == teardown.PowerUnlisted:
		return []Finding{{Check: Cloud, Result: Failed, Detail: fmt.Sprintf("the credentials in %s do not see VM %s", credentials, instance.ID),
			Fix: "check that they belong to the VM's account or project"}}
	}
	audit := cloud.Audit{Unproven: cloud.Flaw{
		What: "only their use would show the rights to change anything in this cloud",
		Fix:  "compare the credentials' role with the one in deploy/clouds",
	}}
	if auditor, ok := session.(cloud.Auditor); ok {
		audit, err = auditor.Audit(ctx)
	}
	findings := []Finding{Pass(Cloud, fmt.Sprintf("the credentials in %s see VM %s (%s)", credentials, instance.ID, vm))}
	if err != nil {
		finding := Fail(Cloud, err)
		if blocker, ok := errors.AsType[*teardown.Blocker](err); ok && blocker.Reason == teardown.ReasonCloudDenied && survey.Machine().Target.API == teardown.OpenShift {
			// The native controller's own credentials lack the rights for NICs, and a run then only reports them.
			finding.Result = Warning
		}
		findings = append(findings, finding)
	}
	if survey.Machine().Target.API == teardown.ClusterAPI {
		findings = append(findings, restarts(ctx, session)...)
	}
	return slices.Concat(findings, flawed(Cloud, Failed, audit.Denied...), flawed(Cloud, Warning, audit.Limits...),
		flawed(Cloud, Unproven, audit.Unproven), balancers(ctx, instance, session), flawed(Balancer, Warning, audit.TCPOnly...))
}

// restarts checks that the cloud can restart the VM. It only warns, since a deletion needs no restart.
func restarts(ctx context.Context, session cloud.Session) []Finding {
	if _, err := session.Restarts(ctx); err != nil {
		finding := Fail(Cloud, err)
		finding.Result, finding.Detail = Warning, "no reboot could begin: "+finding.Detail
		return []Finding{finding}
	}
	return nil
}

func balancers(ctx context.Context, instance teardown.Instance, session cloud.Session) []Finding {
	if len(instance.Balancers) == 0 {
		return nil
	}
	pools, err := session.Pools(ctx)
	if err != nil {
		return []Finding{Fail(Balancer, err)}
	}
	if len(pools) == 0 {
		return []Finding{{Check: Balancer, Result: Warning, Detail: "the cloud lists none of the cluster's API load balancers, so nothing would be detached",
			Fix: "check the load balancer that the provider's objects name"}}
	}
	var findings []Finding
	for _, pool := range pools {
		findings = append(findings, Pass(Balancer, "can read the backends of "+pool.ID))
	}
	return findings
}
