package maintenance

import (
	"context"
	"slices"

	"github.com/decom/decom/internal/teardown"
)

// settleSets sees to the Machines that are to go since another has rejoined its set. A set that has lost
// another Machine meanwhile deletes none, and then the mark comes off. It returns a wait while that is not decided.
func (p *pass) settleSets(ctx context.Context) (pending error) {
	left := func(m teardown.Machine) bool { return m.Set.Left && !m.Deleting() }
	for _, m := range p.fleet.Machines {
		group := p.fleet.Groups[m.Health.Owner]
		switch {
		case m.Deleting():
		case p.runs(m):
			pending = teardown.Wait("the run of Machine %s to end", m.Target.Name)
		case m.Set.GoesFor == "" || slices.ContainsFunc(group.Machines, left):
		case !group.ScalesDown():
			if err := p.Runner.Fleets.KeepInSet(ctx, m); err != nil {
				return err
			}
		case group.Busy == "":
			pending = teardown.Wait("%s to delete Machine %s, which it has too many", m.Health.Owner, m.Target.Name)
		}
	}
	return pending
}
