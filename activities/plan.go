package activities

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/decom/decom/internal/teardown"
)

const (
	// planStepTimeout keeps one system that hangs from using up the time of the steps that need another.
	planStepTimeout = 25 * time.Second
	planTries       = 3
)

// Plan returns what each step of the Machine's deletion would do now, whether or not it has opted in.
// It needs no Temporal, and changes nothing.
func (a *Activities) Plan(ctx context.Context, target teardown.Target) (teardown.Plan, error) {
	return a.makePlan(ctx, teardown.Request{Machine: target, Trigger: teardown.Deletion}, func(ctx context.Context, p *planner) error {
		if p.machine.Gone {
			return fmt.Errorf("there is no Machine %s any more", target)
		}
		if m := p.machine; !m.OptedIn() && !m.Pooled {
			p.note("decom is not in charge of this Machine. This is what it would do with the label decom.dev/mode=enforce.")
		}
		return p.foresee(ctx)
	})
}

// planner is one attempt that goes through all steps, on adapters that refuse every change. Each planFunc
// calls what its step decides with, and words the verdict instead of acting on it.
type planner struct {
	*attempt
	plan teardown.Plan
	// live is set when the Machine is only taken to be deleting.
	live bool
	// cloudErr and seated spare later steps a second wait for a system that does not answer.
	cloudErr error
	seated   *seatReading
	// rebooting is what a remediation was assessed from.
	rebooting teardown.RebootCase
	// later, if set, is the outcome of every step that follows.
	later teardown.Outcome
}

type seatReading struct {
	seat
	err error
}

type planFunc func(ctx context.Context, p *planner) (teardown.Outcome, error)

func (a *Activities) newPlanner(request teardown.Request) *planner {
	e := &execution{
		Activities: a.readOnly(), input: teardown.StepInput{Request: request},
		log: a.Logger.With("machine", request.Machine.String()),
	}
	return &planner{attempt: &attempt{execution: e}, plan: teardown.NewPlan(request)}
}

// makePlan begins again if an object changes between two readings.
func (a *Activities) makePlan(ctx context.Context, request teardown.Request, fill func(context.Context, *planner) error) (teardown.Plan, error) {
	for try := 1; ; try++ {
		p := a.newPlanner(request)
		err := p.readMachine(ctx)
		if err == nil {
			err = fill(ctx, p)
		}
		p.close()
		if try == planTries || !errors.Is(err, teardown.ErrChanged) {
			return p.plan, err
		}
	}
}

func (p *planner) readMachine(ctx context.Context) (err error) {
	ctx, cancel := context.WithTimeout(ctx, planStepTimeout)
	defer cancel()
	target := p.input.Machine
	if p.Namespace != "" && target.Namespace != p.Namespace {
		return fmt.Errorf("this worker serves only namespace %s, and not Machine %s", p.Namespace, target)
	}
	p.machine, err = p.Machines.Read(ctx, target)
	return err
}

// foresee fills in the plan for the run that the Machine would get in mode enforce.
func (p *planner) foresee(ctx context.Context) error {
	trigger := p.input.Trigger
	if p.machine.Pooled {
		p.plan.Abandon("the Machine belongs to a pool, whose scaling group ends it regardless of holds")
		return nil
	}
	p.live, p.machine = !p.machine.Deleting(), p.machine.AsEnforced(trigger, time.Now())
	refusal := teardown.Authorise(p.machine, trigger)
	if stop, ok := errors.AsType[*teardown.Stop](refusal); ok {
		p.plan.Abandon(stop.Why)
		return nil
	}
	if err := p.adoptRecord(ctx); refusal == nil {
		refusal = err
	}
	if err := p.walk(ctx, p.forms()); err != nil {
		return err
	}
	if refusal != nil {
		p.plan.BlockAtStart(refusal)
	}
	return nil
}

func (p *planner) walk(ctx context.Context, forms map[teardown.Step]planFunc) error {
	for i := range p.plan.Steps {
		p.step = p.plan.Steps[i].Step
		outcome, err := p.later, error(nil)
		if outcome.State == "" {
			bounded, cancel := context.WithTimeout(ctx, planStepTimeout)
			outcome, err = forms[p.step](bounded, p)
			cancel()
		}
		switch {
		case ctx.Err() != nil:
			return ctx.Err()
		case errors.Is(err, teardown.ErrChanged):
			return err
		case errors.As(err, new(*teardown.Stop)):
			p.plan.Abandon(err.Error())
			return nil
		case isWait(err):
			outcome = teardown.Outcome{State: teardown.Pending, Summary: "not known yet: " + err.Error()}
		case err != nil:
			outcome.State, outcome.Blocker = teardown.Blocked, asBlocker(err)
		}
		outcome.Step = p.step
		p.plan.Steps[i] = outcome
	}
	return nil
}

func isWait(err error) bool { return errors.As(err, new(*teardown.Waiting)) }

// unlessWait drops a wait that ends without anybody's help, and so blocks nothing.
func unlessWait(err error) error {
	if isWait(err) {
		return nil
	}
	return err
}

func (p *planner) note(text string) { p.plan.Notes = append(p.plan.Notes, text) }

// seeVM is inspect, which notes what it saw.
func (p *planner) seeVM(ctx context.Context) (teardown.Power, error) {
	if p.cloudErr != nil {
		return "", p.cloudErr
	}
	var vm teardown.Power
	if vm, p.cloudErr = p.inspect(ctx); vm != "" {
		instance := p.inventory.Instance
		seen := instance.Observed
		p.plan.VM = &teardown.VMFacts{ID: instance.ID, Power: vm, NICs: seen.NICs, Disks: seen.Disks, KeptDisks: seen.KeptDisks}
	}
	return vm, p.cloudErr
}

// seeEtcd opens the connection on which the plan reads etcd.
func (p *planner) seeEtcd(ctx context.Context) (teardown.Membership, error) {
	return p.membership(ctx)
}

// seeSeat is findSeat, which notes what it saw.
func (p *planner) seeSeat(ctx context.Context) (seat, error) {
	if p.seated == nil {
		var r seatReading
		if _, r.err = p.seeVM(ctx); r.err == nil {
			_, r.err = p.seeEtcd(ctx)
		}
		if r.err == nil {
			r.seat, r.err = p.findSeat(ctx)
		}
		if p.seated = &r; r.err == nil {
			p.plan.Etcd = p.departure(r.seat).Facts(p.input.Trigger)
		}
	}
	return p.seated.seat, p.seated.err
}
