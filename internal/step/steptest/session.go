package steptest

import (
	"bytes"
	"context"
	"slices"
	"strings"

	"github.com/decom/decom/internal/cloud"
	"github.com/decom/decom/internal/teardown"
)

// cloudAdapter is decom's adapter for the world's cloud. One account sees every VM, so that nothing but decom's own
// checks keeps a run from another machine's.
type cloudAdapter struct{ w *World }

// gardenerAdapter is the adapter on Gardener.
type gardenerAdapter struct{ cloudAdapter }

func (a cloudAdapter) Traits() cloud.Traits { return a.w.Cloud.traits() }

func (a cloudAdapter) Locate(ctx context.Context, read teardown.Machine) (teardown.Instance, error) {
	w := a.w
	if err := w.call(ctx, Locate); err != nil {
		return teardown.Instance{}, err
	}
	id := strings.TrimPrefix(read.ProviderID, "cloud:///")
	if read.Target.API == teardown.ClusterAPI && !read.Infra.Gone {
		m := w.infraOf(read.Infra.Ref)
		if m == nil {
			return teardown.Instance{}, teardown.ErrChanged
		}
		id = m.Infra.InstanceID
	}
	if id == "" && read.Target.API != teardown.Gardener {
		return teardown.Instance{NoID: "the machine has no instance ID"}, nil
	}
	return w.instance(read.Target, id, read.ControlPlane), nil
}

// InstanceOf returns the machine as its adapter locates it.
func (w *World) InstanceOf(m *Machine) teardown.Instance {
	return w.instance(m.Target, m.VM.ID, m.ControlPlane)
}

func (w *World) instance(target teardown.Target, id string, controlPlane bool) teardown.Instance {
	instance := teardown.Instance{
		ID: id, Detail: tag(target),
		Scope: teardown.Scope{Credentials: teardown.ObjectRef{Kind: "Secret", Namespace: target.Namespace, Name: "cloud"}},
	}
	if id == "" {
		instance.NoID = "the Machine has no provider ID, and no server was found for it"
	}
	if controlPlane {
		for _, balancer := range w.Cloud.Configured {
			instance.Balancers = append(instance.Balancers, teardown.Balancer{ID: balancer})
		}
	}
	if len(instance.Balancers) == 0 {
		instance.NoBalancer = "the machine has no API load balancer"
	}
	return instance
}

// tag is what the cloud's own labels say of a VM's machine.
func tag(target teardown.Target) []byte {
	return []byte(`"` + target.Namespace + "/" + target.Name + `"`)
}

func (a cloudAdapter) Connect(ctx context.Context, instance teardown.Instance) (cloud.Session, error) {
	if err := a.w.call(ctx, Connect); err != nil {
		return nil, err
	}
	a.w.judgeCredentials(instance.Scope.Credentials)
	s := &session{w: a.w, instance: instance, key: Secret}
	if a.w.config.API == teardown.Gardener {
		return seeker{s}, nil
	}
	return s, nil
}

func (a gardenerAdapter) Stall(teardown.Instance) error {
	if a.w.Cloud.Unsupported {
		return teardown.Block(teardown.ReasonStalled, "the machine controller cannot delete a VM with this provider ID", "rewrite the ID")
	}
	return nil
}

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
		seen := teardown.ObservedState{Endpoint: "cloud"}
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
		s.instance.Observed = seen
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

func (s *session) Pools(ctx context.Context) (pools []teardown.Pool, _ error) {
	c := &s.w.Cloud
	if err := s.w.call(ctx, ReadPools); err != nil {
		return nil, err
	}
	for _, balancer := range s.instance.Balancers {
		if !slices.Contains(c.Balancers, balancer.ID) {
			continue
		}
		pool := teardown.Pool{ID: balancer.ID}
		if c.provider == ProviderFirst {
			pool.DrainsFor = drainTime
		}
		for _, vm := range c.vms {
			switch {
			case !slices.Contains(vm.In, balancer.ID):
			case vm.ID == s.instance.ID:
				pool.Attached = true
			case vm.Power == teardown.PowerOn:
				pool.Others = append(pool.Others, teardown.Backend{InstanceID: vm.ID})
			}
		}
		pools = append(pools, pool)
	}
	return pools, nil
}

