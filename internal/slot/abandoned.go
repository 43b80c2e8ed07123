package slot

import (
	"context"
	"errors"
	"strings"

	coordinationv1 "k8s.io/api/coordination/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/decom/decom/internal/kube"
	"github.com/decom/decom/internal/teardown"
)

// FreeAbandoned deletes a cluster's slot and reboot permits if their holder has no open run. A run that is lost or
// terminated just as its Machine goes leaves them behind, since nothing starts that run again.
func FreeAbandoned(ctx context.Context, c client.Client, cluster teardown.Target, isOpen IsOpen) error {
	var leases coordinationv1.LeaseList
	if err := c.List(ctx, &leases, client.InNamespace(cluster.Namespace)); err != nil {
		return kube.Failed("listing Leases", err)
	}
	var faults []error
	for i := range leases.Items {
		lease := &leases.Items[i]
		holder := ptr.Deref(lease.Spec.HolderIdentity, "")
		if !isOfCluster(lease, cluster) || !strings.HasPrefix(holder, teardown.WorkflowIDPrefix()) {
			continue
		}
		open, err := isOpen(ctx, holder)
		if err == nil && !open {
			err = c.Delete(ctx, lease, client.Preconditions{UID: &lease.UID, ResourceVersion: &lease.ResourceVersion})
			err = kube.Failed("deleting Lease "+lease.Name, client.IgnoreNotFound(err))
		}
		faults = append(faults, err)
	}
	return errors.Join(faults...)
}

func isOfCluster(lease *coordinationv1.Lease, cluster teardown.Target) bool {
	return lease.Name == slotName(cluster) || metav1.HasLabel(lease.ObjectMeta, permitLabel) && ClusterOf(lease.Name) == cluster.Cluster
}

// ClusterOf returns the cluster in the name of a slot or a permit, which is decom-slot-CLUSTER or
// decom-reboot-NUMBER-CLUSTER.
func ClusterOf(name string) string {
	if cluster, isSlot := strings.CutPrefix(name, slotName(teardown.Target{})); isSlot {
		return cluster
	}
	parts := strings.SplitN(name, "-", 4)
	return parts[len(parts)-1]
}
