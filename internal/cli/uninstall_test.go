package cli

import (
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/decom/decom/internal/runs"
	"github.com/decom/decom/internal/teardown"
)

func TestStopAndUninstallRefuseWhatCouldBeAMistake(t *testing.T) {
	isolate(t)
	assert.Contains(t, fails(t, 2, "stop"), "needs a --reason")
	assert.Contains(t, fails(t, 2, "stop --reason why -n prod"), "for the whole installation")
	assert.Contains(t, fails(t, 2, "start -n prod"), "for the whole installation")

	root := newRoot(new(bool))
	root.SetArgs([]string{"uninstall"})
	root.SetIn(strings.NewReader("yes\n"))
	assert.ErrorContains(t, root.ExecuteContext(t.Context()), "not a terminal. Fix: pass --yes")
}

func TestOnlyAYesAgrees(t *testing.T) {
	for want, answers := range map[bool][]string{true: {"y\n", " YES\r\n"}, false: {"\n", "", "no\ny\n", "yesterday\n"}} {
		for _, answer := range answers {
			assert.Equal(t, want, agrees(t.Context(), strings.NewReader(answer), io.Discard, "?"), answer)
		}
	}
}

func TestTheQuestionNamesTheControlPlanesThatLoseTheirGuard(t *testing.T) {
	named := func(name string) teardown.Target { return teardown.Target{Namespace: "prod", Name: name} }
	assert.Equal(t, `This stops decom, and takes its marks off 3 Machines in all namespaces at https://management.example.
These deletions go on at once: prod/worker-1.
These control planes go at once, WITHOUT decom's quorum guard: prod/cp-2.
Uninstall? [y/N] `, uninstallQuestion("https://management.example", "", []teardown.Machine{
		{Target: named("cp-1"), ControlPlane: true},
		{Target: named("cp-2"), ControlPlane: true, DeletedAt: time.Now()},
		{Target: named("worker-1"), DeletedAt: time.Now()},
	}, nil))
}

func TestTheConfigurationIsFoundByFlagOrVariable(t *testing.T) {
	isolate(t)
	path := filepath.Join(t.TempDir(), "decom.yaml")
	require.NoError(t, os.WriteFile(path, []byte("providerGrace: 5\n"), 0o600))
	assert.Contains(t, fails(t, 2, "worker --config "+path), `:1: providerGrace "5"`)
	t.Setenv("DECOM_CONFIG", path)
	assert.Contains(t, fails(t, 2, "starter"), `:1: providerGrace "5"`)
}

var ownSchedule = runs.ScheduleID(teardown.Installation{Cluster: "uid-kube-system", Namespace: "decom-system"}.Queue("blue"))

func TestADryRunSaysAllAndChangesNothing(t *testing.T) {
	k := &fakeKubernetes{}
	serveKubernetes(t, k,
		`{apiVersion: `+capiVersion+`, kind: Machine, spec: {clusterName: demo}, metadata: {namespace: prod, name: cp-1, uid: uid, deletionTimestamp: "2030-01-01T00:00:00Z",
  labels: {cluster.x-k8s.io/control-plane: ""}, annotations: {pre-drain.delete.hook.machine.cluster.x-k8s.io/decom: decom}}}`,
		`{apiVersion: coordination.k8s.io/v1, kind: Lease, metadata: {namespace: prod, name: decom-slot-demo}, spec: {holderIdentity: "machine:prod:cp-1:uid"}}`,
		`{apiVersion: `+capiVersion+`, kind: MachineHealthCheck, metadata: {namespace: prod, name: workers},
  spec: {clusterName: demo, remediation: {templateRef: {apiVersion: decom.dev/v1alpha1, kind: MachineRemediationTemplate, name: reboot}}}}`)
	temporal := serveTemporal(t)
	temporal.setSchedules(ownSchedule)
	report := succeeds(t, "uninstall --dry-run --task-queue blue")
	matchGoldenFiles(t, map[string]func(io.Writer) error{"uninstall-dry-run.txt": func(out io.Writer) error {
		_, err := io.WriteString(out, report)
		return err
	}})
	assert.Empty(t, k.written())
	assert.Equal(t, []string{ownSchedule}, temporal.setSchedules())
}

func TestAnUninstallDeletesItsSchedulesIfTemporalAnswers(t *testing.T) {
	k := &fakeKubernetes{}
	serveKubernetes(t, k)
	assert.Contains(t, succeeds(t, "uninstall --yes --task-queue blue"), "Fix: run `temporal schedule delete --schedule-id "+ownSchedule+" --namespace default`")
	assert.Equal(t, []string{"POST /api/v1/namespaces/decom-system/configmaps"}, k.written())

	temporal := serveTemporal(t)
	temporal.setSchedules(ownSchedule, "decom-sweep:blue", "decom-sweep:green")
	assert.Contains(t, succeeds(t, "uninstall --yes --task-queue blue"), "Deleted the sweep's Schedule "+ownSchedule)
	assert.Equal(t, []string{"decom-sweep:green"}, temporal.setSchedules())
}
