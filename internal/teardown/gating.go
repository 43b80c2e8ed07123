package teardown

// Gating is the state of a native controller that waits at decom's hooks, and does the steps itself.
type Gating struct{}
