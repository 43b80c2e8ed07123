//go:build e2e

package e2e

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/discovery"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/decom/decom/internal/api/v1alpha1"
	"github.com/decom/decom/internal/runs"
	"github.com/decom/decom/internal/teardown"
	"github.com/decom/decom/lab"
)

const (
	awaitingTaint     = "decom.dev/maintenance"
	scaleDownDisabled = "cluster-autoscaler.kubernetes.io/scale-down-disabled"
	// everyWorker selects the Machines of a MachineDeployment.
	everyWorker = clusterv1.MachineDeploymentNameLabel
)

// maintenance is a Maintenance as it was last read.
type maintenance struct {
	*v1alpha1.Maintenance
	cluster *cluster
}

// maintain runs `decom replace` or `decom reboot`, and does not wait.
func (c *cluster) maintain(t *testing.T, name string, args ...string) maintenance {
	t.Helper()
	requireSuccess(t, shared.DecomWith(), append(args, "-n", c.Namespace, "--name", name, "--yes")...)
	return c.maintenanceNamed(t, name)
}

func (c *cluster) maintenanceNamed(t *testing.T, name string) maintenance {
	t.Helper()
	mt := maintenance{&v1alpha1.Maintenance{ObjectMeta: metav1.ObjectMeta{Namespace: c.Namespace, Name: name}}, c}
	require.NoError(t, mt.read(t))
	return mt
}

func (mt maintenance) read(t *testing.T) error {
	var fresh v1alpha1.Maintenance
	err := management.Get(t.Context(), client.ObjectKeyFromObject(mt), &fresh)
	if err == nil {
		*mt.Maintenance = fresh
	}
	return err
}

// await waits for a phase whose message has all the phrases. A Maintenance of several machines gets the time for each.
func (mt maintenance) await(t *testing.T, phase v1alpha1.MaintenancePhase, phrases ...string) {
	t.Helper()
	reached := func() bool {
		return mt.Status.ObservedGeneration == mt.Generation && mt.Status.Phase == phase && (!phase.Ended() || mt.Settled()) &&
			!slices.ContainsFunc(phrases, func(phrase string) bool { return !strings.Contains(mt.Status.Message, phrase) })
	}
	for require.NoError(t, mt.read(t)); !reached(); {
		done := mt.Status.Done
		eventually(t, "Maintenance "+mt.Name+" is "+string(phase)+": "+strings.Join(phrases, ", "), func() error {
			require.NoError(t, mt.read(t))
			require.False(t, mt.Settled() && !reached(), "it has ended: %+v", mt.Status)
			return expect(reached() || mt.Status.Done > done, "it has %+v", mt.Status)
		})
	}
}

// delete returns once the object is gone.
func (mt maintenance) delete(t *testing.T) {
	t.Helper()
	require.NoError(t, management.Delete(t.Context(), mt.Maintenance))
	eventually(t, "Maintenance "+mt.Name+" is gone", func() error {
		err := mt.read(t)
		return expect(err != nil && client.IgnoreNotFound(err) == nil, "it has %+v (error: %v)", mt.Status, err)
	})
}

// columns returns what `kubectl get` shows, by heading.
func (mt maintenance) columns(t *testing.T) map[string]string {
	t.Helper()
	api, err := discovery.NewDiscoveryClientForConfig(shared.Management.Config)
	require.NoError(t, err)
	body, err := api.RESTClient().Get().AbsPath("apis", v1alpha1.GroupVersion.String(), "namespaces", mt.Namespace, "maintenances", mt.Name).
		SetHeader("Accept", "application/json;as=Table;g=meta.k8s.io;v=v1").DoRaw(t.Context())
	require.NoError(t, err)
	var table metav1.Table
	require.NoError(t, json.Unmarshal(body, &table))
	require.Len(t, table.Rows, 1)
	cells := map[string]string{}
	for i, column := range table.ColumnDefinitions {
		cells[column.Name] = fmt.Sprint(table.Rows[0].Cells[i])
	}
	return cells
}

func (mt maintenance) run() runs.Run {
	return runs.Run{WorkflowID: teardown.MaintenanceRef{Namespace: mt.Namespace, Name: mt.Name, UID: string(mt.UID)}.WorkflowID()}
}

func (c *cluster) liveWorkers(t *testing.T) (workers []machine) {
	t.Helper()
	live, err := c.Live(t.Context(), lab.WorkerRole)
	require.NoError(t, err)
	for _, m := range live {
		workers = append(workers, c.follow(t, m))
	}
	return workers
}

