package maintenance

import (
	"cmp"
	"context"
	"errors"

	corev1 "k8s.io/api/core/v1"

	"github.com/decom/decom/internal/api/v1alpha1"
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

// markNodes gives each Node just the wanted marks of this Maintenance's. A cluster may refuse them, since they only steer
// the scheduler and the autoscaler.
func (p *pass) markNodes(ctx context.Context, wanted nodeMarks) error {
	if p.fleet.Cluster.Gone || p.fleet.Cluster.Deleting {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, step.PassTimeout)
	defer cancel()
	cluster, err := p.Runner.Dial(ctx, p.cluster)
	if err != nil {
		return err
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
		if fault != nil || lift|put == 0 {
			return
		}
		if fault = p.halted(ctx); fault != nil {
			return
		}
		switch err := cluster.Drain(teardown.Machine{}, node, false).Patch(ctx, put.PutOn(lift.LiftedFrom(node, p.ref.UID), p.ref.UID)); {
		case errors.Is(err, teardown.ErrChanged):
			raced = err
		case lift == 0 && errors.As(err, new(*drain.Refusal)):
			refused = true
		default:
			fault = err
		}
	})
	return cmp.Or(fault, err, raced)
}
