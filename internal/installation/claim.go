package installation

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"

	coordinationv1 "k8s.io/api/coordination/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/decom/decom/internal/kube"
	"github.com/decom/decom/internal/teardown"
)

const (
	claimName = "decom-claim"
	// claimKey labels a claim's Lease, and names the annotation that has the claim.
	claimKey = "decom.dev/claim"
)

// Claim says which installation serves a cluster. It is a Lease in the cluster's namespace, and never expires: an
// installation that is down may have paused runs, which no other would know of.
type Claim struct {
	// Cluster names only the cluster.
	Cluster teardown.Target       `json:"cluster"`
	Holder  teardown.Installation `json:"holder"`
	// NamespaceUID is that of the holder's system namespace, if it had one. The claim lapses with that namespace.
	NamespaceUID string `json:"namespaceUID,omitempty"`
}

// ClusterOf returns a Target that names only the Machine's cluster.
func ClusterOf(machine teardown.Target) teardown.Target {
	return teardown.Target{Namespace: machine.Namespace, Cluster: machine.Cluster, API: machine.API}
}

// String says who serves the cluster.
func (c Claim) String() string {
	return fmt.Sprintf("cluster %s/%s is served by the decom in namespace %s, with Temporal namespace %s",
		c.Cluster.Namespace, c.Cluster.Cluster, c.Holder.Namespace, c.temporal())
}

func (c Claim) temporal() string { return cmp.Or(c.Holder.Temporal, "default") }

// Fix says how another installation can come to serve the cluster.
func (c Claim) Fix() string {
	return fmt.Sprintf("use that installation, with --system-namespace %s --temporal-namespace %s; if it is shut down for good, run `kubectl delete lease -n %s %s`",
		c.Holder.Namespace, c.temporal(), c.Cluster.Namespace, claimLease(c.Cluster).Name)
}

// claimLease has a fixed name where the namespace is the cluster, so that a role can be limited to that name.
func claimLease(cluster teardown.Target) *coordinationv1.Lease {
	lease := &coordinationv1.Lease{ObjectMeta: metav1.ObjectMeta{Namespace: cluster.Namespace, Name: claimName}}
	if cluster.API == teardown.ClusterAPI {
		lease.Name += "-" + cluster.Cluster
	}
	return lease
}

// readClaim returns the cluster's Lease, or one that is yet to be created, and the claim in it if that still holds.
// Under roles that are older than claims nothing is claimed, and decom works as it did then.
func (i *Installation) readClaim(ctx context.Context, cluster teardown.Target) (*coordinationv1.Lease, *Claim, error) {
	lease := claimLease(cluster)
	switch err := i.client.Get(ctx, client.ObjectKeyFromObject(lease), lease); {
	case apierrors.IsNotFound(err), apierrors.IsForbidden(err):
		return lease, nil, nil
	case err != nil:
		return nil, nil, kube.Failed("reading "+leaseName(lease), err)
	}
	claim, err := i.standing(ctx, lease)
	return lease, claim, err
}

// standing returns nil for a claim that was restored from another management cluster, or whose holder is gone.
func (i *Installation) standing(ctx context.Context, lease *coordinationv1.Lease) (*Claim, error) {
	id, err := i.ID(ctx)
	var claim Claim
	if unreadable := json.Unmarshal([]byte(lease.Annotations[claimKey]), &claim) != nil; err != nil || unreadable || claim.Holder.Cluster != id.Cluster {
		return nil, err
	}
	// Whoever may write a namespace's Leases has no say over another namespace's cluster.
	claim.Cluster.Namespace = lease.Namespace
	if !claim.Holder.Is(id) && claim.NamespaceUID != "" {
		if uid, err := i.namespaceUID(ctx, claim.Holder.Namespace); err != nil || uid != claim.NamespaceUID {
			return nil, err
		}
	}
	return &claim, nil
}

