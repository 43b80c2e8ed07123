//go:build e2e

package e2e

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/decom/decom/deploy"
	"github.com/decom/decom/lab"
)

// The cases share a cluster, and each has a Machine of its own.
func TestACarelessOperator(t *testing.T) {
	parallel(t)
	c := newCluster(t, lab.ClusterSpec{Name: "careless", Workers: 3})
	early, unhooked, forgotten := c.follow(t, c.Worker(1)), c.follow(t, c.Worker(2)), c.follow(t, c.Worker(3))
	running := c.start(t, "run")
	relaxEarly := early.protect(t)
	early.delete(t)
	early.awaitNativeDrain(t)
	c.setModeLabel(t, lab.Enforce)
	c.awaitHeld(t)
	relaxUnhooked := unhooked.block(t)
	forgotten.block(t)

	require.NoError(t, running.Stop())
	// A decom that is up would race Cluster API to put the hooks back.
	patch(t, unhooked.Object(), `{"metadata":{"annotations":{%q:null,%q:null}}}`, drainHook, terminateHook)
	inOrder(t, "with decom down a pause that has lost its Machine is found and released", forgotten.testReleasedPause)
	unhooked.awaitNativeDrain(t)
	c.start(t, "run")

	together(t, subtests{
		"a deletion that was stuck before the cluster opted in shows why": func(t *testing.T) { early.testNativeDrain(t, relaxEarly) },
		"a deletion whose hooks were removed shows why":                   func(t *testing.T) { unhooked.testNativeDrain(t, relaxUnhooked) },
		"a record that names another namespace's VM harms nothing":        c.testForgedRecord,
		"a Node that registers again is still drained":                    c.testRecreatedNode,
		"a second run that is started by hand changes nothing":            c.testSecondRun,
		"a Machine that is stripped keeps its cordon and leaves nothing":  c.testStrippedMachine,
		"a Machine that is stripped after its run was terminated goes":    c.testStrippedMachineWithoutRun,
		"a Node that Cluster API gives up on goes":                        c.testAbandonedNode,
	})
	require.False(t, c.follow(t, c.ControlPlane(1)).touched())
	c.requireClaimed(t, deploy.Namespace)
}
