package server

import (
	"context"
	"fmt"
	"io/fs"
	"net/http"
	"path"
	"path/filepath"
	"slices"
	"strconv"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"sigs.k8s.io/yaml"

	"github.com/decom/decom/lab/proc"
)

// ReadCRDs is ReadCRD for every file in dir.
func ReadCRDs(files fs.FS, dir string) ([]*apiextensionsv1.CustomResourceDefinition, error) {
	entries, err := fs.ReadDir(files, dir)
	if err != nil {
		return nil, err
	}
	var crds []*apiextensionsv1.CustomResourceDefinition
	for _, entry := range entries {
		crd, err := ReadCRD(files, path.Join(dir, entry.Name()))
		if err != nil {
			return nil, err
		}
		crds = append(crds, crd)
	}
	return crds, nil
}

// ReadCRD reads a CRD. It keeps only its stored version, since no conversion webhook is registered.
func ReadCRD(files fs.FS, name string) (*apiextensionsv1.CustomResourceDefinition, error) {
	text, err := fs.ReadFile(files, name)
	if err != nil {
		return nil, err
	}
	crd := &apiextensionsv1.CustomResourceDefinition{}
	if err := yaml.Unmarshal(text, crd); err != nil {
		return nil, fmt.Errorf("read CRD %s: %w", name, err)
	}
	crd.Spec.Versions = slices.DeleteFunc(crd.Spec.Versions, func(v apiextensionsv1.CustomResourceDefinitionVersion) bool {
		return !v.Storage
	})
	return crd, nil
}

// StartClusterAPI starts one of Cluster API's managers and waits until it is up.
// Its webhook server, though unused, cannot be switched off or kept to loopback.
func StartClusterAPI(ctx context.Context, workspace Workspace, program, kubeconfig string, trust *Trust) (*proc.Process, error) {
	pair, err := trust.CA.Issue(program)
	if err != nil {
		return nil, err
	}
	webhookPort, err := freePort(ctx)
	if err != nil {
		return nil, err
	}
	healthPort, err := freePort(ctx)
	if err != nil {
		return nil, err
	}
	health := fmt.Sprintf("127.0.0.1:%d", healthPort)
	manager, err := workspace.start(program, nil,
		"--kubeconfig="+kubeconfig, "--health-addr="+health, "--diagnostics-address=0",
		"--webhook-port="+strconv.Itoa(webhookPort), "--webhook-cert-dir="+filepath.Dir(pair.CertFile),
		"--webhook-cert-name="+filepath.Base(pair.CertFile), "--webhook-key-name="+filepath.Base(pair.KeyFile),
		"--skip-crd-migration-phases=StorageVersionMigration,CleanupManagedFields",
	)
	if err != nil {
		return nil, err
	}
	err = manager.Await(ctx, func(ctx context.Context) error {
		return Get(ctx, http.DefaultClient, "http://"+health+"/readyz")
	})
	if err != nil {
		manager.Kill()
		return nil, err
	}
	return manager, nil
}
