//go:build e2e

package e2e

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/decom/decom/internal/runs"
	"github.com/decom/decom/internal/teardown"
	"github.com/decom/decom/lab/aws"
	"github.com/decom/decom/lab/gardener"
	"github.com/decom/decom/lab/journal"
	"github.com/decom/decom/lab/openshift"
)

// testCustomSteps holds a worker machine at each point in turn.
func (c openShiftCluster) testCustomSteps(t *testing.T) {
	team, m := startTeamServer(t), c.add(t, openshift.MachineSpec{Name: c.Name + "-stepped"})
	m.edit(t, func(object *openshift.Object) { object.Labels["steps"] = "all" })
	mends := map[teardown.Point]func(){}
	for _, point := range []teardown.Point{teardown.BeforeDrain, teardown.AfterDrain, teardown.AfterDestroy} {
		mends[point] = team.handle("/"+string(point), answering(http.StatusAccepted))
		createCustomStep(t, c.API.Client, strings.ToLower(string(point)),
			fmt.Sprintf("when: %s, machineSelector: {matchLabels: {steps: all}}, http: {url: %q}", point, team.URL+"/"+string(point)))
	}
	m.delete(t)
	team.awaitRequest(t, "/BeforeDrain")
	never(t, "it is drained", m.disrupted)
	mends[teardown.BeforeDrain]()
	team.awaitRequest(t, "/AfterDrain")
	m.awaitEvent(t, journal.NodeCordoned)
	never(t, "its VM ends", func() bool { return m.Instance().State != aws.Running })
	mends[teardown.AfterDrain]()
	require.Equal(t, m.InstanceID, decode[teardown.CustomRequest](t, team.awaitRequest(t, "/AfterDestroy").body).Machine.VMID)
	instance := m.Instance()
	require.Equal(t, aws.Terminated, instance.State)
	mends[teardown.AfterDestroy]()
	run := m.awaitRemoved(t)
	requireOutcome(t, run, "custom/beforedrain", teardown.Done, "not cordoned yet")
	require.Equal(t, []teardown.Resource{{
		ID: instance.RootVolume(), State: teardown.Gone, RemovedBy: teardown.Native, SeenGone: run.Receipt.VM.SeenGone, Root: true, WithVM: true,
	}}, run.Receipt.Disks)
}

func (s *shoot) testCustomSteps(t *testing.T, seed *gardener.Seed) {
	team, m := startTeamServer(t), s.add(t, gardener.MachineSpec{Name: "stepped"})
	for name, point := range map[string]teardown.Point{"early": teardown.AfterDrain, "last": teardown.AfterDestroy} {
		createCustomStep(t, seed.API.Client, name, fmt.Sprintf("when: %s, %s, http: {url: %q}", point, inNamespace(s.Namespace), team.URL+"/"+name))
	}
	m.delete(t)
	run := m.awaitRemoved(t, runs.Done)
	requireOutcome(t, run, "custom/early", teardown.Skipped, "nothing can hold Gardener's machine controller at AfterDrain")
	requireOutcome(t, run, "custom/last", teardown.Done, "answered 200")
	require.Empty(t, team.requestsTo("/early"))
	require.Equal(t, run.Receipt.VM.ID, decode[teardown.CustomRequest](t, team.awaitRequest(t, "/last").body).Machine.VMID)
}
