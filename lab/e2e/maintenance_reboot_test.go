//go:build e2e

package e2e

import (
	"encoding/json"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/decom/decom/internal/api/v1alpha1"
	setplan "github.com/decom/decom/internal/maintenance"
	"github.com/decom/decom/internal/teardown"
	"github.com/decom/decom/lab"
	"github.com/decom/decom/lab/cloudstack"
	"github.com/decom/decom/lab/journal"
)

func testReboots(t *testing.T) {
	c := startCluster(t, lab.ClusterSpec{Name: "patched", Workers: 5, Owners: true})
	c.awaitSettled(t)
	workers := c.liveWorkers(t)
	check, err := c.AddHealthCheck(t.Context(), lab.HealthCheckSpec{})
	require.NoError(t, err)
	inOrder(t, "what cannot be done is refused up front", func(t *testing.T) { c.testRefusals(t, workers[4]) })
	inOrder(t, "a reboot waits for a budget, is proven, and is no failure", func(t *testing.T) { workers[0].testPlannedReboot(t, check) })
	inOrder(t, "nothing begins outside a window, and what has begun is finished", func(t *testing.T) { c.testWindows(t, workers[1], workers[2]) })
	inOrder(t, "a machine that does not come back stops the rest", func(t *testing.T) { c.testNoReturn(t, workers[2], workers[3]) })
	inOrder(t, "a plan finds what blocks a set only together", func(t *testing.T) { c.testSetPlan(t, workers[0], workers[1]) })
}

func (c *cluster) testRefusals(t *testing.T, volatile machine) {
	shared.Cloud.MakeVolatile(volatile.VMID)
	ownerless := c.add(t, lab.MachineSpec{Name: "ownerless"})
	window := func(cron, zone string) []v1alpha1.Window {
		return []v1alpha1.Window{{Cron: cron, Duration: metav1.Duration{Duration: time.Hour}, TimeZone: zone}}
	}
	all := &metav1.LabelSelector{}
	for name, refused := range map[string]struct {
		args  []string
		spec  v1alpha1.MaintenanceSpec
		cause string
	}{
		"empty": {[]string{"reboot", "--cluster", c.Name, "--older-than", "30d"},
			v1alpha1.MaintenanceSpec{OlderThan: &metav1.Duration{Duration: 720 * time.Hour}}, "the selection is empty"},
		"cron": {[]string{"reboot", volatile.Name, "--window", "0 25 * * * 1h"}, v1alpha1.MaintenanceSpec{Selector: all, Windows: window("0 25 * * *", "")}, "has a bad cron text"},
		"zone": {[]string{"reboot", volatile.Name, "--window", "0 2 * * * 1h Europe/Berlim"},
			v1alpha1.MaintenanceSpec{Selector: all, Windows: window("0 2 * * *", "Europe/Berlim")}, `unknown time zone "Europe/Berlim"`},
		"ownerless": {[]string{"replace", ownerless.Name}, v1alpha1.MaintenanceSpec{Action: v1alpha1.Replace, Machines: []string{ownerless.Name}}, "it has no owner"},
		"wiped":     {[]string{"reboot", volatile.Name, ownerless.Name}, v1alpha1.MaintenanceSpec{Machines: []string{volatile.Name, ownerless.Name}}, "would wipe its disk"},
		"only-plane": {[]string{"reboot", c.ControlPlane(1).Name}, v1alpha1.MaintenanceSpec{Machines: []string{c.ControlPlane(1).Name}},
			"the cluster's API would be down meanwhile"},
	} {
		result := decom(t, append(refused.args, "-n", c.Namespace, "--yes")...)
		require.NotZero(t, result.ExitCode, name)
		require.Contains(t, result.Stderr, refused.cause, name)

		object := &v1alpha1.Maintenance{ObjectMeta: metav1.ObjectMeta{Namespace: c.Namespace, Name: name}, Spec: refused.spec}
		if object.Spec.ClusterName = c.Name; object.Spec.Action == "" {
			object.Spec.Action = v1alpha1.Reboot
		}
		require.NoError(t, management.Create(t.Context(), object))
		c.maintenanceNamed(t, name).await(t, v1alpha1.MaintenanceRefused, refused.cause)
	}
	var made v1alpha1.MaintenanceList
	require.NoError(t, management.List(t.Context(), &made, client.InNamespace(c.Namespace)))
	require.Len(t, made.Items, 6, "the commands have created none")

	wiped := c.maintenanceNamed(t, "wiped")
	for change, refusal := range map[string]string{
		`{"machines":["another"]}`: "cannot change", `{"selector":{}}`: "the selection cannot change", `{"action":"Replace"}`: "cannot change",
		`{"machines":null}`: "the selection is empty", `{"maxUnavailable":0}`: "maxUnavailable", `{"machineTimeout":"1d"}`: "machineTimeout",
	} {
		require.ErrorContains(t, management.Patch(t.Context(), wiped.DeepCopy(), mergePatch(`{"spec":%s}`, change)), refusal)
	}
	require.False(t, volatile.touched() || ownerless.touched())
	require.NoError(t, management.DeleteAllOf(t.Context(), &v1alpha1.Maintenance{}, client.InNamespace(c.Namespace)))
	ownerless.delete(t)
	ownerless.awaitRemoved(t)
	c.requireUnmarked(t)
}

