package step

import (
	"context"
	"errors"
	"log/slog"
	"time"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/decom/decom/internal/cloud"
	"github.com/decom/decom/internal/machines"
	"github.com/decom/decom/internal/remote"
	"github.com/decom/decom/internal/slot"
	"github.com/decom/decom/internal/teardown"
)

// PassTimeout bounds one pass, so that a system that hangs is reported as a blocker.
const PassTimeout = 45 * time.Second

// Runner carries out steps, and plans them.
type Runner struct {
	Sets Sets
	// Machines fails every read while the stop switch is on, which halts each pass and each re-read.
	Machines machines.API
	Remedies machines.Remediator
	// Fleets is nil in a management cluster without Cluster API.
	Fleets machines.Fleets
	// Installation, if set, keeps the authority of runs, and says whether this decom serves their clusters.
	Installation Installation
	// Catalogue, if set, has the CustomSteps.
	Catalogue Catalogue
	// Events, if set, records blockers on Machines.
	Events machines.Events
	// Management is an uncached client for the cluster that has the Leases and the Maintenances.
	Management client.Client
	Clouds     []cloud.Provider
	Dial       remote.Dialer
	// IsOpen asks Temporal whether a Lease's holder still runs. A plan does without it.
	IsOpen slot.IsOpen
	// Namespace, if set, is the only one whose Machines are acted on.
	Namespace string
	// DetachSettle is how long a machine must stay out of its load balancers before that counts.
	DetachSettle time.Duration
	// ProviderGrace is how long a provider gets to destroy a VM before decom does.
	ProviderGrace time.Duration
	// ConcurrentReboots is how many machines of a cluster may be rebooting at once.
	ConcurrentReboots int
	// ServiceDrainTime is how long Service load balancers get to drop a Node, from its cordon until its VM may go.
	ServiceDrainTime time.Duration
	// HelperImage and HelperNamespace are those of the Pod that stops a control plane's API server.
	HelperImage, HelperNamespace string
	Logger                       *slog.Logger
}

// Execution is the passes at one step within one activity. Nothing in it is needed for safety, since a crash loses it.
type Execution struct {
	runner *Runner
	name   teardown.Step
	step   Step
	input  teardown.StepInput
	log    *slog.Logger
	began  time.Time
	// stirred is when the step last came any further. It is zero for a step that was parked, and has not since.
	stirred time.Time

	progress  teardown.Progress
	heartbeat func(teardown.Progress)
	// known is the inventory after the last pass. The first pass gets Temporal's, and replaces it with the authority's.
	known teardown.Inventory
	standing
	// jobs are the cloud jobs under way, by the step that they belong to.
	jobs map[teardown.Step]string
	// finalVM is the VM's last state, which the cloud may give only once.
	finalVM teardown.Power
	// requestStatus is what the remediation request was last set to show.
	requestStatus machines.RemediationStatus
	// waitShown is when the Machine's status was last written, or else when the Execution began.
	waitShown time.Time
	next      nextPass
}

// Begin starts an Execution from the progress of the last heartbeat. It calls heartbeat whenever that changes.
func (r *Runner) Begin(name teardown.Step, in teardown.StepInput, last teardown.Progress, heartbeat func(teardown.Progress)) *Execution {
	began, stirred := time.Now(), time.Now()
	if parked := last.Parked.Began; !parked.IsZero() {
		began, stirred = parked, time.Time{}
	}
	return &Execution{
		runner: r, name: name, step: r.Sets.lookUp(in.Request, name), input: in, began: began, stirred: stirred, waitShown: began,
		log:      r.Logger.With("machine", in.Machine.String(), "step", name),
		progress: last, heartbeat: heartbeat, known: in.Inventory, jobs: map[teardown.Step]string{},
	}
}

// Inventory returns what the run knows of the machine so far.
func (e *Execution) Inventory() teardown.Inventory { return e.known }

// Unfinished is the result of an activity that ends before its step does.
func (e *Execution) Unfinished() teardown.StepResult {
	return teardown.StepResult{Inventory: e.known, Unfinished: new(e.progress)}
}

// Pass makes one pass from a fresh reading. With a nil error the activity ends with the result. Any other error is
// what the step waits for, and Delay says for how long.
func (e *Execution) Pass(ctx context.Context) (teardown.StepResult, error) {
	bounded, cancel := context.WithTimeout(ctx, PassTimeout)
	defer cancel()
	v := e.newView()
	defer v.close()
	w := writer{View: v, activity: ctx}
	before := e.progress

	outcome, err := e.act(bounded, w)
	err = e.unlessStalled(v, err)
	if gaveUp, ok := e.giveUp(v, err); ok {
		outcome, err = gaveUp, nil
	}
	e.known = v.Inventory
	e.next.follow(v, err)
	e.noteStir(before, err)

	result := teardown.StepResult{Inventory: e.known, VM: e.finalVM}
	stop, stopped := errors.AsType[*teardown.Stop](err)
	start, startsChild := errors.AsType[*childRequest](err)
	switch {
	case startsChild:
		e.recordWait(teardown.Wait("workflow %s to start", start.child.Type), nil)
		result = e.Unfinished()
		result.Child = &start.child
		return result, nil
	case stopped && stop.Takeover:
		// The deletion takes its own turn.
		outcome, result.Takeover = e.step.takenOver(v), true
		err = ReleaseLeases().apply(bounded, w)
	case stopped:
		outcome, result.Stop, err = teardown.Skip(stop.Why), true, nil
	case ctx.Err() != nil || errors.Is(err, teardown.ErrChanged):
	case err != nil && e.input.Intervention != nil:
		return e.answerOperator(err), nil
	default:
		e.report(ctx, v, outcome, err)
	}
	if err != nil {
		return result, err
	}
	result.Outcome = e.complete(outcome)
	e.logEnd(outcome)
	if !stopped && e.looksAhead(v) {
		result.Ahead = e.lookAhead(ctx, v)
	}
	return result, nil
}

func (e *Execution) logEnd(outcome teardown.Outcome) {
	e.log.Info("Step ended", "state", outcome.State, "summary", outcome.Summary)
}

// act reads and authorises the Machine, and applies what the step decides.
func (e *Execution) act(ctx context.Context, w writer) (teardown.Outcome, error) {
	if err := e.open(ctx, w); err != nil {
		return teardown.Outcome{}, err
	}
	return e.settle(ctx, w.View, func(action Action) error {
		if action.apply == nil {
			return nil
		}
		return action.apply(ctx, w)
	})
}

// settle follows the step's decisions until one ends the step or waits.
func (e *Execution) settle(ctx context.Context, v *View, apply func(Action) error) (teardown.Outcome, error) {
	if e.step.KeepOrder != nil {
		// A mark that cannot be put back must not keep an operator from pausing the run or skipping its step.
		steered := e.input.Pause != nil || e.input.Intervention != nil
		if err := e.step.KeepOrder(ctx, v).follow(apply).wait; err != nil && (!steered || errors.Is(err, teardown.ErrChanged)) {
			return teardown.Outcome{}, err
		}
	}
	for range mostDecisions {
		switch d := e.decide(ctx, v).follow(apply); {
		case d.wait != nil:
			return teardown.Outcome{}, d.wait
		case d.end != nil:
			return *d.end, nil
		}
	}
	return teardown.Outcome{}, errUndecided
}
