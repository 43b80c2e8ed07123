//go:build e2e

package e2e

import (
	"testing"

	"github.com/stretchr/testify/require"
	temporalclient "go.temporal.io/sdk/client"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/decom/decom/internal/runs"
	"github.com/decom/decom/internal/teardown"
	"github.com/decom/decom/lab"
	"github.com/decom/decom/lab/cloudstack"
	"github.com/decom/decom/lab/journal"
	"github.com/decom/decom/workflows"
)

func listsVMsOrDisks(call cloudstack.Call) bool {
	return call.Command == "listVirtualMachines" || call.Command == "listVolumes"
}

func (c *cluster) object() *clusterv1.Cluster {
	return &clusterv1.Cluster{ObjectMeta: metav1.ObjectMeta{Namespace: c.Namespace, Name: c.Name}}
}

func TestHealthyMachinesAreLeftAlone(t *testing.T) {
	parallel(t)
	c := startCluster(t, lab.ClusterSpec{Name: "healthy", Workers: 1})
	plane, worker := c.follow(t, c.ControlPlane(1)), c.follow(t, c.Worker(1))
	worker.addPods(t, lab.PodSpec{})
	requireIntact := func(t *testing.T) {
		never(t, "a machine is disrupted", func() bool { return plane.touched() || worker.touched() })
		require.True(t, plane.held(t) && worker.held(t))
		worker.requireNoMarks(t)
	}

	inOrder(t, "by a workflow that was started by hand", func(t *testing.T) {
		for _, m := range []machine{plane, worker} {
			for _, trigger := range []teardown.Trigger{teardown.Deletion, teardown.InfraDeletion} {
				_, err := temporal.ExecuteWorkflow(t.Context(), temporalclient.StartWorkflowOptions{ID: m.target.WorkflowID(), TaskQueue: c.Namespace},
					workflows.DecommissionName, teardown.Request{Machine: m.target, Trigger: trigger})
				require.NoError(t, err)
				run := m.awaitClosed(t)
				require.Equal(t, runs.Stopped, run.State)
				require.Contains(t, run.Stopped, "nothing in Kubernetes asks for this "+string(trigger))
				recordHistory(t, "unasked-"+string(trigger), run)
			}
		}
		requireIntact(t)
	})
	inOrder(t, "by a move after which their copies are served", func(t *testing.T) {
		c.move(t, func() { never(t, "a machine is disrupted", func() bool { return plane.touched() || worker.touched() }) })
		requireIntact(t)
		require.Empty(t, c.wireCalls(cloudstack.Call.Changes))

		moved := c.follow(t, worker.Machine)
		require.NotEqual(t, worker.target.UID, moved.target.UID)
		moved.delete(t)
		require.Equal(t, moved.target, moved.awaitRemoved(t).Machine)
		moved.requireOrder(t, journal.PodDeletionBegan, journal.VMDestroyed)
		moved.requireDestroyedBy(t, journal.Decom)
	})
}

// move does to the Machines and InfraMachines what clusterctl move does, and calls meanwhile when all of them
// are deleting. The lab has one management cluster, so the copies are made there, after the originals have gone.
func (c *cluster) move(t *testing.T, meanwhile func()) {
	ctx := t.Context()
	patch(t, c.object(), `{"spec":{"paused":true}}`)
	var originals, copies []*unstructured.Unstructured
	for _, m := range c.Machines() {
		object := &unstructured.Unstructured{}
		object.SetGroupVersionKind(clusterv1.GroupVersion.WithKind("Machine"))
		object.SetNamespace(c.Namespace)
		object.SetName(m.Name)
		originals = append(originals, m.InfraObject(), object)
	}
	for _, original := range originals {
		require.NoError(t, management.Get(ctx, client.ObjectKeyFromObject(original), original))
		copies = append(copies, original.DeepCopy())
		replaced := original.DeepCopy()
		replaced.SetAnnotations(map[string]string{"clusterctl.cluster.x-k8s.io/delete-for-move": ""})
		require.NoError(t, management.Patch(ctx, replaced, client.MergeFrom(original)))
		require.NoError(t, management.Delete(ctx, original))
	}
	meanwhile()
	for _, original := range originals {
		patch(t, original, `{"metadata":{"finalizers":null}}`)
	}
	for _, object := range copies {
		object.SetResourceVersion("")
		object.SetUID("")
		object.SetOwnerReferences(nil)
		require.NoError(t, management.Create(ctx, object))
	}
	patch(t, c.object(), `{"spec":{"paused":false}}`)
	for _, m := range c.Machines() {
		eventually(t, "Cluster API has matched the copy with its Node", func() error {
			object, err := m.Get(ctx)
			return expect(err == nil && object.Status.NodeRef.IsDefined(), "%s has no nodeRef (error: %v)", m.Name, err)
		})
	}
}

