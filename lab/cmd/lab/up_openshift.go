package main

import (
	"context"
	"fmt"
	"io"

	"github.com/decom/decom/lab"
	"github.com/decom/decom/lab/openshift"
)

func upOpenShift(ctx context.Context, l *lab.Lab, options upOptions, progress io.Writer) (demoCluster, error) {
	fmt.Fprintf(progress, "Starting OpenShift cluster demo (masters: %d, workers: %d), with its Machines in %s\n",
		options.controlPlanes, options.workers, openshift.Namespace)
	cluster, err := openshift.Start(ctx, l, openshift.Spec{Name: "demo", Masters: options.controlPlanes, Workers: options.workers, Replaces: true})
	if err != nil {
		return demoCluster{}, err
	}
	// These controllers let a user of the lab try a PodDisruptionBudget.
	if err := cluster.API.StartControllers("disruption-controller", "garbage-collector-controller"); err != nil {
		return demoCluster{}, err
	}
	return demoCluster{environment: cluster.Environment(), decom: cluster.Decom, checkHeld: cluster.CheckHeld}, nil
}
