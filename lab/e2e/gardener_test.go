//go:build e2e

package e2e

import (
	"context"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/decom/decom/internal/runs"
	"github.com/decom/decom/internal/teardown"
	"github.com/decom/decom/lab/gardener"
	"github.com/decom/decom/lab/stackit"
)

// The machine controller waits 5 s between the steps of a deletion, so every case runs at once.
func TestGardener(t *testing.T) {
	parallel(t)
	ctx, cancel := context.WithTimeout(t.Context(), waitTimeout)
	defer cancel()
	seed, err := gardener.Start(ctx, shared)
	require.NoError(t, err)
	t.Cleanup(seed.Stop)
	installCustomSteps(t, seed.API)
	s := startShoot(t, seed, "main")

	together(t, subtests{
		"an ordinary machine is left to the provider":      s.ordinaryMachine,
		"a migrated machine loses its NICs and no others":  s.migratedWithID,
		"a migrated machine with no ID loses its server":   s.migratedWithoutID,
		"the provider's deletion is slow":                  s.slowDeletion("slow-provider", gardener.Migrated),
		"decom's deletion is slow":                         s.slowDeletion("slow-decom", gardener.MigratedWithoutID),
		"the server is already gone":                       s.serverAlreadyGone,
		"a NIC with no proof is reported":                  s.unprovenNIC,
		"networking is nicIds":                             s.withoutNetworkID("nic-ids", gardener.ByNICIDs),
		"networking is empty":                              s.withoutNetworkID("empty", gardener.EmptyNetworking),
		"networking is absent":                             s.withoutNetworkID("absent", gardener.NoNetworking),
		"a 404 for one NIC does not end the clean-up":      s.nicVanishes,
		"a leaked boot volume is reported":                 s.leakedBootVolume,
		"an openstack ID blocks until it is rewritten":     s.openStackID,
		"several servers of the name block":                s.severalServers,
		"a server with no proof blocks":                    s.unprovenServer,
		"a proxy's 404 is not the server's end":            s.proxyAnswers404,
		"a release ends a clean-up that is denied":         s.releasedWhileDenied,
		"a plan agrees with its run, and check passes":     func(t *testing.T) { startShoot(t, seed, "planned").testPlanAndCheck(t) },
		"decom is down while the controller deletes":       func(t *testing.T) { startShoot(t, seed, "down").decomIsDown(t) },
		"a move of the control plane causes no cloud call": func(t *testing.T) { startShoot(t, seed, "moved").controlPlaneMoves(t) },
		"only the last point of custom steps is held":      func(t *testing.T) { startShoot(t, seed, "stepped").testCustomSteps(t, seed) },
		"a pool heals while a NIC cannot be deleted":       s.healsWhileDenied,
		"a pool heals while the workers are down":          func(t *testing.T) { startShootWith(t, seed, "idle", "starter").healsWithoutWorkers(t) },
		"a shoot is deleted while a NIC cannot be":         func(t *testing.T) { startShoot(t, seed, "denied").endsWhileDenied(t) },
		"a shoot is deleted while the workers are down":    func(t *testing.T) { startShootWith(t, seed, "ended", "starter").endsWithoutWorkers(t) },
	})

	require.Empty(t, seed.Cloud.WireCalls(stackit.CreateServer), "decom asked for a server")
	require.Empty(t, slices.DeleteFunc(seed.Cloud.WireCalls(), func(call stackit.Call) bool { return !call.Malformed && call.Account != "" }),
		"calls with an empty ID, an unknown path or unknown credentials")
}

func (s *shoot) ordinaryMachine(t *testing.T) {
	m := s.add(t, gardener.MachineSpec{Name: "ordinary"})
	require.Len(t, m.nics(), 1)
	// Without the annotation, the name makes no NIC the machine's.
	namesake := m.addNIC(m.Name, nil)
	m.delete(t)
	m.requireEndedBy(t, m.awaitRemoved(t, runs.Done, namesake), stackit.FromProvider)
	require.NotEmpty(t, m.calls(stackit.GetServer), "decom did not verify the deletion")
	require.Empty(t, m.changed())
}

func (s *shoot) migratedWithID(t *testing.T) {
	m := s.add(t, gardener.MachineSpec{Name: "migrated-1", Origin: gardener.Migrated})
	retried, neighbour := m.addNIC(m.Name, nil), m.addServer(m.Name+"0")
	elsewhere := m.cloud.AddNetwork(stackit.Network{Resource: m.Project.Resource("elsewhere")}).ID
	others := []string{
		m.addNIC(m.Name+"0", func(nic *stackit.NIC) { nic.Device = neighbour }),
		m.addNIC(m.Name+"1", nil), m.addNIC("migrated", nil), m.addNIC(strings.ToUpper(m.Name), nil),
		m.addNIC(m.Name, func(nic *stackit.NIC) { nic.Network = elsewhere }),
		m.addNIC(m.Name, func(nic *stackit.NIC) { nic.Device = neighbour }),
		m.addNIC(m.Name, func(nic *stackit.NIC) { nic.Type = "gateway" }),
	}
	m.delete(t)
	m.requireEndedBy(t, m.awaitRemoved(t, runs.Done, others...), stackit.FromProvider)
	require.ElementsMatch(t, []string{m.Port, retried}, m.changed())
}

