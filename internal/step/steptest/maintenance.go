package steptest

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/decom/decom/internal/api/v1alpha1"
	"github.com/decom/decom/internal/maintenance"
	"github.com/decom/decom/internal/teardown"
)

// Maintenance is a Maintenance object, and its workflow.
type Maintenance struct {
	v1alpha1.Maintenance
	Gone bool

	// coordinate is the one task of its open workflow, or nil.
	coordinate *task
	// unfinished is set from when a workflow is started until one completes.
	unfinished bool
	// awaited is the window for which the clock has a timer, and changesThen counts the world's changes at the last one.
	awaited     time.Time
	changesThen int
	// bootsThen counts each machine's boots when it was last begun.
	bootsThen map[*Machine]int
}

// hourly is the one cron text that the judge can read without decom's help.
const hourly = "0 * * * *"

// Hourly returns a window that opens at each full hour.
func Hourly(duration time.Duration) []v1alpha1.Window {
	return []v1alpha1.Window{{Cron: hourly, Duration: metav1.Duration{Duration: duration}}}
}

// Maintain creates a Maintenance of these Machines, with the API server's defaults.
func (w *World) Maintain(spec v1alpha1.MaintenanceSpec, machines ...*Machine) *Maintenance {
	spec.ClusterName, spec.MaxUnavailable = clusterName, max(spec.MaxUnavailable, 1)
	spec.MachineTimeout = cmp.Or(spec.MachineTimeout, &metav1.Duration{Duration: 20 * time.Minute})
	for _, m := range machines {
		spec.Machines = append(spec.Machines, m.Name)
	}
	name := w.serial("mt")
	mt := &Maintenance{bootsThen: map[*Machine]int{}, Maintenance: v1alpha1.Maintenance{
		ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: name, UID: types.UID("uid-" + name), Generation: 1, ResourceVersion: w.serial("version")}, Spec: spec,
	}}
	w.Maintenances = append(w.Maintenances, mt)
	w.Event("creates Maintenance " + name + ": " + string(spec.Action) + " " + cmp.Or(teardown.Some(spec.Machines), "all"))
	return mt
}

// EditMaintenance changes the object, as a person does.
func (w *World) EditMaintenance(mt *Maintenance, how string, edit func()) {
	edit()
	mt.Generation, mt.ResourceVersion = mt.Generation+1, w.serial("version")
	w.Event(how + " Maintenance " + mt.Name)
	w.collectMaintenance(mt)
}

// DeleteMaintenance deletes the object, which a finalizer may keep.
func (w *World) DeleteMaintenance(mt *Maintenance) {
	w.EditMaintenance(mt, "deletes", func() { mt.DeletionTimestamp = cmp.Or(mt.DeletionTimestamp, new(metav1.Now())) })
}

// StripMaintenance removes the object by force.
func (w *World) StripMaintenance(mt *Maintenance) {
	w.EditMaintenance(mt, "strips and deletes", func() { mt.DeletionTimestamp, mt.Finalizers = new(metav1.Now()), nil })
}

func (w *World) collectMaintenance(mt *Maintenance) {
	if !mt.Gone && mt.DeletionTimestamp != nil && len(mt.Finalizers) == 0 {
		mt.Gone = true
		w.change(apiServer, "removes Maintenance %s", mt.Name)
	}
}

// LoseTemporal empties Temporal's database.
func (w *World) LoseTemporal() {
	w.Event("Temporal loses its database")
	for _, r := range w.Runs {
		if !r.Closed && r == r.Machine.run {
			w.Terminate(r.Machine)
		}
	}
	for _, mt := range w.Maintenances {
		w.endWorkflow(mt)
	}
}

func (w *World) endWorkflow(mt *Maintenance) {
	if mt.coordinate != nil {
		w.abandon(mt.coordinate)
		mt.coordinate = nil
	}
}

// openWorkflow does what the starter does for a Maintenance.
func (w *World) openWorkflow(mt *Maintenance) {
	if mt.coordinate == nil && (!mt.Gone && !mt.Settled() || mt.Gone && mt.unfinished) {
		mt.coordinate, mt.unfinished = &task{step: teardown.Coordinate}, true
		w.change(Starter, "starts the workflow of Maintenance %s", mt.Name)
	}
}

// runMaintenance makes one pass of a Maintenance's workflow, and reports whether that is suspended.
func (w *World) runMaintenance(mt *Maintenance) (suspended bool) {
	t := mt.coordinate
	if t.attempt == nil {
		t.attempt = w.beginCoordinating(mt, t)
	}
	a := t.attempt
	switch w.resume(a); {
	case a.midPass && a.fault == Terminate:
		w.note(scenario, "the workflow of Maintenance %s is terminated", mt.Name)
		w.endWorkflow(mt)
		return true
	case a.midPass:
		w.inflict(a.run, t, a.fault)
		return true
	case a.err != nil:
		return errors.Is(a.err, teardown.ErrChanged)
	case a.coordinated.Ended:
		mt.unfinished = false
		w.endWorkflow(mt)
	}
	for _, opening := range a.coordinated.Start {
		if m := w.machineOf(opening.Request.Machine); m.run == nil || m.run.Closed {
			w.start(decom, m, opening.Request.Trigger).maintenance = opening.Request.Maintenance
		}
	}
	// The clock leaps to a window only if something has happened since the last one, so that the world can come to rest.
	if next := mt.Status.NextWindow; next != nil && !next.Time.Equal(mt.awaited) && mt.changesThen != w.changes {
		mt.awaited = next.Time
		w.After(time.Until(next.Time), func() { mt.changesThen = w.changes })
	}
	return false
}

func (w *World) beginCoordinating(mt *Maintenance, t *task) *attempt {
	a := &attempt{run: &Run{Machine: &Machine{Target: teardown.Target{Namespace: namespace, Name: "Maintenance " + mt.Name, UID: string(mt.UID)}}}, task: t}
	ref := teardown.MaintenanceRef{Namespace: namespace, Name: mt.Name, UID: string(mt.UID), Cluster: clusterName}
	return a.making(w, func() {
		a.coordinated, a.err = maintenance.Coordinator{Runner: w.engine}.Pass(context.Background(), ref)
	})
}

// maintains reports whether some Maintenance has a workflow open, or is about to.
func (w *World) maintains() bool {
	return slices.ContainsFunc(w.Maintenances, func(mt *Maintenance) bool {
		return mt.coordinate != nil || mt.Gone && mt.unfinished || !mt.Gone && !mt.Settled()
	})
}