func (m machine) testPlannedReboot(t *testing.T, check *clusterv1.MachineHealthCheck) {
	c, bootID, relax := m.cluster, m.bootID(t), m.protect(t)
	planned := decom(t, "reboot", "-n", c.Namespace, m.Name, "--dry-run")
	require.Equal(t, 3, planned.ExitCode, planned.Stderr)
	require.Contains(t, planned.Stdout, "blocked at drain")

	job := m.inject(t, cloudstack.Fault{Command: rebootCommand, Effect: cloudstack.HoldJob})
	mt := c.maintain(t, "budgeted", "reboot", m.Name)
	mt.await(t, v1alpha1.MaintenanceBlocked, m.Name, "budget")
	m.requirePodAndVMStay(t)
	m.recordOpen(t, "planned-drain")
	relax(t)
	awaitSignal(t, "the reboot is asked for", job.Hit())
	require.Len(t, m.events(journal.PodGone), 1)

	// The health check takes a Node that is silent for 2 s for failed, and looks every 15 s.
	require.NoError(t, m.SetReachable(t.Context(), false))
	for silent := time.Now(); time.Since(silent) < 20*time.Second; time.Sleep(pollInterval) {
		require.False(t, m.handedOver(t))
	}
	require.NoError(t, management.Get(t.Context(), client.ObjectKeyFromObject(check), check))
	require.EqualValues(t, 4, *check.Status.ExpectedMachines, "the health check has looked, and passed over one")
	require.NoError(t, m.SetReachable(t.Context(), true))
	never(t, "a Ready Node under its old boot ID counts as rebooted", func() bool { return mt.read(t) != nil || mt.Status.Done > 0 })

	job.Clear()
	mt.await(t, v1alpha1.MaintenanceDone, "rebooted 1 machine")
	require.NotEqual(t, bootID, m.bootID(t))
	require.Equal(t, []string{rebootCommand}, m.restarts())
	require.False(t, m.handedOver(t))
	recordHistory(t, "rebooted-worker", m.awaitClosed(t))
	m.requireNoMarks(t)
	c.requireUnmarked(t)
}

