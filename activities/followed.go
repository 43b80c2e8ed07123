package activities

import "github.com/decom/decom/internal/teardown"

// followedSteps are the steps that differ for teardown.Follows.
func followedSteps() map[teardown.Step]stepFunc { return nil }
