//go:build e2e

package e2e

import (
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"go.temporal.io/api/enums/v1"
	workflowpb "go.temporal.io/api/workflow/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"

	"github.com/decom/decom/internal/runs"
	"github.com/decom/decom/internal/teardown"
	"github.com/decom/decom/lab"
	"github.com/decom/decom/lab/cloudstack"
	"github.com/decom/decom/lab/journal"
)

// notifications returns what the JSON receiver has taken about a machine, and checks each signature.
func (c *teamCluster) notifications(t *testing.T, m machine, event teardown.Event) (all []teardown.Notification) {
	t.Helper()
	for _, request := range c.team.requestsTo("/audit") {
		if n := decode[teardown.Notification](t, request.body); request.taken && n.Machine.UID == m.target.UID && n.Event == event {
			request.requireSigned(t, c.key)
			all = append(all, n)
		}
	}
	return all
}

func (c *teamCluster) notificationIDs(t *testing.T, m machine, event teardown.Event) (ids []string) {
	t.Helper()
	for _, n := range c.notifications(t, m, event) {
		ids = append(ids, n.ID)
	}
	return slices.Compact(ids)
}

func (c *teamCluster) awaitNotification(t *testing.T, m machine, event teardown.Event) teardown.Notification {
	t.Helper()
	eventually(t, "the receiver hears that "+m.Name+" is "+string(event), func() error { return expect(len(c.notifications(t, m, event)) > 0, "it has not") })
	n := c.notifications(t, m, event)[0]
	require.Equal(t, m.target, n.Machine.Target)
	require.Equal(t, uiAddress+"/namespaces/default/workflows/"+url.PathEscape(m.target.WorkflowID())+"/"+n.RunID+"/history", n.Link)
	return n
}

// awaitSlack returns the text of the first message about a machine.
func (c *teamCluster) awaitSlack(t *testing.T, m machine) (text string) {
	t.Helper()
	type message struct {
		Text     string `json:"text"`
		Markdown *bool  `json:"mrkdwn"`
	}
	eventually(t, "Slack hears of "+m.Name, func() error {
		for _, request := range c.team.requestsTo(c.slack) {
			if posted := decode[message](t, request.body); strings.HasPrefix(posted.Text, "Machine "+m.target.String()+" of cluster "+c.Name+" ") {
				require.Equal(t, new(false), posted.Markdown)
				text = posted.Text
				return nil
			}
		}
		return expect(false, "it has not")
	})
	return text
}

func (c *teamCluster) requireToldOfBlocker(t *testing.T, m machine, step teardown.Step) {
	t.Helper()
	n := c.awaitNotification(t, m, teardown.EventBlocked)
	require.Equal(t, step, n.Step)
	require.Equal(t, m.target.Command("status"), n.Command)
	require.Equal(t, teardown.OneLine(hostileText), n.Cause.Reason)
	text := c.awaitSlack(t, m)
	require.Contains(t, text, "direct-deletion: &lt;!channel&gt; *retired* &amp; `id` $(DECOM_NODE) $HOME X-Injected: yes\n")
	require.Contains(t, text, "\nRun: "+n.Command+"\nHistory: "+n.Link)
	require.Contains(t, requireSuccess(t, shared.DecomWith("DECOM_UI_ADDRESS="+uiAddress), "status", "-n", c.Namespace, m.Name), n.Link)
}

func (c *teamCluster) testApprovalIsTold(t *testing.T) {
	m := c.add(t, lab.MachineSpec{Name: "unapproved"})
	m.hang(t, lab.CuredByReboot)
	withdraw := m.askWithApproval(t)
	n := c.awaitNotification(t, m, teardown.EventNeedsApproval)
	require.Equal(t, m.target.Command(teardown.ActionApprove), n.Command)
	require.Equal(t, teardown.ByHealthCheck, n.Cause.Kind)
	require.Contains(t, c.awaitSlack(t, m), "needs approval")
	withdraw()
	require.Nil(t, m.awaitClosed(t).Receipt.VM)
}

