package maintenance

import (
	"cmp"
	"context"
	"errors"

	corev1 "k8s.io/api/core/v1"

	"github.com/decom/decom/internal/api/v1alpha1"
	"github.com/decom/decom/internal/assignment"
	"github.com/decom/decom/internal/drain"
	"github.com/decom/decom/internal/remote"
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
	placed, refused := map[string]drain.Marks{}, false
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
		if put != 0 {
			placed[node.Name] = put
		}
		switch err := patch(ctx, cluster, node, put.PutOn(lift.LiftedFrom(drain.RunMarks.LiftedFrom(node, stale), p.ref.UID), p.ref.UID)); {
		case errors.Is(err, teardown.ErrChanged):
			raced = err
		case lift == 0 && errors.As(err, new(*drain.Refusal)):
			refused = true
		default:
			fault = err
		}
	})
	return cmp.Or(fault, err, raced, p.confirmMarks(ctx, cluster, placed))
}

func patch(ctx context.Context, cluster remote.Cluster, node, changed *corev1.Node) error {
	return cluster.Drain(teardown.Machine{}, node, false).Patch(ctx, changed)
}

// confirmMarks takes back what the pass has just placed, unless the Maintenance is seen to go on. A pass that Temporal has
// given up on may place a mark after the end, when no other pass will come. This only undoes, so it needs no stop switch.
func (p *pass) confirmMarks(ctx context.Context, cluster remote.Cluster, placed map[string]drain.Marks) error {
	if len(placed) == 0 {
		return nil
	}
	// Such a pass has been cancelled by now.
	reading, cancel := context.WithTimeout(context.WithoutCancel(ctx), step.PassTimeout)
	defer cancel()
	now, unknown := assignment.Get(reading, p.Runner.Management, p.ref.Namespace, p.ref.Name)
	// A Maintenance that has failed may be about to go on through this very pass.
	if now != nil && string(now.UID) == p.ref.UID && (!now.Status.Phase.Ended() || now.ResourceVersion == p.object.ResourceVersion) {
		return nil
	}
	ctx, cancel = context.WithTimeout(context.WithoutCancel(ctx), step.PassTimeout)
	defer cancel()
	var fault error
	err := cluster.EachNode(ctx, func(node *corev1.Node) {
		if marks := placed[node.Name] & drain.MarksByOwner(node)[p.ref.UID]; marks != 0 {
			fault = cmp.Or(fault, patch(ctx, cluster, node, marks.LiftedFrom(node, p.ref.UID)))
		}
	})
	return cmp.Or(unknown, err, fault, teardown.ErrChanged)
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
