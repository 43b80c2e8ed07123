package starter

import (
	"context"
	"errors"
	"time"

	"github.com/decom/decom/internal/release"
	"github.com/decom/decom/internal/teardown"
)

// mayFailOpen reports whether decom may release a Machine during a long outage of Temporal. It never releases a
// control-plane Machine, since nothing would then guard etcd's quorum.
func mayFailOpen(m teardown.Machine) bool {
	return m.Deleting() && m.Held() && !m.ControlPlane && !m.Infra.ControlPlane && !m.Record.Inventory.ControlPlane &&
		m.Paused == "" && !m.Moving && m.BadRecord == nil
}

func (s *starter) failOpenIsDue(m teardown.Machine) bool {
	return s.FailOpenAfter > 0 && s.temporalOutage.Lasted() >= s.FailOpenAfter && mayFailOpen(m)
}

// failOpen releases a Machine as an operator would, so that a run which wakes later stops acting.
func (s *starter) failOpen(ctx context.Context, cached teardown.Machine) (time.Duration, error) {
	m, err := s.machines.Read(ctx, cached.Target)
	if err != nil || !mayFailOpen(m) {
		return openRunCheck, err
	}
	if state, err := s.stopSwitch.Read(ctx); err != nil || state.On {
		return openRunCheck, err
	}
	switch err := release.Holds(ctx, s.machines, &m); {
	case errors.Is(err, teardown.ErrChanged):
		return soon, nil
	case err != nil:
		return 0, err
	}
	s.metrics.FailedOpen.Inc()
	s.Logger.Warn("Released a deleting worker machine, since Temporal has been away for longer than failOpenAfter",
		"machine", m.Target.String(), "away", s.temporalOutage.Lasted().Round(time.Second).String())
	return 0, nil
}
