package steptest

import (
	"context"
	"slices"

	"github.com/decom/decom/internal/cloud"
	"github.com/decom/decom/internal/teardown"
)

func (s *session) Destroy(ctx context.Context, op *cloud.Operation) (teardown.Power, error) {
	w, vm := s.w, s.vm()
	if err := w.reach(ctx, Destroy); err != nil {
		return "", err
	}
	underWay := teardown.Wait("VM %s to be destroyed", s.instance.ID)
	switch {
	case vm == nil:
		return s.power(), nil
	case vm.Power == teardown.PowerEnding:
		return "", underWay
	case !vm.Exists():
		op.Job = ""
		return vm.Power, nil
	case !s.byJobs() && !s.owns(vm):
		return "", teardown.Block(teardown.ReasonIdentity, "the cloud's tags do not tie "+vm.ID+" to this machine", "correct the provider ID")
	}
	if err := s.send(ctx, op, Destroy); err != nil {
		return "", err
	}
	if !teardown.NoVM(vm.Power) {
		w.judgeTarget(vm.machine, "destroys the VM", vm.machine.doomed())
		w.judgeGardenerDestroy(vm.machine)
		vm.destroyedByDecom = true
		w.destroy(decom, vm)
	}
	if err := w.reply(Destroy); err != nil {
		return "", err
	}
	if s.byJobs() {
		op.Job = "destroy-job"
	}
	return "", underWay
}

// deletesDisk and deletesNICs say what the real adapters of such a cloud may delete.
func (s *session) deletesDisk(disk *Disk) bool {
	return s.byJobs() && s.instance.Observed.WasAttached(disk.ID)
}

func (s *session) deletesNICs() bool {
	provider := s.w.Cloud.provider
	return provider == ProviderFirst || provider == openShiftProvider || provider == gardenerProvider
}

// DeleteDisks also looks at the disks of other VMs that the record names, since this cloud cannot tell whose they were.
func (s *session) DeleteDisks(ctx context.Context, op *cloud.Operation) (remaining []string, _ error) {
	w, own := s.w, s.vm()
	if err := w.reach(ctx, DeleteDisks); err != nil || own == nil {
		return nil, err
	}
	for _, vm := range w.Cloud.vms {
		for _, disk := range vm.Disks {
			if disk.Gone || disk.Persistent || vm != own && !slices.Contains(s.instance.Observed.Disks, disk.ID) {
				continue
			}
			if op.Confirm == nil || vm.Exists() || !s.deletesDisk(disk) {
				remaining = append(remaining, disk.ID)
			} else if err := s.deleteDisk(ctx, op, vm, disk); err != nil {
				return nil, err
			}
		}
	}
	return remaining, nil
}

func (s *session) deleteDisk(ctx context.Context, op *cloud.Operation, vm *VM, disk *Disk) error {
	op.Deleting = disk.ID
	if err := s.send(ctx, op, DeleteDisks); err != nil {
		return err
	}
	if !disk.Gone {
		s.w.judgeTarget(vm.machine, "deletes a disk", vm.machine.doomed())
		disk.Gone = true
		s.w.change(decom, "deletes %s", disk.ID)
	}
	return s.w.reply(DeleteDisks)
}

func (s *session) DeleteNICs(ctx context.Context, op *cloud.Operation) (remaining []string, _ error) {
	w, vm := s.w, s.vm()
	if err := w.reach(ctx, DeleteNICs); err != nil || vm == nil {
		return nil, err
	}
	// STACKIT's adapter also names what remains after a failure.
	left := func() (ids []string) {
		for _, nic := range vm.NICs {
			if !nic.Gone && !nic.Users {
				ids = append(ids, nic.ID)
			}
		}
		return ids
	}
	for _, nic := range vm.NICs {
		if nic.Gone || nic.Users {
			continue
		}
		if op.Confirm == nil || vm.Power != teardown.PowerGone || !s.deletesNICs() || !s.owns(vm) {
			remaining = append(remaining, nic.ID)
			continue
		}
		op.Deleting = nic.ID
		if err := s.send(ctx, op, DeleteNICs); err != nil {
			return left(), err
		}
		if !nic.Gone {
			w.judgeTarget(vm.machine, "deletes a NIC", vm.machine.doomed() || vm.machine.Infra.going())
			nic.Gone = true
			w.change(decom, "deletes %s", nic.ID)
		}
		if err := w.reply(DeleteNICs); err != nil {
			return nil, err
		}
	}
	return remaining, nil
}

// Remains says what the end of the VM would leave.
func (s *session) Remains(ctx context.Context) (remains cloud.Remains, _ error) {
	vm := s.vm()
	if err := s.w.call(ctx, Inspect); err != nil || vm == nil {
		return remains, err
	}
	remains.Unexpunged = vm.Power == teardown.PowerDestroyed || vm.Exists() && s.w.Cloud.NoExpunge
	for _, disk := range vm.Disks {
		if !disk.Gone && !disk.Persistent && disk.Outlives && !s.deletesDisk(disk) {
			remains.Disks = append(remains.Disks, disk.ID)
		}
	}
	for _, nic := range vm.NICs {
		switch {
		case nic.Gone || nic.Users || !nic.Outlives:
		case s.deletesNICs():
			remains.DeletedNICs = append(remains.DeletedNICs, nic.ID)
		default:
			remains.KeptNICs = append(remains.KeptNICs, nic.ID)
		}
	}
	return remains, nil
}
