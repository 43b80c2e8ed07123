package steptest

import (
	"context"
	"crypto/tls"
	"errors"
	"slices"

	"k8s.io/client-go/rest"

	"github.com/decom/decom/internal/machines"
	"github.com/decom/decom/internal/machines/marks"
	"github.com/decom/decom/internal/teardown"
)

// machineAPI is the management cluster, as the adapter of the world's machine API shows it.
type machineAPI struct{ w *World }

func (a machineAPI) Read(ctx context.Context, target teardown.Target) (teardown.Machine, error) {
	w := a.w
	if err := w.call(ctx, ReadMachine); err != nil {
		return teardown.Machine{}, err
	}
	m, read := w.lookUp(target), teardown.Machine{Target: target, Gone: true}
	if m != nil {
		read = w.describe(m)
	}
	w.surround(&read, m)
	if !w.Cluster.Gone {
		read.Peers = w.peers(m)
	}
	if target.API == teardown.OpenShift && (read.ControlPlane || read.Gone) {
		read.OpenShift.Operator = w.operator()
	}
	if w.current != nil {
		w.current.sawSlot, w.current.sawGone, w.current.sawInfraGoing = false, read.Gone, read.Infra.Going()
		w.current.sawHalt = w.Cluster.Paused || m != nil && (m.Paused || m.Moving)
	}
	if err := w.reply(ReadMachine); err != nil {
		return teardown.Machine{}, err
	}
	return read, nil
}

func (a machineAPI) Find(ctx context.Context, namespace, name string) (teardown.Machine, error) {
	all, err := a.All(ctx, namespace)
	if i := slices.IndexFunc(all, func(m teardown.Machine) bool { return m.Target.Name == name }); i >= 0 {
		return all[i], nil
	}
	return teardown.Machine{Target: teardown.Target{Namespace: namespace, Name: name}, Gone: err == nil}, err
}

func (a machineAPI) All(ctx context.Context, namespace string) ([]teardown.Machine, error) {
	if err := a.w.call(ctx, ListMachines); err != nil {
		return nil, err
	}
	all := make([]teardown.Machine, 0, len(a.w.Machines))
	for _, m := range a.w.Machines {
		if !m.Gone && (namespace == "" || m.Namespace == namespace) {
			all = append(all, a.w.describe(m))
		}
	}
	return all, nil
}

func (a machineAPI) Claimant(ctx context.Context, instanceID string, self teardown.Target) (*teardown.Target, error) {
	all, err := a.All(ctx, "")
	return machines.Claimant(all, instanceID, self), err
}

func (a machineAPI) Edit(ctx context.Context, read *teardown.Machine, edit machines.Edit) error {
	w := a.w
	if err := w.write(ctx, EditMachine); err != nil {
		return err
	}
	m := w.lookUp(read.Target)
	if m == nil || marks.Overtaken(*read, w.describe(m)) {
		return teardown.ErrChanged
	}
	w.judgeEdit(m, edit)
	if err := w.edit(decom, m, edit); err != nil {
		return err
	}
	// An API server replies with the object as it was written, however late the reply arrives.
	written := *read
	describeMarks(m, &written)
	if err := w.reply(EditMachine); err != nil {
		return err
	}
	*read = written
	return nil
}

func (w *World) edit(who Actor, m *Machine, edit machines.Edit) error {
	if edit.Record != nil {
		text, err := edit.Record.EncodeOver(m.revision)
		if err != nil {
			return err
		}
		w.store(who, m, text)
	}
	if edit.Forget {
		m.SetRecord("")
	}
	if edit.Status != "" {
		m.Status = w.shown(edit.Status)
	}
	if edit.SkipRemediation && !m.SkipsRemediation {
		m.SkipsRemediation = true
		w.change(who, "keeps the health check off %s", m.Name)
	}
	if edit.Unmark {
		m.Status, m.SkipsRemediation = "", false
	}
	if was := m.Holds; edit.Hold && (m.API == teardown.ClusterAPI || !m.deleting()) {
		w.hold(m)
		if was.Drain != m.Holds.Drain || was.Terminate != m.Holds.Terminate || was.Finalizer != m.Holds.Finalizer {
			w.change(who, "holds %s", m.Name)
		}
	}
	place := func(asked bool, held *bool, what string) {
		if asked && !*held {
			*held = true
			w.change(who, "places its %s on %s", what, m.Name)
		}
	}
	place(edit.HoldDrain, &m.Holds.Drain, "pre-drain hook")
	place(edit.HoldTerminate, &m.Holds.Terminate, "pre-terminate hook")
	if edit.SkipNativeDrain && m.API == teardown.ClusterAPI && (!m.Drain.SkipPods || !m.Drain.SkipVolumes) {
		m.Drain.SkipPods, m.Drain.SkipVolumes = true, true
		w.change(who, "excludes %s from Cluster API's drain", m.Name)
	}
	release := func(asked bool, held *bool, what string) {
		if asked && *held {
			*held = false
			w.change(who, "releases its %s on %s", what, m.Name)
		}
	}
	release(edit.ReleaseDrain, &m.Holds.Drain, "pre-drain hook")
	release(edit.ReleaseTerminate, &m.Holds.Terminate, "pre-terminate hook")
	release(edit.ReleaseFinalizer, &m.Holds.Finalizer, "finalizer")
	w.collect(m)
	return nil
}

