//go:build e2e

package e2e

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"
	admissionv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/decom/decom/internal/check"
	"github.com/decom/decom/lab"
	"github.com/decom/decom/lab/journal"
)

// In these cases the Machine goes before the work is done, and nothing may stay behind.

func (c *cluster) testStrippedMachine(t *testing.T) {
	m := c.add(t, lab.MachineSpec{Name: "stripped"})
	m.block(t)
	m.strip(t)
	require.Empty(t, m.awaitRemoved(t).Leftovers())
	m.awaitEvent(t, journal.NodeDeleted)
	require.Empty(t, m.events(journal.NodeUncordoned))
}

func (c *cluster) testStrippedMachineWithoutRun(t *testing.T) {
	m := c.add(t, lab.MachineSpec{Name: "lost"})
	m.block(t)
	terminated := m.terminate(t)
	m.strip(t)
	m.awaitNewRun(t, terminated)
	m.awaitRemoved(t)
}

// testReleasedPause needs a blocked run, and neither a starter nor a worker.
func (m machine) testReleasedPause(t *testing.T) {
	c := m.cluster
	m.terminate(t)
	m.strip(t)
	// With no worker to be found on this queue, the exit code does not depend on how long ago the last one polled.
	found := c.runCheck(t, lab.Operator, 1, "--task-queue", "unserved")
	found.require(t, check.OrphanedPauses, check.Warning, c.Namespace+"/"+m.VMName+" has decom's pause")
	found.require(t, check.OrphanedPauses, check.Warning, m.target.Command("release"))
	require.NotEmpty(t, m.infraMarks(t))
	require.Empty(t, m.events(journal.VMStopped))

	requireSuccess(t, cutOffFromTemporal(t), "release", "-n", c.Namespace, m.Name)
	m.requireDestroyedBy(t, journal.Provider)
	m.awaitAbsent(t, m.InfraObject())
	m.requireNoMarks(t)
}

func (c *cluster) testAbandonedNode(t *testing.T) {
	m := c.add(t, lab.MachineSpec{Name: "abandoned"})
	allow := m.denyNodeDeletion(t)
	m.delete(t)
	// Cluster API tries no more once it has let the Machine go.
	m.awaitAbsent(t, m.Object())
	require.Contains(t, c.nodes(t), m.NodeName)
	allow()
	m.awaitRemoved(t)
}

// denyNodeDeletion returns once an admission policy refuses everybody the deletion of the machine's Node.
func (m machine) denyNodeDeletion(t *testing.T) (allow func()) {
	t.Helper()
	api, name := m.cluster.Workload.Client, metav1.ObjectMeta{Name: m.NodeName}
	require.NoError(t, api.Create(t.Context(), &admissionv1.ValidatingAdmissionPolicy{ObjectMeta: name, Spec: admissionv1.ValidatingAdmissionPolicySpec{
		MatchConstraints: &admissionv1.MatchResources{ResourceRules: []admissionv1.NamedRuleWithOperations{{
			RuleWithOperations: admissionv1.RuleWithOperations{
				Operations: []admissionv1.OperationType{admissionv1.Delete},
				Rule:       admissionv1.Rule{APIGroups: []string{""}, APIVersions: []string{"v1"}, Resources: []string{"nodes"}},
			},
		}}},
		Validations: []admissionv1.Validation{{Expression: fmt.Sprintf("oldObject.metadata.name != %q", m.NodeName), Reason: new(metav1.StatusReasonForbidden)}},
	}}))
	binding := &admissionv1.ValidatingAdmissionPolicyBinding{ObjectMeta: name, Spec: admissionv1.ValidatingAdmissionPolicyBindingSpec{
		PolicyName: name.Name, ValidationActions: []admissionv1.ValidationAction{admissionv1.Deny},
	}}
	require.NoError(t, api.Create(t.Context(), binding))
	eventually(t, "the policy is in force", func() error {
		err := api.Delete(t.Context(), &corev1.Node{ObjectMeta: name}, client.DryRunAll)
		return expect(apierrors.IsForbidden(err), "a dry run gives %v", err)
	})
	return func() { require.NoError(t, api.Delete(t.Context(), binding)) }
}
