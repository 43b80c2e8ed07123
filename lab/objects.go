package lab

import (
	"context"
	"errors"
	"fmt"
	"os"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/decom/decom/lab/pki"
	"github.com/decom/decom/lab/proc"
	"github.com/decom/decom/lab/provider"
	"github.com/decom/decom/lab/server"
)

const (
	failureDomain = "zone1"
	// networkName has capitals, an underscore, a space and brackets, so that it exercises each of CAPC's rules for naming an
	// object.
	networkName = "Guest_Net (A)"
)

// CredentialsSecret is the key of the Secret that holds the cluster's cloud credentials.
func (c *Cluster) CredentialsSecret() client.ObjectKey { return c.cloudFixture.secret() }

func (c *Cluster) createCredentials(ctx context.Context, data map[string]string) error {
	key := c.CredentialsSecret()
	secret := &corev1.Secret{ObjectMeta: c.meta(key.Name), StringData: data}
	secret.Namespace = key.Namespace
	return c.lab.Management.Client.Create(ctx, secret)
}

// FailureDomain returns an empty object that names the cluster's CloudStackFailureDomain.
func (c *Cluster) FailureDomain() *unstructured.Unstructured {
	return provider.CloudStackFailureDomain.Object(c.key(provider.FailureDomainName(failureDomain, c.Name)))
}

// IsolatedNetwork returns an empty object that names the cluster's CloudStackIsolatedNetwork.
func (c *Cluster) IsolatedNetwork() *unstructured.Unstructured {
	return provider.CloudStackIsolatedNetwork.Object(c.key(provider.IsolatedNetworkName(c.Name, networkName)))
}

func mergePatch(body string) client.Patch { return client.RawPatch(types.MergePatchType, []byte(body)) }

func (c *Cluster) meta(name string) metav1.ObjectMeta {
	return metav1.ObjectMeta{Namespace: c.Namespace, Name: name, Labels: map[string]string{clusterv1.ClusterNameLabel: c.Name}}
}

func (c *Cluster) infraKind() provider.Kind {
	return map[Provider]provider.Kind{
		CloudStack: provider.CloudStackCluster, Plain: provider.PlainCluster, AWS: provider.AWSCluster,
		Hetzner: provider.HetznerCluster, HetznerBareMetal: provider.HetznerCluster,
	}[c.Provider]
}

func (c *Cluster) machineKind() provider.Kind {
	return map[Provider]provider.Kind{
		CloudStack: provider.CloudStackMachine, Plain: provider.PlainMachine, AWS: provider.AWSMachine,
		Hetzner: provider.HCloudMachine, HetznerBareMetal: provider.HetznerBareMetalMachine,
	}[c.Provider]
}

func (c *Cluster) network() provider.Network {
	return provider.Network{ID: c.networkID, Name: networkName, Type: "Isolated"}
}

func (c *Cluster) createObjects(ctx context.Context) error {
	api := c.lab.Management.Client
	if err := api.Create(ctx, &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: c.Namespace}}); client.IgnoreAlreadyExists(err) != nil {
		return err
	}
	if err := c.createSecrets(ctx); err != nil {
		return err
	}
	endpoint := clusterv1.APIEndpoint{Host: c.endpointIP.String(), Port: server.APIPort}
	if err := c.cloudFixture.createInfra(ctx, endpoint); err != nil {
		return err
	}
	cluster := &clusterv1.Cluster{
		ObjectMeta: c.meta(c.Name),
		Spec:       clusterv1.ClusterSpec{ControlPlaneEndpoint: endpoint, InfrastructureRef: c.infraKind().Reference(c.Name)},
	}
	var err error
	switch {
	case c.Hosted:
		cluster.Spec.ControlPlaneRef, err = c.createControlPlaneObject(ctx, hostedKind, true)
	case c.Distribution != "":
		cluster.Spec.ControlPlaneRef, err = c.startDistribution(ctx)
	case c.hasKCP():
		cluster.Spec.ControlPlaneRef, err = c.createKCP(ctx)
	case c.ExternalEtcd:
		// With no control-plane object, only this annotation tells decom that etcd is external.
		cluster.Annotations = map[string]string{"decom.dev/etcd": "external"}
	}
	if err != nil {
		return err
	}
	if c.Mode != "" {
		cluster.Labels[ModeLabel] = string(c.Mode)
	}
	if c.StopAPIServer {
		metav1.SetMetaDataAnnotation(&cluster.ObjectMeta, StopAPIServerAnnotation, "true")
	}
	// With the finalizer already there, Cluster API saves one reconcile, and the second that it waits between two
	// reconciles.
	cluster.Finalizers = []string{clusterv1.ClusterFinalizer}
	if err := api.Create(ctx, cluster); err != nil {
		return err
	}
	c.cleanups.add(c.lab.provider.Register(c.Key(), c.cloudFixture.tenant()))
	return nil
}