func (w *World) store(who Actor, m *Machine, text string) {
	if text == m.revision {
		return
	}
	was := m.record
	m.SetRecord(w.shown(text))
	switch sent, before := m.record.Remediation.Sent, was.Remediation.Sent; {
	case sent.After(before):
		w.tentative(who, "writes down a reboot of %s", m.Name)
	case m.record.LastReboot.Before(was.LastReboot):
		w.tentative(who, "takes back the reboot of %s", m.Name)
	}
	for _, trigger := range m.record.Served {
		if !slices.Contains(was.Served, trigger) {
			w.change(who, "records the %s of %s as served", string(trigger), m.Name)
		}
	}
}

// collect removes a deleting Machine that has no finalizer left.
func (w *World) collect(m *Machine) {
	if !m.Gone && m.deleting() && m.letGo && !m.Holds.Finalizer && !m.ForeignFinalizer {
		m.Gone = true
		w.change(apiServer, "removes Machine %s", m.Name)
	}
}

// infraOf returns the Machine whose InfraMachine this is, or nil if that object is gone.
func (w *World) infraOf(ref teardown.ObjectRef) *Machine {
	for _, m := range slices.Backward(w.Machines) {
		if m.API == teardown.ClusterAPI && m.Namespace == ref.Namespace && m.Name == ref.Name && !m.Infra.Gone && (ref.UID == "" || ref.UID == m.Infra.UID) {
			return m
		}
	}
	return nil
}

func (a machineAPI) ReadInfra(ctx context.Context, ref teardown.ObjectRef) (teardown.Infra, error) {
	if err := a.w.call(ctx, ReadMachine); err != nil {
		return teardown.Infra{}, err
	}
	if m := a.w.infraOf(ref); m != nil && !m.Moving {
		return m.describeInfra(), nil
	}
	return teardown.Infra{Ref: ref, Gone: true}, nil
}

func (a machineAPI) Paused(ctx context.Context, _ string) (paused []teardown.Infra, _ error) {
	for _, m := range a.w.Machines {
		if m.Infra.PausedByDecom && !m.Infra.Gone {
			paused = append(paused, m.describeInfra())
		}
	}
	return paused, a.w.call(ctx, ListMachines)
}

func (a machineAPI) Pause(ctx context.Context, ref teardown.ObjectRef) error {
	w := a.w
	if err := w.write(ctx, PauseInfra); err != nil {
		return err
	}
	m := w.infraOf(ref)
	if m == nil || m.Infra.going() || m.Infra.PausedByDecom {
		return teardown.ErrChanged
	}
	w.judgeRequest(m, "pauses the InfraMachine", m.requested())
	m.Infra.PausedByDecom = true
	w.change(decom, "pauses InfraMachine %s", m.Name)
	return w.reply(PauseInfra)
}

func (a machineAPI) Unpause(ctx context.Context, ref teardown.ObjectRef) error {
	w := a.w
	if err := w.write(ctx, UnpauseInfra); err != nil {
		return err
	}
	if m := w.infraOf(ref); m != nil && m.Infra.PausedByDecom {
		w.judgeOwn(m, "unpauses the InfraMachine")
		m.Infra.PausedByDecom = false
		w.change(decom, "unpauses InfraMachine %s", m.Name)
	}
	return w.reply(UnpauseInfra)
}

// Watch does nothing, since every step makes a pass in every round.
func (machineAPI) Watch(context.Context, teardown.Machine, func()) {}

func (machineAPI) WatchInfraDeletion(context.Context, teardown.Machine, func()) {}

func (machineAPI) Workload(context.Context, teardown.Target) (*rest.Config, error) {
	return &rest.Config{BearerToken: Secret}, nil
}

func (machineAPI) EtcdTLS(context.Context, teardown.Target) (*tls.Config, error) {
	return nil, errors.New("this etcd is reached through the dialer")
}

func (a machineAPI) Record(ctx context.Context, target teardown.Target, event machines.Event) error {
	if err := a.w.write(ctx, RecordEvent); err != nil {
		return err
	}
	a.w.shown(event.Message)
	if m := a.w.lookUp(target); m != nil && !slices.Contains(m.Events, event) {
		m.Events = append(m.Events, event)
	}
	return nil
}

func (a machineAPI) OptedIn(ctx context.Context, _ string) ([]teardown.ClusterRef, error) {
	w := a.w
	if err := w.call(ctx, ListMachines); err != nil || w.Cluster.Gone || w.Cluster.Mode != teardown.ModeEnforce {
		return nil, err
	}
	return []teardown.ClusterRef{{Namespace: namespace, Name: clusterName, UID: w.Cluster.UID, API: w.config.API}}, nil
}

func (a machineAPI) ReadControlPlane(ctx context.Context, ref teardown.ClusterRef) (teardown.ControlPlane, error) {
	w := a.w
	if err := w.call(ctx, ListMachines); err != nil {
		return teardown.ControlPlane{}, err
	}
	if w.Cluster.Gone || ref.UID != w.Cluster.UID {
		return teardown.ControlPlane{Cluster: teardown.Cluster{Gone: true}}, nil
	}
	var read teardown.Machine
	w.surround(&read, nil)
	return teardown.ControlPlane{Cluster: read.Cluster, Mode: read.Mode, Paused: read.Paused, Machines: w.peers(nil), Operator: w.operator()}, nil
}

func (a machineAPI) Announce(ctx context.Context, _ teardown.ClusterRef, event machines.Event) error {
	a.w.shown(event.Message)
	return a.w.write(ctx, RecordEvent)
}
