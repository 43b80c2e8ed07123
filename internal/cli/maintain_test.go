package cli

import (
	"errors"
	"io"
	"strings"
	"testing"
	"time"

	"github.com/spf13/cobra"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/decom/decom/internal/api/v1alpha1"
	"github.com/decom/decom/internal/maintenance"
	"github.com/decom/decom/internal/runs"
	"github.com/decom/decom/internal/teardown"
)

func TestReplaceAndRebootNameAMistakeOnTheCommandLine(t *testing.T) {
	for mistake, args := range map[string][]string{
		"the selection is empty":     {"replace", "--cluster", "prod"},
		"--selector is empty":        {"replace", "--cluster", "prod", "--older-than", "1d", "-l", ""},
		"--selector is not valid":    {"replace", "--cluster", "prod", "-l", "a b"},
		"goes with no name":          {"reboot", "w-1", "--all"},
		"give a duration such as":    {"reboot", "--cluster", "prod", "--older-than", "30"},
		"must be at least 1":         {"reboot", "w-1", "--max-unavailable", "0"},
		"a duration and a zone":      {"reboot", "w-1", "--window", "0 2 * * 6"},
		"has a bad cron text":        {"reboot", "w-1", "--window", "2 * * 6 4h"},
		`unknown time zone "Berlin"`: {"reboot", "w-1", "--window", "0 2 * * 6 4h Berlin"},
		"has nothing to wait for":    {"reboot", "w-1", "--wait", "-o", "yaml"},
		"reboot asks first":          {"reboot", "w-1"},
		"is not yaml or json":        {"replace", "w-1", "-o", "text"},
	} {
		var stderr strings.Builder
		assert.Equal(t, exitUsage, Main(args, io.Discard, &stderr), mistake)
		assert.Contains(t, stderr.String(), mistake)
	}
}

func TestASelectorReadsAsInKubectl(t *testing.T) {
	command := &cobra.Command{}
	s := addSelectionFlags(command)
	require.NoError(t, command.ParseFlags([]string{"-l", "pool!=gpu,zone in (a,b),!spot,tier=web", "--older-than", "2w"}))
	spec, err := s.parse(command, []string{"machine/w-1"})
	require.NoError(t, err)
	assert.Equal(t, "pool notin (gpu),!spot,tier=web,zone in (a,b)", metav1.FormatLabelSelector(spec.Selector))
	assert.Equal(t, 14*24*time.Hour, spec.OlderThan.Duration)
	assert.Equal(t, []string{"w-1"}, spec.Machines)
}

func TestSetsMatchTheirGoldenFiles(t *testing.T) {
	worker := func(name string, outdated bool) teardown.Machine {
		return teardown.Machine{Target: teardown.Target{Namespace: "prod", Name: name, Cluster: "demo"}, TopOwner: "MachineDeployment md-0", Outdated: outdated, Available: true}
	}
	part := func(run runs.Run, name, maintenance string) runs.Run {
		run.Machine.Name, run.Maintenance, run.About = name, maintenance, teardown.About{Role: "worker", Owner: "MachineDeployment md-0", Rollout: maintenance == ""}
		return run
	}
	done := runOf("", runs.Done)
	all := []runs.Run{part(done, "w-1", ""), part(blockedBy("cannot evict Pod shop/db-0"), "w-2", ""), part(done, "w-7", "kernel"), runOf("cp-1", runs.Done)}
	kernel := v1alpha1.Maintenance{
		ObjectMeta: metav1.ObjectMeta{Namespace: "prod", Name: "kernel", CreationTimestamp: metav1.NewTime(noon)},
		Spec:       v1alpha1.MaintenanceSpec{ClusterName: "demo", Action: v1alpha1.Reboot, MaxUnavailable: 2, Reason: "kernel patch"},
		Status: v1alpha1.MaintenanceStatus{Phase: v1alpha1.MaintenanceWaiting, Message: "the next window opens at Sat 2030-01-05 02:00 CET", Done: 1, Total: 2,
			Machines: []v1alpha1.MaintainedMachine{{Name: "w-7", UID: "7", Phase: v1alpha1.MachineDone, Message: "back from a soft reboot"}, {Name: "w-8", UID: "8", Phase: v1alpha1.MachineWaiting}}},
	}
	var err error
	kernel.Spec.Windows, err = parseWindowFlags([]string{" 0 2 * * 6  4h Europe/Berlin"})
	require.NoError(t, err)
	machines := []teardown.Machine{worker("w-2", true), worker("w-3", true), worker("w-4", false)}
	blocked, free := blockedPlan(), teardown.Plan{}
	blocked.Machine.Name = "w-2"
	plan := maintenance.SetPlan{Machines: []teardown.Plan{blocked, free}, Together: []teardown.Blocker{{What: "budget shop/web allows 1 eviction and has 2 Pods", Fix: "give it room"}}}
	matchGoldenFiles(t, map[string]func(io.Writer) error{
		"list-batches.txt": func(out io.Writer) error {
			return writeRuns(out, []batch{maintenanceBatch(kernel), rolloutBatch(all[0], all, machines)}, all, noon.Add(time.Hour))
		},
		"plan-set.txt": func(out io.Writer) error {
			return writeSetPlan(out, maintenance.Set{Selected: machines[:2], Cluster: machines}, plan, describeSpec(kernel.Spec, noon))
		},
		"wait.txt": func(out io.Writer) error {
			shown := progress{}
			return errors.Join(shown.write(out, kernel.Status, noon), shown.write(out, kernel.Status, noon.Add(time.Second)))
		},
	})
}
