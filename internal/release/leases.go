package release

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/decom/decom/internal/installation"
	"github.com/decom/decom/internal/slot"
	"github.com/decom/decom/internal/teardown"
)

// freeLeases deletes the slots and the reboot permits.
func (u *uninstall) freeLeases(ctx context.Context) error {
	// Gardener's Machines have no control plane and no reboots, so decom has no right to such Leases there.
	if len(u.APIs) == 1 && u.APIs[teardown.Gardener] != nil {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	_, err := slot.FreeAll(ctx, ownLeases{Client: u.Management, uninstall: u}, u.Namespace)
	return err
}

// ownLeases is the client through which an uninstall deletes slots and permits. It spares those of a rival's cluster,
// deletes none in a dry run, and records the others.
type ownLeases struct {
	client.Client
	uninstall *uninstall
}

func (o ownLeases) Delete(ctx context.Context, lease client.Object, options ...client.DeleteOption) error {
	u := o.uninstall
	if u.isRivals(teardown.Target{Namespace: lease.GetNamespace(), Cluster: slot.ClusterOf(lease.GetName())}) {
		return nil
	}
	return u.remove(&u.result.Leases, lease.GetNamespace()+"/"+lease.GetName(), func() error { return o.Client.Delete(ctx, lease, options...) })
}

// dropAuthorities keeps a later installation in the same namespace from reopening the runs.
func (u *uninstall) dropAuthorities(ctx context.Context) error {
	listing, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	authorities, faults := u.identity.Authorities(listing, u.Namespace)
	for _, authority := range authorities {
		machine := authority.Machine
		u.helpers.add(machine, authority.Record)
		faults = errors.Join(faults, u.remove(&u.result.Leases, "with the authority for Machine "+machine.String(), func() error {
			ctx, cancel := context.WithTimeout(ctx, callTimeout)
			defer cancel()
			return u.identity.DropAuthority(ctx, machine)
		}))
		// The record of a Machine that still exists has the same to say.
		if _, met := u.met[machine]; !met {
			u.result.Notes = append(u.result.Notes, unfinished(teardown.Machine{Target: machine, Record: authority.Record})...)
		}
	}
	return faults
}

// dropClaims keeps the claim on a cluster in which a Machine still has marks, so that no other installation takes them
// for its own.
func (u *uninstall) dropClaims(ctx context.Context) error {
	listing, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	claims, _, faults := u.identity.Claims(listing, u.Namespace)
	for target, err := range u.failed {
		claims = slices.DeleteFunc(claims, func(c installation.Claim) bool { return err != nil && c.Cluster == installation.ClusterOf(target) })
	}
	for _, claim := range claims {
		name := fmt.Sprintf("with the claim on cluster %s/%s", claim.Cluster.Namespace, claim.Cluster.Cluster)
		faults = errors.Join(faults, u.remove(&u.result.Leases, name, func() error {
			ctx, cancel := context.WithTimeout(ctx, callTimeout)
			defer cancel()
			return u.identity.DropClaim(ctx, claim.Cluster)
		}))
	}
	return faults
}
