package step

import (
	"context"
	"path"
	"slices"

	"github.com/decom/decom/internal/cloud"
	"github.com/decom/decom/internal/teardown"
)

type cloudReadings struct {
	located   reading[struct{}]
	connected reading[cloud.Session]
	// session is set once there is one to close.
	session  cloud.Session
	power    reading[teardown.Power]
	pools    reading[[]teardown.Pool]
	restarts reading[teardown.Restarts]
	claimant reading[*teardown.Target]
	remains  reading[cloud.Remains]

	// These are what this pass's actions have done and learnt.
	poolsChanged bool
	disks, nics  reading[[]string]
}

// provider returns the adapter for the Machine's cloud, or nil.
func (v *View) provider() cloud.Provider {
	for _, provider := range v.runner().Clouds {
		if traits := provider.Traits(); traits.Group == v.Inventory.Infra.Group && traits.Kind == v.Inventory.Infra.Kind {
			return provider
		}
	}
	return nil
}

// Traits say how decom shares the VM with its provider. They are zero where decom has no adapter.
func (v *View) Traits() cloud.Traits {
	if provider := v.provider(); provider != nil {
		return provider.Traits()
	}
	return cloud.Traits{}
}

// Instance returns the VM as the provider's objects name it now, or as the run recorded it once they are gone.
// It makes no cloud call.
func (v *View) Instance(ctx context.Context) (teardown.Instance, error) {
	if _, err := v.cloud.located.get(func() (struct{}, error) { return struct{}{}, v.locate(ctx) }); err != nil {
		return teardown.Instance{}, err
	}
	return v.Inventory.Instance, nil
}

func (v *View) locate(ctx context.Context) error {
	m, provider := v.Machine, v.provider()
	switch {
	case provider == nil:
		v.Inventory.Instance = teardown.Instance{NoID: "decom has no adapter for " + v.Inventory.Infra.Kind}
		return nil
	case m.Gone, m.Infra.Gone && v.Inventory.Instance.ID != "":
		return nil
	}
	found, err := provider.Locate(v.replies.Reuse(ctx), m)
	if err != nil {
		return err
	}
	earlier := v.Inventory.Instance
	if earlier.ID == "" {
		earlier = m.Record.Shown().Inventory.Instance
	}
	if v.seeks(found) && earlier.ID != "" {
		// An earlier pass found the VM, which may be gone by now. The adapter checks whose it is before any change.
		found.ID, found.NoID = earlier.ID, ""
	}
	if found.ID == earlier.ID {
		found.Observed = earlier.Observed
	}
	if m.Infra.Gone && found.ID != "" {
		// Only the Machine names this VM, and anybody who may edit the Machine can change that.
		other, err := v.runner().Machines.Claimant(ctx, found.ID, m.Target)
		if err != nil {
			return err
		}
		if other != nil {
			found = teardown.Instance{NoID: "VM " + found.ID + " belongs to Machine " + other.String()}
		}
	}
	v.Inventory.Instance = found
	return nil
}

// seeks reports whether the instance has no ID, but its adapter can look for it.
func (v *View) seeks(instance teardown.Instance) bool {
	_, onGardener := v.provider().(cloud.GardenerProvider)
	return onGardener && instance.ID == "" && instance.Scope != teardown.Scope{}
}

// session returns nil when decom cannot act in this machine's cloud.
func (v *View) session(ctx context.Context) (cloud.Session, error) {
	return v.cloud.connected.get(func() (cloud.Session, error) {
		instance, err := v.Instance(ctx)
		if err != nil || instance.ID == "" && !v.seeks(instance) {
			return nil, err
		}
		session, err := v.provider().Connect(ctx, instance)
		if err != nil {
			return nil, err
		}
		v.cloud.session = session
		return session, nil
	})
}

// HasCloud reports whether decom can act in this machine's cloud. The readings below are empty where it cannot.
func (v *View) HasCloud(ctx context.Context) (bool, error) {
	session, err := v.session(ctx)
	return session != nil, err
}

// askCloud fills a reading from the machine's cloud.
func askCloud[T any](ctx context.Context, v *View, r *reading[T], ask func(cloud.Session) (T, error)) (T, error) {
	return r.get(func() (none T, _ error) {
		session, err := v.session(ctx)
		if session == nil {
			return none, err
		}
		answer, err := ask(session)
		if err != nil {
			return none, err
		}
		return answer, nil
	})
}

