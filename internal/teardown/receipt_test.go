package teardown

import (
	"bytes"
	"encoding/json"
	"log/slog"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestTheCauseIsOnlyWhatKubernetesShows(t *testing.T) {
	verdict := Condition{Type: "HealthCheckSucceeded", Reason: "UnhealthyNode", Message: "Ready is Unknown"}
	owned := Machine{Target: Target{Name: "m"}, TopOwner: "MachineDeployment md"}
	with := func(change func(*Machine)) Machine {
		m := owned
		change(&m)
		return m
	}
	for name, c := range map[string]struct {
		machine Machine
		trigger Trigger
		earlier RunCause
		owner   *OwnerState
		want    string
	}{
		"no owner":                  {machine: Machine{Reason: "retired"}, want: "direct-deletion: retired"},
		"an owner that wants it":    {machine: owned, owner: &OwnerState{Superseded: true, Reason: "an old change"}, want: "direct-deletion"},
		"an owner that is not read": {machine: owned, want: "unknown"},
		"a surplus":                 {machine: owned, owner: &OwnerState{Surplus: true, Reason: "quiet"}, want: "scale-down of MachineDeployment md: quiet"},
		"its own reason first": {
			machine: with(func(m *Machine) { m.Reason = "bad disk" }), owner: &OwnerState{Surplus: true, Superseded: true, Reason: "new image"},
			want: "rollout of MachineDeployment md: bad disk",
		},
		"a deleted owner":   {machine: owned, owner: &OwnerState{Deleting: true}, want: "owner-deletion of MachineDeployment md"},
		"a deleted cluster": {machine: with(func(m *Machine) { m.Cluster.Deleting = true }), want: "cluster-deletion"},
		"a health check": {
			machine: with(func(m *Machine) { m.Health = MachineHealth{CheckFailed: true, OwnerAsked: true, Verdict: verdict} }),
			want:    "health-check (Ready is Unknown)",
		},
		"unhealthy, but nobody asked its owner": {
			machine: with(func(m *Machine) { m.Health = MachineHealth{CheckFailed: true, Verdict: verdict} }), owner: &OwnerState{}, want: "direct-deletion",
		},
		"a Maintenance": {
			machine: with(func(m *Machine) { m.Assignment = Assignment{AssignmentID: AssignmentID{Name: "patch"}, Reason: "CVE"} }), trigger: Replacement,
			want: "Maintenance patch: CVE",
		},
		"the deletion that ends a replacement": {machine: owned, earlier: RunCause{Kind: ByMaintenance, Trigger: Replacement, Maintenance: "patch"}, want: "Maintenance patch"},
		"a deletion in mid-reboot": {
			machine: owned, earlier: RunCause{Kind: ByMaintenance, Trigger: PlannedReboot, Maintenance: "patch"}, owner: &OwnerState{}, want: "direct-deletion",
		},
	} {
		if c.trigger == "" {
			c.trigger = Deletion
		}
		cause := FindCause(c.machine, c.trigger, c.earlier, func() *OwnerState { return c.owner })
		assert.Equal(t, c.want, cause.String(), name)
		assert.Equal(t, c.trigger, cause.Trigger, name)
	}
	assert.Equal(t, "ours", ReasonIn(map[string]string{ReasonAnnotation: " ours\n", ChangeCauseAnnotation: "theirs"}))
	assert.Equal(t, "theirs", ReasonIn(map[string]string{ReasonAnnotation: " ", ChangeCauseAnnotation: "theirs"}))
}

var seen = time.Date(2026, 3, 1, 12, 0, 0, 0, time.UTC)

// receiptOf returns the receipt of a control plane's removal in which only the given steps did anything.
func receiptOf(end Ending, outcomes ...Outcome) Receipt {
	report := NewReport(Request{Trigger: Deletion})
	for _, outcome := range outcomes {
		outcome.Finished = seen
		*report.Outcome(outcome.Step) = outcome
	}
	end.Inventory.EtcdMember, end.Inventory.Instance.ID = "member", "vm"
	end.Inventory.Instance.Observed = ObservedState{
		RootDisk: "root", DisksWithVM: []string{"root"}, Disks: []string{"data"}, KeptDisks: []string{"pv"}, NICs: []string{"nic-1", "nic-2"},
	}
	return NewReceipt(report, end)
}

// fates words each resource as ID=STATE/BY.
func fates(r Receipt) string {
	var words []string
	for _, resource := range append(append(append([]Resource{*r.VM}, r.Disks...), r.NICs...), *r.EtcdMember) {
		words = append(words, strings.TrimSuffix(resource.ID+"="+string(resource.State)+"/"+string(resource.RemovedBy), "/"))
	}
	return strings.Join(words, " ")
}

func TestAReceiptSaysWhoRemovedEachResource(t *testing.T) {
	nicsGone, memberGone := Outcome{Step: DeleteNICs, State: Done, Actor: Native}, Outcome{Step: PruneEtcd, State: Done, Actor: Decom}
	for want, receipt := range map[string]Receipt{
		"vm=gone/decom root=gone/decom data=gone/decom pv=kept nic-1=gone/decom nic-2=gone/decom member=gone/decom": receiptOf(Ending{VM: PowerGone},
			Outcome{Step: LeaveEtcd, State: Done, Actor: Decom, Deleted: []string{"member"}}, Outcome{Step: DestroyVM, State: Done, Actor: Decom, Deleted: []string{"vm"}}, nicsGone),
		// prune-etcd's actor has only confirmed that the member is gone.
		"vm=gone/native root=gone/native data=gone/decom pv=unverified nic-1=gone/native nic-2=gone/decom member=gone/native": receiptOf(Ending{VM: PowerAbsent},
			Outcome{Step: DestroyVM, State: Done, Actor: Native, Deleted: []string{"data"}}, Outcome{Step: DeleteNICs, State: Done, Actor: Decom, Deleted: []string{"nic-2"}}, memberGone),
		"vm=gone root=gone data=gone pv=unverified nic-1=gone nic-2=gone member=gone": receiptOf(Ending{VM: PowerGone, Resumed: true},
			Outcome{Step: DestroyVM, State: Done, Actor: Native}, nicsGone, memberGone),
		"vm=destroyed/decom root=left-over data=left-over pv=kept nic-1=left-over nic-2=left-over member=unverified": receiptOf(Ending{VM: PowerDestroyed},
			Outcome{Step: DestroyVM, State: LeftOver, Leftovers: []string{"data", "vm"}, Deleted: []string{"vm"}}, Outcome{Step: DeleteNICs, State: LeftOver, Leftovers: []string{"nic-1", "nic-2"}}),
		"vm=left-over root=left-over data=left-over pv=unverified nic-1=unverified nic-2=unverified member=unverified": receiptOf(Ending{},
			Outcome{Step: DestroyVM, State: LeftOver, Leftovers: []string{"vm", "data"}}),
		"vm=unverified root=unverified data=unverified pv=unverified nic-1=unverified nic-2=unverified member=unverified": receiptOf(Ending{}),
	} {
		assert.Equal(t, want, fates(receipt))
		assert.Equal(t, receipt.VM.State == Gone || receipt.VM.State == Destroyed, receipt.VM.SeenGone.Equal(seen), want)
	}
	late := receiptOf(Ending{VM: PowerAbsent, Inventory: Inventory{OrderLost: true}}, Outcome{Step: DestroyVM, State: Done, Actor: Native})
	assert.Equal(t, Resource{ID: "vm", State: Gone, SeenGone: seen}, *late.VM)
	rented := receiptOf(Ending{VM: PowerGone, Inventory: Inventory{Instance: Instance{Rented: true}}}, Outcome{Step: DestroyVM, State: Done, Actor: Native})
	assert.Equal(t, Deprovisioned, rented.VM.State)
}

func TestAReceiptIsOneLineInALogOfEitherFormat(t *testing.T) {
	receipt := receiptOf(Ending{Inventory: Inventory{Cause: RunCause{Kind: ByDirectDeletion, Reason: "a\nb"}}},
		Outcome{Step: Drain, Forced: true, Abandoned: []string{"web/a", "db/b"}, Deleted: []string{PodID("db/b")}})
	assert.Equal(t, []ForcedPod{{Name: "db/b", Deleted: true}, {Name: "web/a"}}, receipt.ForcedPods)

	var asJSON, asText bytes.Buffer
	slog.New(slog.NewJSONHandler(&asJSON, nil)).Info("Receipt", "receipt", receipt)
	slog.New(slog.NewTextHandler(&asText, nil)).Info("Receipt", "receipt", receipt)
	var line struct{ Receipt Receipt }
	require.NoError(t, json.Unmarshal(asJSON.Bytes(), &line))
	assert.Equal(t, receipt, line.Receipt)
	assert.Regexp(t, `^[^\n]* receipt="\{\\"version\\":1,[^\n]*\}"\n$`, asText.String())
}