func namesOf(machines []machine) (names []string) {
	for _, m := range machines {
		names = append(names, m.Name)
	}
	return names
}

func (m machine) awaitOutsideItsSet(t *testing.T) {
	t.Helper()
	eventually(t, m.Name+" has left its MachineSet, and kept the autoscaler off its Node", func() error {
		object, err := m.Get(t.Context())
		require.NoError(t, err)
		return expect(!metav1.HasLabel(object.ObjectMeta, clusterv1.MachineDeploymentUniqueLabel) && m.cluster.nodes(t)[m.NodeName].Annotations[scaleDownDisabled] == "true",
			"it has the labels %v", object.Labels)
	})
}

func hasAwaitingTaint(node corev1.Node) bool {
	return slices.ContainsFunc(node.Spec.Taints, func(taint corev1.Taint) bool { return taint.Key == awaitingTaint })
}

// requireUnmarked waits until the owners are content, and then fails if a Machine or a Node has anything of a Maintenance's.
func (c *cluster) requireUnmarked(t *testing.T) {
	t.Helper()
	c.awaitSettled(t)
	var machines clusterv1.MachineList
	require.NoError(t, management.List(t.Context(), &machines, client.InNamespace(c.Namespace)))
	for _, m := range machines.Items {
		require.Subset(t, []string{drainHook, terminateHook, recordAnnotation}, marks(m.Annotations), m.Name)
		require.NotContains(t, m.Annotations, clusterv1.DeleteMachineAnnotation, m.Name)
		require.Equal(t, metav1.HasLabel(m.ObjectMeta, everyWorker), metav1.HasLabel(m.ObjectMeta, clusterv1.MachineDeploymentUniqueLabel), m.Name)
	}
	for _, node := range c.nodes(t) {
		require.Empty(t, marks(node.Annotations), node.Name)
		require.NotContains(t, node.Annotations, scaleDownDisabled, node.Name)
		require.False(t, node.Spec.Unschedulable || hasAwaitingTaint(node), "Node %s has %+v", node.Name, node.Spec)
	}
}

// watchAvailable follows every change to the cluster's Machines. The function that it returns gives the fewest worker
// machines that were available at once.
func (c *cluster) watchAvailable(t *testing.T) (fewest func() int) {
	t.Helper()
	var list clusterv1.MachineList
	workers := []client.ListOption{client.InNamespace(c.Namespace), client.HasLabels{everyWorker}}
	require.NoError(t, management.List(t.Context(), &list, workers...))
	available := map[string]bool{}
	see := func(m *clusterv1.Machine) {
		if available[m.Name] = true; m.DeletionTimestamp != nil || !meta.IsStatusConditionTrue(m.Status.Conditions, clusterv1.MachineAvailableCondition) {
			delete(available, m.Name)
		}
	}
	for _, m := range list.Items {
		see(&m)
	}
	ctx, stop := context.WithCancel(t.Context())
	changes, err := management.Watch(ctx, &clusterv1.MachineList{}, append(workers, &client.ListOptions{Raw: &metav1.ListOptions{ResourceVersion: list.ResourceVersion}})...)
	require.NoError(t, err)
	least, whole := len(available), false
	var watching sync.WaitGroup
	watching.Go(func() {
		for change := range changes.ResultChan() {
			if m, isMachine := change.Object.(*clusterv1.Machine); isMachine && change.Type != watch.Bookmark {
				see(m)
				least = min(least, len(available))
			}
		}
		whole = ctx.Err() != nil
	})
	return func() int {
		stop()
		watching.Wait()
		require.True(t, whole, "the watch has ended early")
		return least
	}
}

// generations returns those of the MachineDeployment and its MachineSets, which any write to their replicas would raise.
func (c *cluster) generations(t *testing.T) map[string]int64 {
	t.Helper()
	deployment, sets := c.MachineDeployment(), clusterv1.MachineSetList{}
	require.NoError(t, management.Get(t.Context(), client.ObjectKeyFromObject(deployment), deployment))
	require.NoError(t, management.List(t.Context(), &sets, client.InNamespace(c.Namespace)))
	all := map[string]int64{deployment.Name: deployment.Generation}
	for _, set := range sets.Items {
		all[set.Name] = set.Generation
	}
	return all
}
