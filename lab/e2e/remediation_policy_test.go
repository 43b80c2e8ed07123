//go:build e2e

package e2e

import (
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"

	"github.com/decom/decom/internal/api/v1alpha1"
)

// tryManifest has the API server judge an object as kubectl would, but not keep it.
func tryManifest(t *testing.T, manifest string) error {
	t.Helper()
	object := &unstructured.Unstructured{}
	require.NoError(t, yaml.Unmarshal([]byte(manifest), object))
	object.SetNamespace(metav1.NamespaceDefault)
	return management.Create(t.Context(), object, client.DryRunAll, client.FieldValidation(metav1.FieldValidationStrict))
}

func TestAnInvalidRemediationPolicyIsRefusedWithItsField(t *testing.T) {
	for kind, spec := range map[string]string{"MachineRemediation": "{%s}", "MachineRemediationTemplate": "{template: {spec: {%s}}}"} {
		try := func(setting string) error {
			return tryManifest(t, fmt.Sprintf("{apiVersion: decom.dev/v1alpha1, kind: %s, metadata: {name: p}, spec: "+spec+"}", kind, setting))
		}
		require.NoError(t, try("maxReboots: 0, rebootTimeout: 1h30m, cooldown: 0s, deleteOwnerless: true, forceDrainWhenOff: true, requireApproval: true"))
		for _, setting := range []string{
			"maxReboots: -1", "maxReboots: 11", "maxReboots: many", "maxReboot: 2",
			"rebootTimeout: 0s", "rebootTimeout: 25h", "rebootTimeout: soon", "rebootTimeout: 300",
			"cooldown: -5m", "cooldown: 1d", "deleteOwnerless: please", "forceDrainWhenOff: 1", "requireApproval: always",
		} {
			field, _, _ := strings.Cut(setting, ":")
			err := try(setting)
			require.True(t, apierrors.IsInvalid(err) || apierrors.IsBadRequest(err), "%s with %s: %v", kind, setting, err)
			require.ErrorContains(t, err, "spec."+field)
		}
	}
}

func TestAnEmptyRemediationPolicyGetsTheDefaults(t *testing.T) {
	template := &v1alpha1.MachineRemediationTemplate{ObjectMeta: metav1.ObjectMeta{Namespace: metav1.NamespaceDefault, Name: "empty"}}
	require.NoError(t, management.Create(t.Context(), template, client.DryRunAll))
	require.Equal(t, v1alpha1.Policy{
		MaxReboots: new(int32(1)), RebootTimeout: &metav1.Duration{Duration: 5 * time.Minute}, Cooldown: &metav1.Duration{Duration: 30 * time.Minute},
	}, template.Spec.Template.Spec)
}

func TestTheManualsRemediationSetUpIsAccepted(t *testing.T) {
	role, err := os.ReadFile("../../deploy/health-check-role.yaml")
	require.NoError(t, err)
	for _, manifest := range append(manualsYAML(t, "remediation.md")[:2], string(role)) {
		require.NoError(t, tryManifest(t, manifest), manifest)
	}
}
