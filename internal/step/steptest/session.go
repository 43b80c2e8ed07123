package steptest

import (
	"bytes"
	"context"

	"github.com/decom/decom/internal/cloud"
	"github.com/decom/decom/internal/teardown"
)

// session is a connection to the world's cloud, for one machine.
type session struct {
	w        *World
	instance teardown.Instance
	key      string
}

type seeker struct{ *session }

func (s seeker) Seek(ctx context.Context) (string, error) {
	if err := s.w.call(ctx, Inspect); err != nil {
		return "", err
	}
	for _, vm := range s.w.Cloud.vms {
		if s.owns(vm) && vm.Exists() && !s.w.Cloud.WrongScope {
			s.instance.ID = vm.ID
		}
	}
	return s.instance.ID, nil
}

func (s *session) owns(vm *VM) bool { return bytes.Equal(s.instance.Detail, tag(vm.machine.Target)) }
func (s *session) vm() *VM          { return s.w.Cloud.vm(s.instance.ID) }
func (s *session) byJobs() bool     { return s.w.Cloud.provider == PauseToRemove }
func (*session) Close()             {}

func (s *session) power() teardown.Power {
	vm, provider := s.vm(), s.w.Cloud.provider
	switch {
	case s.w.Cloud.WrongScope:
		return teardown.PowerUnlisted
	case vm == nil, vm.Power == teardown.PowerGone && (provider == PauseToRemove || provider == PauseToDetach):
		return teardown.PowerAbsent
	}
	return vm.Power
}

func (s *session) Inspect(ctx context.Context) (teardown.Power, teardown.ObservedState, error) {
	if err := s.w.call(ctx, Inspect); err != nil {
		return "", teardown.ObservedState{}, err
	}
	if vm := s.vm(); vm != nil && vm.Power != teardown.PowerGone {
		seen := teardown.ObservedState{Endpoint: "cloud", Witnessed: s.instance.Observed.Witnessed}
		for _, nic := range vm.NICs {
			if !nic.Users && !nic.Gone {
				seen.NICs = append(seen.NICs, nic.ID)
			}
		}
		for _, disk := range vm.Disks {
			switch {
			case disk.Gone || disk.detached:
			case disk.Persistent:
				seen.KeptDisks = append(seen.KeptDisks, disk.ID)
			case disk.Outlives || s.w.Cloud.provider != gardenerProvider:
				// Gardener's adapter lists only a boot volume that will not go with its server.
				seen.Disks = append(seen.Disks, disk.ID)
			}
		}
		s.instance.Observed = seen.Witnessing(seen.Disks...)
	}
	return s.power(), s.instance.Observed, nil
}

// send makes the checks that come before a request for a change.
func (s *session) send(ctx context.Context, op *cloud.Operation, call Call) error {
	if err := op.Confirm(ctx); err != nil {
		return err
	}
	s.w.writes++
	return s.w.refusal(call)
}
