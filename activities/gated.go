package activities

import "github.com/decom/decom/internal/teardown"

// gatedSteps are the steps that differ for teardown.Gates.
func gatedSteps() map[teardown.Step]stepFunc { return nil }
