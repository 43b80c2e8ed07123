package check

import (
	"context"
	"errors"
	"slices"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/decom/decom/lab/cloudstack"
	"github.com/decom/decom/lab/journal"
)

const snapshotTimeout = 10 * time.Second

// World is a snapshot of a cluster and its cloud.
type World struct {
	At time.Time
	// Unreadable is the error that left other fields incomplete, if any.
	Unreadable error
	// OpenRuns are the IDs of the workflows that Temporal has open. They can only keep a run from having finished.
	OpenRuns []string

	Machines         []clusterv1.Machine
	Infras, Requests []metav1.PartialObjectMetadata
	// Leases are those of the cluster's namespace and of decom's own.
	Leases  []coordinationv1.Lease
	Nodes   []corev1.Node
	Members []string
	// HelperNodes has the Node of each Pod that may see its Node's processes.
	HelperNodes []string

	VMs []cloudstack.VM
	// Balanced are the IDs of the VMs in the load balancer, and DeletedDisks those of the disks that are gone.
	Balanced, DeletedDisks []string
	// Changes are the requests to change the cloud that came over HTTP with the cluster's keys.
	Changes []cloudstack.Call
	Journal []journal.Entry
}

// Sources are the clients from which a snapshot is read.
type Sources struct {
	Management, Workload       client.Reader
	Cloud                      *cloudstack.Cloud
	Journal                    *journal.Journal
	Members, OpenRuns          func(context.Context) ([]string, error)
	Namespace, SystemNamespace string
	Account, RuleID            string
}

// Snapshot reads all that is needed to judge some runs. It lists the open workflows first, so that the later reads show all
// that a closed workflow has done.
func (s Sources) Snapshot(ctx context.Context, runs []Run) World {
	ctx, cancel := context.WithTimeout(ctx, snapshotTimeout)
	defer cancel()
	var (
		machines             clusterv1.MachineList
		leases, systemLeases coordinationv1.LeaseList
		nodes                corev1.NodeList
		systemPods           corev1.PodList
	)
	infras := metadataOf("infrastructure.cluster.x-k8s.io", "v1beta3", "CloudStackMachineList")
	requests := metadataOf("decom.dev", "v1alpha1", "MachineRemediationList")
	open, err := s.OpenRuns(ctx)
	for _, list := range []client.ObjectList{&machines, infras, requests, &leases} {
		err = errors.Join(err, s.Management.List(ctx, list, client.InNamespace(s.Namespace)))
	}
	err = errors.Join(err, s.Management.List(ctx, &systemLeases, client.InNamespace(s.SystemNamespace)))
	err = errors.Join(err, s.Workload.List(ctx, &nodes))
	err = errors.Join(err, s.Workload.List(ctx, &systemPods, client.InNamespace(metav1.NamespaceSystem)))
	members, membersErr := s.Members(ctx)

	w := World{
		At: time.Now(), Unreadable: errors.Join(err, membersErr), OpenRuns: open,
		Machines: machines.Items, Infras: infras.Items, Requests: requests.Items, Nodes: nodes.Items, Members: members,
		Leases:   slices.Concat(leases.Items, systemLeases.Items),
		VMs:      slices.DeleteFunc(s.Cloud.VMs(), func(vm cloudstack.VM) bool { return vm.Owner.Account != s.Account }),
		Balanced: s.Cloud.Rule(s.RuleID).Members,
		Changes:  slices.DeleteFunc(s.Cloud.WireCalls(), func(call cloudstack.Call) bool { return call.Account != s.Account || !call.Changes() }),
		Journal:  s.Journal.Entries(),
	}
	for _, pod := range systemPods.Items {
		if pod.Spec.HostPID {
			w.HelperNodes = append(w.HelperNodes, pod.Spec.NodeName)
		}
	}
	for _, run := range runs {
		for _, m := range append(slices.Clone(run.Bystanders), run.Machine) {
			for _, id := range slices.Concat(m.OwnDisks, m.ForeignDisks) {
				if s.Cloud.Volume(id).Deleted {
					w.DeletedDisks = append(w.DeletedDisks, id)
				}
			}
		}
	}
	return w
}

func metadataOf(group, version, kind string) *metav1.PartialObjectMetadataList {
	list := &metav1.PartialObjectMetadataList{}
	list.SetGroupVersionKind(schema.GroupVersionKind{Group: group, Version: version, Kind: kind})
	return list
}

// Has reports whether the Machine object still exists.
func (w World) Has(m Machine) bool { return named(w.Machines, m.Name) != nil }

func named[T any, Object interface {
	*T
	GetName() string
}](objects []T, name string) Object {
	for i := range objects {
		if object := Object(&objects[i]); object.GetName() == name {
			return object
		}
	}
	return nil
}

// timeline is some entries of the journal, oldest first.
type timeline []journal.Entry

func (w World) eventsOf(vmName string) timeline {
	return slices.DeleteFunc(slices.Clone(w.Journal), func(e journal.Entry) bool { return e.Node != vmName })
}

func (t timeline) of(kinds ...journal.Kind) timeline {
	return slices.DeleteFunc(slices.Clone(t), func(e journal.Entry) bool { return !slices.Contains(kinds, e.Kind) })
}

func (t timeline) until(limit time.Time) timeline {
	return slices.DeleteFunc(slices.Clone(t), func(e journal.Entry) bool { return e.Time.After(limit) })
}