func (s *session) Detach(ctx context.Context, op *cloud.Operation, pools []teardown.Pool) error {
	w, vm := s.w, s.vm()
	if err := w.reach(ctx, Detach); err != nil || vm == nil {
		return err
	}
	underWay := teardown.Wait("the cloud's job that detaches %s", vm.ID)
	if op.Job != "" {
		if len(vm.leaving) > 0 {
			return underWay
		}
		op.Job = ""
		return nil
	}
	for _, pool := range pools {
		if !pool.Attached {
			continue
		}
		if err := s.send(ctx, op, Detach); err != nil {
			return err
		}
		if slices.Contains(vm.In, pool.ID) && !slices.Contains(vm.leaving, pool.ID) {
			w.judgeDetach(vm, pool.ID)
			if s.byJobs() {
				vm.leaving = append(vm.leaving, pool.ID)
			} else {
				vm.In = without(vm.In, pool.ID)
			}
			w.change(decom, "detaches %s from %s", vm.ID, pool.ID)
		}
		if err := w.reply(Detach); err != nil {
			return err
		}
	}
	if len(vm.leaving) > 0 {
		op.Job = "detach-job"
		return underWay
	}
	return nil
}

func (s *session) Attach(ctx context.Context, op *cloud.Operation, pools []teardown.Pool) error {
	w, vm := s.w, s.vm()
	if err := w.reach(ctx, Attach); err != nil || vm == nil {
		return err
	}
	for _, pool := range pools {
		if pool.Attached {
			continue
		}
		if err := s.send(ctx, op, Attach); err != nil {
			return err
		}
		if !slices.Contains(vm.In, pool.ID) && vm.Exists() {
			w.judgeTarget(vm.machine, "attaches the VM", vm.machine.remediated)
			vm.In = append(slices.Clone(vm.In), pool.ID)
			vm.machine.reattached++
			w.change(decom, "attaches %s to %s", vm.ID, pool.ID)
		}
	}
	return w.reply(Attach)
}

func (s *session) Restarts(ctx context.Context) (teardown.Restarts, error) {
	restarts := teardown.Restarts{Ways: []teardown.Restart{teardown.Soft, teardown.Hard}, Obstacle: s.w.Cloud.NoReboot}
	if s.w.Cloud.provider == ProviderFirst {
		restarts.Ways = restarts.Ways[:1]
	}
	return restarts, s.w.call(ctx, ReadRestarts)
}

func (s *session) Restart(ctx context.Context, op *cloud.Operation, way teardown.Restart) error {
	w, vm := s.w, s.vm()
	if err := w.reach(ctx, Restart); err != nil {
		return err
	}
	if op.Job != "" {
		op.Job = ""
		return nil
	}
	if err := op.Confirm(ctx); err != nil {
		return err
	}
	w.writes++
	if err := w.refusal(Restart); err != nil {
		op.Refused = true
		return err
	}
	if vm == nil || teardown.NoVM(vm.Power) {
		op.Refused = true
		return teardown.Block(teardown.ReasonCloudRefused, "there is no VM to restart", "delete the Machine")
	}
	w.judgeRestart(vm)
	w.restart(vm, way)
	if err := w.reply(Restart); err != nil {
		return err
	}
	if s.byJobs() {
		op.Job = "restart-job"
	}
	return nil
}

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

// deletesDisks and deletesNICs say what the real adapters of such a cloud may delete.
func (s *session) deletesDisks() bool { return s.byJobs() }

func (s *session) deletesNICs() bool {
	provider := s.w.Cloud.provider
	return provider == ProviderFirst || provider == openShiftProvider || provider == gardenerProvider
}

func (s *session) DeleteDisks(ctx context.Context, op *cloud.Operation) (remaining []string, _ error) {
	w, vm := s.w, s.vm()
	if err := w.reach(ctx, DeleteDisks); err != nil || vm == nil {
		return nil, err
	}
	for _, disk := range vm.Disks {
		if disk.Gone || disk.Persistent {
			continue
		}
		if op.Confirm == nil || vm.Exists() || !s.deletesDisks() || !s.owns(vm) {
			remaining = append(remaining, disk.ID)
			continue
		}
		if err := s.send(ctx, op, DeleteDisks); err != nil {
			return nil, err
		}
		if !disk.Gone {
			w.judgeTarget(vm.machine, "deletes a disk", vm.machine.doomed())
			disk.Gone = true
			w.change(decom, "deletes %s", disk.ID)
		}
		if err := w.reply(DeleteDisks); err != nil {
			return nil, err
		}
	}
	return remaining, nil
}

func (s *session) DeleteNICs(ctx context.Context, op *cloud.Operation) (remaining []string, _ error) {
	w, vm := s.w, s.vm()
	if err := w.reach(ctx, DeleteNICs); err != nil || vm == nil {
		return nil, err
	}
	for _, nic := range vm.NICs {
		if nic.Gone || nic.Users {
			continue
		}
		if op.Confirm == nil || vm.Power != teardown.PowerGone || !s.deletesNICs() || !s.owns(vm) {
			remaining = append(remaining, nic.ID)
			continue
		}
		if err := s.send(ctx, op, DeleteNICs); err != nil {
			return nil, err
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
		if !disk.Gone && !disk.Persistent && disk.Outlives && !s.deletesDisks() {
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
