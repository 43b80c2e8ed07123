package activities

import (
	"context"
	"fmt"
	"reflect"
	"time"

	"github.com/decom/decom/internal/cloud"
	"github.com/decom/decom/internal/machines"
	"github.com/decom/decom/internal/remote"
	"github.com/decom/decom/internal/teardown"
)

// attempt is one fresh look at a Machine. It opens connections as they are needed and keeps none,
// so each attempt reads its credentials again.
type attempt struct {
	*execution
	machine   teardown.Machine
	inventory teardown.Inventory

	backOff  time.Duration
	located  bool
	session  cloud.Session
	power    teardown.Power
	workload remote.Cluster
	etcd     remote.Etcd
}

func (a *attempt) begin(ctx context.Context) (err error) {
	a.inventory = a.known
	if a.machine, err = a.read(ctx); err != nil {
		return err
	}
	if a.step != teardown.Finish {
		if err := teardown.Authorise(a.machine, a.input.Trigger); err != nil {
			return err
		}
	}
	if a.machine.Gone {
		return nil
	}
	if a.step == teardown.Finish {
		a.inventory.Infra = a.machine.Infra.Ref
		return nil
	}
	return a.adoptRecord(ctx)
}

func (a *attempt) read(ctx context.Context) (teardown.Machine, error) {
	target := a.input.Machine
	if a.Namespace != "" && target.Namespace != a.Namespace {
		return teardown.Machine{}, teardown.Block(teardown.ReasonBadInput,
			fmt.Sprintf("Machine %s reached a worker that serves only namespace %s", target, a.Namespace),
			"give each namespace's starter and workers a --task-queue of their own")
	}
	if a.knownWorker() {
		ctx = machines.OfWorker(ctx)
	}
	m, err := a.Machines.Read(ctx, target)
	switch known := a.known; {
	case err != nil:
		return teardown.Machine{}, err
	case m.Gone:
		m.ControlPlane, m.NodeName = known.ControlPlane, known.NodeName
		// A later Cluster of the same name has nothing to do with this run.
		if known.ClusterUID != m.Cluster.UID {
			m.Cluster, m.Peers, m.Paused = teardown.Cluster{Gone: true}, nil, ""
		}
	case a.input.Trigger == teardown.InfraDeletion && !m.Infra.Gone:
		m.ControlPlane = m.Infra.ControlPlane
	case a.input.Trigger == teardown.Remediation && m.Mode != teardown.ModeEnforce:
		// Opting out withdraws the request: the run only undoes what it has begun.
		m.Health.Request = ""
	}
	return m, nil
}

// adoptRecord takes the inventory from the Machine, and brings it up to date. Anybody who may edit the Machine can
// write its record, so the VM in it counts only if this run has located the same one.
func (a *attempt) adoptRecord(ctx context.Context) error {
	m, recorded := a.machine, a.machine.Record.Inventory
	if uid := recorded.Infra.UID; uid != "" && !m.Infra.Gone && uid != m.Infra.Ref.UID && m.Record.Open != "" {
		return teardown.Block(teardown.ReasonIdentity, m.Infra.Ref.String()+" was replaced by another object of that name during this run",
			teardown.ReleaseHint(m.Target))
	}
	var agreed bool
	a.inventory, agreed = teardown.AdoptRecord(m, a.known)
	if agreed {
		return nil
	}
	if _, err := a.locate(ctx); err != nil {
		a.inventory = a.known
		return err
	}
	return nil
}

// confirm re-reads the Machine right before a change that cannot be undone, since probes may have taken seconds.
func (a *attempt) confirm(ctx context.Context) error {
	now, err := a.read(ctx)
	if err != nil {
		return err
	}
	if err := teardown.Authorise(now, a.input.Trigger); err != nil {
		return err
	}
	was := a.machine
	if now.Gone != was.Gone || now.Revision != was.Revision || now.ProviderID != was.ProviderID ||
		a.input.Trigger == teardown.Remediation && now.Health.Request != was.Health.Request ||
		now.Infra.Ref != was.Infra.Ref || now.Infra.PausedByDecom != was.Infra.PausedByDecom ||
		len(now.Holds.OthersTerminate) > len(was.Holds.OthersTerminate) || deletingPeers(now) > deletingPeers(was) {
		return teardown.ErrChanged
	}
	return nil
}

