package gardener

import (
	"cmp"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/decom/decom/internal/kube"
	"github.com/decom/decom/internal/teardown"
)

// The controller's keys.
const (
	controllerFinalizer = "machine.sapcloud.io/machine-controller-manager"
	nodeLabel           = "node"
)

// markers are the texts by which the controller keeps its place in a deletion. Each names the work still to do,
// and the controller looks for them in this order.
var markers = []struct {
	text  string
	stage teardown.Stage
}{
	{"Set machine status to termination. Now, getting VM Status", teardown.FindingNode},
	{"Initiate node drain", teardown.DrainingNode},
	{"Delete Volume Attachments", teardown.DetachingVolumes},
	{"Initiate VM deletion", teardown.DeletingVM},
	// Only some versions, v0.61 among them, have this one.
	{"Remove node finalizers", teardown.DeletingNode},
	{"Initiate node object deletion", teardown.DeletingNode},
	{"Initiate machine object finalizer removal", teardown.LettingGo},
}

// machine is what decom reads of a Machine.
type machine struct {
	Spec struct {
		Class struct {
			Name string `json:"name"`
		} `json:"class"`
		ProviderID string `json:"providerID"`
	} `json:"spec"`
	Status struct {
		LastOperation operation `json:"lastOperation"`
	} `json:"status"`
}

type operation struct {
	Type           string      `json:"type"`
	State          string      `json:"state"`
	Description    string      `json:"description"`
	LastUpdateTime metav1.Time `json:"lastUpdateTime"`
}

func describe(raw *unstructured.Unstructured, m *teardown.Machine) error {
	object, err := kube.Decode[machine](raw)
	if err != nil {
		return err
	}
	m.ProviderID, m.NodeName, m.Cluster.Hosted = object.Spec.ProviderID, m.Labels[nodeLabel], true
	// A class is shared by a whole pool, so its deletion says nothing about this Machine, and is not read here.
	m.Infra.Ref = teardown.ObjectRef{Group: Group, Kind: "MachineClass", Namespace: m.Target.Namespace, Name: object.Spec.Class.Name}
	m.Gardener = object.Status.LastOperation.progress()
	m.Gardener.Holds = slices.Contains(raw.GetFinalizers(), controllerFinalizer)
	return nil
}

func (o operation) progress() teardown.GardenerState {
	if o.Type != "Delete" {
		return teardown.GardenerState{}
	}
	state := teardown.GardenerState{Updated: o.LastUpdateTime.Time}
	if o.State == "Failed" {
		state.Failure = cmp.Or(teardown.Clip(o.Description, 600), "it gives no reason")
	}
	for _, marker := range markers {
		if strings.Contains(o.Description, marker.text) {
			state.Stage = marker.stage
			break
		}
	}
	return state
}
