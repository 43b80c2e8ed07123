package custom

import (
	"context"
	"errors"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/api/validate/content"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"
	"sigs.k8s.io/controller-runtime/pkg/client/interceptor"

	"github.com/decom/decom/internal/api/v1alpha1"
	"github.com/decom/decom/internal/kube"
	"github.com/decom/decom/internal/teardown"
)

// newCatalogue counts the lists, and fails each with refusal if that is set.
func newCatalogue(t *testing.T, lists *atomic.Int32, refusal error) *Catalogue {
	scheme, err := kube.Scheme()
	require.NoError(t, err)
	return &Catalogue{Client: fake.NewClientBuilder().WithScheme(scheme).WithInterceptorFuncs(interceptor.Funcs{
		List: func(ctx context.Context, c client.WithWatch, list client.ObjectList, options ...client.ListOption) error {
			if lists.Add(1); refusal != nil {
				return refusal
			}
			return c.List(ctx, list, options...)
		},
	}).Build()}
}

func TestWithNoCustomStepOnlyTheFirstRunAsksAndANewOneIsSeen(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var lists atomic.Int32
		catalogue := newCatalogue(t, &lists, nil)
		names := func() (names []string) {
			all, err := catalogue.List(t.Context())
			require.NoError(t, err)
			for _, object := range all {
				names = append(names, object.Name)
			}
			synctest.Wait()
			return names
		}
		for range 100 {
			require.Empty(t, names())
		}
		assert.EqualValues(t, 1, lists.Load())

		time.Sleep(watchLife + time.Second)
		require.Empty(t, names())
		assert.EqualValues(t, 2, lists.Load(), "a watch is not trusted for ever")

		for _, name := range []string{"b", "a"} {
			require.NoError(t, catalogue.Client.Create(t.Context(), &v1alpha1.CustomStep{ObjectMeta: metav1.ObjectMeta{Name: name}}))
		}
		synctest.Wait()
		assert.Equal(t, []string{"a", "b"}, names())
	})
}

func TestAListThatFailsIsNeverAnEmptyOne(t *testing.T) {
	list := func(refusal error) error {
		_, err := newCatalogue(t, new(atomic.Int32), refusal).List(t.Context())
		return err
	}
	assert.NoError(t, list(&meta.NoKindMatchError{}), "without the CRD there is none")
	assert.ErrorIs(t, list(apierrors.NewForbidden(schema.GroupResource{}, "", errors.New("no"))), ErrForbidden)
	assert.True(t, teardown.HasReason(list(apierrors.NewServiceUnavailable("away")), teardown.ReasonManagementAPI))
}

func TestEverySelectorMustMatchAndOneThatIsNotValidFailsTheStep(t *testing.T) {
	is := func(value string) *metav1.LabelSelector {
		return &metav1.LabelSelector{MatchLabels: map[string]string{"is": value}}
	}
	labels := Labels{Namespace: map[string]string{"is": "prod"}, Cluster: map[string]string{"is": "shop"}, Machine: map[string]string{"is": "storage"}}
	assert.True(t, Selects(v1alpha1.CustomStepSpec{}, labels))
	assert.True(t, Selects(v1alpha1.CustomStepSpec{NamespaceSelector: is("prod"), ClusterSelector: is("shop"), MachineSelector: is("storage")}, labels))
	for _, spec := range []v1alpha1.CustomStepSpec{{NamespaceSelector: is("shop")}, {ClusterSelector: is("prod")}, {NamespaceSelector: is("prod"), MachineSelector: is("shop")}} {
		assert.False(t, Selects(spec, labels), "%+v", spec)
	}

	invalid := v1alpha1.CustomStepSpec{MachineSelector: &metav1.LabelSelector{MatchExpressions: []metav1.LabelSelectorRequirement{{Key: "is", Operator: "Equals"}}}}
	assert.True(t, Selects(invalid, labels))
	assert.ErrorContains(t, Validate(&v1alpha1.CustomStep{Spec: invalid}), "spec.machineSelector")
}

func TestATemplateThatNoJobCouldHaveIsNamed(t *testing.T) {
	for template, phrase := range map[string]string{
		`{}`: "no spec.containers", `{"containers": [{"name": "a"}]}`: `unknown field "containers"`, `{"spec": {"containers": [{"command": "wipe"}]}}`: "command",
	} {
		err := Validate(&v1alpha1.CustomStep{Spec: v1alpha1.CustomStepSpec{Job: &v1alpha1.JobStep{Template: runtime.RawExtension{Raw: []byte(template)}}}})
		assert.ErrorContains(t, err, "spec.job.template")
		assert.ErrorContains(t, err, phrase)
	}
}

func TestAJobsNameIsValidAndItsOwn(t *testing.T) {
	names := map[string]bool{}
	for _, step := range []string{"a", "a.b", "a-b", strings.Repeat("a", 62) + "b", strings.Repeat("a", 63), strings.Repeat("a", 35) + ".b"} {
		for _, uid := range []string{"one", "other"} {
			name := JobOf(teardown.CustomStep{Name: step}, teardown.Target{UID: uid}).Name
			assert.Empty(t, content.IsDNS1123Label(name), name)
			assert.False(t, names[name], name)
			names[name] = true
		}
	}
}

func TestEveryContainerIsToldOfTheMachineAndKeepsItsCommand(t *testing.T) {
	const hostile = "$(HOME); rm -rf /"
	job, err := JobOrder{
		Step:    v1alpha1.JobStep{Template: runtime.RawExtension{Raw: []byte(`{"spec": {"initContainers": [{"name": "a"}], "containers": [{"name": "b", "args": ["x"]}]}}`)}},
		Request: teardown.CustomRequest{Machine: teardown.Description{VMID: hostile}},
	}.Job()
	require.NoError(t, err)
	pod := job.Spec.Template
	assert.Equal(t, hostile, pod.Annotations["decom.dev/vm-id"])
	assert.Equal(t, []string{"x"}, pod.Spec.Containers[0].Args)
	for _, container := range append(pod.Spec.InitContainers, pod.Spec.Containers...) {
		var names []string
		for _, variable := range container.Env {
			names = append(names, variable.Name)
			assert.Empty(t, variable.Value)
		}
		assert.Equal(t, []string{"DECOM_REQUEST", "DECOM_MACHINE", "DECOM_NODE", "DECOM_VM_ID"}, names)
	}
}