func (s *shoot) migratedWithoutID(t *testing.T) {
	m := s.add(t, gardener.MachineSpec{Name: "no-id-1", Origin: gardener.MigratedWithoutID})
	m.addServer(m.Name + "0")
	neighbours := m.addNIC(m.Name+"0", nil)
	m.delete(t)
	run := m.awaitRemoved(t, runs.Done, neighbours)
	m.requireEndedBy(t, run, stackit.FromWire)
	recordHistory(t, "gardener", run)
	require.Equal(t, []string{m.Server, m.Port}, m.changed())
}

// slowDeletion has the NIC answer "in use" for a while even after its server is gone.
func (s *shoot) slowDeletion(name string, origin gardener.Origin) func(*testing.T) {
	return func(t *testing.T) {
		m := s.add(t, gardener.MachineSpec{Name: name, Origin: origin, Networking: gardener.ByBoth})
		release := m.cloud.HoldDeletion(m.Server)
		inUse := m.inject(stackit.Fault{Operation: stackit.DeleteNIC, Effect: stackit.Fail, Status: http.StatusConflict, Times: 2})
		m.delete(t)
		eventually(t, "the server's deletion begins", func() error {
			status := m.cloud.Server(m.Server).Status
			return expect(status == stackit.Deleting, "it is %s", status)
		})
		never(t, "decom asks for a NIC's deletion while the server lives", func() bool { return len(m.calls(stackit.DeleteNIC)) > 0 })
		require.Contains(t, m.finalizers(t), gardenerFinalizer)
		release()
		m.awaitRemoved(t, runs.Done, m.SuppliedNIC)
		require.Equal(t, 2, inUse.Hits())
	}
}

func (s *shoot) serverAlreadyGone(t *testing.T) {
	m := s.add(t, gardener.MachineSpec{Name: "gone", Origin: gardener.Migrated})
	m.cloud.EndServer(m.Server)
	m.delete(t)
	m.awaitRemoved(t, runs.Done)
	require.Equal(t, []string{m.Port}, m.changed())
}

// unprovenNIC has only its name to speak for it: the class names no network, and decom never saw the server.
func (s *shoot) unprovenNIC(t *testing.T) {
	m := s.add(t, gardener.MachineSpec{Name: "gone-unseen", Origin: gardener.Migrated, Networking: gardener.NoNetworking})
	m.cloud.EndServer(m.Server)
	m.delete(t)
	run := m.awaitRemoved(t, runs.LeftOver, m.Port)
	require.Equal(t, []string{m.Port}, run.Outcome(teardown.DeleteNICs).Leftovers)
	require.Empty(t, m.changed())
}

// withoutNetworkID leaves decom only the NICs that it saw on the server.
func (s *shoot) withoutNetworkID(name string, networking gardener.Networking) func(*testing.T) {
	return func(t *testing.T) {
		m := s.add(t, gardener.MachineSpec{Name: name, Origin: gardener.Migrated, Networking: networking})
		// However late decom looks, the server is still there to show its NICs.
		release := m.cloud.HoldDeletion(m.Server)
		m.delete(t)
		m.run.awaitRun(t, "has recorded the server", func(run runs.Run) bool { return run.Outcome(teardown.MarkDeleting).State == teardown.Done })
		release()
		var survivors []string
		if networking == gardener.ByNICIDs {
			survivors = []string{m.SuppliedNIC}
		}
		m.awaitRemoved(t, runs.Done, survivors...)
		require.Equal(t, []string{m.Port}, m.changed())
	}
}

func (s *shoot) nicVanishes(t *testing.T) {
	m := s.add(t, gardener.MachineSpec{Name: "vanishing", Origin: gardener.Migrated})
	ports := []string{m.Port, m.addNIC(m.Name, nil), m.addNIC(m.Name, nil)}
	vanished := m.inject(stackit.Fault{Operation: stackit.DeleteNIC, Effect: stackit.Vanish, Times: 1})
	m.delete(t)
	m.awaitRemoved(t, runs.Done)
	require.Equal(t, 1, vanished.Hits())
	require.ElementsMatch(t, ports, m.changed())
}

func (s *shoot) leakedBootVolume(t *testing.T) {
	m := s.add(t, gardener.MachineSpec{Name: "boot-volume", Origin: gardener.Migrated, BootVolume: true})
	m.cloud.AddVolume(stackit.Volume{Resource: m.Project.Resource("pv-data"), Server: m.Server})
	m.delete(t)
	run := m.awaitRemoved(t, runs.LeftOver)
	require.Equal(t, []string{m.BootVolume}, run.Outcome(teardown.DestroyVM).Leftovers)
	require.Equal(t, []string{m.Port}, m.changed())
}

func (s *shoot) decomIsDown(t *testing.T) {
	withID := s.add(t, gardener.MachineSpec{Name: "down-id", Origin: gardener.Migrated})
	withoutID := s.add(t, gardener.MachineSpec{Name: "down-no-id", Origin: gardener.MigratedWithoutID})
	s.decom.Kill()
	withID.delete(t)
	withoutID.delete(t)
	withID.awaitControllerDone(t)
	withoutID.awaitControllerDone(t)
	// This is what the provider leaks by itself.
	require.Equal(t, []string{withID.Port}, withID.nics())
	require.Equal(t, []string{withoutID.Port}, withoutID.nics())
	require.True(t, withoutID.cloud.Server(withoutID.Server).Exists())

	s.startDecom(t, "run")
	withID.requireEndedBy(t, withID.awaitRemoved(t, runs.Done), stackit.FromProvider)
	withoutID.requireEndedBy(t, withoutID.awaitRemoved(t, runs.Done), stackit.FromWire)
}
