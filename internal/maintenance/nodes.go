package maintenance

import (
	"cmp"
	"context"
	"errors"

	corev1 "k8s.io/api/core/v1"

	"github.com/decom/decom/internal/api/v1alpha1"
	"github.com/decom/decom/internal/assignment"
	"github.com/decom/decom/internal/drain"
	"github.com/decom/decom/internal/step"
	"github.com/decom/decom/internal/teardown"
)

// nodeMarks are the marks that a Maintenance wants on Nodes, by name.
type nodeMarks map[string]wantedOnNode

type wantedOnNode struct {
	machine teardown.Machine
	marks   drain.Marks
}

// wantedMarks leaves out the machines that wait, unless the Maintenance goes on.
func (p *pass) wantedMarks(goesOn bool) nodeMarks {
	wanted := nodeMarks{}
	add := func(uid string, marks drain.Marks) {
		if m := p.machines[uid]; m.NodeName != "" && m.Record.Released.IsZero() {
			wanted[m.NodeName] = wantedOnNode{m, wanted[m.NodeName].marks | marks}
		}
	}
	for _, entry := range p.status.Machines {
		begun := entry.Phase == v1alpha1.MachineBegun
		if begun || goesOn && entry.Phase == v1alpha1.MachineWaiting {
			add(entry.UID, drain.Awaiting)
		}
		if begun && p.object.Spec.Action == v1alpha1.Replace && !entry.ControlPlane {
			add(entry.UID, drain.NoScaleDown)
		}
	}
	for uid := range p.replacements() {
		add(uid, drain.NoScaleDown)
	}
	return wanted
}

// markNodes gives each Node just the wanted marks of this Maintenance's. A pass that Temporal has given up on may place one
// after the Maintenance has ended, so whoever has placed one looks again.
func (p *pass) markNodes(ctx context.Context, wanted nodeMarks) error {
	placed, fault := p.patchNodes(ctx, wanted)
	if !placed {
		return fault
	}
	// Such a pass has been cancelled by now.
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), step.PassTimeout)
	defer cancel()
	now, err := assignment.Get(ctx, p.Runner.Management, p.ref.Namespace, p.ref.Name)
	if err != nil || now != nil && string(now.UID) == p.ref.UID && !now.Status.Phase.Ended() {
		return cmp.Or(fault, err)
	}
	if now != nil && now.ResourceVersion == p.object.ResourceVersion {
		// This very pass has an ended Maintenance go on.
		return fault
	}
	_, err = p.patchNodes(ctx, nil)
	return cmp.Or(err, teardown.ErrChanged)
}

// patchNodes reports whether it may have placed a mark. A cluster may refuse them, since they only steer the scheduler and
// the autoscaler.
func (p *pass) patchNodes(ctx context.Context, wanted nodeMarks) (placed bool, _ error) {
	if p.fleet.Cluster.Gone || p.fleet.Cluster.Deleting {
		return false, nil
	}
	ctx, cancel := context.WithTimeout(ctx, step.PassTimeout)
	defer cancel()
	cluster, err := p.Runner.Dial(ctx, p.cluster)
	if err != nil {
		return false, err
	}
	defer cluster.Close()

	var fault, raced error
	refused := false
	err = cluster.EachNode(ctx, func(node *corev1.Node) {
		var want drain.Marks
		if w := wanted[node.Name]; w.machine.OwnsNode(node.Spec.ProviderID) {
			want = w.marks
		}
		own := drain.MarksByOwner(node)[p.ref.UID] & drain.MaintenanceMarks
		// A mark that somebody has taken off is not put back against them.
		lift, put := own&^want, want.MissingFrom(node)&^own
		if refused {
			put = 0
		}
		var stale string
		if fault == nil {
			stale, fault = p.staleRun(ctx, node)
		}
		if fault != nil || lift|put == 0 && stale == "" {
			return
		}
		if fault = p.halted(ctx); fault != nil {
			return
		}
		placed = placed || put != 0
		switch err := cluster.Drain(teardown.Machine{}, node, false).Patch(ctx, put.PutOn(lift.LiftedFrom(drain.RunMarks.LiftedFrom(node, stale), p.ref.UID), p.ref.UID)); {
		case errors.Is(err, teardown.ErrChanged):
			raced = err
		case lift == 0 && errors.As(err, new(*drain.Refusal)):
			refused = true
		default:
			fault = err
		}
	})
	return placed, cmp.Or(fault, err, raced)
}

// staleRun returns the UID of a Machine that stays, if its run has ended and the Node has that run's marks all the same. A
// late attempt at a drain can place them.
func (p *pass) staleRun(ctx context.Context, node *corev1.Node) (string, error) {
	idle := func(m teardown.Machine) bool {
		return m.Target.UID != "" && !m.Gone && !m.Deleting() && m.Record.Open == "" && m.BadRecord == nil
	}
	for uid := range drain.MarksByOwner(node) {
		if m := p.machines[uid]; idle(m) && p.status.Machine(uid) != nil {
			// Only a reading that is later than the Node's shows that no new run has placed them.
			if now, err := p.Runner.Machines.Read(ctx, m.Target); err != nil || !idle(now) {
				return "", err
			}
			return uid, nil
		}
	}
	return "", nil
}
