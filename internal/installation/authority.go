package installation

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"

	coordinationv1 "k8s.io/api/coordination/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/validate/content"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/decom/decom/internal/kube"
	"github.com/decom/decom/internal/machines/marks"
	"github.com/decom/decom/internal/teardown"
)

// An authority is a Lease and not a ConfigMap, so that a worker's right to write it does not reach the stop switch.
const (
	authorityPrefix   = "decom-authority-"
	authorityLabel    = "decom.dev/authority"
	machineAnnotation = "decom.dev/machine"
)

func (i *Installation) authorityLease(machine teardown.Target) *coordinationv1.Lease {
	return &coordinationv1.Lease{ObjectMeta: metav1.ObjectMeta{Namespace: i.namespace, Name: authorityPrefix + machine.UID}}
}

// ReadAuthority returns the authority of a Machine's run, or nil. Without the right to read it there is none, which
// only ever allows less.
func (i *Installation) ReadAuthority(ctx context.Context, machine teardown.Target) (*teardown.Authority, error) {
	lease := i.authorityLease(machine)
	if len(content.IsDNS1123Subdomain(lease.Name)) > 0 {
		return nil, nil
	}
	switch err := i.client.Get(ctx, client.ObjectKeyFromObject(lease), lease); {
	case apierrors.IsNotFound(err), apierrors.IsForbidden(err):
		return nil, nil
	case err != nil:
		return nil, kube.Failed("reading "+leaseName(lease), err)
	}
	authority, err := parseAuthority(lease)
	if err != nil || authority.Machine != machine {
		return nil, err
	}
	return &authority, nil
}

func parseAuthority(lease *coordinationv1.Lease) (authority teardown.Authority, _ error) {
	err := json.Unmarshal([]byte(lease.Annotations[machineAnnotation]), &authority.Machine)
	if err == nil {
		authority.Record, err = teardown.ParseRecord(lease.Annotations[marks.RecordAnnotation], authority.Machine.UID)
	}
	if err != nil {
		return authority, teardown.Block(teardown.ReasonBadInput, fmt.Sprintf("%s cannot be read: %v", leaseName(lease), err),
			"use the decom that wrote it, or delete the Lease")
	}
	authority.Revision = lease.ResourceVersion
	return authority, nil
}

// WriteAuthority stores an authority, and updates its Revision. It returns teardown.ErrChanged if another has been
// stored or dropped since this one was read, and teardown.ErrNoAuthority if this installation can store none.
func (i *Installation) WriteAuthority(ctx context.Context, authority *teardown.Authority) error {
	machine, machineErr := json.Marshal(authority.Machine)
	record, recordErr := authority.Record.Encode()
	if err := errors.Join(machineErr, recordErr); err != nil {
		return err
	}
	lease := i.authorityLease(authority.Machine)
	lease.ResourceVersion, lease.Labels = authority.Revision, map[string]string{authorityLabel: ""}
	lease.Annotations = map[string]string{machineAnnotation: string(machine), marks.RecordAnnotation: record}
	var err error
	if authority.Revision == "" {
		err = i.client.Create(ctx, lease)
		if apierrors.IsNotFound(err) || apierrors.IsForbidden(err) {
			return fmt.Errorf("%w: %w", teardown.ErrNoAuthority, err)
		}
	} else {
		// An update would create a Lease that has been deleted, as by a release, and a patch does not.
		patch, _ := json.Marshal(metav1.PartialObjectMetadata{ObjectMeta: lease.ObjectMeta})
		err = i.client.Patch(ctx, lease, client.RawPatch(client.Merge.Type(), patch))
	}
	if apierrors.IsAlreadyExists(err) || apierrors.IsNotFound(err) {
		return teardown.ErrChanged
	}
	if err != nil {
		return kube.Failed("writing "+leaseName(lease), err)
	}
	authority.Revision = lease.ResourceVersion
	return nil
}

// DropAuthority deletes the authority of a Machine's run, if there is one.
func (i *Installation) DropAuthority(ctx context.Context, machine teardown.Target) error {
	lease := i.authorityLease(machine)
	return kube.Failed("deleting "+leaseName(lease), client.IgnoreNotFound(i.client.Delete(ctx, lease)))
}

// Authorities returns those for the Machines of one namespace, or of all. It leaves out one that cannot be read,
// which its own run reports.
func (i *Installation) Authorities(ctx context.Context, namespace string) ([]teardown.Authority, error) {
	var leases coordinationv1.LeaseList
	if err := i.client.List(ctx, &leases, client.InNamespace(i.namespace), client.HasLabels{authorityLabel}); err != nil && !apierrors.IsForbidden(err) {
		return nil, kube.Failed("listing the Leases of namespace "+i.namespace, err)
	}
	var all []teardown.Authority
	for at := range leases.Items {
		if authority, err := parseAuthority(&leases.Items[at]); err == nil && (namespace == "" || authority.Machine.Namespace == namespace) {
			all = append(all, authority)
		}
	}
	return all, nil
}

func leaseName(lease *coordinationv1.Lease) string {
	return "Lease " + lease.Namespace + "/" + lease.Name
}
