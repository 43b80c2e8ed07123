package cli

import (
	"cmp"
	"encoding/json"
	"errors"
	"io"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/decom/decom/internal/check"
	"github.com/decom/decom/internal/teardown"
)

func blockedPlan() teardown.Plan {
	plan := teardown.NewPlan(teardown.Request{Machine: teardown.Target{Namespace: "prod", Name: "cp-1", UID: "uid", Cluster: "demo"}, Trigger: teardown.Deletion})
	for i, outcome := range []teardown.Outcome{
		teardown.Did(teardown.Decom, "would take the control plane's slot, record VM vm-1 (on) with 1 NIC, pause CloudStackMachine prod/cp-1"),
		teardown.Did(teardown.Decom, "would take it out of load balancer rule-1"),
		teardown.Skip("the Machine is already deleting"),
		{State: teardown.Blocked, Actor: teardown.Decom, Summary: "would cordon Node cp-1, evict 2 Pods in 2 waves, release decom's pre-drain hook", Blocker: &teardown.Blocker{
			Reason: teardown.ReasonEviction, What: "cannot evict Pod shop/db-0 (disruption budget shop/db needs 2 healthy Pods and has 2)", Fix: "relax the budget",
		}},
		teardown.Did(teardown.Decom, "would move etcd's leadership away, remove member a1, release decom's pre-terminate hook"),
		teardown.Did(teardown.Decom, "would destroy VM vm-1 with 1 data disk of its own"),
		teardown.Did(teardown.Native, "would confirm that no NIC of the machine's remains"),
		teardown.Did(teardown.Decom, "would confirm that etcd no longer lists member a1"),
	} {
		outcome.Step = plan.Steps[i].Step
		plan.Steps[i] = outcome
	}
	plan.VM = &teardown.VMFacts{ID: "vm-1", Power: teardown.PowerOn, NICs: []string{"nic-1"}, Disks: []string{"disk-1"}, KeptDisks: []string{"disk-2"}}
	plan.Balancers, plan.Turn = []teardown.PoolFacts{{ID: "rule-1", Attached: true, Others: 2}}, &teardown.TurnFacts{}
	plan.Etcd = &teardown.EtcdFacts{Cluster: "e7", Member: "a1", Voters: 3, HealthyOthers: 2, Needed: 2, Members: []teardown.MemberFacts{
		{ID: "a1", Name: "cp-1", Health: teardown.Healthy, Leader: true}, {ID: "b2", Name: "cp-2", Health: teardown.Healthy}, {ID: "c3", Name: "cp-3", Health: teardown.Healthy},
	}}
	plan.Drain = &teardown.DrainFacts{
		Node: "cp-1", Staying: []string{"kube-system/etcd-cp-1"}, Volumes: []string{"pv-db-0"},
		Waves:   []teardown.Wave{{Evict: []string{"shop/web-1"}, Await: []string{"shop/report"}}, {Evict: []string{"shop/db-0"}}},
		Budgets: []teardown.Budget{{Name: "shop/db", Pods: []string{"shop/db-0"}, Healthy: 2, Needed: 2, Blocks: true}},
	}
	return plan
}

func TestPlanAndCheckMatchTheirGoldenFiles(t *testing.T) {
	abandoned := blockedPlan()
	abandoned.Abandon("an operator released the Machine")
	findings := []check.Finding{
		check.Pass(check.Temporal, "temporal:7233 answers"),
		check.Fail(check.Workers, errors.New("no worker polls. Fix: start one")),
		{Cluster: "prod/demo", Check: check.Balancer, Result: check.Warning, Detail: "it checks only the port", Fix: "check /readyz"},
	}
	matchGoldenFiles(t, map[string]func(io.Writer) error{
		"plan.txt":           func(out io.Writer) error { return writePlan(out, blockedPlan()) },
		"plan.json":          func(out io.Writer) error { return writeJSON(out, blockedPlan()) },
		"plan-abandoned.txt": func(out io.Writer) error { return writePlan(out, abandoned) },
		"check.json":         func(out io.Writer) error { return writeJSON(out, findings) },
		"check.txt": func(out io.Writer) error {
			return cmp.Or(writeFindings(out, findings[:2]), writeFindings(out, findings[2:]), writeTally(out, findings))
		},
	})
}

func TestAPlanOrAFindingCannotControlTheTerminal(t *testing.T) {
	const hostile = "a\x1bb\rc\nd"
	plan := blockedPlan()
	plan.Etcd.Members[0].Name, plan.Notes = hostile, []string{hostile}
	var out strings.Builder
	require.NoError(t, writePlan(&out, plan))
	require.NoError(t, writeFindings(&out, []check.Finding{{Cluster: hostile, Detail: hostile, Fix: hostile}}))
	assert.Equal(t, 5, strings.Count(out.String(), "a b c d"))
}

func TestPlanAndCheckNameAMistakeOnTheCommandLine(t *testing.T) {
	isolate(t)
	for line, want := range map[string]string{
		"plan":                         "the name of a Machine",
		"plan prod/cp-1":               "give its namespace with -n",
		"plan cp-1 -o yaml":            `--output "yaml"`,
		"check --timeout 0s":           "longer than zero",
		"check -o yaml":                `--output "yaml"`,
		"check --fail-open-after soon": `--fail-open-after "soon"`,
	} {
		assert.Contains(t, fails(t, exitUsage, line), want)
	}
}

func TestCheckReportsEverySystemThatIsAway(t *testing.T) {
	isolate(t)
	var stdout, stderr strings.Builder
	assert.Equal(t, exitFailed, Main([]string{"check", "-o", "json", "--timeout", "1s"}, &stdout, &stderr))
	var findings []check.Finding
	require.NoError(t, json.Unmarshal([]byte(stdout.String()), &findings))
	require.Len(t, findings, 2)
	assert.Contains(t, findings[0].Fix, "--temporal-address")
	assert.Contains(t, findings[1].Fix, "--kubeconfig")
	assert.Contains(t, stderr.String(), "2 checks failed")
}
