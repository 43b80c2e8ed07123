package tools

import "context"

// OpenShiftAPIDir is ClusterAPIDir for the module that has OpenShift's CRDs.
func OpenShiftAPIDir(ctx context.Context) (string, error) {
	return module("openshift").sourceDir(ctx, "github.com/openshift/api")
}
