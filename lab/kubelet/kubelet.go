// Package kubelet simulates the kubelets of one cluster: Nodes, the life of Pods, and port-forwarding.
package kubelet

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net"
	"net/http"
	"net/netip"
	"slices"
	"sync"
	"sync/atomic"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/util/retry"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/decom/decom/lab/proc"
)

// Version is the Kubernetes version that Nodes report.
const Version = "v1.34.3"

const (
	controlPlaneRole = "node-role.kubernetes.io/control-plane"
	port             = 20250
	image            = "lab.invalid/simulated"
)

var errNoAPI = errors.New("the kubelet cannot reach its API server")

// Host describes the machine that a kubelet runs on.
type Host struct {
	NodeName, ProviderID string
	IP                   netip.Addr
	BootID               string
	// Labels are added to the Node's.
	Labels map[string]string
	// APIServer is where a control plane serves; a worker has none.
	APIServer netip.AddrPort
	// Etcd is where the host's member serves clients, if it has one.
	Etcd netip.AddrPort
	// EtcdMetrics is where that member serves its metrics, if not on the same port.
	EtcdMetrics netip.AddrPort
	// Podless are the control plane's components that get no mirror Pod.
	Podless []string
	// Broken makes the kubelet report that its Node is not Ready, and leave Pods alone.
	Broken bool
	// LocalAPI makes the kubelet depend on APIServer, as kubeadm's do on a control plane.
	LocalAPI bool
	// Runtime, if set, runs decom's image. Any other Pod only has a status.
	Runtime *Runtime
}

// Kubelet is the agent of one Node.
type Kubelet struct {
	host   Host
	fleet  *Fleet
	server *http.Server
	conns  sync.Map // of net.Conn
	// on lasts until the kubelet is killed. One that is killed or cut off does nothing.
	on     context.Context
	halt   context.CancelFunc
	cutOff atomic.Bool
}

// Start listens for port-forwards and registers the Node and its mirror Pods.
func (f *Fleet) Start(ctx context.Context, host Host) (*Kubelet, error) {
	k := &Kubelet{host: host, fleet: f}
	k.on, k.halt = context.WithCancel(context.WithoutCancel(ctx))
	if err := k.listen(ctx); err != nil {
		k.halt()
		return nil, err
	}
	f.mu.Lock()
	f.kubelets[host.NodeName] = k
	f.mu.Unlock()
	err := proc.Await(ctx, "Node "+host.NodeName+" to register", k.register)
	if err != nil {
		k.Kill()
		return nil, err
	}
	f.enqueuePodsOf(host.NodeName)
	return k, nil
}

// Kill ends the kubelet and its containers as a power cut does: the Node and its Pods stay as they are. A nil Kubelet is ignored.
func (k *Kubelet) Kill() {
	if k != nil {
		k.halt()
		k.server.Close()
		k.hangUp()
	}
}

// SetReachable cuts the kubelet off and sets Ready to Unknown, as the node controller would, or undoes that.
func (k *Kubelet) SetReachable(ctx context.Context, reachable bool) error {
	k.cutOff.Store(!reachable)
	if reachable {
		k.fleet.enqueuePodsOf(k.host.NodeName)
	} else {
		k.hangUp()
	}
	return UpdateNodeStatus(ctx, k.fleet.client, k.host.NodeName, func(status *corev1.NodeStatus) {
		status.Conditions = k.conditions(reachable)
	})
}

// UpdateNodeStatus changes a Node's status, and retries on a conflict.
func UpdateNodeStatus(ctx context.Context, api kubernetes.Interface, name string, change func(*corev1.NodeStatus)) error {
	return retry.RetryOnConflict(retry.DefaultRetry, func() error {
		node, err := api.CoreV1().Nodes().Get(ctx, name, metav1.GetOptions{})
		if err != nil {
			return err
		}
		change(&node.Status)
		_, err = api.CoreV1().Nodes().UpdateStatus(ctx, node, metav1.UpdateOptions{})
		return err
	})
}

func (k *Kubelet) working() bool {
	return k != nil && k.on.Err() == nil && !k.cutOff.Load() && !k.host.Broken
}

func (k *Kubelet) reachesAPI(ctx context.Context) bool {
	return !k.host.LocalAPI || proc.Accepts(ctx, k.host.APIServer)
}

