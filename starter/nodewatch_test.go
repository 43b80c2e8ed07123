package starter

import (
	"context"
	"encoding/json"
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"

	"github.com/decom/decom/internal/machines"
	"github.com/decom/decom/internal/teardown"
	"github.com/decom/decom/internal/workload"
)

// fakeCluster is a workload cluster, both as the machine API describes it and as its own API server does.
type fakeCluster struct {
	machines.Source
	machines.Clusters
	url          string
	controlPlane teardown.ControlPlane
	optedOut     atomic.Bool
	// nodes names the control-plane Nodes. A watch reports the deletion of leaving, if that is set, and then ends.
	nodes   []string
	leaving string
}

func (c *fakeCluster) ReadControlPlane(context.Context, teardown.ClusterRef) (teardown.ControlPlane, error) {
	if c.optedOut.Load() {
		return teardown.ControlPlane{}, nil
	}
	return c.controlPlane, nil
}

func (c *fakeCluster) Workload(context.Context, teardown.Target) (*rest.Config, error) {
	return &rest.Config{Host: c.url}, nil
}

func (c *fakeCluster) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	w.Header().Set("Content-Type", "application/json")
	selected := r.FormValue("labelSelector") == workload.ControlPlaneRole
	switch {
	case r.URL.Path != "/api/v1/nodes":
		w.WriteHeader(http.StatusNotFound)
	case r.FormValue("watch") == "":
		var list corev1.NodeList
		for _, name := range c.nodes {
			if selected {
				list.Items = append(list.Items, corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: name, UID: types.UID(name)}})
			}
		}
		_ = json.NewEncoder(w).Encode(list)
	case selected && c.leaving != "":
		_, _ = fmt.Fprintf(w, `{"type":"DELETED","object":{"apiVersion":"v1","kind":"Node","metadata":{"uid":%q}}}`, c.leaving)
	}
}

// watchCluster returns a cluster of three Nodes, and a function that watches it for one connection and returns
// how many sweeps that asked for.
func watchCluster(t *testing.T) (*fakeCluster, *fakeTemporal, func() int) {
	cluster, temporal := &fakeCluster{controlPlane: teardown.ControlPlane{Mode: teardown.ModeEnforce}, nodes: []string{"a", "b", "c"}}, newFakeTemporal()
	w := &nodeWatch{
		sweeps:  &sweeps{starter: &starter{Options: Options{Temporal: temporal, TaskQueue: "queue", Logger: slog.New(slog.DiscardHandler)}, machines: cluster, clusters: cluster}},
		cluster: teardown.ClusterRef{Namespace: "prod", Name: "demo", UID: "uid"}, nodes: map[string][]string{},
	}
	return cluster, temporal, func() int {
		server := httptest.NewServer(cluster)
		defer server.Close()
		cluster.url, temporal.signals = server.URL, nil
		require.False(t, w.watchOnce(t.Context()), "the cluster still needs watching")
		return len(temporal.signals)
	}
}

func TestOnlyTheLossOfAControlPlaneNodeStartsASweep(t *testing.T) {
	cluster, temporal, watchOnce := watchCluster(t)
	assert.Zero(t, watchOnce())
	cluster.nodes = []string{"a", "b", "c", "d"}
	assert.Zero(t, watchOnce(), "a Node has joined")

	cluster.leaving = "d"
	watchOnce()
	assert.Equal(t, []string{"node-gone to SweepMembers sweep:prod:demo:uid on queue"}, temporal.signals)

	cluster.nodes, cluster.leaving = []string{"a", "b", "c"}, ""
	assert.Zero(t, watchOnce(), "that loss has had its sweep")
	cluster.nodes = []string{"a", "b", "e"}
	assert.Equal(t, 1, watchOnce(), "a Node was replaced between two connections")
}

func TestASweepStaysOwedWhileTemporalIsAway(t *testing.T) {
	cluster, temporal, watchOnce := watchCluster(t)
	watchOnce()
	cluster.nodes = []string{"a", "b"}
	temporal.setErr(errAway)
	watchOnce()
	temporal.setErr(nil)
	assert.Equal(t, 1, watchOnce())
	assert.Zero(t, watchOnce())
}

func TestUnderAnEtcdOperatorADeletingMachineStartsSweeps(t *testing.T) {
	cluster, _, watchOnce := watchCluster(t)
	cluster.controlPlane.Operator.Present = true
	cluster.controlPlane.Machines = []teardown.Peer{{Name: "cp-a", NodeName: "a"}, {Name: "cp-x", NodeName: "x"}}
	assert.Equal(t, 1, watchOnce(), "a member may have died while nobody watched")
	assert.Zero(t, watchOnce())

	dead := &cluster.controlPlane.Machines[1]
	dead.DeletedAt = longAgo
	assert.Equal(t, 1, watchOnce())
	assert.Equal(t, 1, watchOnce(), "its Node is gone, so its member may die at any time")
	dead.Served = true
	assert.Zero(t, watchOnce())
}

func TestAClusterIsWatchedWhileItHasControlPlaneNodesInModeEnforce(t *testing.T) {
	withNode := func(m *teardown.Machine) { m.NodeName = "a" }
	withStarter(t, machine(), func(t *testing.T, f *fixture) {
		// No sweep may act on a paused cluster, so its watch needs no API server.
		cluster := &fakeCluster{controlPlane: teardown.ControlPlane{Mode: teardown.ModeEnforce, Paused: "Cluster prod/demo"}}
		s := &sweeps{starter: &starter{Options: f.Options, machines: cluster, clusters: cluster}}
		watches := func() (count int) {
			for range s.watched.Range {
				count++
			}
			return count
		}
		for _, m := range []teardown.Machine{machine(withNode), machine(controlPlane), machine(controlPlane, withNode, observed)} {
			s.watch(t.Context(), m)
		}
		assert.Zero(t, watches())

		s.watch(t.Context(), machine(controlPlane, withNode))
		s.watch(t.Context(), machine(controlPlane, withNode, deleting))
		advance(time.Second)
		assert.Equal(t, 1, watches())

		cluster.optedOut.Store(true)
		advance(2 * watchLife)
		assert.Zero(t, watches())
	})
}
