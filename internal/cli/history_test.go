package cli

import (
	"encoding/json"
	"io"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/decom/decom/internal/runs"
	"github.com/decom/decom/internal/teardown"
)

// withReceipt is a closed run that ended some days after noon.
func withReceipt(name, vm string, days int) runs.Run {
	run := runOf(name, runs.Done, teardown.Did(teardown.Decom, "recorded the machine"))
	run.Finished = run.Finished.AddDate(0, 0, days)
	gone := func(id string, by teardown.Actor) teardown.Resource {
		return teardown.Resource{ID: id, State: teardown.Gone, RemovedBy: by, SeenGone: run.Finished}
	}
	root := gone("root-of-"+vm, teardown.Decom)
	root.Root, root.WithVM = true, true
	run.Receipt = &teardown.Receipt{
		Version: 1, WorkflowID: run.WorkflowID, RunID: run.RunID, Started: run.Started, Finished: run.Finished,
		Machine: teardown.Description{Target: run.Machine, Node: "node-of-" + name, ProviderID: "aws:///eu-west-1a/" + vm, VMID: vm},
		Cause:   teardown.RunCause{Kind: teardown.ByRollout, Owner: "MachineDeployment md", Reason: "new image", ReasonFrom: "MachineDeployment md"},
		Resources: teardown.Resources{
			VM: new(gone(vm, teardown.Decom)), Disks: []teardown.Resource{root, {ID: "pv-1", State: teardown.Kept}},
			NICs: []teardown.Resource{gone("nic-1", teardown.Native)},
		},
	}
	return run
}

func exported(t *testing.T, line string) (names []string) {
	t.Helper()
	for text := range strings.Lines(succeeds(t, line+" -o jsonl")) {
		var receipt teardown.Receipt
		require.NoError(t, json.Unmarshal([]byte(text), &receipt), text)
		names = append(names, receipt.Machine.Name)
	}
	return names
}

func TestAHistoryIsFoundByAnyNameOfItsMachine(t *testing.T) {
	serveFleet(t, &fakeKubernetes{})
	serveTemporal(t, withReceipt("first", "i-1", 0), withReceipt("second", "i-12", 0),
		runOf("older", runs.Done, teardown.Did(teardown.Decom, "recorded VM vm-77 with 1 NIC")))
	for _, name := range []string{"-n prod first", "i-1", "I-1", "aws:///eu-west-1a/i-1", "node-of-first", "node/node-of-first", "-n prod i-1"} {
		assert.Equal(t, []string{"first"}, exported(t, "history "+name), name)
	}
	assert.Equal(t, []string{"older"}, exported(t, "history vm-77"))
	assert.Contains(t, fails(t, exitFailed, "history -n staging i-1"), "Fix:")
}

func TestAnExportHasTheReceiptsOfItsPeriod(t *testing.T) {
	serveFleet(t, &fakeKubernetes{})
	observed := runOf("observed", runs.Done)
	observed.Observed = true
	serveTemporal(t, runOf("open", runs.Running), withReceipt("third", "i-3", 2), withReceipt("second", "i-2", 1), withReceipt("first", "i-1", 0), observed)
	for period, want := range map[string][]string{
		"--since 2030-01-01":                    {"third", "second", "first"},
		"--since 2030-01-02 --until 2030-01-03": {"second"},
		"--since 2030-01-03T14:00:00+02:00":     {"third"},
		"--since 2030-01-03T14:00:00Z":          nil,
		"--since 2030-01-01 -n staging":         nil,
		"--since 2030-01-02 i-1":                nil,
	} {
		assert.Equal(t, want, exported(t, "history "+period), period)
	}
	for line, want := range map[string]string{
		"history":                   "or else --since",
		"history --since tuesday":   "give a date such as",
		"history --since 1d -o xml": "jsonl",
		"history --since 2030-01-02 --until 2030-01-01": "--until must be later",
	} {
		assert.Contains(t, fails(t, exitUsage, line), want)
	}
}

func TestAnAgeCountsBackFromNow(t *testing.T) {
	var since pointInTime
	earliest := time.Now().Add(-30 * 24 * time.Hour)
	require.NoError(t, since.Set("30d"))
	assert.WithinRange(t, since.Time, earliest, time.Now().Add(-30*24*time.Hour))
}

func TestStatusLinksToTheRunWhereTheUIHasAnAddress(t *testing.T) {
	serveFleet(t, &fakeKubernetes{})
	serveTemporal(t, withReceipt("first", "i-1", 0))
	assert.NotContains(t, succeeds(t, "status -n prod first"), "Link:")
	for _, line := range []string{"status -n prod first", "status -n prod first --watch", "status -n prod first -o json"} {
		assert.Contains(t, succeeds(t, line+" --ui-address https://ui.example/"), "https://ui.example/namespaces/default/workflows/machine", line)
	}
}

func TestReceiptsAndAftermathsMatchTheirGoldenFiles(t *testing.T) {
	removed, observed := withReceipt("worker-1", "i-1", 0), runOf("cp-1", runs.Observed, teardown.Did("", "would record VM i-2"))
	observed.Observed, observed.Aftermath = true, &teardown.Aftermath{
		Read: noon.Add(time.Minute), Order: teardown.MemberFirst, Leftovers: []string{"nic-2"}, NotSeen: []string{"its disks: the cloud throttles"},
		Resources: teardown.Resources{
			VM:   &teardown.Resource{ID: "i-2", State: teardown.Gone, RemovedBy: teardown.Native, SeenGone: noon.Add(time.Minute)},
			NICs: []teardown.Resource{{ID: "nic-2", State: teardown.Remains}},
		},
	}
	matchGoldenFiles(t, map[string]func(io.Writer) error{
		"receipt.txt":         func(out io.Writer) error { return writeRun(out, removed, noon) },
		"receipt.json":        func(out io.Writer) error { return writeJSON(out, removed.Receipt) },
		"aftermath.txt":       func(out io.Writer) error { return writeRun(out, observed, noon) },
		"history-receipt.txt": func(out io.Writer) error { return writeHistory(out, []runs.Run{removed, observed}) },
	})
}
