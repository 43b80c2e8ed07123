package steptest

import (
	"context"
	"slices"

	"github.com/decom/decom/internal/cloud"
	"github.com/decom/decom/internal/teardown"
)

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
		pool.Draining = c.DrainLimit > 0 && !pool.Attached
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
			w.judgeTarget(vm.machine, "attaches the VM", vm.machine.remediated || vm.machine.planned)
			vm.In = append(slices.Clone(vm.In), pool.ID)
			vm.machine.reattached++
			w.change(decom, "attaches %s to %s", vm.ID, pool.ID)
		}
	}
	return w.reply(Attach)
}