func (c *teamCluster) testReceiverDown(t *testing.T, restart func()) {
	mend := c.team.handle("/audit", func(_ http.ResponseWriter, _ *http.Request) { panic(http.ErrAbortHandler) })
	m := c.add(t, lab.MachineSpec{Name: "unheard"})
	relax := m.block(t)
	c.awaitSlack(t, m)
	relax(t)
	run := m.awaitRemoved(t)
	awaitLog(t, c.service, "was not delivered", m.Name)
	require.Empty(t, slices.Concat(c.notifications(t, m, teardown.EventBlocked), c.notifications(t, m, teardown.EventFinished)))

	c.service.Kill()
	mend()
	restart()
	c.awaitNotification(t, m, teardown.EventBlocked)
	n := c.awaitNotification(t, m, teardown.EventFinished)
	require.Equal(t, run.Receipt, n.Receipt)
	delivery := runs.Run{WorkflowID: teardown.Dispatch{Notification: n}.WorkflowID()}
	awaitExecution(t, delivery, enums.WORKFLOW_EXECUTION_STATUS_COMPLETED)
	recordHistory(t, "notification", delivery)
}

func (c *teamCluster) testCauses(t *testing.T) {
	c.awaitSettled(t)
	deployment := &clusterv1.MachineDeployment{ObjectMeta: metav1.ObjectMeta{Namespace: c.Namespace, Name: c.Name + "-md"}}
	owner := "MachineDeployment " + deployment.Name
	causeOf := func(m machine) teardown.RunCause {
		cause := m.awaitRun(t, "has served the deletion", func(run runs.Run) bool { return !run.Open() }).Receipt.Cause
		cause.Trigger = ""
		return cause
	}
	leaving, stays := c.follow(t, c.Worker(1)), c.follow(t, c.Worker(2))
	patch(t, deployment, `{"metadata":{"annotations":{"decom.dev/reason":"quiet season"}}}`)
	leaving.annotate(t, clusterv1.DeleteMachineAnnotation)
	require.NoError(t, c.Scale(t.Context(), lab.WorkerRole, 1))
	require.Equal(t, teardown.RunCause{Kind: teardown.ByScaleDown, Owner: owner, Reason: "quiet season", ReasonFrom: owner}, causeOf(leaving))

	c.awaitSettled(t)
	stays.delete(t)
	require.Equal(t, teardown.RunCause{Kind: teardown.ByDirectDeletion, Owner: owner}, causeOf(stays))

	c.awaitSettled(t)
	c.awaitHeld(t)
	outdated := slices.DeleteFunc(c.liveWorkers(t), func(m machine) bool { return !strings.HasPrefix(m.Name, deployment.Name) })
	require.Len(t, outdated, 1)
	patch(t, deployment, `{"metadata":{"annotations":{"decom.dev/reason":null,"kubernetes.io/change-cause":"new image"}}}`)
	require.NoError(t, c.Roll(t.Context(), lab.WorkerRole))
	require.Equal(t, teardown.RunCause{Kind: teardown.ByRollout, Owner: owner, Reason: "new image", ReasonFrom: owner}, causeOf(outdated[0]))
}

func (c *teamCluster) testReceipt(t *testing.T) {
	began := time.Now()
	m := c.add(t, lab.MachineSpec{Name: "audited", VMName: "audited-node", DataDisk: true})
	disks, nics := shared.Cloud.Disks(m.VMID), m.VM().NICs
	m.block(t)
	require.Contains(t, requireSuccess(t, shared.DecomWith(), "history", m.VMID), m.target.UID, "an open run is found too")
	m.intervene(t, "skip", "drain", "--reason", "its app is retired")
	receipt := *m.awaitRemoved(t).Receipt

	destroyed := m.awaitEvent(t, journal.VMDestroyed)
	require.Equal(t, journal.Decom, destroyed.By)
	seen := receipt.VM.SeenGone
	require.WithinRange(t, seen, destroyed.Time, time.Now())
	gone := func(id string) teardown.Resource {
		return teardown.Resource{ID: id, State: teardown.Gone, RemovedBy: teardown.Decom, SeenGone: seen}
	}
	root := gone(disks[0].ID)
	root.Root, root.WithVM = true, true
	require.Equal(t, cloudstack.RootDisk, disks[0].Type)
	require.True(t, shared.Cloud.Volume(root.ID).Deleted)
	require.Equal(t, gone(m.VMID), *receipt.VM)
	require.Equal(t, []teardown.Resource{root, gone(disks[1].ID)}, receipt.Disks)
	require.Len(t, receipt.NICs, len(nics))
	require.Equal(t, teardown.Gone, receipt.NICs[0].State)
	require.Len(t, receipt.ForcedPods, 1)
	require.Contains(t, receipt.ForcedPods[0].Name, m.Name)
	require.Equal(t, "its app is retired", receipt.Interventions[0].Why)

	for _, args := range [][]string{{m.VMID}, {m.NodeName}, {receipt.Machine.ProviderID}, {"-n", c.Namespace, "--since", began.UTC().Format(time.RFC3339)}} {
		eventually(t, "history exports the receipt for "+strings.Join(args, " "), func() error {
			exported := requireSuccess(t, shared.DecomWith(), append([]string{"history", "-o", "jsonl"}, args...)...)
			for line := range strings.Lines(exported) {
				if found := decode[teardown.Receipt](t, []byte(line)); found.RunID == receipt.RunID {
					require.Equal(t, receipt, found)
					return nil
				}
			}
			return expect(false, "it has only %s", exported)
		})
	}
	require.NotContains(t, requireSuccess(t, shared.DecomWith(), "history", "-o", "jsonl", "--since", "30d", "--until", began.UTC().Format(time.RFC3339)), receipt.RunID)
	require.Equal(t, &receipt, c.awaitNotification(t, m, teardown.EventFinished).Receipt)

	type logLine struct {
		Msg     string
		Receipt *teardown.Receipt
	}
	var logged []teardown.Receipt
	for line := range strings.Lines(c.service.Log()) {
		if strings.Contains(line, `"msg":"Receipt"`) && strings.Contains(line, receipt.RunID) {
			logged = append(logged, *decode[logLine](t, []byte(line)).Receipt)
		}
	}
	require.Contains(t, logged, receipt)
}