// SetStopAPIServer sets or removes the Cluster's StopAPIServerAnnotation.
func (c *Cluster) SetStopAPIServer(ctx context.Context, on bool) error {
	patch := mergePatch(`{"metadata":{"annotations":{"` + StopAPIServerAnnotation + `":null}}}`)
	if on {
		patch = annotation(StopAPIServerAnnotation, "true")
	}
	return c.lab.Management.Client.Patch(ctx, &clusterv1.Cluster{ObjectMeta: c.meta(c.Name)}, patch)
}

func (c *Cluster) createSecrets(ctx context.Context) error {
	kubeconfig, err := os.ReadFile(c.Endpoint.Kubeconfig)
	if err != nil {
		return err
	}
	create := func(name string, kind corev1.SecretType, data map[string]string) error {
		return c.lab.Management.Client.Create(ctx, &corev1.Secret{ObjectMeta: c.meta(name), Type: kind, StringData: data})
	}
	withKey := func(pair pki.Pair) map[string]string {
		return map[string]string{corev1.TLSCertKey: string(pair.CertPEM), corev1.TLSPrivateKeyKey: string(pair.KeyPEM)}
	}
	switch {
	case c.Hosted, c.shape().noEtcdCA:
	case c.ExternalEtcd:
		etcdCAErr := create(c.Name+"-etcd", corev1.SecretTypeOpaque, map[string]string{corev1.TLSCertKey: string(c.Trust.EtcdCA.CertPEM)})
		clientErr := create(c.Name+"-apiserver-etcd-client", corev1.SecretTypeOpaque, withKey(c.Trust.EtcdClient))
		err = errors.Join(etcdCAErr, clientErr)
	default:
		err = create(c.Name+"-etcd", clusterv1.ClusterSecretType, withKey(c.Trust.EtcdCA.Pair))
	}
	c.lab.keepSecret(string(kubeconfig), string(kubeconfig))
	kubeconfigErr := create(c.Name+"-kubeconfig", clusterv1.ClusterSecretType, map[string]string{"value": string(kubeconfig)})
	caErr := create(c.Name+"-ca", clusterv1.ClusterSecretType, withKey(c.Trust.CA.Pair))
	return errors.Join(err, kubeconfigErr, caErr)
}

func (c *Cluster) createFailureDomain(ctx context.Context) (provider.FailureDomainSpec, error) {
	api := c.lab.Management.Client
	spec := provider.FailureDomainSpec{
		Name: failureDomain, Project: c.Project, Zone: provider.Zone{Name: failureDomain, Network: c.network()},
		ACSEndpoint: corev1.SecretReference{Namespace: c.Namespace, Name: c.CredentialsSecret().Name},
	}
	domain := &provider.FailureDomain{ObjectMeta: c.meta(c.FailureDomain().GetName()), Spec: spec, Status: provider.Readiness{Ready: true}}
	if err := create(ctx, api, provider.CloudStackFailureDomain, domain); err != nil {
		return spec, err
	}
	status := provider.IsolatedNetworkStatus{Ready: true, RoutingMode: "Static"}
	if c.RuleID != "" {
		status = provider.IsolatedNetworkStatus{Ready: true, LoadBalancerRuleID: c.RuleID, PublicIPID: c.lab.Cloud.Rule(c.RuleID).PublicIPID}
	}
	network := &provider.IsolatedNetwork{
		ObjectMeta: c.meta(c.IsolatedNetwork().GetName()), Spec: provider.Network{ID: c.networkID, Name: networkName}, Status: status,
	}
	return spec, create(ctx, api, provider.CloudStackIsolatedNetwork, network)
}

// create stores a provider's object with its status.
func create[Spec, Status any](ctx context.Context, api client.Client, kind provider.Kind, resource *provider.Resource[Spec, Status]) error {
	object, err := resource.Unstructured(kind)
	if err != nil {
		return err
	}
	if err := api.Create(ctx, object.DeepCopy()); err != nil {
		return fmt.Errorf("create %s %s: %w", kind, resource.Name, err)
	}
	return api.Status().Patch(ctx, object, client.Merge)
}

func (c *Cluster) awaitInitialized(ctx context.Context) error {
	return proc.Await(ctx, "the control plane to count as initialized", func(ctx context.Context) error {
		var cluster clusterv1.Cluster
		if err := c.lab.Management.Client.Get(ctx, c.Key(), &cluster); err != nil {
			return err
		}
		if !meta.IsStatusConditionTrue(cluster.Status.Conditions, clusterv1.ClusterControlPlaneInitializedCondition) {
			return errors.New("the Cluster's condition is not True")
		}
		return nil
	})
}

// labelled selects the objects that are labelled as the cluster's.
func (c *Cluster) labelled() *client.ListOptions {
	return &client.ListOptions{Namespace: c.Namespace, LabelSelector: labels.SelectorFromSet(c.meta("").Labels)}
}

func annotation(key, value string) client.Patch {
	return mergePatch(fmt.Sprintf(`{"metadata":{"annotations":{%q:%q}}}`, key, value))
}

func describeCondition(conditions []metav1.Condition, kind string) string {
	if condition := meta.FindStatusCondition(conditions, kind); condition != nil {
		return condition.Reason + ": " + condition.Message
	}
	return "it has no condition " + kind
}
