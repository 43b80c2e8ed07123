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

// FreeAll deletes every slot and reboot permit in one namespace or in all, and returns how many it deleted.
func FreeAll(ctx context.Context, c client.Client, namespace string) (freed int, _ error) {
	var leases coordinationv1.LeaseList
	if err := c.List(ctx, &leases, client.InNamespace(namespace)); err != nil {
		return 0, kube.Failed("listing Leases", err)
	}
	var faults []error
	for i := range leases.Items {
		lease := &leases.Items[i]
		named := strings.HasPrefix(lease.Name, slotName(teardown.Target{})) || metav1.HasLabel(lease.ObjectMeta, permitLabel)
		if !named || !strings.HasPrefix(ptr.Deref(lease.Spec.HolderIdentity, ""), teardown.WorkflowIDPrefix()) {
			continue
		}
		if err := c.Delete(ctx, lease); err == nil {
			freed++
		} else {
			faults = append(faults, kube.Failed("deleting Lease "+lease.Namespace+"/"+lease.Name, client.IgnoreNotFound(err)))
		}
	}
	return freed, errors.Join(faults...)
}
