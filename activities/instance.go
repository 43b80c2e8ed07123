package activities

import (
	"context"
	"errors"
	"slices"

	"github.com/decom/decom/internal/cloud"
	"github.com/decom/decom/internal/machines"
	"github.com/decom/decom/internal/teardown"
)

// provider returns the adapter for the Machine's cloud, or nil.
func (a *attempt) provider() cloud.Provider {
	i := slices.IndexFunc(a.Clouds, func(p cloud.Provider) bool {
		return p.Traits().Group == a.inventory.Infra.Group && p.Traits().Kind == a.inventory.Infra.Kind
	})
	if i < 0 {
		return nil
	}
	return a.Clouds[i]
}

func (a *attempt) traits() cloud.Traits {
	if provider := a.provider(); provider != nil {
		return provider.Traits()
	}
	return cloud.Traits{}
}

// locate returns the instance as the provider's objects name it now, or as recorded once they are gone.
func (a *attempt) locate(ctx context.Context) (teardown.Instance, error) {
	recorded := a.machine.Record.Inventory.Instance
	switch provider := a.provider(); {
	case a.located:
	case provider == nil:
		a.inventory.Instance = teardown.Instance{NoID: "decom has no adapter for " + a.inventory.Infra.Kind}
	case a.machine.Gone, a.machine.Infra.Gone && a.inventory.Instance.ID != "":
	default:
		found, err := provider.Locate(ctx, a.machine)
		if err != nil {
			return found, err
		}
		if a.seeks(found) && recorded.ID != "" {
			// An earlier attempt found the VM, which may be gone by now.
			found.ID, found.NoID = recorded.ID, ""
		}
		if found.ID == recorded.ID {
			found.Observed = recorded.Observed
		}
		if a.machine.Infra.Gone && found.ID != "" {
			// Only the Machine names this VM, and anybody who may edit the Machine can change that.
			other, err := a.Machines.Claimant(ctx, found.ID, a.machine.Target)
			if err != nil {
				return teardown.Instance{}, err
			}
			if other != nil {
				found = teardown.Instance{NoID: "VM " + found.ID + " belongs to Machine " + other.String()}
			}
		}
		a.inventory.Instance = found
	}
	a.located = true
	return a.inventory.Instance, nil
}

// seeks reports whether the instance has no ID, but its adapter can look for it.
func (a *attempt) seeks(instance teardown.Instance) bool {
	_, followed := a.provider().(cloud.Followed)
	return followed && instance.ID == "" && instance.Scope != teardown.Scope{}
}

// cloudSession returns nil when decom cannot act in this machine's cloud.
func (a *attempt) cloudSession(ctx context.Context) (cloud.Session, error) {
	instance, err := a.locate(ctx)
	if err != nil || instance.ID == "" && !a.seeks(instance) || a.session != nil {
		return a.session, err
	}
	session, err := a.provider().Connect(ctx, instance)
	if err == nil {
		a.session = session
	}
	return a.session, err
}

// inspect asks the cloud about the VM, once in an attempt, and adds what it shows to the inventory.
func (a *attempt) inspect(ctx context.Context) (teardown.Power, error) {
	session, err := a.cloudSession(ctx)
	if err != nil || session == nil || a.power != "" {
		return a.power, err
	}
	if seeker, ok := session.(cloud.Seeker); ok && a.inventory.Instance.ID == "" {
		id, err := seeker.Seek(ctx)
		if err != nil {
			return "", err
		}
		if id != "" {
			a.inventory.Instance.ID, a.inventory.Instance.NoID = id, ""
		}
	}
	power, sighting, err := session.Inspect(ctx)
	if err == nil {
		a.power, a.inventory.Instance.Observed = power, sighting
	}
	return a.power, err
}

func (a *attempt) leftToProvider() teardown.Outcome {
	return teardown.Outcome{State: teardown.Skipped, Actor: teardown.Native, Summary: "left to the provider: " + a.inventory.Instance.NoID}
}

// pendingJob returns the cloud job that an earlier attempt, on any worker, began for a step.
func (a *attempt) pendingJob(step teardown.Step) string {
	if job, known := a.jobs[step]; known {
		return job
	}
	if job := a.machine.Record.Job; job.Step == step {
		return job.ID
	}
	return ""
}

// operate makes one pass at a change to the cloud, and keeps its job on the Machine while it is under way.
func (a *attempt) operate(ctx context.Context, step teardown.Step, change func(*cloud.Operation) error) error {
	op := &cloud.Operation{Job: a.pendingJob(step), Confirm: func(ctx context.Context) error {
		if err := a.confirm(ctx); err != nil {
			return err
		}
		a.noteActed()
		return nil
	}}
	err := change(op)
	a.jobs[step] = op.Job

	var stop *teardown.Stop
	record := a.machine.Record
	if op.Job != "" {
		record.Job = teardown.Job{Step: step, ID: op.Job}
	} else if record.Job.Step == step {
		record.Job = teardown.Job{}
	}
	if errors.As(err, &stop) || record.Job == a.machine.Record.Job {
		return err
	}
	if saveErr := a.edit(ctx, machines.Edit{Record: &record}); err == nil {
		return saveErr
	}
	return err
}

func (a *attempt) noteActed() {
	a.progress.update(func(p *teardown.Progress) { p.Acted = true })
}

// actor says who did the step's work.
func (a *attempt) actor() teardown.Actor {
	if a.progress.snapshot().Acted {
		return teardown.Decom
	}
	return teardown.Native
}
