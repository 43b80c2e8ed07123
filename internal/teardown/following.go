package teardown

// Following is how far a native controller that decom cannot hold has come.
type Following struct{}