// VM asks the cloud about the VM, and adds what it shows to the inventory.
func (v *View) VM(ctx context.Context) (teardown.Power, error) {
	return askCloud(ctx, v, &v.cloud.power, func(session cloud.Session) (teardown.Power, error) { return v.inspect(ctx, session) })
}

func (v *View) inspect(ctx context.Context, session cloud.Session) (teardown.Power, error) {
	instance := &v.Inventory.Instance
	if seeker, ok := session.(cloud.Seeker); ok && instance.ID == "" {
		id, err := seeker.Seek(ctx)
		if err != nil {
			return "", err
		}
		if id != "" {
			instance.ID, instance.NoID = id, ""
		}
	}
	power, observed, err := session.Inspect(ctx)
	if err != nil {
		return "", err
	}
	instance.Observed = observed
	v.forecast.sawVM(*instance, power)
	return power, nil
}

// Pools reads the API load balancers that the machine may be in.
func (v *View) Pools(ctx context.Context) ([]teardown.Pool, error) {
	pools, err := askCloud(ctx, v, &v.cloud.pools, func(session cloud.Session) ([]teardown.Pool, error) { return session.Pools(ctx) })
	v.forecast.sawPools(pools)
	return slices.Clone(pools), err
}

// PoolsChanged reports whether this pass has had a detach or an attach accepted.
func (v *View) PoolsChanged() bool { return v.cloud.poolsChanged }

// Restarts says how the VM can be restarted, or why it should not be.
func (v *View) Restarts(ctx context.Context) (teardown.Restarts, error) {
	return askCloud(ctx, v, &v.cloud.restarts, func(session cloud.Session) (teardown.Restarts, error) { return session.Restarts(ctx) })
}

// Claimant returns another Machine that has this VM, or nil.
func (v *View) Claimant(ctx context.Context) (*teardown.Target, error) {
	return v.cloud.claimant.get(func() (*teardown.Target, error) {
		if v.VMID() == "" {
			return nil, nil
		}
		return v.runner().Machines.Claimant(ctx, v.VMID(), v.Machine.Target)
	})
}

// VMID returns the VM's ID, or "". Where decom cannot act in the cloud, that is the end of the Machine's provider ID.
func (v *View) VMID() string {
	if id := v.Inventory.Instance.ID; id != "" || v.Machine.ProviderID == "" {
		return id
	}
	return path.Base(v.Machine.ProviderID)
}

// HasAdapter reports whether decom knows the Machine's cloud.
func (v *View) HasAdapter() bool { return v.provider() != nil }

// Stall returns a blocker if the native controller is known to be unable to delete this VM.
func (v *View) Stall(ctx context.Context) error {
	provider, onGardener := v.provider().(cloud.GardenerProvider)
	if !onGardener {
		return nil
	}
	if instance, err := v.Instance(ctx); err == nil {
		return provider.Stall(instance)
	}
	return nil
}

// HasJob reports whether an earlier pass, on any worker, began a cloud job for a step that is still under way.
func (v *View) HasJob(name teardown.Step) bool { return v.job(name) != "" }

func (v *View) job(name teardown.Step) string {
	if job, known := v.execution.jobs[name]; known {
		return job
	}
	if job := v.Machine.Record.Job; job.Step == name {
		return job.ID
	}
	return ""
}

// FinalVM returns the VM's last state once Destroy or Conclude has settled it, and "" until then.
func (v *View) FinalVM() teardown.Power { return v.execution.finalVM }

// Conclude settles the VM's last state, which the step's result passes on to later steps.
func (v *View) Conclude(vm teardown.Power) { v.execution.finalVM = vm }

// RemainingDisks returns the disks that this pass's DeleteDisks has left. ok is false until that has been done.
func (v *View) RemainingDisks() (ids []string, ok bool) {
	return v.cloud.disks.value, v.cloud.disks.done
}

// RemainingNICs is RemainingDisks for DeleteNICs. After a failure it has those that the cloud named, if any.
func (v *View) RemainingNICs() (ids []string, ok bool) { return v.cloud.nics.value, v.cloud.nics.done }
