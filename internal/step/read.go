package step

import (
	"context"
	"fmt"
	"time"

	"github.com/decom/decom/internal/machines"
	"github.com/decom/decom/internal/teardown"
)

// open fills in the View's Machine and Inventory, and brings the record and the authority in step. Finish needs no
// request, since it only undoes.
func (e *Execution) open(ctx context.Context, w writer) (err error) {
	v := w.View
	asked := time.Now()
	v.Machine, v.recordDiffers, err = v.read(ctx)
	if e.name == teardown.Finish && !e.input.Completed && teardown.HasReason(err, teardown.ReasonBadInput) {
		// A run that was cancelled for this very fault must be able to end. Any marks stay for the next one.
		return &teardown.Stop{Why: teardown.Cause(err)}
	}
	if err != nil {
		return err
	}
	if e.authority != nil {
		v.Inventory = e.authority.Record.Inventory
	}
	if e.name == teardown.Finish {
		return nil
	}
	if err := teardown.Authorise(v.Machine, v.Trigger); err != nil {
		return err
	}
	if v.authorisedAt = asked; v.Machine.Gone {
		return nil
	}
	if err := v.takeInventory(ctx); err != nil {
		return err
	}
	v.noteCause(ctx)
	if v.recordDiffers || v.Machine.Record.Open == v.Trigger && v.lacksAuthority() {
		return w.save(ctx)
	}
	return nil
}

// read returns the Machine as it is now, completed from what the run knows. recordDiffers means that the record on the
// Machine is not the authority's, which the reading has instead.
func (v *View) read(ctx context.Context) (_ teardown.Machine, recordDiffers bool, _ error) {
	e := v.execution
	target := e.input.Machine
	if served := e.runner.Namespace; served != "" && target.Namespace != served {
		return teardown.Machine{}, false, teardown.Block(teardown.ReasonBadInput,
			fmt.Sprintf("Machine %s reached a worker that serves only namespace %s", target, served),
			"give each namespace's starter and workers a --task-queue of their own")
	}
	if e.known.OfWorkerMachine() {
		ctx = machines.OfWorker(ctx)
	}
	m, err := e.runner.Machines.Read(v.replies.Keep(ctx), target)
	if err == nil && m.Target != target {
		err = teardown.WrongCluster(m.Target)
	}
	if err == nil {
		err = e.checkClaim(ctx)
	}
	if err == nil {
		recordDiffers, err = e.recall(ctx, &m)
	}
	switch {
	case err != nil:
	case m.Gone:
		err = e.completeGone(ctx, &m)
	case e.input.Trigger == teardown.InfraDeletion && !m.Infra.Gone:
		m.ControlPlane = m.Infra.ControlPlane
	default:
		// Taking a label off the Machine must not take the quorum guard off it.
		m.ControlPlane = m.ControlPlane || m.Infra.ControlPlane || e.authority != nil && e.authority.Record.Inventory.ControlPlane
	}
	if err == nil && e.input.Trigger.Planned() {
		err = e.readAssignment(ctx, &m)
	}
	if err != nil {
		return teardown.Machine{}, false, err
	}
	if e.input.Trigger == teardown.Remediation && m.Mode != teardown.ModeEnforce {
		// Opting out withdraws the request: the run only undoes what it has begun.
		m.Health.Request = ""
	}
	return m, recordDiffers, nil
}

// completeGone fills in the reading of a Machine that is gone, and reads the InfraMachine that may have outlived it.
func (e *Execution) completeGone(ctx context.Context, m *teardown.Machine) error {
	known := e.known
	if e.authority != nil {
		known = e.authority.Record.Inventory
	}
	m.ControlPlane, m.NodeName, m.ProviderID = known.ControlPlane, known.NodeName, known.ProviderID
	// A later Cluster of the same name has nothing to do with this run.
	if known.ClusterUID != m.Cluster.UID {
		m.Cluster, m.Peers, m.Paused = teardown.Cluster{Gone: true}, nil, ""
	}
	m.Infra = teardown.Infra{Ref: known.Infra, Gone: true}
	if known.Infra.UID == "" || known.Infra.Namespace != m.Target.Namespace {
		return nil
	}
	byName := known.Infra
	byName.UID = ""
	infra, err := e.runner.Machines.ReadInfra(ctx, byName)
	// An object that another Machine has adopted is no longer this run's concern.
	if owner := infra.Owner.UID; owner == m.Target.UID || owner == "" && infra.Ref == known.Infra {
		m.Infra = infra
	}
	return err
}

// takeInventory starts from the authority's inventory. A run that has none locates the VM from the Machine's own
// objects in every pass, and so does one whose InfraMachine has been replaced.
func (v *View) takeInventory(ctx context.Context) error {
	m, e := v.Machine, v.execution
	was := teardown.Corroborated(m, e.known)
	if e.authority != nil {
		was = e.authority.Record.Inventory
	}
	v.Inventory = was.Following(m)
	replaced := was.Infra.UID != "" && was.Infra != v.Inventory.Infra
	if e.authority != nil && !replaced {
		return nil
	}
	v.hearsay = m.Infra.Gone && was.Instance.ID != ""
	// A step that needs the VM meets this failure itself. Others go on, so that a run can still be paused or end.
	found, err := v.Instance(ctx)
	v.unlocated = err
	if !replaced || was.Instance.ID == "" || found.ID == was.Instance.ID && !m.Infra.Gone {
		return nil
	}
	v.Inventory = was
	if err != nil {
		return err
	}
	return teardown.Block(teardown.ReasonIdentity,
		fmt.Sprintf("%s was replaced during this run, and the new object does not name VM %s", was.Infra, was.Instance.ID),
		"make it name that VM again, or "+teardown.ReleaseHint(m.Target))
}