// Rival returns the claim that keeps this installation from a Machine's cluster, or nil. If temporal is set, a claim
// of this installation's for another Temporal namespace counts too.
func (i *Installation) Rival(ctx context.Context, machine teardown.Target, temporal string) (*Claim, error) {
	_, claim, err := i.readClaim(ctx, ClusterOf(machine))
	if claim == nil || claim.Holder.Namespace == i.namespace && (temporal == "" || claim.Holder.Temporal == "" || claim.Holder.Temporal == temporal) {
		return nil, err
	}
	return claim, nil
}

// Serves returns nil unless the request's cluster is a rival's, and then a teardown.Stop.
func (i *Installation) Serves(ctx context.Context, request teardown.Request) error {
	rival, err := i.Rival(ctx, request.Machine, request.Installation.Temporal)
	if rival != nil {
		return &teardown.Stop{Why: rival.String()}
	}
	return err
}

// Claim claims a Machine's cluster for the starters of one Temporal namespace, and returns nil or the rival that has it.
// With displace it also takes the cluster from this installation's starters of another Temporal namespace.
func (i *Installation) Claim(ctx context.Context, machine teardown.Target, temporal string, displace bool) (rival *Claim, _ error) {
	mine := Claim{Cluster: ClusterOf(machine)}
	var err error
	if mine.Holder, err = i.ID(ctx); err != nil {
		return nil, err
	}
	mine.Holder.Temporal = temporal
	err = kube.RetryRaced(func() error {
		lease, claim, err := i.readClaim(ctx, mine.Cluster)
		switch {
		case err != nil || claim != nil && claim.Holder == mine.Holder:
			return err
		case claim != nil && (!displace || !claim.Holder.Is(mine.Holder)):
			rival = claim
			return nil
		}
		return i.writeClaim(ctx, lease, mine)
	})
	// A namespace that is being deleted takes no new Lease, and its Machines must still be served.
	if apierrors.IsForbidden(err) || apierrors.IsNotFound(err) {
		return nil, nil
	}
	if err != nil {
		return nil, fmt.Errorf("claiming cluster %s/%s: %w", machine.Namespace, machine.Cluster, err)
	}
	return rival, nil
}

func (i *Installation) writeClaim(ctx context.Context, lease *coordinationv1.Lease, claim Claim) (err error) {
	if claim.NamespaceUID, err = i.namespaceUID(ctx, i.namespace); err != nil {
		return err
	}
	text, err := json.Marshal(claim)
	if err != nil {
		return err
	}
	metav1.SetMetaDataLabel(&lease.ObjectMeta, claimKey, "")
	metav1.SetMetaDataAnnotation(&lease.ObjectMeta, claimKey, string(text))
	lease.Spec = coordinationv1.LeaseSpec{HolderIdentity: &i.namespace, AcquireTime: new(metav1.NowMicro())}
	if lease.ResourceVersion == "" {
		return i.client.Create(ctx, lease)
	}
	return i.client.Update(ctx, lease)
}

// Claims returns the standing claims in one namespace or in all: this installation's, and its rivals'.
func (i *Installation) Claims(ctx context.Context, namespace string) (own, rivals []Claim, _ error) {
	var leases coordinationv1.LeaseList
	if err := i.client.List(ctx, &leases, client.InNamespace(namespace), client.HasLabels{claimKey}); err != nil && !apierrors.IsForbidden(err) {
		return nil, nil, kube.Failed("listing Leases", err)
	}
	for at := range leases.Items {
		switch claim, err := i.standing(ctx, &leases.Items[at]); {
		case err != nil:
			return nil, nil, err
		case claim == nil:
		case claim.Holder.Namespace == i.namespace:
			own = append(own, *claim)
		default:
			rivals = append(rivals, *claim)
		}
	}
	return own, rivals, nil
}

// DropClaim gives a cluster up, unless it is a rival's.
func (i *Installation) DropClaim(ctx context.Context, cluster teardown.Target) error {
	lease, claim, err := i.readClaim(ctx, cluster)
	if err != nil || lease.ResourceVersion == "" || claim != nil && claim.Holder.Namespace != i.namespace {
		return err
	}
	err = i.client.Delete(ctx, lease, client.Preconditions{ResourceVersion: &lease.ResourceVersion})
	return kube.Failed("deleting "+leaseName(lease), client.IgnoreNotFound(err))
}
