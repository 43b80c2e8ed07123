package capi

import (
	"context"
	"fmt"
	"reflect"
	"strings"

	"k8s.io/apimachinery/pkg/api/meta"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/decom/decom/internal/api/v1alpha1"
	"github.com/decom/decom/internal/kube"
	"github.com/decom/decom/internal/teardown"
)

// HealthCheck is a MachineHealthCheck that names decom's template. It repairs nothing unless decom answers its requests.
type HealthCheck struct {
	Name string
	// Cluster names only the cluster.
	Cluster teardown.Target
	// reference is the JSON pointer to what must be removed for Cluster API to remediate by itself.
	reference string
}

func (h HealthCheck) String() string {
	return "MachineHealthCheck " + h.Cluster.Namespace + "/" + h.Name
}

// Fix says how to have Cluster API replace unhealthy Machines by itself again.
func (h HealthCheck) Fix() string {
	return fmt.Sprintf("remove its templateRef with `kubectl patch machinehealthchecks.%s -n %s %s --type json -p '[{\"op\":\"remove\",\"path\":%q}]'`",
		Group, h.Cluster.Namespace, h.Name, h.reference)
}

// HealthChecks returns the MachineHealthChecks that name decom's template, in one namespace or in all.
func HealthChecks(ctx context.Context, reader client.Reader, namespace string) ([]HealthCheck, error) {
	var list clusterv1.MachineHealthCheckList
	if err := reader.List(ctx, &list, client.InNamespace(namespace)); err != nil && !meta.IsNoMatchError(err) {
		return nil, kube.Failed("listing MachineHealthChecks", err)
	}
	var checks []HealthCheck
	for i := range list.Items {
		item := &list.Items[i]
		template := item.Spec.Remediation.TemplateRef
		if template.Kind != requestKind+"Template" || !strings.HasPrefix(template.APIVersion, v1alpha1.GroupVersion.Group+"/") {
			continue
		}
		check := HealthCheck{
			Name: item.Name, Cluster: teardown.Target{Namespace: item.Namespace, Cluster: item.Spec.ClusterName}, reference: "/spec/remediation/templateRef",
		}
		// The CRD refuses a spec.remediation that is empty.
		if reflect.DeepEqual(item.Spec.Remediation, clusterv1.MachineHealthCheckRemediation{TemplateRef: template}) {
			check.reference = "/spec/remediation"
		}
		checks = append(checks, check)
	}
	return checks, nil
}
