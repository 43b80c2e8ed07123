package steptest

import (
	"slices"
	"strings"

	"github.com/decom/decom/internal/teardown"
)

// finalReport returns the machine's last run that saw its deletion through, or nil.
func (w *World) finalReport(m *Machine) *Run {
	for _, r := range slices.Backward(w.Runs) {
		if r.Machine == m && r.Trigger == teardown.Deletion && r.Stopped == "" && r.Outcome(teardown.DeleteNICs).State != teardown.Pending &&
			r.Outcome(teardown.PruneEtcd).State != teardown.Pending {
			return r
		}
	}
	return nil
}

// leftovers returns all that the run reports as left over.
func (r *Run) leftovers() (ids []string) {
	for _, outcome := range r.Outcomes {
		ids = append(ids, outcome.Leftovers...)
	}
	return ids
}

// judgeFinal compares the report of a deletion that is over with the world at rest.
func (w *World) judgeFinal(m *Machine) {
	r := w.finalReport(m)
	switch {
	case m.misled() || m.Moving || m.released || w.Cluster.Rival:
	case r != nil:
		w.judgeListed(r)
		w.judgeUnlisted(r)
	case m.Gone && m.recorded && m.API != teardown.Gardener:
		w.violate("the deletion of %s has no report, although a run had recorded it", m.Name)
	}
}

// judgeListed checks that what is left over exists. A report cannot know what a person does later, and one that says
// "may remain" promises less.
func (w *World) judgeListed(r *Run) {
	m := r.Machine
	if m.meddled != r.meddled || len(m.skips) > 0 || w.Cloud.WrongScope || len(m.claimed) > 0 {
		return
	}
	for _, outcome := range r.Outcomes {
		for _, id := range outcome.Leftovers {
			// The etcd operator may remove a member at any later time.
			if !w.exists(m, id) && !unsure(outcome) && (m.API != teardown.OpenShift || outcome.Step != teardown.PruneEtcd) {
				w.violate("the report of %s lists %s, which is gone in the end", m.Name, id)
			}
		}
	}
}

func unsure(outcome teardown.Outcome) bool { return strings.Contains(outcome.Summary, "may remain") }

// exists is also true of a custom step's work that is left undone, and of a Job that "may still run".
func (w *World) exists(m *Machine, id string) bool {
	return teardown.Step(id).IsCustom() || strings.HasPrefix(id, "job/") || slices.Contains(w.remainsOf(m), id) || slices.Contains(m.VM.In, id) || m.Member.listed() && m.Member.ID == id ||
		id == "node/"+m.NodeName && w.node(m.NodeName) == m.Node
}

// judgeUnlisted checks that what exists is listed, or that the report says that it has not looked.
func (w *World) judgeUnlisted(r *Run) {
	m, listed := r.Machine, r.leftovers()
	// A VM that is listed stands for all that belongs to it.
	if m.restored || slices.Contains(listed, m.VM.ID) {
		return
	}
	var remains []string
	if w.Cloud.provider != NoAdapter && m.ProviderID != "" {
		remains = w.remainsOf(m)
	}
	if m.API == teardown.ClusterAPI && m.meddled == r.meddled && !w.ending() && !m.VM.Exists() {
		// Cluster API, too, leaves the Node while no control plane is meant to live.
		if w.node(m.NodeName) == m.Node && m.Node.ProviderID != "" && !r.withoutControlPlane && !m.skipped(teardown.DestroyVM) {
			remains = append(remains, "node/"+m.NodeName)
		}
		if m.Member.listed() && !w.Cluster.ExternalEtcd && r.Outcome(teardown.PruneEtcd).State != teardown.Skipped {
			remains = append(remains, m.Member.ID)
		}
	}
	for _, id := range remains {
		if !slices.Contains(listed, id) && (r.Outcome(teardown.DeleteNICs).State != teardown.Skipped || id == m.VM.ID) {
			w.violate("the report of %s hides %s", m.Name, id)
		}
	}
}

// judgeHolds checks that an open run at rest has the hook and the pause that its later steps rely on.
func (w *World) judgeHolds(r *Run) {
	m := r.Machine
	at, blocker := r.At()
	halted := blocker != nil && slices.Contains([]teardown.Reason{teardown.ReasonBadInput, teardown.ReasonIdentity, teardown.ReasonManagementAPI}, blocker.Reason)
	if m.API != teardown.ClusterAPI || r.Trigger != teardown.Deletion || m.Gone || m.Infra.going() || halted || m.Paused || w.Cluster.Paused {
		return
	}
	if !m.Holds.Terminate && !m.pastNoReturn {
		w.violate("the run of %s has not put its pre-terminate hook back", m.Name)
	}
	if w.Cloud.provider == PauseToRemove && at != teardown.MarkDeleting && m.Infra.InstanceID != "" && !m.Infra.PausedByDecom {
		w.violate("the run of %s has not put its pause back", m.Name)
	}
}
