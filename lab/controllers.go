package lab

import (
	"context"

	"k8s.io/client-go/kubernetes"

	"github.com/decom/decom/lab/scheduler"
	"github.com/decom/decom/lab/server"
)

// StartControllers starts the cluster's scheduler and its kube-controller-manager, for Deployments, ReplicaSets,
// Jobs, disruption budgets and garbage collection, unless they run already. Few tests need them, so a cluster starts without.
func (c *Cluster) StartControllers() error { return c.startControllers() }

func (c *Cluster) runControllers() error {
	return c.lab.runWorkloadControllers(c.workspace, c.Workload, &c.cleanups)
}

// StartWorkloadControllers is Cluster.StartControllers for a cluster of another machine API. It may be called once.
func (l *Lab) StartWorkloadControllers(s *APIServer) error {
	return l.runWorkloadControllers(s.workspace, s.API, &s.cleanups)
}

func (l *Lab) runWorkloadControllers(workspace server.Workspace, api API, stops *cleanups) error {
	clientset, err := kubernetes.NewForConfig(api.Config)
	if err != nil {
		return err
	}
	manager, err := server.StartControllerManager(workspace, api.Kubeconfig,
		"deployment-controller", "replicaset-controller", "job-controller", "disruption-controller", "garbage-collector-controller")
	if err != nil {
		return err
	}
	stops.add(manager.Kill)
	ctx, cancel := context.WithCancel(l.ctx)
	stops.add(cancel)
	go scheduler.Run(ctx, clientset, l.log.With("cluster", workspace.Name))
	return nil
}