func (c *cluster) testWindows(t *testing.T, first, second machine) {
	const zone = "Asia/Kolkata"
	location, err := time.LoadLocation(zone)
	require.NoError(t, err)
	opens := time.Now().Add(-time.Hour).In(location).Truncate(time.Minute)
	cron := fmt.Sprintf("%d %d * * *", opens.Minute(), opens.Hour())
	lasting := func(mt maintenance, duration string) {
		patch(t, mt.Maintenance, `{"spec":{"windows":[{"cron":%q,"duration":%q,"timeZone":%q}]}}`, cron, duration, zone)
	}
	stops := map[string]func(){first.Name: first.addSlowPod(t), second.Name: second.addSlowPod(t)}
	mt := c.maintain(t, "nightly", "reboot", first.Name, second.Name, "--window", cron+" 30m "+zone)
	mt.await(t, v1alpha1.MaintenanceWaiting, "the next window opens", "IST")
	require.True(t, mt.Status.NextWindow.Equal(new(metav1.NewTime(opens.Add(24*time.Hour)))), mt.Status.NextWindow)
	never(t, "a machine is begun", func() bool { return first.touched() || second.touched() })

	lasting(mt, "2h")
	mt.await(t, v1alpha1.MaintenanceRunning, "under way")
	if mt.Status.UnderWay[0] == second.Name {
		first, second = second, first
	}
	first.awaitEvent(t, journal.PodDeletionBegan)
	lasting(mt, "30m")
	stops[first.Name]()
	mt.await(t, v1alpha1.MaintenanceWaiting, "the next window opens")
	require.EqualValues(t, 1, mt.Status.Done)
	require.Equal(t, []string{rebootCommand}, first.restarts())
	require.Subset(t, mt.columns(t), map[string]string{
		"Cluster": c.Name, "Action": "Reboot", "Phase": "Waiting", "Done": "1", "Total": "2", "Message": mt.Status.Message,
		"Next window": opens.Add(24 * time.Hour).UTC().Format(time.RFC3339),
	})
	second.requireUntouched(t)
	recordHistory(t, "open-maintenance", mt.run())

	lasting(mt, "2h")
	stops[second.Name]()
	mt.await(t, v1alpha1.MaintenanceDone, "rebooted 2 machines")
	c.requireUnmarked(t)
}

func (c *cluster) testNoReturn(t *testing.T, one, other machine) {
	one.BreakAtNextBoot()
	other.BreakAtNextBoot()
	before := map[string]int{one.Name: len(one.restarts()), other.Name: len(other.restarts())}
	mt := c.maintain(t, "bad-kernel", "reboot", one.Name, other.Name, "--machine-timeout", "8s")
	mt.await(t, v1alpha1.MaintenanceFailed, "it did not come back: waited 8s for its Node to be Ready", "That stops the other 1 machine")
	if mt.Status.Machine(other.target.UID).Phase == v1alpha1.MachineFailed {
		one, other = other, one
	}
	// The health check has it replaced.
	one.awaitEvent(t, journal.VMDestroyed)
	require.Len(t, one.restarts(), before[one.Name]+1)
	require.Len(t, other.restarts(), before[other.Name])
	c.requireUnmarked(t)
}

func (c *cluster) testSetPlan(t *testing.T, one, other machine) {
	for _, m := range []machine{one, other} {
		m.addPods(t, lab.PodSpec{App: "pair"})
	}
	_, err := c.AddBudget(t.Context(), "pair", 1)
	require.NoError(t, err)
	eventually(t, "one machine alone could go", func() error {
		alone := decom(t, "plan", "-n", c.Namespace, one.Name)
		return expect(alone.ExitCode == 0, "%s", alone.Stdout)
	})
	both := decom(t, "plan", "-n", c.Namespace, one.Name, other.Name)
	require.Equal(t, 3, both.ExitCode, both.Stderr)
	require.Regexp(t, `Together: +disruption budget default/pair allows 1 eviction and has 2 Pods`, both.Stdout)

	defer other.annotate(t, foreignDrainHook)()
	var plan setplan.SetPlan
	whole := decom(t, "plan", "-n", c.Namespace, "-l", everyWorker, "-o", "json")
	require.NoError(t, json.Unmarshal([]byte(whole.Stdout), &plan), whole.Stderr)
	require.Len(t, plan.Machines, 5)
	require.Len(t, plan.Together, 1)
	blocked := slices.DeleteFunc(plan.Machines, func(own teardown.Plan) bool { return own.FirstBlocked() == nil })
	require.Len(t, blocked, 1)
	require.Equal(t, teardown.ReasonForeignHook, blocked[0].FirstBlocked().Blocker.Reason)
}
