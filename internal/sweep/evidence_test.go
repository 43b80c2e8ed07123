package sweep

import (
	"context"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"

	"github.com/decom/decom/internal/remote"
	"github.com/decom/decom/internal/teardown"
	"github.com/decom/decom/internal/workload"
)

func TestOnlyANodeThatCanHostEtcdBacksAnOperatedMember(t *testing.T) {
	member := teardown.Member{Name: "namesake", PeerHosts: []string{"2001:db8::1"}, Operated: true}
	for _, c := range []struct {
		name, role string
		backs      bool
	}{
		{"other", "control-plane", true}, {"other", "master", true}, {"other", "arbiter", true},
		{"namesake", "", true}, {"other", "", false}, {"namesake", "worker", false},
	} {
		node := &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: c.name}}
		node.Status.Addresses = []corev1.NodeAddress{{Type: corev1.NodeInternalIP, Address: "2001:DB8:0::1"}}
		if c.role != "" {
			node.Labels = map[string]string{"node-role.kubernetes.io/" + c.role: ""}
		}
		cluster := &workload.Cluster{Config: &rest.Config{}, Client: fake.NewClientBuilder().WithObjects(node).Build()}
		nodes, err := operatedNodesOf(t.Context(), nodesOnly{nodes: cluster}, []teardown.Member{member})
		require.NoError(t, err)
		assert.Equal(t, c.backs, slices.ContainsFunc(nodes, func(p teardown.Peer) bool { return p.Claims(member) }), "%+v", c)
	}
}

type nodesOnly struct {
	remote.Cluster
	nodes *workload.Cluster
}

func (n nodesOnly) Node(ctx context.Context, name string) (*corev1.Node, error) {
	return n.nodes.Node(ctx, name)
}

func (n nodesOnly) EachNode(ctx context.Context, visit func(*corev1.Node), options ...client.ListOption) error {
	return n.nodes.EachNode(ctx, visit, options...)
}
