package cli

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/decom/decom/internal/runs"
	"github.com/decom/decom/internal/teardown"
)

func serveFleet(t *testing.T, k *fakeKubernetes, more ...string) {
	serveKubernetes(t, k, append(more,
		machineObject("prod", "demo-cp-x7k2p", "ip-10-0-0-1.internal", "aws:///eu-west-1a/i-0abc"),
		machineObject("prod", "demo-md-aaaa1", "node-a", "cloudstack:///4F2A-B1"), machineObject("prod", "demo-md-aaaa2", "", ""),
		machineObject("staging", "try-cp-1", "", ""))...)
}

func TestASlipGetsTheCommandThatWasMeantAndChangesNothing(t *testing.T) {
	k := &fakeKubernetes{}
	serveFleet(t, k)
	serveTemporal(t, runOf("removed-7", runs.Done, teardown.Did(teardown.Decom, "recorded VM vm-77 with 1 NIC")))
	const meant = "-n prod demo-cp-x7k2p"
	for line, want := range map[string]string{
		"status -n prod ip-10-0-0-1.internal -w": "ip-10-0-0-1.internal is the Node of Machine prod/demo-cp-x7k2p. Fix: run `decom status " + meant + " --watch`",
		"history i-0abc":                         "i-0abc is the VM of Machine prod/demo-cp-x7k2p. Fix: run `decom history " + meant + "`",
		"plan demo-cp-x7k2p -o json":             "there is Machine prod/demo-cp-x7k2p. Fix: run `decom plan " + meant + " --output json`",
		"release -n prod demo-cp-x7kp2":          "has a similar name. Fix: run `decom release " + meant + "`",
		"pause -n prod demo-cp":                  "Fix: run `decom pause " + meant + "`",
		"resume -n prod try-cp-1":                "Fix: run `decom resume -n staging try-cp-1`",
		"skip node-a drain --reason it's":        "Fix: run `decom skip -n prod demo-md-aaaa1 drain --reason 'it'\\''s'`",
		"retry -n prod demo-md-aaaa3":            "`decom retry -n prod demo-md-aaaa1` or `decom retry -n prod demo-md-aaaa2`",
		"approve -n prdo demo-cp-x7k2p":          "there is no namespace prdo; there is Machine prod/demo-cp-x7k2p. Fix: run `decom approve " + meant + "`",
		"history removed-7":                      "there is the run of Machine prod/removed-7. Fix: run `decom history -n prod removed-7`",
		"status vm-77":                           "vm-77 is named in the run of Machine prod/removed-7",
		"status -n prod demo":                    "nor a run of one. Fix: check the name and -n",
		"release -n prod removed-8":              "there is no Machine prod/removed-8. Fix: check the name",
	} {
		assert.Contains(t, fails(t, exitFailed, line), want)
	}
	for _, arg := range []string{"aws:///eu-west-1a/i-0abc", "eu-west-1a/i-0abc", "node/ip-10-0-0-1.internal", "prod/demo-cp-x7k2p", "DEMO-CP-X7K2P"} {
		assert.Contains(t, fails(t, exitUsage, "release "+arg), "Fix: run `decom release "+meant+"`")
	}
	assert.Contains(t, fails(t, exitUsage, "plan 4F2A-B1"), "is the VM of Machine prod/demo-md-aaaa1")
	assert.Empty(t, k.written())
}

func TestAPointerDoesWithoutWhatItCannotRead(t *testing.T) {
	serveFleet(t, &fakeKubernetes{namespaced: true})
	assert.Contains(t, fails(t, exitFailed, "plan -n prod node-a"), "`decom plan -n prod demo-md-aaaa1`")
	assert.Equal(t, "decom: there is no Machine prod/try-cp-1. Fix: check the name and -n\n", fails(t, exitFailed, "plan -n prod try-cp-1"))

	isolate(t)
	serveTemporal(t, runOf("removed-7", runs.Done))
	stderr := fails(t, exitFailed, "status -n prod removed-8")
	assert.Contains(t, stderr, "could not ask the management cluster")
	assert.Contains(t, stderr, "`decom status -n prod removed-7`")
}

func TestAnUnknownNamespaceIsAnErrorUnlessARunOutlivedIt(t *testing.T) {
	k := &fakeKubernetes{}
	serveFleet(t, k)
	old := runOf("cp-1", runs.Done)
	old.Machine.Namespace = "retired"
	old.WorkflowID = old.Machine.WorkflowID()
	serveTemporal(t, old)
	for _, line := range []string{"list", "status", "status x", "history x", "plan x", "release x", "pause x", "uninstall --yes", "uninstall --dry-run"} {
		assert.Equal(t, "decom: there is no namespace stagign. Fix: use -n staging\n", fails(t, exitFailed, line+" -n stagign"))
	}
	var stdout, stderr strings.Builder
	assert.Equal(t, exitFailed, Main([]string{"check", "-n", "stagign"}, &stdout, &stderr))
	assert.Regexp(t, "failed +management-api +there is no namespace stagign", stdout.String())
	assert.Empty(t, k.written())

	assert.Contains(t, succeeds(t, "list -n retired"), "cp-1")
	assert.Contains(t, succeeds(t, "list -n retired --blocked"), "No run matches")
	assert.Contains(t, succeeds(t, "list -n staging"), "No runs")
	assert.Contains(t, fails(t, exitFailed, "status -n retired x"), "found neither a Machine retired/x")
}

func TestAMachineWithNoRunHereNamesTheInstallationThatServesIt(t *testing.T) {
	serveFleet(t, &fakeKubernetes{}, fmt.Sprintf(`{apiVersion: coordination.k8s.io/v1, kind: Lease, metadata: {namespace: prod, name: decom-claim-demo,
  annotations: {decom.dev/claim: %q}}}`, `{"cluster":{"cluster":"demo"},"holder":{"cluster":"uid-kube-system","namespace":"decom-system","temporal":"blue"}}`))
	serveTemporal(t)
	for _, verb := range []string{"status", "history", "pause"} {
		stderr := fails(t, exitFailed, verb+" -n prod demo-cp-x7k2p")
		assert.Contains(t, stderr, "cluster prod/demo is served by the decom in namespace decom-system, with Temporal namespace blue")
		assert.Contains(t, stderr, "--temporal-namespace blue")
	}
	assert.Contains(t, fails(t, exitFailed, "status -n prod demo-cp-x7k2p --temporal-namespace blue"), "decom does not hold it")
}

func TestTheTablePutsBlockedRunsFirstAndTheJSONTheNewest(t *testing.T) {
	isolate(t)
	blocked, paused, newest := blockedBy("a budget"), runOf("paused-1", runs.Running), runOf("newest", runs.Running)
	paused.Paused, paused.Started, newest.Started = true, noon.Add(time.Minute), noon.Add(time.Hour)
	serveTemporal(t, blocked, paused, newest)
	t.Setenv("DECOM_NAMESPACE", "staging")
	assert.Contains(t, succeeds(t, "list"), "No runs")
	for _, line := range []string{"list -A", "list --all-namespaces -n other"} {
		assert.Regexp(t, `(?s)cp-1.*paused-1.*newest`, succeeds(t, line))
	}
	var all []runs.Run
	require.NoError(t, json.Unmarshal([]byte(succeeds(t, "list -A -o json")), &all))
	require.Len(t, all, 3)
	assert.Equal(t, []runs.State{runs.Running, runs.Paused, runs.Blocked}, []runs.State{all[0].State, all[1].State, all[2].State})
}
