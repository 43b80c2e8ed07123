package stackit

import (
	"cmp"
	"context"
	"net/http"
	"slices"

	iaas "github.com/stackitcloud/stackit-sdk-go/services/iaas/v2api"

	"github.com/decom/decom/internal/cloud"
	"github.com/decom/decom/internal/teardown"
)

// Remains implements cloud.Session. The API does not show whether a NIC goes with its server. One that the cloud
// made for the server does, so of the attached ones only the ports of OpenStack's provider are expected to stay.
func (s *session) Remains(ctx context.Context) (cloud.Remains, error) {
	server, _, err := s.look(ctx)
	if err != nil {
		return cloud.Remains{}, err
	}
	nics, err := s.candidateNICs(ctx)
	if err != nil {
		return cloud.Remains{}, err
	}
	var remains cloud.Remains
	for _, nic := range nics {
		if server != nil && nic.GetDevice() == s.id && !s.detail.isPort(&nic) {
			continue
		}
		switch s.detail.fateOf(&nic, s.id, s.observed) {
		case ignored:
		case reported:
			remains.KeptNICs = append(remains.KeptNICs, nic.GetId())
		case deleted:
			remains.DeletedNICs = append(remains.DeletedNICs, nic.GetId())
		}
	}
	remains.Disks, err = s.remainingDisks(ctx)
	if server != nil && server.BootVolume.GetDeleteOnTermination() {
		remains.Disks = slices.DeleteFunc(remains.Disks, func(id string) bool { return id == server.BootVolume.GetId() })
	}
	return remains, err
}

// DeleteNICs implements cloud.Session. One NIC's failure does not keep the others, and only a later list that
// lacks them ends the work. With an error too it returns what it knows to remain.
func (s *session) DeleteNICs(ctx context.Context, op *cloud.Operation) ([]string, error) {
	if err := s.requireRemoved(ctx); err != nil {
		return nil, err
	}
	doomed, remaining, err := s.remainingNICs(ctx)
	if err != nil || len(doomed) == 0 || op.Confirm == nil {
		return remaining, err
	}
	var failure error
	for _, nic := range doomed {
		op.Deleting = nic.GetId()
		confirmed, err := s.confirmed(ctx, op)
		if err != nil {
			return remaining, err
		}
		err = s.api.DeleteNic(confirmed, s.project, s.detail.Region, nic.GetNetworkId(), nic.GetId()).Execute()
		// A conflict is a NIC that its server has not let go of yet.
		if !answered(err, http.StatusNotFound) && !answered(err, http.StatusConflict) {
			failure = cmp.Or(failure, s.explain("deleting NIC "+nic.GetId(), err))
		}
	}
	doomed, remaining, err = s.remainingNICs(ctx)
	if err != nil || len(doomed) == 0 {
		return remaining, err
	}
	return remaining, cmp.Or(failure, teardown.Wait("NIC %s to be released and deleted", doomed[0].GetId()))
}

func (s *session) requireRemoved(ctx context.Context) error {
	if s.removed {
		return nil
	}
	switch _, power, err := s.look(ctx); {
	case err != nil:
		return err
	case power == teardown.PowerUnlisted:
		return s.unlisted()
	case !power.Removed():
		return s.awaitEnd()
	}
	return nil
}

// remainingNICs returns the NICs to delete, and the IDs of those together with the ones to report.
func (s *session) remainingNICs(ctx context.Context) (doomed []iaas.NIC, remaining []string, err error) {
	nics, err := s.candidateNICs(ctx)
	for _, nic := range nics {
		fate := s.detail.fateOf(&nic, s.id, s.observed)
		if fate == deleted {
			doomed = append(doomed, nic)
		}
		if fate != ignored {
			remaining = append(remaining, nic.GetId())
		}
	}
	return doomed, remaining, err
}

// candidateNICs spares the request when neither a name nor the record could tie a NIC to the machine.
func (s *session) candidateNICs(ctx context.Context) ([]iaas.NIC, error) {
	if !s.detail.Migrated && len(s.observed.NICs) == 0 {
		return nil, nil
	}
	return s.listNICs(ctx)
}

// listNICs asks for the whole project's, so that no request depends on the class having a network.
func (s *session) listNICs(ctx context.Context) ([]iaas.NIC, error) {
	list, err := whole(s.api.ListProjectNICs(ctx, s.project, s.detail.Region).Execute())
	if err == nil {
		err = intact(list.Items, (*iaas.NIC).GetId)
	}
	if err != nil {
		return nil, s.explain("listing NICs", err)
	}
	return list.Items, nil
}

// DeleteDisks implements cloud.Session. It only reports a boot volume that has outlived its server: somebody
// chose that it should, and it may hold data.
func (s *session) DeleteDisks(ctx context.Context, _ *cloud.Operation) ([]string, error) {
	return s.remainingDisks(ctx)
}

// remainingDisks finds the boot volume by the record, or by name: OpenStack's provider named it after the Machine.
func (s *session) remainingDisks(ctx context.Context) (remaining []string, err error) {
	if !s.detail.Migrated && len(s.observed.Disks) == 0 {
		return nil, nil
	}
	list, err := whole(s.api.ListVolumes(ctx, s.project, s.detail.Region).Execute())
	if err == nil {
		err = intact(list.Items, (*iaas.Volume).GetId)
	}
	if err != nil {
		return nil, s.explain("listing volumes", err)
	}
	for _, volume := range list.Items {
		own := slices.Contains(s.observed.Disks, volume.GetId()) || s.detail.Migrated && volume.GetName() == s.detail.Machine
		free := volume.GetServerId() == "" || volume.GetServerId() == s.id
		if status := volume.GetStatus(); own && free && status != statusDeleting && status != statusDeleted {
			remaining = append(remaining, volume.GetId())
		}
	}
	return remaining, nil
}