// hangUp closes the upgraded connections, which the HTTP server no longer tracks.
func (k *Kubelet) hangUp() {
	for conn := range k.conns.Range {
		conn.(net.Conn).Close()
		k.conns.Delete(conn)
	}
}

func (k *Kubelet) register(ctx context.Context) error {
	name, api := k.host.NodeName, k.fleet.client
	node := &corev1.Node{
		ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{corev1.LabelHostname: name}},
		Spec:       corev1.NodeSpec{ProviderID: k.host.ProviderID},
	}
	maps.Copy(node.Labels, k.host.Labels)
	var components []string
	if k.host.APIServer.IsValid() {
		// KubeadmControlPlane keeps a Machine from being Ready without both this label and this taint.
		node.Labels[controlPlaneRole] = ""
		node.Spec.Taints = []corev1.Taint{{Key: controlPlaneRole, Effect: corev1.TaintEffectNoSchedule}}
		components = []string{"kube-apiserver", "kube-controller-manager", "kube-scheduler"}
	}
	if k.host.Etcd.IsValid() {
		components = append(components, "etcd")
	}
	if _, err := api.CoreV1().Nodes().Create(ctx, node, metav1.CreateOptions{}); client.IgnoreAlreadyExists(err) != nil {
		return err
	}
	err := UpdateNodeStatus(ctx, api, name, func(status *corev1.NodeStatus) {
		status.Conditions = k.conditions(true)
		status.Addresses = []corev1.NodeAddress{
			{Type: corev1.NodeInternalIP, Address: k.host.IP.String()}, {Type: corev1.NodeHostName, Address: name},
		}
		status.DaemonEndpoints.KubeletEndpoint.Port = port
		status.NodeInfo = corev1.NodeSystemInfo{BootID: k.host.BootID, KubeletVersion: Version, OperatingSystem: "linux"}
	})
	if err != nil {
		return err
	}
	for _, component := range components {
		if slices.Contains(k.host.Podless, component) {
			continue
		}
		pod := NewPod(metav1.NamespaceSystem, component+"-"+name, name)
		pod.Labels = map[string]string{"tier": "control-plane", "component": component}
		pod.Annotations = map[string]string{corev1.MirrorPodAnnotationKey: component}
		if component == "kube-apiserver" {
			pod.Spec.Containers[0].ReadinessProbe = &corev1.Probe{ProbeHandler: corev1.ProbeHandler{HTTPGet: &corev1.HTTPGetAction{
				Scheme: corev1.URISchemeHTTPS, Host: k.host.IP.String(), Port: intstr.FromInt(int(k.host.APIServer.Port())), Path: "/readyz",
			}}}
		}
		if _, err := api.CoreV1().Pods(pod.Namespace).Create(ctx, pod, metav1.CreateOptions{}); client.IgnoreAlreadyExists(err) != nil {
			return fmt.Errorf("create mirror Pod %s: %w", pod.Name, err)
		}
	}
	return nil
}

// NewPod returns the smallest valid Pod that is bound to a Node.
func NewPod(namespace, name, node string) *corev1.Pod {
	return &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: name},
		Spec:       corev1.PodSpec{NodeName: node, Containers: []corev1.Container{{Name: "main", Image: image}}},
	}
}

func (k *Kubelet) conditions(reachable bool) []corev1.NodeCondition {
	now := metav1.Now()
	conditions := []corev1.NodeCondition{
		{Type: corev1.NodeReady, Status: corev1.ConditionTrue, Reason: "KubeletReady"},
		{Type: corev1.NodeMemoryPressure, Status: corev1.ConditionFalse, Reason: "KubeletHasSufficientMemory"},
		{Type: corev1.NodeDiskPressure, Status: corev1.ConditionFalse, Reason: "KubeletHasNoDiskPressure"},
		{Type: corev1.NodePIDPressure, Status: corev1.ConditionFalse, Reason: "KubeletHasSufficientPID"},
	}
	if k.host.Broken {
		conditions[0].Status, conditions[0].Reason = corev1.ConditionFalse, "KubeletNotReady"
	}
	for i := range conditions {
		condition := &conditions[i]
		condition.LastHeartbeatTime, condition.LastTransitionTime = now, now
		if !reachable {
			condition.Status, condition.Reason = corev1.ConditionUnknown, "NodeStatusUnknown"
		}
	}
	return conditions
}
