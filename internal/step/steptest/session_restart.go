package steptest

import (
	"context"

	"github.com/decom/decom/internal/cloud"
	"github.com/decom/decom/internal/teardown"
)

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
