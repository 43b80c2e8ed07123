package lab

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
)

// HangAnnotation on a Machine lets a person do what Hang, StopVM and Recover do for a test.
const HangAnnotation = "lab.decom.dev/hang"

// WatchHangAnnotations acts on each HangAnnotation and removes it, until the cluster is closed.
func (c *Cluster) WatchHangAnnotations() { go c.every(time.Second, c.syncHangAnnotations) }

func (c *Cluster) syncHangAnnotations(ctx context.Context) error {
	api := c.lab.Management.Client
	var list clusterv1.MachineList
	errs := []error{api.List(ctx, &list, c.labelled())}
	for _, object := range list.Items {
		value, asked := object.Annotations[HangAnnotation]
		m := c.MachineNamed(object.Name)
		if !asked || m == nil {
			continue
		}
		if err := api.Patch(ctx, &object, mergePatch(`{"metadata":{"annotations":{"`+HangAnnotation+`":null}}}`)); err != nil {
			return err
		}
		errs = append(errs, m.applyHangAnnotation(ctx, value))
	}
	return errors.Join(errs...)
}

func (m *Machine) applyHangAnnotation(ctx context.Context, value string) error {
	hang := func(cure Cure) func(context.Context) error {
		return func(ctx context.Context) error { return m.Hang(ctx, cure) }
	}
	actions := map[string]func(context.Context) error{
		"cured-by-reboot": hang(CuredByReboot), "cured-by-forced-reboot": hang(CuredByForcedReboot),
		"stays-broken": hang(StaysBroken), "ignores-reboots": hang(IgnoresReboots),
		"stopped": m.StopVM, "over": m.Recover,
	}
	if act, known := actions[value]; known {
		return act(ctx)
	}
	return fmt.Errorf("annotation %s of Machine %s is %q, and must be one of %q", HangAnnotation, m.Name, value, slices.Sorted(maps.Keys(actions)))
}