// awaitAftermath returns the machine's observed run once its deletion has been read back.
func (m machine) awaitAftermath(t *testing.T) teardown.Aftermath {
	t.Helper()
	run := m.awaitObserved(t, func(run runs.Run) bool { return run.Aftermath != nil && !run.Open() })
	for _, step := range run.Steps {
		require.Empty(t, step.Actor, step.Step)
	}
	require.NotRegexp(t, `(?m)^\S+ +done +decom`, requireSuccess(t, shared.DecomWith(), "status", "-n", m.target.Namespace, m.Name))
	require.Empty(t, run.Aftermath.NotSeen)
	return *run.Aftermath
}

// testObservedControlPlane lets the real KubeadmControlPlane remove a member, under an account that may only read.
func testObservedControlPlane(t *testing.T) {
	c := newCluster(t, lab.ClusterSpec{Name: "watched", ControlPlanes: 3, Owners: true, Mode: lab.Observe})
	viewer := shared.DecomWith().As(lab.Viewer)
	awaitLog(t, c.startWith(t, viewer, "run"), "Starter is watching Machines")
	c.awaitSettled(t)
	m := c.livePlanes(t)[0]
	member := m.member(t)
	// Cluster API's own drain would take 20 s. The pause makes the lab's provider as slow as a real one, and the hook keeps
	// the member until decom has seen it, however loaded this computer is.
	m.annotate(t, clusterv1.ExcludeNodeDrainingAnnotation)
	letGo, resume := m.annotate(t, foreignTerminateHook), pause(t, m.InfraObject())
	m.delete(t)
	following := runs.Run{WorkflowID: teardown.AftermathID(m.target.WorkflowID() + ":observed-deletion")}
	awaitWatch(t, following, func(watch teardown.Watch) bool { return watch.Inventory.EtcdMember != "" })
	letGo()
	awaitWatch(t, following, func(watch teardown.Watch) bool { return watch.Order != "" })
	resume()

	after := m.awaitAftermath(t)
	m.requireOrder(t, journal.MemberRemoved, journal.LeftRule)
	m.requireDestroyedBy(t, journal.Provider)
	require.Equal(t, teardown.MemberFirst, after.Order)
	require.Equal(t, teardown.Resource{ID: m.VMID, State: teardown.Gone, RemovedBy: teardown.Native, SeenGone: after.Read}, *after.VM)
	require.Equal(t, teardown.Resource{ID: strconv.FormatUint(member.ID, 16), State: teardown.Gone, RemovedBy: teardown.Native, SeenGone: after.Read}, *after.EtcdMember)
	require.Contains(t, requireSuccess(t, viewer, "history", "-n", c.Namespace, m.Name), "its member left etcd while the load balancer still sent it requests")
	require.Empty(t, c.wireCalls(cloudstack.Call.Changes))
	recordHistory(t, "aftermath", following)
	recordHistory(t, "observed-and-followed", m.awaitObserved(t, func(runs.Run) bool { return true }))
}

func awaitWatch(t *testing.T, following runs.Run, check func(teardown.Watch) bool) {
	t.Helper()
	awaitActivity(t, following, "has seen it", func(activity *workflowpb.PendingActivityInfo) bool {
		details := activity.GetHeartbeatDetails().GetPayloads()
		return len(details) > 0 && check(decode[teardown.Progress](t, details[0].GetData()).Watch)
	})
}
