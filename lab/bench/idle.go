package bench

import (
	"context"
	"fmt"
	"time"

	"go.temporal.io/sdk/client"

	"github.com/decom/decom/internal/config"
	"github.com/decom/decom/internal/runs"
	"github.com/decom/decom/lab"
	"github.com/decom/decom/workflows"
)

const starterMemoryTarget, dailyWorkflowsTarget = 200, 24

func measureIdle(ctx context.Context, t *trial) error {
	// The Schedule that earlier rows leave behind has no worker any more, so its sweeps would stay open among the fleet's.
	if err := t.useOwnTemporal(ctx, t.server.Kind); err != nil {
		return err
	}
	f, err := t.newFleet(ctx)
	if err != nil {
		return err
	}
	// decom's worker is there for the sweeps, and to make any cloud call that decom might want to.
	if _, err := t.start(f.decom, "worker"); err != nil {
		return err
	}
	for _, size := range t.Idle {
		if err := f.growTo(ctx, size); err != nil {
			return err
		}
		t.logf("%d Machines exist, in %d clusters", size, f.clusters())
		if err := t.watchIdle(ctx, f); err != nil {
			return err
		}
	}
	return nil
}

// watchIdle uses a new starter, so that its peak includes the first list of all Machines.
func (t *trial) watchIdle(ctx context.Context, f *fleet) error {
	watching, cancel := context.WithCancel(ctx)
	defer cancel()
	machines, err := track(watching, f.server.Config, "")
	if err != nil {
		return err
	}
	starter, err := t.start(f.decom, "starter")
	if err != nil {
		return err
	}
	defer starter.Kill()
	if err := machines.awaitStable(ctx, true); err != nil {
		return err
	}
	t.logf("all are held")
	idle := span{from: time.Now()}
	if err := sleep(ctx, t.Quiet); err != nil {
		return err
	}
	idle.to = time.Now()
	before, err := t.count(ctx)
	if err != nil {
		return err
	}
	sweeps := &costMeter{trial: t, before: before}
	if err := t.sweep(ctx, f, sweeps); err != nil {
		return err
	}
	peak, err := peakMemory(starter)
	if err != nil {
		return err
	}
	quiet, err := t.callsIn(idle)
	if err != nil {
		return err
	}
	all, err := t.callsIn(span{idle.from, time.Now()})
	if err != nil {
		return err
	}
	add := func(measure string, unit Unit, value float64) *Figure {
		return t.figure(fmt.Sprintf("%d Machines: %s", f.machines, measure), unit, samples{decom: {value}})
	}
	add("peak memory of the starter", Mebibytes, peak).setVerdict(fmt.Sprintf("under %d MiB", starterMemoryTarget), peak < starterMemoryTarget)
	during := fmt.Sprintf(" in %s and a sweep", t.Quiet)
	add("management API writes"+during, Count, all.ManagementWrites).setVerdict("0", all.ManagementWrites == 0)
	add("cloud calls"+during, Count, all.CloudCalls).setVerdict("0", all.CloudCalls == 0)
	add("management API reads a minute", Count, quiet.ManagementCalls*60/idle.seconds())
	add(fmt.Sprintf("one sweep of their %d clusters", f.clusters()), Seconds, sweeps.spans[0].seconds())
	daily := float64(len(sweeps.histories)-sweeps.units) / float64(sweeps.units*f.clusters()) * float64(day/config.DefaultSweepInterval)
	add("workflows a day for each cluster, beside the Schedule's own", Count, daily).setVerdict(fmt.Sprint(dailyWorkflowsTarget), daily <= dailyWorkflowsTarget)
	return sweeps.addMeanToRow(ctx, fmt.Sprintf("Sweep of %d clusters", f.clusters()))
}

// sweep brings the Schedule's next sweep forward, since that is part of what decom does with idle Machines.
func (t *trial) sweep(ctx context.Context, f *fleet, sweeps *costMeter) error {
	types := []string{workflows.SweepClustersName, workflows.SweepMembersName}
	var began time.Time
	if err := until(ctx, "a scheduled sweep to end", func() error {
		began = time.Now()
		_, err := t.workflowsSince(ctx, f.created, types)
		return err
	}); err != nil {
		return err
	}
	schedule, err := t.sweepSchedule(ctx, f.server)
	if err != nil {
		return err
	}
	if err := schedule.Trigger(ctx, client.ScheduleTriggerOptions{}); err != nil {
		return fmt.Errorf("start a sweep: %w", err)
	}
	return sweeps.add(ctx, began, 1, types...)
}

func (t *trial) sweepSchedule(ctx context.Context, management *lab.APIServer) (client.ScheduleHandle, error) {
	queue, err := management.OwnQueue(ctx, config.DefaultTaskQueue)
	return t.temporal.ScheduleClient().GetHandle(ctx, runs.ScheduleID(queue)), err
}
