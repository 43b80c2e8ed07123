package lab

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/decom/decom/lab/proc"
)

// HealthCheckSpec describes a MachineHealthCheck, with no limit on how many Machines may be unhealthy.
type HealthCheckSpec struct {
	Role Role
	// Timeout is how long a Node's Ready may be Unknown or False; zero means 2 s.
	Timeout time.Duration
	// Template, in the cluster's namespace, is for external remediation. Without one the owner replaces the Machine.
	Template clusterv1.MachineHealthCheckRemediationTemplateReference
}

// AddHealthCheck creates the MachineHealthCheck NAME-ROLE, and returns it once its controller has counted the Machines.
// That controller passes over a health check at most every 15 s, whatever the timeout.
func (c *Cluster) AddHealthCheck(ctx context.Context, spec HealthCheckSpec) (*clusterv1.MachineHealthCheck, error) {
	role := metav1.LabelSelectorRequirement{Key: clusterv1.MachineControlPlaneLabel, Operator: metav1.LabelSelectorOpDoesNotExist}
	if spec.Role == ControlPlaneRole {
		role.Operator = metav1.LabelSelectorOpExists
	}
	timeout := seconds(cmp.Or(spec.Timeout, 2*time.Second))
	check := &clusterv1.MachineHealthCheck{
		ObjectMeta: c.meta(c.Name + "-" + spec.Role.String()),
		Spec: clusterv1.MachineHealthCheckSpec{
			ClusterName: c.Name, Selector: metav1.LabelSelector{MatchExpressions: []metav1.LabelSelectorRequirement{role}},
			Checks: clusterv1.MachineHealthCheckChecks{
				NodeStartupTimeoutSeconds: new(clusterv1.DefaultNodeStartupTimeoutSeconds),
				UnhealthyNodeConditions: []clusterv1.UnhealthyNodeCondition{
					{Type: corev1.NodeReady, Status: corev1.ConditionUnknown, TimeoutSeconds: timeout},
					{Type: corev1.NodeReady, Status: corev1.ConditionFalse, TimeoutSeconds: timeout},
				},
			},
			Remediation: clusterv1.MachineHealthCheckRemediation{TemplateRef: spec.Template},
		},
	}
	api := c.lab.Management.Client
	if err := api.Create(ctx, check); err != nil {
		return nil, fmt.Errorf("create MachineHealthCheck %s: %w", check.Name, err)
	}
	return check, proc.Await(ctx, "MachineHealthCheck "+check.Name, func(ctx context.Context) error {
		if err := api.Get(ctx, client.ObjectKeyFromObject(check), check); err != nil || check.Status.ExpectedMachines != nil {
			return err
		}
		return errors.New("it has counted no Machines")
	})
}
