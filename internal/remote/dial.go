package remote

import (
	"context"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/decom/decom/internal/apiserver"
	"github.com/decom/decom/internal/custom"
	"github.com/decom/decom/internal/drain"
	"github.com/decom/decom/internal/etcd"
	"github.com/decom/decom/internal/machines"
	"github.com/decom/decom/internal/teardown"
	"github.com/decom/decom/internal/workload"
)

// NewDialer returns the Dialer that takes credentials from a machine API. management has the MachineDrainRules.
func NewDialer(api machines.API, management client.Client) Dialer {
	return func(ctx context.Context, target teardown.Target) (Cluster, error) {
		config, err := api.Workload(ctx, target)
		if err != nil {
			return nil, err
		}
		cluster, err := workload.Connect(config)
		if err != nil {
			return nil, err
		}
		return connection{Cluster: cluster, api: api, management: management, target: target}, nil
	}
}

type connection struct {
	*workload.Cluster
	api        machines.API
	management client.Client
	target     teardown.Target
}

func (c connection) Drain(m teardown.Machine, node *corev1.Node, force bool) Drain {
	return drain.Node{Management: c.management, Cluster: c.Cluster, Machine: m, Object: node, Force: force}
}

func (c connection) APIServer(nodeName string) APIServer {
	return apiserver.OnNode{Cluster: c.Cluster, NodeName: nodeName}
}

func (c connection) Jobs() Jobs { return custom.Jobs{Cluster: c.Cluster} }

func (c connection) Watch(ctx context.Context, nodeName string, changed func()) {
	drain.Watch(ctx, c.Cluster, nodeName, changed)
}

func (c connection) Etcd(ctx context.Context, access teardown.EtcdAccess, operator teardown.EtcdOperator) (Etcd, error) {
	if operator.Fault != nil {
		return nil, operator.Fault
	}
	tlsConfig, err := c.api.EtcdTLS(ctx, c.target)
	if err != nil {
		return nil, err
	}
	if operator.Present {
		return etcd.OpenDirect(ctx, operator.Endpoints, tlsConfig), nil
	}
	cluster, err := etcd.OpenTunnels(ctx, c.Cluster, access, tlsConfig)
	if err != nil {
		return nil, err
	}
	return cluster, nil
}
