package bench

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/decom/decom/deploy"
	"github.com/decom/decom/lab"
	"github.com/decom/decom/lab/provider"
	"github.com/decom/decom/lab/server"
)

// clusterSize counts one control plane and its worker machines.
const clusterSize = 20

// fleet is a management cluster full of copies of one live cluster, as Cluster API left its objects. No controller
// runs there: on a small machine Cluster API would need longer for thousands of Machines than all rows together.
// Each copy has a namespace of its own, and working credentials for the original's API, etcd and cloud.
type fleet struct {
	server   *lab.APIServer
	decom    lab.Decom
	created  time.Time
	machines int

	// namespace and worker are the names that a copy replaces.
	namespace, worker string
	// These are the original objects, as JSON. clusterObjects are copied once for each cluster, and workerObjects once for
	// each worker machine.
	clusterObjects, workerObjects []string
}

func (t *trial) newFleet(ctx context.Context) (*fleet, error) {
	// A copy replaces the Machine's name, which must give it a Node of its own too.
	original, err := t.newCluster(ctx, lab.ClusterSpec{ControlPlanes: 1, Workers: 1, Owners: true, NoKCP: true, NodesNamedAfterVMs: true})
	if err != nil {
		return nil, err
	}
	f := &fleet{created: time.Now(), namespace: original.Namespace, worker: original.Worker(1).Name}
	if err := f.read(ctx, t.lab.Management.Client, original); err != nil {
		return nil, err
	}
	var installed apiextensionsv1.CustomResourceDefinitionList
	if err := t.lab.Management.Client.List(ctx, &installed); err != nil {
		return nil, err
	}
	var crds []*apiextensionsv1.CustomResourceDefinition
	for _, crd := range installed.Items {
		server.KeepStoredVersion(&crd)
		// Without the subresource, one request stores an object with its status.
		crd.Spec.Versions[0].Subresources = nil
		crds = append(crds, &apiextensionsv1.CustomResourceDefinition{ObjectMeta: metav1.ObjectMeta{Name: crd.Name, Labels: crd.Labels}, Spec: crd.Spec})
	}
	if f.server, err = t.lab.StartAPIServer(ctx, "fleet", crds...); err != nil {
		return nil, err
	}
	t.addCleanup(f.server.Stop)
	onFleet, err := t.lab.InstallDecom(ctx, f.server, deploy.ClusterAPI)
	f.decom = t.onOwnTemporal(onFleet)
	return f, err
}

func (f *fleet) read(ctx context.Context, api client.Client, original *lab.Cluster) error {
	named := func(apiVersion, kind, name string) *unstructured.Unstructured {
		object := &unstructured.Unstructured{}
		object.SetAPIVersion(apiVersion)
		object.SetKind(kind)
		object.SetName(name)
		return object
	}
	core, controlPlane := clusterv1.GroupVersion.String(), original.ControlPlane(1)
	var clusterErr, workerErr error
	f.clusterObjects, clusterErr = f.readEach(ctx, api,
		named("v1", "Secret", original.Name+"-kubeconfig"), named("v1", "Secret", original.Name+"-etcd"), named("v1", "Secret", original.CredentialsSecret().Name),
		provider.CloudStackCluster.Object(original.Key()), original.FailureDomain(), original.IsolatedNetwork(),
		named(core, "Cluster", original.Name), controlPlane.InfraObject(), named(core, "Machine", controlPlane.Name))
	f.workerObjects, workerErr = f.readEach(ctx, api, original.Worker(1).InfraObject(), named(core, "Machine", f.worker))
	return errors.Join(clusterErr, workerErr)
}

func (f *fleet) readEach(ctx context.Context, api client.Client, objects ...*unstructured.Unstructured) ([]string, error) {
	var texts []string
	for _, object := range objects {
		if err := api.Get(ctx, client.ObjectKey{Namespace: f.namespace, Name: object.GetName()}, object); err != nil {
			return nil, err
		}
		object.SetUID("")
		object.SetResourceVersion("")
		object.SetManagedFields(nil)
		text, err := object.MarshalJSON()
		if err != nil {
			return nil, err
		}
		texts = append(texts, string(text))
	}
	return texts, nil
}

func (f *fleet) clusters() int { return (f.machines + clusterSize - 1) / clusterSize }

// growTo adds Machines. The first of each cluster is its control plane.
func (f *fleet) growTo(ctx context.Context, size int) error {
	first, before := f.clusters(), f.machines
	f.machines = size
	if err := each(ctx, f.clusters()-first, func(ctx context.Context, i int) error {
		namespace := &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: fleetNamespace(first + i), Labels: map[string]string{lab.ModeLabel: string(lab.Enforce)}}}
		if err := f.server.Client.Create(ctx, namespace); err != nil {
			return err
		}
		return f.copy(ctx, f.clusterObjects, (first+i)*clusterSize)
	}); err != nil {
		return err
	}
	return each(ctx, size-before, func(ctx context.Context, i int) error {
		if (before+i)%clusterSize == 0 {
			return nil
		}
		return f.copy(ctx, f.workerObjects, before+i)
	})
}

func fleetNamespace(cluster int) string { return fmt.Sprintf("fleet-%d", cluster) }

func (f *fleet) copy(ctx context.Context, originals []string, machine int) error {
	names := strings.NewReplacer(f.namespace, fleetNamespace(machine/clusterSize), f.worker, fmt.Sprintf("%s-%d", f.worker, machine))
	for _, original := range originals {
		object := &unstructured.Unstructured{}
		if err := object.UnmarshalJSON([]byte(names.Replace(original))); err != nil {
			return err
		}
		if err := f.server.Client.Create(ctx, object); err != nil {
			return fmt.Errorf("copy %s %s: %w", object.GetKind(), object.GetName(), err)
		}
	}
	return nil
}
