package compat

import (
	"go/constant"
	"reflect"
	"regexp"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"

	"github.com/decom/decom/internal/api/v1alpha1"
	"github.com/decom/decom/internal/machines"
	"github.com/decom/decom/internal/machines/marks"
	"github.com/decom/decom/internal/stop"
	"github.com/decom/decom/internal/teardown"
)

// The values of JSON fields, such as steps, states and reasons, are pinned with their documents. These are the rest.
func TestReleasedNamesAndValuesRemain(t *testing.T) {
	product, today := productSource(t), facts{}
	today.add("search attribute of the cluster", teardown.ClusterAttribute)
	today.add("search attribute of the machine", teardown.MachineAttribute)
	today.add("search attribute of the role", teardown.RoleAttribute, teardown.Machine{}.Role(), teardown.Machine{ControlPlane: true}.Role())
	today.add("search attribute of the step", teardown.StepAttribute, teardown.NoStep)
	today.add("search attribute of a blocker", teardown.BlockedAttribute)
	today.add("failure type", teardown.Queued, teardown.RefusedError)
	today.add("label "+marks.ModeLabel, constantsOf(product.typeOf(reflect.TypeFor[teardown.Mode]()))...)
	today.add("annotation", marks.RecordAnnotation, marks.StatusAnnotation)
	today.add("finalizer", marks.Finalizer)
	today.add("API group", v1alpha1.GroupVersion.String())
	today.add("condition of a MachineRemediation", v1alpha1.RemediatedCondition)
	today.add("phase of a MachineRemediation", constantsOf(product.typeOf(reflect.TypeFor[machines.Phase]()))...)

	empty, err := teardown.ParseRecord("", "UID")
	require.NoError(t, err)
	text, err := empty.Encode()
	require.NoError(t, err)
	today.add("empty record", text)

	today.addWorkflowIDs()
	today.addStopSwitch(t)
	today.addUnexportedNames(product)
	assertKept(t, "values.txt", today)
}

func (f facts) addWorkflowIDs() {
	target := teardown.Target{Namespace: "NAMESPACE", Name: "MACHINE", UID: "UID", Cluster: "CLUSTER"}
	f.add("workflow ID of a run", target.WorkflowID())
	f.add("workflow ID of a sweep", teardown.ClusterRef{Namespace: "NAMESPACE", Name: "CLUSTER", UID: "UID"}.SweepID())

	m := teardown.Machine{Target: target, Mode: teardown.ModeObserve}
	m.Health.Request = "REQUEST"
	_, id, _ := teardown.Observe(m)
	f.add("workflow ID of an observed remediation", id)
	m.DeletedAt = time.Now()
	_, id, _ = teardown.Observe(m)
	f.add("workflow ID of an observed deletion", id)
}

func (f facts) addStopSwitch(t *testing.T) {
	stopSwitch := stop.Switch{Client: fake.NewClientBuilder().Build(), Namespace: "NAMESPACE"}
	require.NoError(t, stopSwitch.Set(t.Context(), "WHO", "WHY"))
	require.NoError(t, stopSwitch.SetUninstalled(t.Context(), "WHO", ""))
	var written corev1.ConfigMapList
	require.NoError(t, stopSwitch.Client.List(t.Context(), &written))
	for _, configMap := range written.Items {
		for key, value := range configMap.Data {
			f.add("ConfigMap "+configMap.Name, key+"="+value)
		}
	}
}

// unexportedNames are stored names that only the package which writes them can refer to.
var unexportedNames = map[string]*regexp.Regexp{
	"key or hook":             regexp.MustCompile(`^(decom\.dev/[a-z-]+|[a-z0-9.-]+/decom)$`),
	"Lease":                   regexp.MustCompile(`^decom-(starter|slot|reboot)\S*$`),
	"Schedule":                regexp.MustCompile(`^(decom-sweep|sweep-clusters):\S*$`),
	"value of decom.dev/etcd": regexp.MustCompile(`^external$`),
	"side effect":             regexp.MustCompile(`^searchable$`),
	"failure type":            regexp.MustCompile(`^WorkerStopping$`),
	"reason of event":         regexp.MustCompile(`^(Blocked|Etcd(Member|Sweep)[A-Z]\w+)$`),
}

// addUnexportedNames shows that some constant expression of the product has each name, wherever that is.
func (f facts) addUnexportedNames(product source) {
	for _, pkg := range product {
		for _, expression := range pkg.TypesInfo.Types {
			if expression.Value == nil || expression.Value.Kind() != constant.String {
				continue
			}
			value := constant.StringVal(expression.Value)
			for subject, form := range unexportedNames {
				if form.MatchString(value) {
					f.add("constant for a "+subject, strconv.Quote(value))
				}
			}
		}
	}
}
