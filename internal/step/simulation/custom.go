package simulation

import (
	"strconv"

	"github.com/decom/decom/internal/api/v1alpha1"
	"github.com/decom/decom/internal/step/steptest"
	"github.com/decom/decom/internal/teardown"
)

// addCustomSteps adds steps that succeed, as a plan takes them to.
func (s *simulation) addCustomSteps() {
	if !s.hasCustomSteps {
		return
	}
	for i := range 1 + s.random.IntN(4) {
		step := steptest.CustomStep{
			Name: "own-" + strconv.Itoa(i), When: pick(s, teardown.BeforeDrain, teardown.AfterDrain, teardown.AfterDestroy),
			Kind: pick(s, steptest.ByHTTP, steptest.ByJob, steptest.ByWorkflow), OnFailure: pick(s, v1alpha1.Block, v1alpha1.Continue),
		}
		if step.Kind == steptest.ByJob && step.When != teardown.AfterDestroy && s.oneIn(2) {
			step.Kind = steptest.ByJobOnNode
		}
		s.AddCustomStep(step)
	}
}

// troubleCustomSteps lets some of them go wrong, and has some deleted at any moment.
func (s *simulation) troubleCustomSteps() {
	for _, step := range s.CustomSteps {
		step.Conduct = pick(s, steptest.Succeeds, steptest.Succeeds, steptest.Succeeds, steptest.Lingers, steptest.Fails, steptest.IsAway)
		s.Event("CustomStep " + step.Name + " has the conduct " + strconv.Quote(string(step.Conduct)))
		if s.oneIn(6) {
			s.schedule(func() {
				step.Deleted = true
				s.Event("CustomStep " + step.Name + " is deleted")
			})
		}
	}
}

// mendCustomSteps repairs the team's programs, and retries what has failed.
func (s *simulation) mendCustomSteps() {
	for _, step := range s.CustomSteps {
		step.Conduct = steptest.Succeeds
	}
	for _, r := range s.Runs {
		if at, _ := r.At(); at.IsCustom() {
			s.Intervene(r.Machine, teardown.ActionRetry)
		}
	}
}
