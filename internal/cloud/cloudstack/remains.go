package cloudstack

import (
	"context"
	"net/url"
	"slices"

	"github.com/decom/decom/internal/cloud"
)

// Remains implements cloud.Session. It assumes that the role allows deleteVolume, which only its use would show.
func (s *session) Remains(ctx context.Context) (cloud.Remains, error) {
	remains, err := s.remains(ctx)
	return remains, s.explain(err)
}

func (s *session) remains(ctx context.Context) (cloud.Remains, error) {
	var remains cloud.Remains
	for _, id := range s.instance.Observed.Disks {
		disk, err := s.findDisk(ctx, id)
		if err != nil {
			return cloud.Remains{}, err
		}
		if disk == nil {
			continue
		}
		if disk.VMID == s.instance.ID {
			// A destroy detaches the data disks that it does not delete.
			disk.VMID = ""
		}
		if !s.mayDelete(*disk) {
			remains.Disks = append(remains.Disks, id)
		}
	}
	nics, known, err := s.heldNICs(ctx)
	if err != nil || !known {
		return remains, err
	}
	expunges, err := s.mayExpunge(ctx)
	if err == nil && !expunges {
		remains.Unexpunged, remains.KeptNICs = true, nics
	}
	return remains, err
}

// DeleteDisks implements cloud.Session.
func (s *session) DeleteDisks(ctx context.Context, op *cloud.Operation) ([]string, error) {
	var remaining []string
	for _, id := range s.instance.Observed.Disks {
		gone, err := s.deleteDisk(ctx, op, id)
		if err != nil {
			return nil, s.explain(err)
		}
		if !gone {
			remaining = append(remaining, id)
		}
	}
	return remaining, nil
}

func (s *session) mayDelete(disk volume) bool {
	return disk.VMID == "" && s.mayBeOwn(disk) && s.instance.Observed.WasAttached(disk.ID)
}

func (s *session) deleteDisk(ctx context.Context, op *cloud.Operation, id string) (gone bool, err error) {
	disk, err := s.findDisk(ctx, id)
	if err != nil || disk == nil {
		return disk == nil, err
	}
	if op.Confirm == nil || !s.mayDelete(*disk) {
		return false, nil
	}
	op.Deleting = id
	_, err = s.change(ctx, op, "deleteVolume", url.Values{"id": {id}})
	if err != nil && !notInRole(err) && !hasCode(err, codeNotPermitted) && !hasCode(err, codeBadParameter) {
		return false, err
	}
	disk, err = s.findDisk(ctx, id)
	return disk == nil, err
}

func (s *session) findDisk(ctx context.Context, id string) (*volume, error) {
	disks, err := list[volume](ctx, s.api, "listVolumes", "volume", s.scoped(url.Values{"id": {id}}))
	if i := slices.IndexFunc(disks, func(disk volume) bool { return disk.ID == id }); i >= 0 {
		return &disks[i], nil
	}
	if isUnknownID(err) {
		return nil, nil
	}
	return nil, err
}

// DeleteNICs implements cloud.Session. CloudStack frees NICs only by expunging their VM, so this is a check.
func (s *session) DeleteNICs(ctx context.Context, _ *cloud.Operation) ([]string, error) {
	nics, _, err := s.heldNICs(ctx)
	return nics, s.explain(err)
}

// heldNICs returns the NICs that the VM holds, and whether CloudStack knows the VM's ID at all.
func (s *session) heldNICs(ctx context.Context) (nics []string, known bool, err error) {
	vm, err := s.findVM(ctx, s.projectID, s.instance.ID)
	switch {
	case isUnknownID(err):
		return nil, false, nil
	case err != nil:
		return nil, false, err
	case vm != nil:
		return nicIDs(vm.NICs), true, nil
	}
	nics, err = s.listNICs(ctx)
	return nics, true, err
}