func deletingPeers(m teardown.Machine) (n int) {
	for _, peer := range m.Peers {
		if peer.Deleting() {
			n++
		}
	}
	return n
}

// edit changes the Machine, if it still exists, and stores the inventory in the same write.
func (a *attempt) edit(ctx context.Context, edit machines.Edit) error {
	if a.machine.Gone {
		return nil
	}
	a.inventory.PastNoReturn = a.inventory.PastNoReturn || edit.ReleaseTerminate
	record := a.machine.Record
	if edit.Record != nil {
		record = *edit.Record
	}
	record.Open, record.Inventory = a.input.Trigger, a.inventory
	if edit.Record = &record; reflect.DeepEqual(record, a.machine.Record) {
		edit.Record = nil
	}
	if edit == (machines.Edit{}) {
		return nil
	}
	return a.Machines.Edit(ctx, &a.machine, edit)
}

// save makes the inventory durable.
func (a *attempt) save(ctx context.Context) error { return a.edit(ctx, machines.Edit{}) }

// showStatus puts a blocker where `kubectl describe machine` shows it. Each write wakes Cluster API, so
// a step that runs smoothly makes none.
func (a *attempt) showStatus(ctx context.Context, blocker *teardown.Blocker) {
	m := &a.machine
	if a.step == teardown.Finish || m.Target.UID == "" || m.Gone || m.Paused != "" || m.BadRecord != nil {
		return
	}
	status := inProgress
	if a.input.Trigger == teardown.Remediation {
		status = inTreatment
	}
	if blocker != nil {
		status = blocker.Status(m.Target, a.step)
	}
	if status == m.Status {
		return
	}
	// The record says that a run answers for the mark.
	record := m.Record
	record.Open = a.input.Trigger
	if err := a.Machines.Edit(ctx, m, machines.Edit{Status: status, Record: &record}); err != nil {
		a.log.Debug("Could not show the status on the Machine", "error", err.Error())
		return
	}
	if blocker == nil || a.Events == nil {
		return
	}
	event := machines.Event{Warning: true, Reason: "Blocked", Message: teardown.OneLine(fmt.Sprintf("%s (%s): %s. Fix: %s",
		a.step, blocker.Reason, teardown.Clip(blocker.What, 500), blocker.Fix))}
	if err := a.Events.Record(ctx, m.Target, event); err != nil {
		a.log.Debug("Could not record an event on the Machine", "error", err.Error())
	}
}

// blockerOf returns what keeps this attempt from ending the step, or nil if that needs nobody.
func (a *attempt) blockerOf(err error) *teardown.Blocker {
	if err == nil {
		return nil
	}
	blocker := asBlocker(err)
	if blocker != nil {
		blocker.Skippable = teardown.SkipHelps(a.step, a.input.Trigger, a.machine.Target.API, blocker.Reason)
	}
	return blocker
}

const inProgress = "being taken out of service; `decom status` shows the steps"

func (a *attempt) workloadCluster(ctx context.Context) (_ remote.Cluster, err error) {
	if a.workload == nil {
		a.workload, err = a.connectWorkload(ctx, a.machine.Target)
	}
	return a.workload, err
}

func (a *Activities) connectWorkload(ctx context.Context, target teardown.Target) (remote.Cluster, error) {
	if a.Dial != nil {
		return a.Dial(ctx, target)
	}
	return remote.NewDialer(a.Machines, a.Management)(ctx, target)
}

func (a *attempt) close() {
	if a.session != nil {
		a.session.Close()
	}
	if a.etcd != nil {
		a.etcd.Close()
	}
	if a.workload != nil {
		a.workload.Close()
	}
}