func TestNoVMIsDestroyedByName(t *testing.T) {
	parallel(t)
	c := startCluster(t, lab.ClusterSpec{Name: "ours", NeverUp: true})
	theirs := newCluster(t, lab.ClusterSpec{Name: "theirs", NeverUp: true, Account: c.Account})
	addTwins := func(t *testing.T, name string, stage lab.Stage) (m, twin machine) {
		other, err := theirs.AddMachine(t.Context(), lab.MachineSpec{Name: name, Stage: lab.NoNode})
		require.NoError(t, err)
		return c.add(t, lab.MachineSpec{Name: name, Stage: stage}), theirs.follow(t, other)
	}

	together(t, subtests{
		"when the Machine has no VM": func(t *testing.T) {
			m, twin := addTwins(t, "alpha", lab.NoVM)
			m.delete(t)
			m.awaitRemoved(t)
			require.False(t, twin.touched())
		},
		"when it has only an instance ID": func(t *testing.T) {
			m, twin := addTwins(t, "bravo", lab.NoProviderID)
			m.delete(t)
			m.awaitRemoved(t)
			require.False(t, twin.touched())
		},
		"when only the name leads to its VM": func(t *testing.T) {
			m, twin := addTwins(t, "charlie", lab.NoInstanceID)
			m.delete(t)
			m.awaitStep(t, teardown.DestroyVM, "the provider")
			never(t, "either VM is destroyed", func() bool { return m.touched() || twin.touched() })
		},
	})
	require.Empty(t, c.wireCalls(func(call cloudstack.Call) bool { return call.Params["name"]+call.Params["keyword"] != "" }))
}

func TestALookupInTheWrongScopeIsNeverTakenForGone(t *testing.T) {
	parallel(t)
	c := startCluster(t, lab.ClusterSpec{Name: "lookups", NeverUp: true, Project: "right"})

	// The fault begins just before destroy-vm, where a wrong "gone" would end the run with the VM alive.
	blockedUntilMended := func(t *testing.T, name string, reason teardown.Reason, phrase string, spoil func(machine) (mend func())) {
		m := c.add(t, lab.MachineSpec{Name: name, Stage: lab.NoNode})
		allowDestroy := m.annotate(t, foreignTerminateHook)
		m.delete(t)
		m.awaitBlocked(t, teardown.DestroyVM, teardown.ReasonForeignHook)
		mend := spoil(m)
		allowDestroy()
		m.awaitBlocked(t, teardown.DestroyVM, reason, m.VMID, phrase)
		never(t, "the VM stops", func() bool { return m.VM().State != cloudstack.Running })
		require.Contains(t, m.annotations(t)["decom.dev/status"], "blocked at destroy-vm")
		mend()
		m.awaitRemoved(t)
		m.requireDestroyedBy(t, journal.Decom)
	}

	t.Run("an empty list from the wrong project", func(t *testing.T) {
		shared.Cloud.AddProject("wrong", c.Account.Name)
		blockedUntilMended(t, "misplaced", teardown.ReasonIdentity, "spec.project", func(machine) func() {
			patch(t, c.FailureDomain(), `{"spec":{"project":"wrong"}}`)
			return func() { patch(t, c.FailureDomain(), `{"spec":{"project":"right"}}`) }
		})
	})
	t.Run("an empty list from the wrong account", func(t *testing.T) {
		stranger := shared.NewAccount("stranger")
		shared.Cloud.AddProject("right", stranger.Name)
		blockedUntilMended(t, "hidden", teardown.ReasonCloudDenied, c.CredentialsSecret().Name, func(machine) func() {
			return editSecret(t, c.CredentialsSecret(), func(data secretData) {
				data["api-key"], data["secret-key"] = []byte(stranger.Key), []byte(stranger.Secret)
			})
		})
	})
}
