package steptest

import (
	"context"
	"errors"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/decom/decom/internal/api/v1alpha1"
)

var maintenanceResource = v1alpha1.GroupVersion.WithResource("maintenances").GroupResource()

// managementClient adds Maintenances to the Leases.
type managementClient struct{ leaseClient }

// maintenanceStatus writes the status of a Maintenance. Any other use panics.
type maintenanceStatus struct {
	client.SubResourceWriter
	w *World
}

func (w *World) stored(name string) *Maintenance {
	if i := slices.IndexFunc(w.Maintenances, func(mt *Maintenance) bool { return mt.Name == name && !mt.Gone }); i >= 0 {
		return w.Maintenances[i]
	}
	return nil
}

func (c managementClient) Get(ctx context.Context, key client.ObjectKey, object client.Object, options ...client.GetOption) error {
	into, isMaintenance := object.(*v1alpha1.Maintenance)
	if !isMaintenance {
		return c.leaseClient.Get(ctx, key, object, options...)
	}
	if err := c.w.call(ctx, ReadMaintenance); err != nil {
		return err
	}
	mt := c.w.stored(key.Name)
	if mt == nil {
		return apierrors.NewNotFound(maintenanceResource, key.Name)
	}
	mt.DeepCopyInto(into)
	return c.w.reply(ReadMaintenance)
}

func (c managementClient) List(ctx context.Context, list client.ObjectList, options ...client.ListOption) error {
	into, isMaintenances := list.(*v1alpha1.MaintenanceList)
	if !isMaintenances {
		return c.leaseClient.List(ctx, list, options...)
	}
	if err := c.w.call(ctx, ReadMaintenance); err != nil {
		return err
	}
	for _, mt := range c.w.Maintenances {
		if !mt.Gone {
			into.Items = append(into.Items, *mt.DeepCopy())
		}
	}
	return c.w.reply(ReadMaintenance)
}

// Patch changes only the finalizers.
func (c managementClient) Patch(ctx context.Context, object client.Object, _ client.Patch, _ ...client.PatchOption) error {
	return c.w.writeMaintenance(ctx, object.(*v1alpha1.Maintenance), func(mt *Maintenance) {
		if mt.Finalizers = slices.Clone(object.GetFinalizers()); len(mt.Finalizers) > 0 {
			c.w.change(decom, "holds Maintenance %s", mt.Name)
		} else {
			c.w.change(decom, "lets go of Maintenance %s", mt.Name)
		}
		c.w.collectMaintenance(mt)
	})
}

func (c managementClient) Status() client.SubResourceWriter { return maintenanceStatus{w: c.w} }

func (s maintenanceStatus) Update(ctx context.Context, object client.Object, _ ...client.SubResourceUpdateOption) error {
	written := object.(*v1alpha1.Maintenance)
	return s.w.writeMaintenance(ctx, written, func(mt *Maintenance) {
		before := mt.Status
		mt.Status = *written.Status.DeepCopy()
		s.w.tellStatus(mt, before)
	})
}

func (w *World) writeMaintenance(ctx context.Context, object *v1alpha1.Maintenance, write func(*Maintenance)) error {
	if err := w.write(ctx, WriteMaintenance); err != nil {
		return err
	}
	mt := w.stored(object.Name)
	switch {
	case mt == nil:
		return apierrors.NewNotFound(maintenanceResource, object.Name)
	case mt.ResourceVersion != object.ResourceVersion:
		return apierrors.NewConflict(maintenanceResource, object.Name, errors.New("the object has been modified"))
	}
	write(mt)
	mt.ResourceVersion = w.serial("version")
	written := mt.DeepCopy()
	if err := w.reply(WriteMaintenance); err != nil {
		return err
	}
	*object = *written
	return nil
}

// tellStatus puts a new status in the transcript, and before the judge.
func (w *World) tellStatus(mt *Maintenance, before v1alpha1.MaintenanceStatus) {
	if mt.Status.HasTurn && !before.HasTurn {
		w.change(decom, "claims the cluster's turn for Maintenance %s", mt.Name)
	}
	var begun []*Machine
	for _, entry := range mt.Status.Machines {
		w.shown(entry.Message)
		was := v1alpha1.MachineWaiting
		if earlier := before.Machine(entry.UID); earlier != nil && earlier.Phase != v1alpha1.MachineSelected {
			was = earlier.Phase
		}
		if entry.Phase == was || entry.Phase == v1alpha1.MachineSelected {
			continue
		}
		w.change(decom, "lists %s as %s in Maintenance %s%s", entry.Name, string(entry.Phase), mt.Name, strings.TrimSuffix(": "+entry.Message, ": "))
		if entry.Phase == v1alpha1.MachineBegun {
			begun = append(begun, w.Machine(entry.Name))
		}
	}
	w.judgeBeginning(mt, begun)
	switch phase := mt.Status.Phase; {
	case phase == before.Phase && w.shown(mt.Status.Message) == before.Message, phase == v1alpha1.MaintenanceRunning:
	case phase.Ended():
		w.change(decom, "shows Maintenance %s as %s: %s", mt.Name, string(phase), mt.Status.Message)
	default:
		w.note(decom, "shows Maintenance %s as %s: %s", mt.Name, string(phase), mt.Status.Message)
	}
}
